"""The steps that install, try and remove the backend."""

import json
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..errors import AddonError
from . import computer
from .backend import HOW_TO_INSTALL, PrivateBackend, Record, Wheel, addon_version
from .commands import Ended, Runner, Stage
from .environment import CLONE_SCRIPT, exchange, python_in
from .steps import Step, Steps
from .torch_build import AUTOMATIC, TorchBuild, choose_torch, named_torch

# The free space that installing needs. The downloads count twice while they are unpacked.
_GIGABYTES_FOR_CPU = 4
_GIGABYTES_FOR_CUDA = 14
# Windows allows 259 characters, and the deepest file of PyTorch adds 192 to an environment's folder.
_LONGEST_WINDOWS_FOLDER = 259 - 192
_PATH_TOO_LONG = "PyTorch's paths would be too long for Windows. Choose a short Install Folder, such as C:\\aegis."
_IN_USE = "A file is in use or protected. Stop other AEGIS jobs, close other Blenders, and try again."
_NO_CARD = "PyTorch finds no NVIDIA card. If there is one, try updating its driver, or another PyTorch Build."
_SECONDS_FOR_FILES_IN_USE = 20  # a virus scanner holds new files open for a while
# What a failed installation means for the user, by the state of the backend that is left.
_AFTER_FAILURE = {
    "ready": "Your backend is unchanged.",
    "outdated": "The backend was not updated. If that happens again, press Remove Backend first.",
}
# Patterns in the output of a program that failed, each with its explanation. The first that matches counts.
_CAUSES = {
    "No space left|Errno 28|not enough space": "The disk is full. Free some space, or choose another Install Folder.",
    "Long Path|WinError 206": _PATH_TOO_LONG,
    "CERTIFICATE_VERIFY_FAILED": "A server's certificate was refused. If a proxy signs them, set PIP_CERT.",
    "Retrying \\(Retry|ConnectionError|ProxyError|timed out": "A download failed. Check the connection, and any proxy.",
    "No module named '?(ensurepip|venv)": "This Blender's Python lacks venv. On Debian and Ubuntu, add python3-venv.",
    "WinError (5|32)\\b": _IN_USE,
    "DLL load failed|WinError (126|1114)\\b": f"A library does not load. {computer.GET_VISUAL_CPP}",
}


@dataclass(frozen=True)
class _Trial:
    """The result of a trial render that passed."""

    summary: str
    finds_gpu: bool  # even one that failed its own trial


def install(backend: PrivateBackend, base_python: Path, variant: str = AUTOMATIC) -> Steps[str]:
    """Makes a backend beside the one in use, which it replaces only after its trial."""
    if backend.wheel is None:
        raise AddonError("This copy of the add-on carries no backend. Install the zip from `python build.py addon`.")
    if sys.platform == "win32" and len(str(backend.environment)) > _LONGEST_WINDOWS_FOLDER:
        raise AddonError(_PATH_TOO_LONG)
    if obstacle := computer.obstacle(base_python):
        raise AddonError(obstacle)
    torch = None if variant == AUTOMATIC else named_torch(sys.platform, variant)
    with _locked_runner(backend) as runner:
        # What an interrupted installation left must not count against the free space.
        leftovers = [backend.new_environment, backend.old_environment]
        if backend.record() is None:
            leftovers.append(backend.environment)
        yield from _delete(runner, base_python, Stage("Clearing up", 0.0, 0.01), *leftovers)
        if any(folder.exists() for folder in leftovers):
            raise AddonError(_IN_USE)
        if torch is None:
            driver_report = yield from _driver_report(runner, base_python)
            torch = choose_torch(sys.platform, driver_report)
        try:
            record = yield from _build(backend, runner, base_python, torch, backend.wheel)
            yield from _put_in_place(backend, record)
        except AddonError as error:
            yield from _delete(runner, base_python, Stage("Clearing up", 0.99, 1.0), backend.new_environment)
            consequence = _AFTER_FAILURE.get(backend.state(), "")
            raise AddonError(f"{consequence} {error}".strip()) from error
        unneeded = (backend.old_environment, backend.downloads)
        yield from _delete(runner, base_python, Stage("Tidying up", 0.99, 1.0), *unneeded)
        return record.summary


def check(python: Path) -> Steps[str]:
    with tempfile.TemporaryDirectory(prefix="aegis-check-", ignore_cleanup_errors=True) as folder:
        trial = yield from _trial(Runner(Path(folder) / "log", {}), python, Stage("Trial render", 0.5, 1.0))
    return trial.summary


def remove(backend: PrivateBackend, base_python: Path) -> Steps[str]:
    with _locked_runner(backend) as runner:
        backend.forget()
        folders = (backend.environment, backend.new_environment, backend.old_environment, backend.downloads)
        yield from _delete(runner, base_python, Stage("Removing the backend", 0.5, 1.0), *folders)
    if backend.environment.exists():
        raise AddonError(f"Not all of {backend.folder} was removed. {_IN_USE}")
    shutil.rmtree(backend.folder, ignore_errors=True)
    return "The backend was removed."


@contextmanager
def _locked_runner(backend: PrivateBackend) -> Iterator[Runner]:
    # The system's temporary folder may be too small for PyTorch, and a cancelled pip leaves its files behind.
    scratch = backend.folder / "tmp"
    try:
        scratch.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AddonError(f"Cannot make {backend.folder}: {error.strerror}. Choose another Install Folder.") from error
    with backend.locked() as lock:
        backend.log.write_bytes(b"")
        variables = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch))
        # The downloads are kept until an installation succeeds, so that a second try need not repeat them.
        variables |= {"PIP_CACHE_DIR": str(backend.downloads), "PIP_USER": "0", "PIP_NO_INPUT": "1"}
        try:
            yield Runner(backend.log, variables, lock)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _driver_report(runner: Runner, python: Path) -> Steps[str]:
    # In a process of its own, so that a broken driver cannot take Blender with it.
    command = (python, "-I", Path(__file__).with_name("nvidia_cards.py"))
    ended = yield from runner.run(Stage("Looking for an NVIDIA card", 0.01, 0.02), command)
    return ended.output


def _build(
    backend: PrivateBackend, runner: Runner, base_python: Path, torch: TorchBuild, wheel: Wheel
) -> Steps[Record]:
    """Fills the new environment, and tries it."""
    record = backend.record()
    python = python_in(backend.new_environment)
    if record and backend.state() == "outdated" and record.torch == torch.name:
        base_python = Path(backend.follow_python(record, base_python).base_python)
        folders = (backend.environment, backend.new_environment)
        yield from _python(runner, Stage("Keeping PyTorch", 0.02, 0.45), base_python, "-c", CLONE_SCRIPT, *folders)
    else:
        yield from _new_environment(backend, runner, base_python, torch, wheel)
    # The constraints also keep pip from exchanging the chosen build of torch for a newer, default one.
    yield from _pip(runner, Stage("Libraries", 0.45, 0.88), python, "--constraint", wheel.constraints, wheel.path)
    # Without force, pip would keep another build of AEGIS that has the same version.
    yield from _pip(runner, Stage("AEGIS", 0.88, 0.9), python, "--no-deps", "--force-reinstall", wheel.path)
    trial = yield from _trial(runner, python, Stage("Trial render", 0.9, 0.99))
    advice = _NO_CARD if torch.has_cuda and not trial.finds_gpu else torch.advice
    return Record(str(base_python), torch.name, wheel.sha256, f"{trial.summary} {advice}".strip())


def _put_in_place(backend: PrivateBackend, record: Record) -> Steps[None]:
    deadline = time.monotonic() + _SECONDS_FOR_FILES_IN_USE
    while True:
        try:
            exchange(backend.environment, backend.new_environment, backend.old_environment)
            break
        except PermissionError as error:  # Windows renames no folder that has an open file
            if time.monotonic() > deadline:
                raise AddonError(_IN_USE) from error
        yield Step("Waiting for files in use", 0.99, waiting=True)
    backend.remember(record)


def _new_environment(
    backend: PrivateBackend, runner: Runner, base_python: Path, torch: TorchBuild, wheel: Wheel
) -> Steps[None]:
    needed = _GIGABYTES_FOR_CUDA if torch.has_cuda else _GIGABYTES_FOR_CPU
    free = shutil.disk_usage(backend.folder).free / 1e9
    if free < needed:
        raise AddonError(
            f"Installing needs {needed} GB, and {backend.folder} has {free:.1f} GB free. "
            "Free some space, or choose another Install Folder."
        )
    folder = backend.new_environment
    python = python_in(folder)
    yield from _python(runner, Stage("Making an environment", 0.02, 0.04), base_python, "-m", "venv", folder)
    # The pip in Blender's Python can neither report a download's progress nor resume it.
    update_pip = ("install", "--constraint", wheel.constraints, "pip")
    yield from _python(runner, Stage("Updating pip", 0.04, 0.06), python, "-m", "pip", *update_pip)
    # Without its dependencies, so that nothing but torch comes from PyTorch's index.
    yield from _pip(runner, Stage("PyTorch", 0.06, 0.45), python, "--no-deps", *torch.pip_arguments())


def _pip(runner: Runner, stage: Stage, python: Path, *arguments: str | Path) -> Steps[None]:
    options = ("--prefer-binary", "--disable-pip-version-check", "--progress-bar", "raw")
    return _python(runner, stage, python, "-m", "pip", "install", *options, *arguments)


def _python(runner: Runner, stage: Stage, python: Path, *arguments: str | Path) -> Steps[None]:
    ended = yield from runner.run(stage, [python, "-I", "-X", "utf8", *arguments])
    if ended.status:
        raise AddonError(f'The installation failed at "{stage.name}". {explain(ended)} The log is {runner.log}')


def _delete(runner: Runner, python: Path, stage: Stage, *folders: Path) -> Steps[None]:
    """Deletes folders in a subprocess, since tens of thousands of files would freeze Blender."""
    if any(folder.exists() for folder in folders):
        script = "import shutil, sys\nfor folder in sys.argv[1:]: shutil.rmtree(folder, ignore_errors=True)"
        yield from runner.run(stage, [python, "-I", "-c", script, *folders])


def explain(ended: Ended) -> str:
    """Why a program failed: a known cause, or else its last error, or else its last line."""
    lines = ended.output.strip().splitlines() or [f"It ended with status {ended.status}"]
    # An early error from which pip recovered is not the cause.
    ending = "\n".join(lines[-30:])
    for pattern, cause in _CAUSES.items():
        if re.search(pattern, ending):
            return cause
    errors = [line for line in lines if line.startswith("ERROR")]
    last_line = errors[-1] if errors else lines[-1]
    return last_line.rstrip(".") + "."


def _trial(runner: Runner, python: Path, stage: Stage) -> Steps[_Trial]:
    """Starts the backend as a job does, and has it render forward and backward."""
    # The user's models and FLAME files are no part of the installation.
    unset = dict.fromkeys(("AEGIS_MODELS", "AEGIS_FLAME", "AEGIS_FLAME_MASKS"), "")
    runner = Runner(runner.log, {**runner.variables, **unset}, runner.lock)
    ended = yield from runner.run(stage, [python, "-E", "-P", "-X", "utf8", "-m", "aegis", "doctor", "--json"])
    # Libraries may print before and after the JSON. The exit status is no guide, since missing models also set it.
    document = re.search(r"^\{\r?$.*^\}", ended.output, re.MULTILINE | re.DOTALL)
    if not document:
        raise AddonError(f"The backend does not start in {python}: {explain(ended)} {HOW_TO_INSTALL}")
    report = json.loads(document[0])
    if report["aegis"] != addon_version():
        raise AddonError(
            f"The backend is version {report['aegis']}, and the add-on {addon_version()}. {HOW_TO_INSTALL}"
        )
    checks = {check["name"]: check for check in report["checks"]}
    for name in ("Libraries", "Rendering"):
        if not checks[name]["ok"]:
            raise AddonError(f"The backend failed its trial. {name}: {checks[name]['detail']}")
    summary = f"Backend {report['aegis']} passed its trial render ({checks['Rendering']['detail']})."
    gpu = report["gpu"]
    if gpu["fault"]:
        summary += f" {gpu['fault']} Masks are made on the processor while that lasts."
    return _Trial(summary, finds_gpu=gpu["used"] or bool(gpu["fault"]))
