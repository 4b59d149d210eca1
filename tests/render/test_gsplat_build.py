"""When gsplat is compiled, and what is said when it is not. A stand-in takes the place of the build itself."""

import logging
import os
import subprocess
import sys
import sysconfig
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch.utils import cpp_extension

from aegis.errors import AegisError
from aegis.masking.device_proof import choose_device
from aegis.render import devices, gsplat_build
from aegis.render.devices import ON_CPU
from aegis.render.gsplat_build import load_gsplat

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
    monkeypatch.setattr(gsplat_build, "find_spec", lambda name: None)
    monkeypatch.setattr(gsplat_build, "import_module", compile_kernels)
    return state


@pytest.mark.parametrize("lacking", [*([name] for name in CAUSES), list(CAUSES)])
def test_just_what_is_lacking_is_named_and_nothing_is_compiled(build, tmp_path, lacking):
    for name in lacking:
        (tmp_path / name).unlink()
    with pytest.raises(AegisError) as refusal:
        load_gsplat()
    assert [name for name, cause in CAUSES.items() if cause in str(refusal.value)] == lacking
    assert build.tries == 0


def test_headers_that_the_user_points_to_serve(build, tmp_path, monkeypatch):
    monkeypatch.setenv("CPATH", str((tmp_path / "include").rename(tmp_path / "elsewhere")))
    load_gsplat()
    assert build.tries == 1


def test_windows_takes_only_a_precompiled_wheel(build, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(AegisError, match="precompiled wheel"):
        load_gsplat()
    monkeypatch.setattr(gsplat_build, "find_spec", lambda name: True)
    load_gsplat()
    assert build.tries == 1


def test_a_failed_build_gives_the_compilers_cause_and_waits_for_a_change(build, tmp_path):
    build.error = RuntimeError(OUTPUT)
    for what in ("does not compile here", "did not compile earlier"):
        with pytest.raises(AegisError, match=rf"{what} \(gcc 16 is too new\)") as failure:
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
        with pytest.raises(AegisError, match="does not compile here"):
            load_gsplat()
    assert build.tries == 2


def test_with_blenders_python_the_gpu_masks_without_gsplat(build, tmp_path, monkeypatch, caplog):
    (tmp_path / "include/Python.h").unlink()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "ON_CUDA_SPARSE", replace(ON_CPU, description="Sparse"))
    with caplog.at_level(logging.INFO, "aegis"):
        assert choose_device("cuda").description == "Sparse"
    assert [(each.levelname, "Python.h" in each.message) for each in caplog.records] == [("WARNING", True)]
