import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from aegis.core.error_codes import Code
from aegis.formats.gltf.accessors import AccessorReader
from aegis.formats.gltf.curves import sample_curve
from aegis.formats.gltf.nodes import ancestor_chains, node_matrices
from refusals import refused_input
from synthetic import GlbWriter


def test_sparse_normalised_and_interleaved_accessors():
    writer, values = GlbWriter(), np.array([[0, 0, 0], [1, 2, 3], [0, 0, 0], [4, 5, 6]])
    sparse = writer.accessor(values, sparse=True)
    signed = writer.accessor([-32768, 0, 32767], "<i2", normalized=True)
    last_column = writer.accessor(values, type="SCALAR", byteOffset=8)
    reader = AccessorReader.from_glb(writer.encode())
    reader.document["bufferViews"][-1]["byteStride"] = 12
    assert_array_equal(reader.finite_values(sparse), values)
    assert_array_equal(reader.finite_values(signed).ravel(), [-1, 0, 1])
    assert_array_equal(reader.finite_values(last_column).ravel(), values[:, 2])


@pytest.mark.parametrize(("fields", "stride"), [({"byteOffset": 4}, 12), ({"byteOffset": -4}, 12), ({}, 8), ({}, 16)])
def test_an_accessor_must_fit_its_buffer_view(fields, stride):
    writer = GlbWriter()
    _, middle, _ = (writer.accessor(np.ones((4, 3)), **fields) for _ in range(3))
    reader = AccessorReader.from_glb(writer.encode())
    reader.document["bufferViews"][middle]["byteStride"] = stride
    with pytest.raises(ValueError, match="does not fit its buffer view"):
        reader.finite_values(middle)


def test_a_rigs_accessor_must_be_finite_and_within_the_limit():
    writer = GlbWriter()
    infinite = writer.accessor([1, np.inf])
    huge = writer.accessor([1], count=10**9)
    reader = AccessorReader.from_glb(writer.encode())
    with pytest.raises(ValueError, match="not finite"):
        reader.finite_values(infinite)
    with refused_input(Code.TOO_LARGE):
        reader.finite_values(huge)


def sample(keys, times, interpolation="LINEAR", is_rotation=False):
    writer = GlbWriter()
    sampler = {"input": writer.accessor([1, 3]), "output": writer.accessor(keys), "interpolation": interpolation}
    return sample_curve(AccessorReader.from_glb(writer.encode()), sampler, np.array(times), is_rotation)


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
    with pytest.raises(ValueError, match="cycle"):
        ancestor_chains([{"children": [1]}, {"children": [0]}])
