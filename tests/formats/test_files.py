import errno
import subprocess
import sys
from pathlib import Path

import pytest

from aegis.core.error_codes import Code
from aegis.core.errors import AegisError
from aegis.files.access import write_atomically
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.ply.ply_file import encode_ply
from aegis.formats.registry import list_avatars, open_avatar
from refusals import refused_input
from synthetic import mask_of, random_gaussians


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in.ply").write_bytes(encode_ply(random_gaussians(5)))
    return tmp_path / "in.ply"


def write(source, output):
    file = open_avatar(source)
    file.write(mask_of(file.read(FlameFiles()).colours + 1), output)


@pytest.mark.parametrize("name", ["in.ply", "symbolic.ply", "hard.ply", "folder/../in.ply", "new/../in.ply"])
def test_an_input_is_never_overwritten_under_any_name(source, tmp_path, name):
    before = source.read_bytes()
    (tmp_path / "symbolic.ply").symlink_to(source)
    (tmp_path / "hard.ply").hardlink_to(source)
    (tmp_path / "folder").mkdir()
    with refused_input(Code.WOULD_OVERWRITE):
        write(source, tmp_path / name)
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [
        ("out.zip", Code.WRONG_SUFFIX, r"end in \.ply"),
        ("folder.ply", Code.CANNOT_WRITE, "is a folder"),
        ("in.ply/a.ply", Code.CANNOT_WRITE, "not a folder"),
    ],
)
def test_an_impossible_output_is_refused(source, tmp_path, name, code, message):
    (tmp_path / "folder.ply").mkdir()
    with refused_input(code, message):
        write(source, tmp_path / name)


def test_missing_folders_are_made_and_no_draft_is_left(source, tmp_path):
    write(source, tmp_path / "a" / "b" / "OUT.PLY")
    assert [path.name for path in (tmp_path / "a" / "b").iterdir()] == ["OUT.PLY"]


def test_a_full_disk_leaves_every_old_file_whole(tmp_path, monkeypatch):
    paths, write_bytes = [tmp_path / "first", tmp_path / "second"], Path.write_bytes
    for path in paths:
        path.write_bytes(b"old")

    def fill_up(path, contents):
        write_bytes(path, contents[:4])
        if len(contents) > 4:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(AegisError, match=r"second: No space left on device\. Free some space") as caught:
        write_atomically({tmp_path / "new/folder/file": b"new"} | dict(zip(paths, [b"new", b"new and longer"])))
    assert caught.value.code == Code.CANNOT_WRITE
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == dict.fromkeys(paths, b"old")


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [
        ("absent.ply", Code.NOT_FOUND, None),
        ("a.obj", Code.NOT_AN_AVATAR, "not an avatar file"),
        ("a.zip", Code.DAMAGED, "not a zip"),
        ("", Code.NOT_AN_AVATAR, "holds no"),
    ],
)
def test_what_is_no_avatar_gets_a_message(tmp_path, name, code, message):
    for file in ("a.obj", "a.zip"):
        (tmp_path / file).write_text("text")
    with refused_input(code, message):
        open_avatar(tmp_path / name)


def test_a_folders_avatars_are_listed_by_name(tmp_path):
    avatars = {
        "A é.PLY": [""],
        "b.spz": [""],
        "lam": ["zip/inner/OFFSET.PLY", "zip/inner/skin.glb", "__MACOSX/._zip"],
        "run": ["point_cloud/iteration_9/point_cloud.ply"],
        "sog": ["meta.json", "means_l.webp"],
    }
    others = {"._b.spz": [""], "frames": ["meta.json", "1.webp"], "notes.txt": [""], "several": ["a.ply", "b.ply"]}
    for path in (tmp_path / entry / file for entry, files in (avatars | others).items() for file in files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert list_avatars(tmp_path) == [tmp_path / name for name in avatars]


def test_a_plain_training_run_may_be_written_as_a_folder(source, tmp_path):
    (iteration := tmp_path / "run/point_cloud/iteration_7").mkdir(parents=True)
    source.rename(iteration / "point_cloud.ply")
    write(tmp_path / "run", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["point_cloud.ply"]


def test_a_ply_needs_only_light_imports_and_rendering_no_torch(source):
    script = (
        "import sys, pathlib; from aegis.formats.registry import open_avatar;"
        "file = open_avatar(pathlib.Path(sys.argv[1])); file.recoloured(file.read(None).colours); print(*sys.modules);"
        "import aegis.render.raster, aegis.recognition.recognizers, aegis.pipeline.from_files; print(*sys.modules)"
    )
    reading, rendering = subprocess.check_output([sys.executable, "-c", script, source], text=True).splitlines()
    assert not {"scipy", "PIL", "pydantic", "pygltflib"} & set(reading.split())
    assert "torch" not in rendering.split()
