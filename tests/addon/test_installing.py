"""The installer's operators. tests/install has its steps."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from addon.blender_helpers import addon, bpy, headless
from tools.extension import CONSTRAINTS, ROOT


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
    assert backend.wheel.constraints.read_bytes() == CONSTRAINTS.read_bytes()


def test_the_index_is_the_one_that_blender_would_write(extension, tmp_path):
    shutil.copy(extension, tmp_path)
    program = Path(bpy.utils.system_resource("SCRIPTS"), "addons_core/bl_pkg/cli/blender_ext.py")
    subprocess.run([sys.executable, program, "server-generate", "--repo-dir", tmp_path], check=True)
    expected = json.loads((tmp_path / "index.json").read_text())
    expected.pop("assetlib_auth_method", None)  # optional, since Blender 5.3, and only for asset libraries
    assert json.loads(extension.with_name("index.json").read_text()) == expected


def test_the_build_of_pytorch_is_the_preference_or_else_the_variable(monkeypatch, request):
    monkeypatch.delenv("AEGIS_TORCH_BUILD", raising=False)
    chosen, variant = bpy.context.preferences.addons[headless.PACKAGE].preferences, addon().preferences.torch_variant
    assert variant() == "auto"
    monkeypatch.setenv("AEGIS_TORCH_BUILD", "cu126")
    assert variant() == "cu126"
    request.addfinalizer(lambda: chosen.property_unset("torch_build"))
    chosen.torch_build = "cpu"
    assert variant() == "cpu"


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
