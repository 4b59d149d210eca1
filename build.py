"""Sets up environments as needed, then runs the demo, the checks or the benchmarks, or builds the extension."""

import argparse
import io
import os
import sys
from pathlib import Path

from tools import checks
from tools.environments import backend_python, blender_python, resolver_python, run
from tools.extension import ROOT, build_extension

USUAL_BENCHMARKS = ("speed", "blender", "protection", "frames")
FURTHER_BENCHMARKS = (
    "donors",
    "edit_misses",
    "edits",
    "file_attacks",
    "lighting",
    "two_masks",
    "view_transforms",
    "worker",
)
BENCHMARKS_IN_BLENDER = ("blender", "lighting", "view_transforms", "worker")


def addon(options: argparse.Namespace) -> None:
    print(build_extension(ROOT / "dist"))


def demo(options: argparse.Namespace) -> None:
    if options.avatar and not options.avatar.exists():
        raise SystemExit(f"{options.avatar} does not exist.")
    backend = backend_python()
    variables = {"AEGIS_PYTHON": str(backend)}
    # The steps run in the checkout, so paths that are relative to the caller must be made whole.
    for name in ("AEGIS_MODELS", "AEGIS_FLAME", "AEGIS_FLAME_MASKS"):
        if os.environ.get(name):
            variables[name] = str(Path(os.environ[name]).absolute())
    if options.test_models:
        from tools.model_copies import FOLDER

        run(backend, "-m", "tools.model_copies")
        variables["AEGIS_MODELS"] = str(FOLDER)
    # Blender's own online access is off by default, so the models are fetched before it starts.
    run(backend, "-m", "aegis", "models", "fetch", variables=variables)
    avatar = [options.avatar.absolute()] if options.avatar else []
    arguments = build_extension(ROOT / "dist"), *avatar, "--out", ROOT / "demo"
    run(blender_python(), "-m", "tools.demo", *arguments, variables=variables)


def test(options: argparse.Namespace) -> None:
    if options.for_pytest:
        raise SystemExit(checks.run_chosen(options.for_pytest, options.python313))
    raise SystemExit(checks.run_everything(options.python313))


def bench(options: argparse.Namespace) -> None:
    backend = backend_python()
    for name in [options.name] if options.name else USUAL_BENCHMARKS:
        python = blender_python() if name in BENCHMARKS_IN_BLENDER else backend
        run(python, "-m", f"benchmarks.{name}", *options.arguments, variables={"AEGIS_PYTHON": str(backend)})


def face_model(options: argparse.Namespace) -> None:
    run(backend_python(), "-m", "tools.face_model")


def constraints(options: argparse.Namespace) -> None:
    run(resolver_python(), "-m", "tools.constraints")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path may not fit a Windows code page
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {}
    for action, summary in (
        (demo, "import, mask, verify and export an avatar through Blender, and leave demo/before_after.png"),
        (test, "run ruff, import-linter, mypy and pytest; or, given pytest's arguments, pytest alone"),
        (addon, "write dist/aegis-VERSION.zip, and dist/index.json for an extension repository"),
        (bench, "run the benchmarks"),
        (face_model, "build the model of faces that stand-ins are drawn from, from ../shared/donors"),
        (constraints, "write constraints.txt anew, with the newest versions that suit every computer"),
    ):
        name = action.__name__.replace("_", "-")
        parsers[action] = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        parsers[action].set_defaults(action=action)
    parsers[demo].add_argument("avatar", nargs="?", type=Path, help="default: the built-in sample head")
    parsers[demo].add_argument("--test-models", action="store_true", help="a smoke test that needs no model hub")
    parsers[test].add_argument("--python313", metavar="PYTHON", help="with it, also test the add-on on bpy 5.3")
    names = (*USUAL_BENCHMARKS, *FURTHER_BENCHMARKS)
    parsers[bench].add_argument("name", nargs="?", choices=names, help=f"default: {', '.join(USUAL_BENCHMARKS)}")
    parsers[bench].add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to that benchmark")
    options, unknown = parser.parse_known_args()
    if unknown and options.action is not test:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    options.for_pytest = unknown
    options.action(options)


if __name__ == "__main__":
    main()
