"""Real venv and pip, with tiny stand-ins for the wheels and no network."""

import json
import os
import platform
import shutil
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from addon_parts.client import environment, installer, torch_build
from addon_parts.client.backend import PrivateBackend, Record, Wheel, addon_version, find_python
from addon_parts.client.commands import Ended, Stage, pip_progress
from addon_parts.client.steps import Step, Stepper
from addon_parts.errors import AddonError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="its stand-in programs and wheels are Linux's")

PYTHON = Path(sys.executable)

PIP_RUNNER = distribution("pip").locate_file("pip/__pip-runner__.py")  # importing pip would break setuptools
# Stands for the pip that the installer updates to. It takes `--progress-bar raw`, which the pip of a new environment
# refuses, and leaves the work to the tests' own pip.
NEWER_PIP = f"""
import os, sys
arguments = ["off" if argument == "raw" else argument for argument in sys.argv[1:]]
os.execv(sys.executable, [sys.executable, "-I", {str(PIP_RUNNER)!r}, *arguments])
"""


def make_wheel(folder, name, version, files=None, requires="", commands=""):
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        archive.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{commands}")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
        for member, text in (files or {}).items():
            archive.writestr(member, text)
    return path


def doctor_report(detail, ok=True, version=None, used=False, fault=None):
    checks = [("Libraries", True, ""), ("Rendering", ok, detail), ("Model sface", False, "not downloaded yet")]
    checks = [dict(zip(("name", "ok", "detail"), check)) for check in checks]
    gpu = {"used": used, "fault": fault}
    return json.dumps({"aegis": version or addon_version(), "checks": checks, "gpu": gpu}, indent=2)


def backend_wheel(folder, detail, library="1", **report):
    """It needs torch and a library, and was tested with that version of the library."""
    main = f"print('noise'); print({doctor_report(detail, **report)!r}); raise SystemExit(1)"
    files, commands = {"aegis/__main__.py": main}, "aegis = aegis.__main__:main"
    requires = "Requires-Dist: torch>=2\nRequires-Dist: library\n"
    wheel = make_wheel(folder, "aegis_avatar", addon_version(), files, requires, commands)
    (folder / "constraints.txt").write_text(f"library=={library}\npip==99\ntorch=={torch_build.TORCH_VERSION}\n")
    return Wheel.at(wheel)


def publish(index, name, *versions, files=None):
    wheels = [make_wheel(index / name, name, version, files) for version in versions]
    links = [f'<a href="{wheel.as_uri()}">{wheel.name}</a>' for wheel in wheels]
    (index / name / "index.html").write_text("".join(links))


def set_free_space(monkeypatch, gigabytes):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=gigabytes * 1e9))


def installed(backend, name):
    (folder,) = backend.environment.glob(f"lib/*/site-packages/{name}-*")
    return folder


def output_of(*command):
    return subprocess.run(command, env={}, capture_output=True, text=True).stdout


def blender_python(folder):
    folder.mkdir(parents=True)
    (folder / "python").symlink_to(PYTHON.resolve())
    return folder / "python"


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def finish(steps):
    """The outcome of steps that must succeed."""
    return Stepper(steps).wait()


def failure_of(steps):
    """The message of steps that must fail."""
    with pytest.raises(AddonError) as raised:
        finish(steps)
    return str(raised.value)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    library = tmp_path_factory.mktemp("driver") / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("nvml.c")], check=True)
    return library


@pytest.fixture
def backend(driver, tmp_path, monkeypatch):
    """On a computer with an older NVIDIA driver and no nvidia-smi, whose pip sees only local folders."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "default").as_uri())
    monkeypatch.setenv("AEGIS_TORCH_INDEX", (tmp_path / "pytorch").as_uri())
    publish(tmp_path / "default", "pip", "99", "100", files={"pip/__main__.py": NEWER_PIP})
    publish(tmp_path / "default", "torch", "99")
    publish(tmp_path / "default", "library", "1", "2", "3")
    publish(tmp_path / "pytorch/cu126", "torch", f"{torch_build.TORCH_VERSION}+cu126")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver.parent), prepend=os.pathsep)
    set_free_space(monkeypatch, gigabytes=100)
    return PrivateBackend(tmp_path / "Zoë's data", backend_wheel(tmp_path / "Zoë's first", "A card, first", used=True))


@pytest.fixture
def working(backend):
    program(backend.python, "echo working")
    backend.remember(Record(str(PYTHON), "", backend.wheel.sha256, ""))
    return backend


def test_install_after_an_interruption_then_update_in_a_moved_blender_and_remove(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHOME", "/blender/python")
    for folder in (backend.environment, backend.new_environment):
        (folder / "half").mkdir(parents=True)
    assert backend.state() == "unfinished"
    summary = finish(installer.install(backend, blender_python(tmp_path / "snap/1")))
    assert summary == f"Backend {addon_version()} passed its trial render (A card, first)."
    assert "\n560.35.03, 6.1\n560.35.03, 8.6\n" in backend.log.read_text()
    assert backend.ready_python() == backend.python
    assert not (backend.environment / "half").exists()
    assert installed(backend, "library").name == "library-1.dist-info"  # the tested one, and not the newest
    assert installed(backend, "pip").name == "pip-99.dist-info"
    torch = installed(backend, "torch")
    assert "+cu126" in torch.name
    (torch / "kept").touch()

    moved = (tmp_path / "snap/1").rename(tmp_path / "snap/2") / "python"
    broken = PrivateBackend(backend.folder.parent, backend_wheel(tmp_path / "broken", "it is empty", ok=False))
    error = failure_of(installer.install(broken, moved))
    assert error.startswith("The backend was not updated.") and error.endswith("Rendering: it is empty")
    assert (backend.state(), backend.new_environment.exists()) == ("ready", False)
    assert "A card, first" in output_of(backend.environment / "bin/aegis")

    newer = PrivateBackend(backend.folder.parent, backend_wheel(tmp_path / "second", "CPU, second", library="2"))
    with pytest.raises(AddonError, match="another version"):
        newer.ready_python()
    assert "(CPU, second). PyTorch finds no NVIDIA card" in finish(installer.install(newer, moved))
    assert (newer.state(), newer.record().base_python) == ("ready", str(moved))
    assert (torch / "kept").exists()
    assert installed(backend, "library").name == "library-2.dist-info"
    assert "CPU, second" in output_of(backend.environment / "bin/aegis")
    assert [path.name for path in backend.folder.iterdir() if path.is_dir()] == ["env"]

    monkeypatch.delenv("PYTHONHOME")
    finish(installer.remove(newer, PYTHON))
    assert not list(backend.folder.parent.iterdir())


def test_new_constraints_alone_outdate_a_backend(working):
    working.wheel.constraints.write_text("library==2\n")
    assert PrivateBackend(working.folder.parent, Wheel.at(working.wheel.path)).state() == "outdated"


def test_a_card_that_fails_its_trial_is_reported_with_the_cause(tmp_path):
    report = doctor_report("CPU", fault="The GPU has run out of memory.")
    program(tmp_path / "own/bin/python", f"cat <<'END'\n{report}\nEND")
    summary = finish(installer.check(tmp_path / "own/bin/python"))
    assert "(CPU). The GPU has run out of memory. Masks are made on the processor" in summary


def test_a_cancelled_or_failed_reinstall_ends_every_process_and_keeps_the_backend(working, tmp_path):
    child = tmp_path / "child"
    slow = program(tmp_path / "slow", f"sleep 600 & echo $! > {child}.part; mv {child}.part {child}; wait")
    stepper = Stepper(installer.install(working, slow, "cu126"))
    while not child.exists():
        assert not stepper.advance(), stepper.error
        time.sleep(0.01)
    sleeper = psutil.Process(int(child.read_text()))
    assert "Another Blender" in failure_of(installer.install(working, slow))

    stepper.abort()
    deadline = time.monotonic() + 30
    with suppress(psutil.NoSuchProcess):
        while sleeper.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    failing = program(tmp_path / "failing", "echo 'OSError: [Errno 28] No space left on device'; exit 1")
    error = failure_of(installer.install(working, failing, "cu126"))
    assert error.startswith("Your backend is unchanged.")
    assert "The disk is full" in error
    assert str(working.log) in error
    assert output_of(working.ready_python()) == "working\n"


def test_too_little_space_leaves_a_working_backend_alone(working, monkeypatch):
    set_free_space(monkeypatch, gigabytes=13.9)
    error = failure_of(installer.install(working, PYTHON))
    assert "needs 14 GB" in error
    assert "13.9 GB free" in error
    assert working.state() == "ready"


@pytest.mark.parametrize("in_use", ["env", "new"])
def test_a_folder_in_use_leaves_a_working_backend_in_place(in_use, working, monkeypatch):
    def rename(folder, target):
        if folder.name == in_use:
            raise PermissionError
        os.replace(folder, target)  # noqa: PTH105

    program(environment.python_in(working.new_environment), "echo new")
    monkeypatch.setattr(Path, "rename", rename)
    steps = installer._put_in_place(working, Record(str(PYTHON), "new", working.wheel.sha256, ""))
    assert next(steps).stage == "Waiting for files in use"
    assert (output_of(working.python), working.record().torch) == ("working\n", "")
    in_use = None
    assert not list(steps)
    assert (output_of(working.python), working.record().torch) == ("new\n", "new")


def test_a_released_backend_follows_its_blender_without_a_download(backend, tmp_path, monkeypatch):
    before = blender_python(tmp_path / "snap/1")
    subprocess.run([before, "-m", "venv", "--without-pip", backend.environment], check=True)
    (next(backend.environment.glob("lib/*/site-packages")) / "kept.py").write_text("print('kept')")
    record = {"base_python": str(before), "torch": "2.13.0+cpu", "wheel_sha256": backend.wheel.sha256, "summary": "Ok."}
    (backend.folder / "installed.json").write_text(json.dumps({"version": 1, "record": record}))
    after = before.parent.rename(tmp_path / "snap/2") / "python"
    assert (backend.python.exists(), backend.state()) == (False, "ready")

    monkeypatch.setattr(sys, "executable", str(program(tmp_path / "failing", "echo Read-only >&2; exit 1")))
    with pytest.raises(AddonError, match=r"has moved.*Read-only"):
        backend.ready_python()
    monkeypatch.setattr(sys, "executable", str(after))
    assert output_of(backend.ready_python(), "-m", "kept") == "kept\n"
    assert vars(backend.record()) == record | {"base_python": str(after)}


def test_a_computer_that_cannot_have_the_backend_is_told_first(backend, monkeypatch):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.27"))
    assert "PyTorch needs a Linux" in failure_of(installer.install(backend, PYTHON))
    assert not backend.folder.exists()


def test_a_chosen_build_counts_whatever_the_card(backend, monkeypatch):
    set_free_space(monkeypatch, gigabytes=3.9)
    assert "needs 4 GB" in failure_of(installer.install(backend, PYTHON, "cpu"))
    assert "Use auto, cpu, cu126, cu130." in failure_of(installer.install(backend, PYTHON, "cuda"))
    with pytest.raises(AddonError, match="Macs have no CUDA"):
        torch_build.named_torch("darwin", "cu130")


def test_a_long_folder_is_refused_on_windows(backend, monkeypatch):
    monkeypatch.setattr(installer, "sys", SimpleNamespace(platform="win32"))
    backend = PrivateBackend(backend.folder.parent / ("x" * 50), backend.wheel)
    assert "short Install Folder" in failure_of(installer.install(backend, PYTHON))
    assert not backend.folder.exists()


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (doctor_report("CPU", version="0.0.1"), "is version 0.0.1"),
        (doctor_report("the trial render is empty", ok=False), "the trial render is empty"),
        ("python: No module named aegis", "No module named aegis"),
        ("OSError: [WinError 1114] Error loading c10.dll", "Visual C++ Redistributable"),
    ],
    ids=["version", "render", "absent", "runtime"],
)
def test_checking_ones_own_backend(output, cause, tmp_path):
    program(tmp_path / "own/bin/python", f"cat <<'END'\n{output}\nEND")
    assert cause in failure_of(installer.check(find_python(f'"{tmp_path / "own"}"')))


@pytest.mark.parametrize(
    ("system", "report", "variant", "from_pytorch"),
    [
        ("linux", "", "cpu", True),
        ("linux", "No NVIDIA driver answers: NVML gave error 9", "cpu", True),
        ("linux", "580.65.06, 8.9\n", "cu130", False),
        ("linux", "580.65.06, 6.1\n", "cu126", True),
        ("win32", "", "cpu", False),
        ("win32", "581.29, 6.1\r\n581.29, 12.0\r\n", "cu130", True),
        ("win32", "552.22, 8.6\r\n", "cu126", True),
        ("win32", "572.16, 12.0\r\n", "cpu", False),
        ("win32", "516.94, 8.6\r\n", "cpu", False),
        ("darwin", "", "cpu", False),
    ],
)
def test_the_build_of_torch_suits_the_driver(system, report, variant, from_pytorch, monkeypatch):
    monkeypatch.setenv("AEGIS_TORCH_INDEX", "file:///mirror/")
    build, plain = torch_build.choose_torch(system, report), f"torch=={torch_build.TORCH_VERSION}"
    special = [f"{plain}+{variant}", "--index-url", f"file:///mirror/{variant}"]
    assert (build.variant, build.pip_arguments()) == (variant, special if from_pytorch else [plain])
    assert ("driver" in build.advice) == (variant == "cpu" and report[:1].isdigit())
    assert ("choose a PyTorch Build" in build.advice) == (system != "darwin" and not report[:1].isdigit())


def test_pips_words_become_progress_and_causes():
    output = "Collecting torch==2\r\nProgress 0 of 2000000000\r\nProgress 1000000000 of 2000000000\r\nProgress 15"
    assert pip_progress(Stage("PyTorch", 0, 1), output) == Step("PyTorch: 1,000 of 2,000 MB", 0.35, waiting=True)
    offline = "WARNING: Retrying (Retry(total=0)) after connection broken\nERROR: No matching distribution found"
    assert "connection" in installer.explain(Ended(1, offline))
    assert installer.explain(Ended(1, "ERROR: No wheel for av\n[notice] bye")) == "ERROR: No wheel for av."
