from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import synthetic
from aegis.avatar.binding import Binding, triangle_frames
from aegis.avatar.flame import TRIANGLE_COUNT, VERTEX_COUNT
from aegis.avatar.rig import Pose
from aegis.formats.flame.pickles import read_flame_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return read_flame_model(synthetic.write_flame_model(tmp_path_factory.mktemp("flame") / "flame.pkl"))


def orbit_axes(rig, joint, rotation):
    pose = rig.rest_pose()
    pose.rotations[rig.joint_names.index(joint)] = rotation
    return pose


def test_skinning_follows_flames_equations(model):
    random = np.random.default_rng(0)
    coefficients, rotations, shift = random.normal(size=400), random.normal(0, 0.3, (5, 3)), random.normal(0, 0.1, 3)
    turns = Rotation.from_rotvec(rotations)
    shaped = model.template + model.shape_directions @ coefficients
    joints = model.joint_regressor @ shaped
    corrected = shaped + model.pose_directions @ (turns[1:].as_matrix() - np.eye(3)).ravel()

    def carried(points, joint):
        return (
            points
            if joint < 0
            else carried(turns[joint].apply(points - joints[joint]) + joints[joint], model.parents[joint])
        )

    expected = shift + sum(model.weights[:, [joint]] * carried(corrected, joint) for joint in range(5))
    pose = Pose(coefficients[300:], rotations, np.pad([shift], ((0, 4), (0, 0))))
    assert_allclose(model.rig(coefficients[:300]).skin(pose)[0], expected, atol=1e-7)


def test_only_the_lower_teeth_follow_the_jaw(model):
    rig = model.with_teeth().rig()
    assert (len(rig.vertices) - VERTEX_COUNT, len(rig.triangles) - TRIANGLE_COUNT) == (120, 168)
    pose = replace(orbit_axes(rig, "jaw", (0.3, 0, 0)), shape_weights=np.ones(100))
    teeth = rig.vertices[VERTEX_COUNT:]
    moved = np.linalg.norm(rig.skin(pose)[0][VERTEX_COUNT:] - teeth, axis=1) > 1e-9
    assert_array_equal(moved, teeth[:, 1] < teeth[:, 1].mean())


def test_a_triangles_frame():
    (origin,), (axes,), (size,) = triangle_frames(np.array([[0.0, 0, 0], [3, 0, 0], [0, 6, 0]]), np.array([[0, 1, 2]]))
    assert_allclose(origin, [1, 2, 0])
    assert_allclose(axes.T, [[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    assert size == 4.5


def test_a_collapsed_triangle_keeps_a_usable_frame():
    _, axes, sizes = triangle_frames(np.array([[0.0, 0, 0], [2, 0, 0]]), np.array([[0, 0, 0], [0, 1, 1]]))
    assert_array_equal(axes, [np.eye(3)] * 2)
    assert_array_equal(sizes, [0, 1])


@pytest.mark.parametrize("kind", ["triangle", "vertex"])
def test_bound_gaussians_turn_with_the_root(model, kind):
    rig, turn = model.rig(), Rotation.from_rotvec([0.2, 1, -0.4])
    binding = Binding(kind, np.arange(0, 5000, 100), synthetic.random_gaussians(50))
    rest, posed = (binding.apply(rig, pose) for pose in (rig.rest_pose(), orbit_axes(rig, "root", turn.as_rotvec())))
    assert_allclose(posed.means, turn.apply(rest.means - rig.joints[0]) + rig.joints[0], atol=1e-6)
    assert_allclose(posed.scales, rest.scales, rtol=1e-6)
    before, after = (Rotation.from_quat(cloud.quats, scalar_first=True) for cloud in (rest, posed))
    assert after.approx_equal(turn * before, atol=1e-6).all()
