"""PLYs of other tools, from import to export."""

import io
import zipfile

import numpy as np
import pytest

from addon.blender_helpers import addon, bpy, export, import_avatar, posed
from addon.marks import once_is_enough

NAMES = ["x", "y", "z", "scalar_opacity", "scalar_scale_0", "scalar_scale_1", *(f"scalar_rot_{n}" for n in range(4))]
LAYOUT = np.dtype(
    [(name, "<f4") for name in (*NAMES, "scalar_filter_3D")] + [(c, "u1") for c in ("red", "green", "blue")]
)


@pytest.fixture
def rows():
    """Flat Gaussians with a filter and byte colours, under CloudCompare's names, and one with NaN."""
    rows, random = np.zeros(100, LAYOUT), np.random.default_rng(0)
    for name in LAYOUT.names:
        rows[name] = random.normal(0, 0.1, 100) if name in NAMES else random.integers(50, 200, 100)
    rows["scalar_scale_0"], rows["scalar_scale_1"], rows["scalar_filter_3D"] = np.log(0.03), np.log(0.03), 0.04
    rows["y"][7] = np.nan
    return rows


def zipped(rows):
    columns = "".join(f"property {'float' if LAYOUT[name].kind == 'f' else 'uchar'} {name}\n" for name in LAYOUT.names)
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(rows)}\n{columns}end_header\n"
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("avatar.ply", header.encode() + rows.tobytes())
    return buffer.getvalue()


@once_is_enough
def test_a_zipped_dialect_is_shown_as_it_is_meant_and_exported_as_it_came(rows, warm_backend, tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped(rows))
    avatar = import_avatar(tmp_path / "a.zip")
    np.testing.assert_allclose(posed(avatar)["scales"], [[0.05, 0.05, 0]] * 99, atol=1e-6)
    assert export(tmp_path / "out.ply").read_bytes().endswith(b"end_header\n" + rows.tobytes())

    # A source of release 0.2.0, which showed the sizes without their filter.
    avatar.mesh["aegis_source"] = addon().scene.data.blob_store.of_bytes("old source", zipped(rows))
    with pytest.raises(RuntimeError, match="An earlier AEGIS misread"):
        bpy.ops.aegis.export_avatar(filepath=str(tmp_path / "posed.ply"), pose="FRAME")
    assert export(tmp_path / "again.ply").read_bytes().endswith(rows.tobytes())
