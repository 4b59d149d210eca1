"""Blender's own importers read the same Gaussians from AEGIS's glTF as from its PLY."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

from addon.blender_helpers import BACKEND_PYTHON, bpy

pytestmark = pytest.mark.skipif(bpy.app.version < (5, 3), reason="native splats came with Blender 5.3")

CONVERT = "import sys, aegis; [aegis.convert(sys.argv[1], output) for output in sys.argv[2:]]"
Y_UP_TO_Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


def write_ply(path, count=40):
    names = ["x", "y", "z", "opacity"]
    names += [f"{name}_{i}" for name, n in (("f_dc", 3), ("f_rest", 45), ("scale", 3), ("rot", 4)) for i in range(n)]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {count}"]
    header += [*(f"property float {name}" for name in names), "end_header\n"]
    rows = np.random.default_rng(0).normal(0, 0.5, (count, len(names))).astype("<f4")
    path.write_bytes("\n".join(header).encode() + rows.tobytes())


def imported(operator, path):
    """The centres, the covariances, the base colours with the opacities, and the higher SH (N, 15, 3)."""
    from mathutils import Quaternion  # which exists once bpy is loaded

    operator(filepath=str(path))
    (splats,) = bpy.context.selected_objects
    assert splats.data.type == "GAUSSIAN_SPLAT"
    assert_allclose(splats.matrix_world, np.eye(4), atol=1e-6)

    def values(name):
        return [item.value if hasattr(item, "value") else item.vector for item in splats.data.attributes[name].data]

    turns = np.array([Quaternion(quat).normalized().to_matrix() for quat in values("rotation")])
    axes = turns * np.array(values("scale"))[:, None]
    rest = np.stack([values(f"radiance:sh_{number}") for number in range(15)], axis=1)
    return np.array(values("position")), axes @ axes.transpose(0, 2, 1), np.array(values("radiance:base")), rest


def harmonics(rays):  # (R, 3) -> (R, 15), as in the specification of KHR_gaussian_splatting
    x, y, z = rays.T
    xx, yy, zz = rays.T**2
    factors = [-0.488603, 0.488603, -0.488603, 1.092548, -1.092548, 0.315392, -1.092548, 0.546274]
    factors += [-0.590044, 2.890611, -0.457046, 0.373176, -0.457046, 1.445306, -0.590044]
    terms = [y, z, x, x * y, y * z, 3 * zz - 1, x * z, xx - yy, y * (3 * xx - yy), x * y * z, y * (5 * zz - 1)]
    return np.column_stack([*terms, z * (5 * zz - 3), x * (5 * zz - 1), z * (xx - yy), x * (xx - 3 * yy)]) * factors


def test_blender_imports_the_gltf_as_it_does_the_ply(tmp_path):
    paths = [tmp_path / name for name in ("a.ply", "a.glb", "a.gltf")]
    write_ply(paths[0])
    subprocess.run([BACKEND_PYTHON, "-c", CONVERT, *paths], check=True)
    means, covariances, base, rest = imported(bpy.ops.wm.ply_import, paths[0])
    rays = np.random.default_rng(1).normal(size=(30, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    for path in paths[1:]:
        found = imported(bpy.ops.import_scene.gltf, path)
        assert_allclose(found[0], means @ Y_UP_TO_Z_UP.T, atol=1e-6)
        assert_allclose(found[1], Y_UP_TO_Z_UP @ covariances @ Y_UP_TO_Z_UP.T, atol=2e-5)
        assert_allclose(found[2], base, atol=1e-6)
        assert_allclose(harmonics(rays @ Y_UP_TO_Z_UP.T) @ found[3], harmonics(rays) @ rest, atol=1e-5)
