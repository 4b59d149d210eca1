"""The list of formats, and the order of the imports around it."""

import ast
import io
import zipfile
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pytest

import aegis
from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING, Gaussians
from aegis.core.error_codes import Code
from aegis.formats import registry
from aegis.formats.avatar_file import AvatarFile, FlameFiles, Format
from aegis.formats.ply.ply_file import encode_ply
from aegis.jobs.worker import stored_source
from refusals import refused_input
from synthetic import mask_of, random_gaussians


def encode_arrays(gaussians):
    buffer = io.BytesIO()
    np.savez(buffer, **vars(gaussians))
    return buffer.getvalue()


class ArraysFile(AvatarFile):
    kind = "arrays"
    suffix = ".arrays"

    def __init__(self, path, stream):
        self.inputs = (path,)
        self.gaussians = Gaussians(**np.load(stream))

    def read(self, flame):
        return Avatar(self.gaussians, self.gaussians.dc, SH_CODING)

    def recoloured(self, colours):
        return [encode_arrays(self.gaussians.with_dc(colours))]


@pytest.fixture
def new_format(monkeypatch):
    longer_list = (*registry.formats(), Format("an .arrays file", ArraysFile.suffix, ArraysFile, encode_arrays))
    for module in (registry, stored_source):
        monkeypatch.setattr(module, "formats", lambda: longer_list)


def test_a_listed_format_is_converted_to_opened_listed_written_and_kept_in_a_blend(new_format, tmp_path):
    gaussians = random_gaussians(9, degree=1)
    path = tmp_path / "batch/head.arrays"
    (tmp_path / "head.ply").write_bytes(encode_ply(gaussians))
    aegis.convert(tmp_path / "head.ply", path)
    assert np.array_equal(aegis.load(path).means, gaussians.means)
    assert registry.list_avatars(path.parent) == [path]
    assert registry.asks_for_another_format(registry.open_avatar(tmp_path / "head.ply"), path)

    file = stored_source.unpack(stored_source.pack(registry.open_avatar(path), 9), tmp_path / "source")
    assert not file.read(FlameFiles()).colours.any()
    file.write(mask_of(-gaussians.dc), tmp_path / "masked.arrays")
    assert np.array_equal(aegis.load(tmp_path / "masked.arrays").sh[:, 0], -gaussians.dc)

    with zipfile.ZipFile(tmp_path / "head.zip", "w") as archive:
        archive.write(path, path.name)
    assert registry.open_avatar(tmp_path / "head.zip").kind == "zipped arrays"

    (tmp_path / "head.obj").touch()
    with refused_input(Code.NOT_AN_AVATAR, r"an \.arrays file"):
        aegis.load(tmp_path / "head.obj")


def test_the_message_lists_the_formats_in_order():
    with refused_input(Code.NOT_AN_AVATAR) as caught:
        registry.open_contents(Path("head.obj"), b"")
    assert caught.value.fix == (
        "Use one of: a compressed .ply, a GaussianAvatars folder, a 3DGS .ply, a .zip of one avatar file, "
        "a splat .glb, a splat .gltf, a LAM .zip or folder, a .sog or its folder, a .splat, an .spz."
    )


@pytest.mark.parametrize("suffix", registry.suffixes())
def test_only_the_last_format_of_a_suffix_takes_any_file(suffix):
    *earlier, last = [file_format for file_format in registry.formats() if file_format.suffix == suffix]
    assert all(file_format.matches for file_format in earlier)
    assert last.matches is None


def test_the_modules_and_sub_packages_import_each_other_one_way():
    """Imports inside functions and under TYPE_CHECKING count too."""
    root = Path(registry.__file__).parent
    imports = {}
    for path in root.rglob("*.py"):
        importer = path.relative_to(root).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("aegis.formats"):
                imported = {f"{node.module}.{alias.name}".split(".")[2] for alias in node.names}
                imports.setdefault(importer, set()).update(imported - {importer})
    assert "ply" in imports["registry"]
    TopologicalSorter(imports).prepare()  # raises on a cycle
