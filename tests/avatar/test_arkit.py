"""ARKit's shapes on FLAME rigs. They need FLAME's own topology, which only the shared stand-in model has."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ortho_group

from aegis.avatar import arkit, flame
from aegis.formats.flame.pickles import read_flame_model
from tools import arkit_shapes

MM = 1e-3
LEFT_CORNER, RIGHT_CORNER, CHIN, LEFT_BROW = 1711, 2828, 3399, 3847


@pytest.fixture(scope="module")
def model(shared):
    return read_flame_model(shared / "flame/standin_flame.pkl").with_teeth()


def in_another_basis(model, mixing):
    directions = model.shape_directions.copy()
    directions[..., flame.SHAPE_COUNT :] = directions[..., flame.SHAPE_COUNT :] @ mixing
    return replace(model, shape_directions=directions)


@pytest.fixture(scope="module", params=["own", "rotated", "rotated and scaled", "wide eyes"])
def rig(request, model):
    if request.param == "wide eyes":
        offsets = np.zeros_like(model.template)
        offsets[[upper for upper, _ in (*arkit.LEFT_LIDS, *arkit.RIGHT_LIDS)], 1] = 2 * MM
        return model.rig(static_offset=offsets)
    mixing = np.eye(100) if request.param == "own" else ortho_group.rvs(100, random_state=0)
    return in_another_basis(model, mixing * (np.linspace(3, 0.5, 100) if "scaled" in request.param else 1)).rig()


def weights_of(**named):
    return np.array([[named.get(name, 0.0) for name in arkit.SHAPE_NAMES]])


def posed(rig, **named):
    return rig.skin(arkit.flame_clip(rig, weights_of(**named)).pose(0))[0]


def gaps(vertices, pairs):
    return np.subtract(*vertices[np.transpose(pairs), 1])


@pytest.mark.parametrize("more", [{}, {"eyeSquintLeft": 0.8, "eyeLookDownLeft": 0.7, "mouthSmileLeft": 1}])
def test_a_blink_closes_that_eye_and_the_lids_never_cross(rig, more):
    vertices = posed(rig, eyeBlinkLeft=1, **more)
    assert gaps(rig.vertices, arkit.LEFT_LIDS).min() > 7 * MM
    assert_allclose(gaps(vertices, arkit.LEFT_LIDS), 0, atol=0.3 * MM)
    assert_allclose(gaps(vertices, arkit.RIGHT_LIDS), gaps(rig.vertices, arkit.RIGHT_LIDS), atol=0.5 * MM)


@pytest.mark.parametrize(("jaw", "close"), [(0.3, 0.3), (1, 1), (0.2, 0.7)])
def test_the_lips_meet_over_an_open_jaw(rig, jaw, close):
    at_rest = gaps(rig.vertices, arkit.LIPS)
    assert (gaps(posed(rig, jawOpen=jaw), arkit.LIPS) - at_rest).min() > 20 * MM * jaw
    closed = posed(rig, jawOpen=jaw, mouthClose=close)
    assert_allclose(gaps(closed, arkit.LIPS), at_rest, atol=0.5 * MM)
    assert (closed - rig.vertices)[CHIN, 1] < -8 * MM * jaw


@pytest.mark.parametrize(
    ("name", "vertex", "axis", "least"),  # +X is the face's own left
    [
        ("mouthSmileLeft", LEFT_CORNER, 1, 5),
        ("mouthSmileRight", RIGHT_CORNER, 0, -3),
        ("mouthLeft", RIGHT_CORNER, 0, 5),
        ("jawLeft", CHIN, 0, 4),
        ("jawRight", CHIN, 0, -4),
        ("browOuterUpLeft", LEFT_BROW, 1, 1),
    ],
)
def test_a_shape_moves_its_part_the_right_way(rig, name, vertex, axis, least):
    assert (posed(rig, **{name: 1}) - rig.vertices)[vertex, axis] / (least * MM) > 1


def test_the_eyes_turn_by_their_joints(rig):
    clip = arkit.flame_clip(rig, weights_of(eyeLookOutLeft=0.5, eyeLookInRight=0.5, eyeLookDownRight=1))
    assert_allclose(clip.rotations[0], [[0, 0, 0]] * 3 + [[0, 0.3, 0], [0.61, 0.3, 0]])


def test_a_rotated_basis_gives_the_same_face_from_other_numbers(model):
    weights = np.random.default_rng(0).uniform(0, 0.4, (3, len(arkit.SHAPE_NAMES)))
    rigs = model.rig(), in_another_basis(model, ortho_group.rvs(100, random_state=1)).rig()
    own, rotated = (arkit.flame_clip(rig, weights) for rig in rigs)
    assert np.abs(own.shape_weights - rotated.shape_weights).max() > 0.5
    for frame in range(3):
        assert_allclose(rigs[0].skin(own.pose(frame))[0], rigs[1].skin(rotated.pose(frame))[0], atol=0.01 * MM)


def test_sliders_add_up_to_what_a_take_gives(rig):
    named = {"eyeBlinkRight": 1, "jawOpen": 0.5, "mouthClose": 0.5, "mouthSmileLeft": 0.4}
    added = rig.vertices + np.tensordot(weights_of(**named)[0], arkit.slider_shapes(rig), axes=1)
    assert_allclose(added, posed(rig, **named), atol=3 * MM)
    assert_allclose(gaps(added, arkit.RIGHT_LIDS), 0, atol=0.5 * MM)
    assert_allclose(gaps(added, arkit.LIPS), gaps(rig.vertices, arkit.LIPS), atol=0.5 * MM)


def test_the_shipped_shapes_are_what_their_script_builds(shared):
    built = arkit_shapes.build(shared / "arkit/ict_face.npz", shared / "flame/standin_flame.pkl")
    with np.load(arkit.SHAPES_FILE) as shipped:
        for name, values in built.items():
            assert_allclose(shipped[name], values, atol=1e-3)
