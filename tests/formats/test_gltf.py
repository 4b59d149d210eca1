import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from aegis.formats.gltf.accessors import Glb, node_matrices
from synthetic import GlbWriter


def test_sparse_normalised_and_interleaved_accessors():
    writer, values = GlbWriter(), np.array([[0, 0, 0], [1, 2, 3], [0, 0, 0], [4, 5, 6]])
    sparse = writer.accessor(values, sparse=True)
    signed = writer.accessor([-32768, 0, 32767], "<i2", normalized=True)
    last_column = writer.accessor(values, type="SCALAR", byteOffset=8)
    glb = Glb.load_from_bytes(writer.encode())
    glb.document["bufferViews"][-1]["byteStride"] = 12
    assert_array_equal(glb.accessor(sparse), values)
    assert_array_equal(glb.accessor(signed).ravel(), [-1, 0, 1])
    assert_array_equal(glb.accessor(last_column).ravel(), values[:, 2])


def sample(keys, times, interpolation="LINEAR", is_rotation=False):
    writer = GlbWriter()
    sampler = {"input": writer.accessor([1, 3]), "output": writer.accessor(keys), "interpolation": interpolation}
    return Glb.load_from_bytes(writer.encode()).sample(sampler, np.array(times), is_rotation)


@pytest.mark.parametrize(
    ("interpolation", "keys", "expected"),
    [
        ("STEP", [0, 8], [0, 0, 8]),
        ("LINEAR", [0, 8], [0, 2, 8]),
        ("CUBICSPLINE", [0, 0, 0, 0, 8, 0], [0, 1.25, 8]),
        ("CUBICSPLINE", [9, 0, 4, 4, 8, 9], [0, 2, 8]),
    ],
)
def test_curves_interpolate_and_hold_their_ends(interpolation, keys, expected):
    assert_allclose(sample(keys, [0, 1.5, 4], interpolation).ravel(), expected, atol=1e-6)


def test_rotations_turn_steadily_the_short_way():
    keys = Rotation.from_rotvec([[0, 0, 0], [0, 2, 0]]).as_quat() * [[1], [-1]]
    assert_allclose(Rotation.from_quat(sample(keys, [1.5], is_rotation=True)).as_rotvec(), [[0, 0.5, 0]], atol=1e-6)


def test_a_node_scales_then_turns_then_moves():
    node = {"scale": [2, 1, 1], "rotation": [0, 0, 0.5**0.5, 0.5**0.5], "translation": [0, 0, 5]}
    (matrix,) = node_matrices(node, {}, 1)
    assert_allclose(matrix @ [1, 0, 0, 1], [0, 2, 5, 1], atol=1e-12)
    assert_array_equal(node_matrices({"matrix": matrix.T.ravel().tolist()}, {}, 1)[0], matrix)


def test_a_cycle_of_nodes_is_refused():
    glb = Glb.load_from_bytes(GlbWriter().encode(nodes=[{"children": [1]}, {"children": [0]}]))
    with pytest.raises(ValueError, match="cycle"):
        glb.ancestors()
