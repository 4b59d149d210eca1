"""When gsplat is compiled, and what is said when it is not. A stand-in takes the place of the build itself."""

import importlib
import logging
import os
import subprocess
import sys
import sysconfig
from types import SimpleNamespace

import pytest
from torch.utils import cpp_extension

import simulated_gpu
from aegis.core.error_codes import Code
from aegis.masking.gpu.device_proof import choose_device
from aegis.render import devices, gsplat_build
from aegis.render.gsplat_build import is_gsplat_built, load_gsplat
from refusals import refused

CAUSES = {"include/Python.h": "Python.h", "bin/nvcc": "CUDA toolkit", "bin/c++": "C++ compiler"}
OUTPUT = "Error building extension: [1/30] nvcc -c a.cu\nFAILED: a.o\nhost_config.h:9:2: error: gcc 16 is too new\n"


@pytest.fixture
def build(tmp_path, monkeypatch):
    """A computer that has all the tools, in `tmp_path`. Its build raises `error`, if that is set."""
    for name in CAUSES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch(0o755)
    variables = {"AEGIS_CACHE": tmp_path, "CXX": tmp_path / "bin/c++", "PATH": os.environ["PATH"]}
    for name, value in (variables | {"CPATH": "", "CPLUS_INCLUDE_PATH": ""}).items():
        monkeypatch.setenv(name, str(value))
    state = SimpleNamespace(tries=0, error=None)

    def compile_kernels(module):
        state.tries += 1
        if state.error:
            raise state.error
        return SimpleNamespace(_C=object())

    monkeypatch.setattr(sysconfig, "get_path", lambda name, scheme=None: str(tmp_path / name))
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(cpp_extension, "get_default_build_root", lambda: tmp_path)
    for package in ("gsplat", "torch"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").touch()
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "extensions"))
    monkeypatch.setattr(gsplat_build, "_folder_of", lambda package: tmp_path / package)
    monkeypatch.setattr(gsplat_build, "_KERNELS", "gsplat.stand_in")
    monkeypatch.setattr(gsplat_build, "import_module", compile_kernels)
    return state


@pytest.mark.parametrize("lacking", [*([name] for name in CAUSES), list(CAUSES)])
def test_just_what_is_lacking_is_named_and_nothing_is_compiled(build, tmp_path, lacking):
    for name in lacking:
        (tmp_path / name).unlink()
    with refused(Code.NO_GSPLAT) as refusal:
        load_gsplat()
    assert [name for name, cause in CAUSES.items() if cause in str(refusal.value)] == lacking
    assert build.tries == 0


def test_headers_that_the_user_points_to_serve(build, tmp_path, monkeypatch):
    monkeypatch.setenv("CPATH", str((tmp_path / "include").rename(tmp_path / "elsewhere")))
    load_gsplat()
    assert build.tries == 1


def test_windows_takes_only_a_precompiled_wheel(build, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "win32")
    with refused(Code.NO_GSPLAT, match="precompiled wheel"):
        load_gsplat()
    assert not is_gsplat_built()
    (tmp_path / "gsplat/stand_in.py").touch()
    importlib.invalidate_caches()
    load_gsplat()
    assert (build.tries, is_gsplat_built()) == (1, True)


def test_an_earlier_build_counts_if_it_is_this_environments_and_is_never_compiled_again_unasked(build, tmp_path):
    assert not is_gsplat_built()
    folder = tmp_path / "extensions/gsplat_cuda"
    (folder / "gsplat_cuda.so").write_text("damaged")
    (folder / "build.ninja").write_text(f"cflags = -I{tmp_path / 'gsplat'} -I/elsewhere/torch")
    assert not is_gsplat_built()
    (folder / "build.ninja").write_text(f"cflags = -I{tmp_path / 'gsplat'} -I{tmp_path / 'torch'}")
    assert is_gsplat_built()
    with refused(Code.NO_GSPLAT, match="kernels do not load"):
        load_gsplat(may_compile=False)
    os.utime(folder / "gsplat_cuda.so", (1, 1))  # torch has been updated since
    assert (build.tries, is_gsplat_built()) == (0, False)


def test_a_failed_build_gives_the_compilers_cause_and_waits_for_a_change(build, tmp_path):
    build.error = RuntimeError(OUTPUT)
    for what in ("does not compile here", "did not compile earlier"):
        with refused(Code.NO_GSPLAT, match=rf"{what} \(gcc 16 is too new\)") as failure:
            load_gsplat()
    (log,) = tmp_path.rglob("*.log")
    assert (build.tries, log.read_text()) == (1, OUTPUT) and str(log) in failure.value.fix
    build.error = None
    os.utime(tmp_path / "bin/nvcc", (1, 1))
    load_gsplat()
    assert build.tries == 2


def test_a_cancelled_build_is_tried_again(build):
    build.error = RuntimeError(OUTPUT)
    build.error.__cause__ = subprocess.CalledProcessError(-9, "ninja")
    for _ in range(2):
        with refused(Code.NO_GSPLAT, match="does not compile here"):
            load_gsplat()
    assert build.tries == 2


def test_with_blenders_python_the_gpu_masks_without_gsplat(build, tmp_path, monkeypatch, caplog):
    (tmp_path / "include/Python.h").unlink()
    simulated_gpu.install(monkeypatch.setattr)
    with caplog.at_level(logging.INFO, "aegis"):
        assert choose_device("cuda") is devices.ON_CUDA_SPARSE
    assert [(each.levelname, "Python.h" in each.message) for each in caplog.records] == [("WARNING", True)]
