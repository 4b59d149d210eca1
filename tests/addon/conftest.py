"""Every test gets an empty scene in a Blender that has the built extension installed."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from addon.blender_helpers import BACKEND_PYTHON, bpy, headless, import_avatar, recolour, write_scripted_python
from tools.extension import build_extension


@pytest.fixture(scope="session")
def extension(tmp_path_factory):
    path = build_extension(tmp_path_factory.mktemp("extension"))
    headless.install(path)
    return path


@pytest.fixture(autouse=True)
def job_folders(extension, tmp_path, monkeypatch):
    """Where jobs put their folders. They hold the original colours, so no test may leave one."""
    headless.empty_scene()
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.glob("aegis-job-*"))


@pytest.fixture
def synthetic(synthetic_files, monkeypatch):
    monkeypatch.setenv("AEGIS_FLAME", str(synthetic_files / "flame.pkl"))
    monkeypatch.setenv("AEGIS_FLAME_MASKS", str(synthetic_files / "flame_masks.pkl"))
    return synthetic_files


@pytest.fixture(scope="session")
def _warm_pythons():
    """Stand-ins for the backend's Python, by the worker that they start: "real" or "scripted"."""
    script = Path(__file__).with_name("warm_worker.py")
    with tempfile.TemporaryDirectory() as name:  # a socket's path must be short
        folder = Path(name)
        if sys.platform != "linux":  # elsewhere, torch and Apple's libraries do not survive a fork
            yield {"real": BACKEND_PYTHON, "scripted": write_scripted_python(folder, BACKEND_PYTHON)}
            return
        programs = {kind: folder / kind for kind in ("real", "scripted")}
        for kind, program in programs.items():
            program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{script}" "{folder / "socket"}" {kind}\n')
            program.chmod(0o755)
        with subprocess.Popen([BACKEND_PYTHON, script, "serve", folder / "socket"], stdout=subprocess.PIPE) as server:
            server.stdout.readline()
            yield programs
            server.kill()


@pytest.fixture
def warm_backend(_warm_pythons, monkeypatch):
    """Jobs start at once, from warm_worker.py, and take 3 new views: enough for a leak, and too few for a pass."""
    monkeypatch.setenv("AEGIS_PYTHON", str(_warm_pythons["real"]))
    monkeypatch.setenv("STANDARD_VIEWS", "3")


@pytest.fixture
def quick_mask(job_folders, warm_backend, test_models, monkeypatch):
    """The scene's settings, for the shortest mask there is."""
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    settings = bpy.context.scene.aegis
    settings.method, settings.epsilon, settings.steps, settings.recognizers = "pgd", 0.3, 1, "sface"
    return settings


@pytest.fixture
def scripted_backend(_warm_pythons, monkeypatch):
    """Call it with the frames that are to leak. Later jobs then get their verdict at once, from scripted_worker.py."""
    if os.name != "posix":
        pytest.skip("uses a shell script")

    def leak_in(*frames):
        monkeypatch.setenv("AEGIS_PYTHON", str(_warm_pythons["scripted"]))
        monkeypatch.setenv("LEAKING_FRAMES", " ".join(map(str, frames)))

    return leak_in


@pytest.fixture
def masked_head(sample_ply):
    avatar = import_avatar(sample_ply)
    recolour(avatar, 0.01)
    return avatar
