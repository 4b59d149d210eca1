"""Sets up .venv as needed, then runs the demo, the checks or the benchmarks, or builds the extension."""

import argparse
import hashlib
import io
import os
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.extension import build_extension

ROOT = Path(__file__).resolve().parent

# bpy's wheels exist for one Python each.
MAIN_PYTHON = (3, 11)
MAIN_PACKAGES = (("torch==2.13.0",), ("bpy==4.5.*", "--editable", f"{ROOT}[dev]"))
NEWEST_BLENDER_PACKAGES = (("bpy==5.3.*", "hatchling", "pytest"),)
BENCHMARKS = ("speed", "blender", "protection", "frames")
TEST_VARIABLES = {
    # Several test processes of one thread each use the cores better than one process does.
    "OMP_NUM_THREADS": "1",
    # glibc then keeps freed memory, and does not map it anew for every tensor.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


def run(*command: str | Path, variables: Mapping[str, str] | None = None, buffered: bool = False) -> None:
    """Runs a command, and exits if it fails. `buffered` prints its output in one piece at its end."""
    # Packages are installed uncompiled, which is far quicker, so Python must be free to cache the few that it imports.
    environ = {**os.environ, **(variables or {}), "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(command, cwd=ROOT, env=environ, stdout=subprocess.PIPE if buffered else None)
    if buffered:
        sys.stdout.buffer.write(b"\n" + done.stdout)
        sys.stdout.flush()
    if done.returncode:
        raise SystemExit(done.returncode)


def environment(name: str, base_python: str, installs: tuple[tuple[str, ...], ...]) -> Path:
    """The interpreter of a virtual environment, which is brought up to date when its requirements change."""
    folder = ROOT / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = folder / "requirements.sha256"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + repr(installs).encode()).hexdigest()
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"Setting up {name}. The first time, this takes a few minutes.", file=sys.stderr)
        run(base_python, "-m", "venv", folder)
        for packages in installs:
            run(python, "-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check", *packages)
        stamp.write_text(wanted)
    return python


def main_environment() -> Path:
    if sys.version_info[:2] != MAIN_PYTHON:
        raise SystemExit("Run build.py with Python 3.11, the only one for which bpy 4.5 is built.")
    return environment(".venv", sys.executable, MAIN_PACKAGES)


def addon(options: argparse.Namespace) -> None:
    print(build_extension(ROOT / "dist"))


def demo(options: argparse.Namespace) -> None:
    if options.avatar and not options.avatar.exists():
        raise SystemExit(f"{options.avatar} does not exist.")
    python = main_environment()
    variables = {"AEGIS_PYTHON": str(python)}
    # The steps run in the checkout, so paths that are relative to the caller must be made whole.
    for name in ("AEGIS_MODELS", "AEGIS_FLAME", "AEGIS_FLAME_MASKS"):
        if os.environ.get(name):
            variables[name] = str(Path(os.environ[name]).absolute())
    if options.test_models:
        from tools.model_copies import FOLDER

        run(python, "-m", "tools.model_copies")
        variables["AEGIS_MODELS"] = str(FOLDER)
    # Blender's own online access is off by default, so the models are fetched before it starts.
    run(python, "-m", "aegis", "models", "fetch", variables=variables)
    avatar = [options.avatar.absolute()] if options.avatar else []
    arguments = build_extension(ROOT / "dist"), *avatar, "--out", ROOT / "demo"
    run(python, "-m", "tools.demo", *arguments, variables=variables)


def test(options: argparse.Namespace) -> None:
    # pip, mypy and the second Blender's tests use one core each, so they share the time with other work.
    with ThreadPoolExecutor() as background:
        newest = options.python313 and background.submit(
            environment, ".venv-bpy53", options.python313, NEWEST_BLENDER_PACKAGES
        )
        python = main_environment()
        for check in (("ruff", "check"), ("ruff", "format", "--check"), ("tools.model_copies",)):
            run(python, "-m", *check)
        run(python.with_name("lint-imports"), "--no-logo")
        variables = TEST_VARIABLES | {"AEGIS_PYTHON": str(python)}
        others = [background.submit(run, python, "-m", "mypy", buffered=True)]
        if newest:
            command = newest.result(), "-m", "pytest", "-p", "no:cacheprovider", "tests/addon"
            others.append(background.submit(run, *command, buffered=True, variables=variables))
        run(python, "-m", "pytest", "--numprocesses", "2", "--dist", "loadfile", variables=variables)
        for each in others:
            each.result()


def bench(options: argparse.Namespace) -> None:
    python = main_environment()
    names = [options.name] if options.name else BENCHMARKS
    for name in names:
        run(python, "-m", f"benchmarks.{name}", *options.arguments, variables={"AEGIS_PYTHON": str(python)})


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a path may not fit a Windows code page
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {}
    for action, summary in (
        (demo, "import, mask, verify and export an avatar through Blender, and leave demo/before_after.png"),
        (test, "run ruff, import-linter, mypy and pytest"),
        (addon, "write dist/aegis-VERSION.zip, and dist/index.json for an extension repository"),
        (bench, "run the benchmarks"),
    ):
        parsers[action] = commands.add_parser(action.__name__, help=summary)
        parsers[action].set_defaults(action=action)
    parsers[demo].add_argument("avatar", nargs="?", type=Path, help="default: the built-in sample head")
    parsers[demo].add_argument("--test-models", action="store_true", help="a smoke test that needs no model hub")
    parsers[test].add_argument("--python313", metavar="PYTHON", help="with it, also test the add-on on bpy 5.3")
    parsers[bench].add_argument("name", nargs="?", choices=BENCHMARKS, help="default: all")
    parsers[bench].add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to that benchmark")
    options = parser.parse_args()
    options.action(options)


if __name__ == "__main__":
    main()
