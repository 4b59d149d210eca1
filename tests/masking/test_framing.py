from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from aegis.avatar.sample import sample_head
from aegis.errors import InputError
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.opening import open_avatar
from aegis.masking.framing import find_head
from aegis.masking.views import Stream
from synthetic import random_gaussians


def moved(gaussians, turn, scale=1.0, shift=0.0):
    quats = (turn * Rotation.from_quat(gaussians.quats, scalar_first=True)).as_quat(scalar_first=True)
    means = scale * turn.apply(gaussians.means) + shift
    return replace(gaussians, means=means.astype("f4"), quats=quats.astype("f4"), scales=scale * gaussians.scales)


@pytest.mark.parametrize(
    ("angles", "scale"), [((0, 0, 0), 1), ((90, 0, 0), 100), ((0, 0, 180), 0.01), ((0, 180, 0), 1), ((0, 0, 25), 1)]
)
def test_the_face_is_found_in_any_axes_and_units(detector, angles, scale):
    turn = Rotation.from_euler("xyz", angles, degrees=True)
    head = find_head(moved(sample_head(8000), turn, scale, shift=3 * scale), detector)
    assert (turn.inv() * Rotation.from_matrix(head.axes)).magnitude() < 0.15
    assert np.linalg.norm(head.landmarks[0] - head.landmarks[1]) / scale == pytest.approx(0.062, abs=0.008)


def test_a_scene_without_a_face_is_refused(detector):
    with pytest.raises(InputError, match="No face was found"):
        find_head(random_gaussians(300), detector)


def test_cameras_follow_the_posed_head(bench):
    rest, head = bench.subject.avatar.gaussians, bench.subject.head
    turn = Rotation.from_rotvec([0.2, 1.0, -0.3])
    followed = head.following(rest, moved(rest, turn, 2.0, 5.0))
    np.testing.assert_allclose(followed.camera(0.3).position, 2 * turn.apply(head.camera(0.3).position) + 5, atol=1e-3)


def test_judged_views_are_new_posed_and_spread_over_the_angles(bench):
    def views(stream):
        return list(islice(bench.subject.views(stream.random(0)), 20))

    pool, check = views(Stream.POOL), views(Stream.CHECK)
    assert not {(view.yaw, view.pitch) for view in pool} & {(view.yaw, view.pitch) for view in check}
    angles = np.array([(view.yaw, view.pitch) for view in check])
    assert (np.abs(angles) <= 0.5).all()
    assert (angles.min(axis=0) < -0.35).all() and (angles.max(axis=0) > 0.35).all()
    assert len({view.gaussians.means.tobytes() for view in check}) > 8


def test_the_users_own_poses_are_among_the_views(bench):
    own = moved(bench.subject.avatar.gaussians, Rotation.identity(), shift=1.0)
    views = islice(replace(bench.subject, extra_poses=[own]).views(Stream.CHECK.random(0)), 10)
    assert sum(view.gaussians.means is own.means for view in views) == 4


def test_landmark_noise_does_not_turn_a_head_that_faces_the_front(detector, shared):
    ink = open_avatar(shared / "avatars/ink.zip").read(FlameFiles())
    assert np.array_equal(find_head(ink.gaussians, detector).axes, np.eye(3))
