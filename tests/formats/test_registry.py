"""A format is one module."""

import sys

import numpy as np
import pytest

import aegis
from aegis import formats
from aegis.formats import registry
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.ply.ply_file import encode_ply
from aegis.jobs.worker import stored_source
from synthetic import mask_of, random_gaussians

MODULE = """
import io, numpy as np
from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING, Gaussians
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import Format

def encode(gaussians):
    np.savez(buffer := io.BytesIO(), **vars(gaussians))
    return buffer.getvalue()

class ArraysFile(AvatarFile):
    kind, suffix = "arrays", ".arrays"

    def __init__(self, path, stream):
        self.inputs, self.gaussians = (path,), Gaussians(**np.load(stream))

    def read(self, flame):
        return Avatar(self.gaussians, self.gaussians.dc, SH_CODING)

    def recoloured(self, colours):
        return [encode(self.gaussians.with_dc(colours))]

FORMAT = Format("an .arrays file", ArraysFile.suffix, ArraysFile, encode)
"""


@pytest.fixture
def new_format(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("formats")
    (folder / "arrays.py").write_text(MODULE)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(folder)])
    registry.formats.cache_clear()
    yield
    registry.formats.cache_clear()
    del sys.modules["aegis.formats.arrays"], formats.arrays


def test_a_new_module_is_converted_to_opened_listed_written_and_kept_in_a_blend(new_format, tmp_path):
    gaussians, path = random_gaussians(9, degree=1), tmp_path / "batch/head.arrays"
    (tmp_path / "head.ply").write_bytes(encode_ply(gaussians))
    aegis.convert(tmp_path / "head.ply", path)
    assert np.array_equal(aegis.load(path).means, gaussians.means)
    assert registry.list_avatars(path.parent) == [path]
    assert registry.asks_for_another_format(registry.open_avatar(tmp_path / "head.ply"), path)

    file = stored_source.unpack(stored_source.pack(registry.open_avatar(path), 9), tmp_path / "source")
    assert not file.read(FlameFiles()).colours.any()
    file.write(mask_of(-gaussians.dc), tmp_path / "masked.arrays")
    assert np.array_equal(aegis.load(tmp_path / "masked.arrays").sh[:, 0], -gaussians.dc)

    (tmp_path / "head.obj").touch()
    with pytest.raises(aegis.InputError, match=r"an \.arrays file"):
        aegis.load(tmp_path / "head.obj")
