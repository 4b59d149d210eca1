"""What `python build.py test` runs: the add-on's tests beside bpy, and all others in the backend's environment."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from tools.environments import backend_python, blender_python, newest_blender_python, run
from tools.extension import ROOT

_TESTS, _ADDON_TESTS = ROOT / "tests", ROOT / "tests/addon"
_VARIABLES = {
    # Several test processes of one thread each use the cores better than one process does.
    "OMP_NUM_THREADS": "1",
    # glibc then keeps freed memory, and does not map it anew for every tensor.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}
_TWO_PROCESSES = ("--numprocesses", "2", "--dist", "loadfile")
_OPTIONS_BEFORE_A_PATH = ("--deselect", "--ignore", "--ignore-glob", "-k")
_NOTHING_COLLECTED = 5  # pytest's exit status


def run_everything(python313: str | None) -> int:
    """The linters, the type checker and all tests. Returns an exit status."""
    # pip, mypy and a lone pytest use one core each, so they share the time with other work.
    with ThreadPoolExecutor(max_workers=5) as background:
        blender = background.submit(blender_python)
        newest_blender = background.submit(newest_blender_python, python313) if python313 else None
        backend = backend_python()
        for check in (("ruff", "check"), ("ruff", "format", "--check"), ("tools.model_copies",)):
            run(backend, "-m", *check)
        run(backend.with_name("lint-imports"), "--no-logo")
        beside = [
            background.submit(run, backend, "-m", "mypy", buffered=True, check=False),
            background.submit(_pytest, backend, backend, "-m", "wheel", "tests/install", beside=True),
        ]
        if newest_blender:
            beside.append(background.submit(_pytest, newest_blender.result(), backend, "tests/addon", beside=True))
        statuses = [
            _pytest(backend, backend, *_TWO_PROCESSES, "-m", "not wheel"),
            _pytest(blender.result(), backend, *_TWO_PROCESSES, "tests/addon"),
        ]
        statuses += [check.result() for check in beside]
    return next(filter(None, statuses), 0)


def run_chosen(arguments: Sequence[str], python313: str | None) -> int:
    """Only pytest, with these arguments, in each environment that has any of the tests that they name."""
    options, backend_tests, addon_tests = split_arguments(arguments)
    backend = backend_python()
    run(backend, "-m", "tools.model_copies")
    runs = [(backend, backend_tests)] if backend_tests else []
    if addon_tests:
        runs.append((blender_python(), addon_tests))
    if addon_tests and python313:
        runs.append((newest_blender_python(python313), addon_tests))
    return joint_status([_pytest(python, backend, *_TWO_PROCESSES, *options, *tests) for python, tests in runs])


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """pytest's options, the backend's tests among its arguments, and the add-on's. Naming none means all."""
    options, backend_tests, addon_tests = [], [], []
    for before, argument in pairwise(["", *arguments]):
        path = (ROOT / argument.partition("::")[0]).resolve()
        if before in _OPTIONS_BEFORE_A_PATH or not path.is_relative_to(_TESTS):
            options.append(argument)
        elif path.is_relative_to(_ADDON_TESTS):
            addon_tests.append(argument)
        elif path != _TESTS:
            backend_tests.append(argument)
        else:
            backend_tests.append("tests")
            addon_tests.append("tests/addon")
    if not (backend_tests or addon_tests):
        return options, ["tests"], ["tests/addon"]
    return options, backend_tests, addon_tests


def joint_status(statuses: Sequence[int]) -> int:
    """A selection may leave one environment without tests, but not all."""
    with_tests = [status for status in statuses if status != _NOTHING_COLLECTED]
    return next(filter(None, with_tests), 0) if with_tests else _NOTHING_COLLECTED


def _pytest(python: Path, backend: Path, *arguments: str, beside: bool = False) -> int:
    # Each environment remembers its own failures, for --last-failed.
    cache = ("-p", "no:cacheprovider") if beside else ("-o", f"cache_dir=.pytest_cache/{python.parents[1].name}")
    variables = _VARIABLES | {"AEGIS_PYTHON": str(backend)}
    return run(python, "-m", "pytest", *cache, *arguments, variables=variables, buffered=beside, check=False)
