import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import synthetic
from aegis.core.error_codes import Code
from aegis.formats.flame.motion import read_motion
from refusals import refused_input

OWN = synthetic.flame_parameters()
EXPR, HEAD, NECK, JAW, EYES = (OWN[key] for key in ("expr", "rotation", "neck_pose", "jaw_pose", "eyes_pose"))


def matrices(axis_angles):
    return Rotation.from_rotvec(axis_angles.reshape(-1, 3)).as_matrix().reshape(len(axis_angles), -1, 3, 3)


def six_d(axis_angles):
    """Neither of unit length nor at right angles, as an optimiser leaves them."""
    first, second, _ = np.moveaxis(matrices(axis_angles), 2, 0)
    return np.concatenate([1.1 * first, 0.9 * second + 0.1 * first], axis=2).reshape(len(axis_angles), -1)


@pytest.fixture
def read(tmp_path):
    def read(**arrays):
        np.savez(tmp_path / "a.npz", **arrays)
        return read_motion(tmp_path / "a.npz")

    return read


@pytest.mark.parametrize("keys", [("expr", "jaw_pose"), ("eyes_pose", "translation"), ("expr",)])
def test_what_a_motion_lacks_stays_at_rest(tmp_path, caplog, keys):
    whole = {key: values * (key in keys) for key, values in synthetic.flame_parameters().items()}
    np.savez(tmp_path / "whole.npz", **whole)
    np.savez(tmp_path / "part.npz", **{key: whole[key] for key in keys})
    expected, clip = read_motion(tmp_path / "whole.npz"), read_motion(tmp_path / "part.npz")
    for part in ("shape_weights", "rotations", "translations"):
        assert_array_equal(getattr(clip, part), getattr(expected, part))
    assert not caplog.text


@pytest.mark.parametrize(
    ("arrays", "parts"),
    [
        ({"exp": EXPR, "jaw": six_d(JAW), "eyes": six_d(EYES)}, "expr jaw_pose eyes_pose"),
        ({"exp": EXPR, "jaw": six_d(JAW), "eyes": np.zeros((6, 12))}, "expr jaw_pose"),
        ({"exp": EXPR[:, None], "pose": np.hstack([HEAD, JAW])[:, None]}, "expr rotation jaw_pose"),
        ({"expression_params": EXPR, "pose_params": HEAD, "jaw_params": JAW}, "expr rotation jaw_pose"),
        ({"full_pose": np.hstack([HEAD, NECK, JAW, EYES])}, "rotation neck_pose jaw_pose eyes_pose"),
        ({"global_orient": matrices(HEAD)[:, 0], "transl": OWN["translation"]}, "rotation translation"),
        ({"pose": six_d(HEAD), "eye_pose": matrices(EYES)}, "rotation eyes_pose"),
        ({"expr": EXPR, "eyes_pose": EYES.reshape(-1, 3), "neck_pose": NECK[None]}, "expr eyes_pose neck_pose"),
    ],
    ids=["metrical", "untracked eyes", "deca", "smirk", "flame", "smpl-x", "6d head", "other shapes"],
)
def test_other_trackers_terms_give_the_same_clip(read, caplog, arrays, parts):
    clip, expected = read(**arrays), read(**{key: OWN[key] for key in parts.split()})
    for part in ("shape_weights", "rotations", "translations"):
        assert_allclose(getattr(clip, part), getattr(expected, part), atol=1e-6)
    assert not caplog.text


def test_what_is_not_read_is_named(read, caplog):
    read(exp=EXPR, jaw=JAW, eyelids=np.ones((6, 2)), shape=OWN["shape"])
    assert "by its exp, jaw alone. AEGIS does not read its eyelids." in caplog.text


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"weights": EXPR}, "holds no FLAME motion, but 'weights'. It needs one of expr, rotation"),
        ({"jaw": np.ones((2, 6))}, "jaw has 6 values a frame, and frame 0 is no rotation"),
        ({"jaw": np.ones((2, 4))}, r"jaw has shape \(2, 4\). For each frame it needs 3 values \(axis-angle\)"),
        ({"exp": EXPR, "jaw": np.ones((12, 3))}, "exp has 6 frames"),
        ({"pose": np.ones((2, 165))}, "15 \\(all joints"),
        ({"expr": np.zeros((0, 100))}, "expr has shape"),
        ({"exp": np.where(EXPR[4, 7] == EXPR, np.nan, EXPR)}, "row 4 of exp is not finite"),
        ({"exp": np.array([{}])}, "exp as Python objects"),
    ],
)
def test_a_whole_file_is_never_called_damaged(read, arrays, message):
    with refused_input(Code.INVALID_MOTION, message) as caught:
        read(**arrays)
    assert "damaged" not in str(caught.value)


def test_another_kind_of_file_is_told_from_a_damaged_one(tmp_path):
    for name, code in (("take.pkl", Code.INVALID_MOTION), ("take.npz", Code.DAMAGED)):
        (tmp_path / name).write_bytes(b"not a zip")
        with refused_input(code):
            read_motion(tmp_path / name)
