"""The installer's operators. tests/install has its steps."""

import subprocess
import sys
import zipfile

import pytest

from addon.blender_helpers import addon, bpy
from tools.extension import ROOT


@pytest.fixture
def backend(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_PYTHON", "")
    monkeypatch.setenv("AEGIS_INSTALL_FOLDER", str(tmp_path))
    return addon().preferences.private_backend()


def test_the_extension_carries_the_whole_backend(backend):
    source = ROOT / "backend"
    files = [path for path in source.glob("aegis/**/*.*") if "__pycache__" not in path.parts]
    with zipfile.ZipFile(backend.wheel.path) as wheel:
        assert {path.relative_to(source).as_posix() for path in files} <= set(wheel.namelist())


def test_installing_needs_online_access(backend):
    assert not bpy.app.online_access
    with pytest.raises(RuntimeError, match="online access is off"):
        bpy.ops.aegis.install_backend()
    assert not backend.folder.exists()


def test_jobs_refuse_another_versions_backend_which_can_be_removed(backend, sample_ply):
    backend.python.parent.mkdir(parents=True)
    backend.python.touch()
    backend.remember(addon().client.backend.Record(str(backend.python), "", "another wheel", ""))
    with pytest.raises(RuntimeError, match=r"another version.*Install Backend"):
        bpy.ops.aegis.import_avatar(filepath=str(sample_ply))
    assert bpy.ops.aegis.remove_backend() == {"FINISHED"}
    assert not backend.folder.exists()


@pytest.mark.skipif(bpy.app.version >= (4, 5), reason="later modules end cleanly whatever the add-on holds")
def test_the_oldest_blender_ends_cleanly(extension):
    script = "import sys; from tools import headless; headless.install(sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", script, extension], cwd=ROOT).returncode == 0
