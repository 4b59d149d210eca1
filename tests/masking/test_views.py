from dataclasses import astuple, replace
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING, Gaussians
from aegis.core.error_codes import Code
from aegis.core.settings import CheckSettings
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import open_avatar
from aegis.pipeline.session import AvatarSession
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import load_detector
from aegis.render.camera import orbit_axes, overview_camera
from aegis.render.raster import render_image
from aegis.views import head_search
from aegis.views.head import Head
from aegis.views.head_candidates import thinned
from aegis.views.head_search import HeadSearch, find_head
from aegis.views.other_heads import rows_of_another_head, rows_of_one_head
from aegis.views.sampling import RandomStream, Subject
from egg_head import egg_head
from refusals import refused_input
from synthetic import random_gaussians

pytestmark = pytest.mark.slow


def moved(gaussians, turn, scale=1.0, shift=0.0):
    quats = (turn * Rotation.from_quat(gaussians.quats, scalar_first=True)).as_quat(scalar_first=True)
    means = scale * turn.apply(gaussians.means) + shift
    return replace(gaussians, means=means.astype("f4"), quats=quats.astype("f4"), scales=scale * gaussians.scales)


@pytest.fixture(scope="module")
def sample():
    return egg_head(8000)


def joined(*parts):
    return Gaussians(*map(np.concatenate, zip(*map(astuple, parts))))


def shell(count, centre, radii, size):
    blobs = random_gaussians(count, seed=count)
    means = centre + radii * blobs.means / np.linalg.norm(blobs.means, axis=1, keepdims=True)
    return replace(blobs, means=means.astype("f4"), scales=np.full((count, 3), size, "f4"), dc=blobs.dc / 8)


def assert_is_the_samples_head(head, turn, scale=1):
    assert (turn.inv() * Rotation.from_matrix(head.axes)).magnitude() < 0.2
    assert np.linalg.norm(head.landmarks[0] - head.landmarks[1]) / scale == pytest.approx(0.062, abs=0.008)


@pytest.mark.parametrize(
    ("angles", "scale"), [((90, 0, 0), 100), ((0, 0, 180), 0.01), ((0, 180, 0), 1), ((0, 0, 25), 1), ((40, 50, 60), 1)]
)
def test_the_face_is_found_in_any_axes_and_units(detector, sample, angles, scale):
    turn = Rotation.from_euler("xyz", angles, degrees=True)
    assert_is_the_samples_head(find_head(moved(sample, turn, scale, shift=3 * scale), detector), turn, scale)


def test_a_head_that_faces_the_front_takes_few_detections(detector, sample):
    with patch.object(detector, "detect", wraps=detector.detect) as detect:
        assert np.array_equal(find_head(sample, detector).axes, np.eye(3))
    assert detect.call_count <= 8


def test_the_face_is_found_on_a_body_among_floaters_in_a_room(detector, sample):
    body, room = shell(6000, (0, 0.75, 0), (0.2, 0.72, 0.12), 0.012), shell(1500, (0, 1, 0), 4, 0.4)
    floaters = moved(random_gaussians(300), Rotation.identity(), 1.0)
    scene = joined(sample, body, room, replace(floaters, means=40 * floaters.means))
    assert_is_the_samples_head(find_head(scene, detector, front=(0, 0, 1)), Rotation.identity())


def test_a_named_front_chooses_between_two_faces_and_is_kept(detector, sample):
    janus = joined(sample, moved(sample, Rotation.from_euler("y", 180, degrees=True), shift=[0, 0, -0.2]))
    front = np.array([0.1, 0, -1])
    head = find_head(janus, detector, tuple(front), up=(0, 5, 0))
    np.testing.assert_allclose(head.axes[:, 2], front / np.linalg.norm(front))
    assert head.landmarks[:, 2].max() < -0.2


def test_a_named_up_that_is_wrong_does_not_give_an_upside_down_face(detector, sample):
    assert_is_the_samples_head(find_head(sample, detector, (0, 0, 1), up=(0, -1, 0)), Rotation.identity())


def test_a_face_whose_landmarks_do_not_follow_a_roll_is_used_last_and_with_a_warning(
    detector, sample, test_models, monkeypatch, caplog
):
    monkeypatch.setattr(head_search, "head_candidates", lambda whole: [whole])
    head = HeadSearch(sample, detector, accepted_roll_error=0).find(front=(0, 0, 1))
    assert_is_the_samples_head(head, Rotation.identity())
    assert head.is_doubtful

    monkeypatch.setattr("aegis.pipeline.session.find_head", lambda *_, **__: head)
    AvatarSession(Avatar(sample, sample.dc, SH_CODING), CheckSettings(models=test_models))
    assert "hard to make out" in caplog.text


@pytest.mark.parametrize(
    ("turn", "shift"),
    [((0, 0, 0), 0.3), ((0, 180, 0), 0.2), ((130, 50, 20), 5), ((0, 0, 0), 0)],
    ids=["beside", "from behind", "tumbled and far off", "pasted twice"],
)
def test_a_second_head_is_found_and_told_from_the_first(detector, sample, turn, shift):
    rotation, centre = Rotation.from_euler("xyz", turn, degrees=True), sample.means.mean(axis=0)
    both = joined(sample, moved(sample, rotation, shift=centre - rotation.apply(centre) + [shift, 0, 0]))
    kept = rows_of_one_head(both, find_head(sample, detector), detector)
    assert kept.tolist() == [True] * len(sample) + [False] * len(sample)


@pytest.mark.parametrize("inner_first", [False, True])
def test_a_smaller_copy_inside_the_head_is_found(detector, shared, inner_first):
    head = open_avatar(shared / "avatars/james.ply").read(FlameFiles()).gaussians
    found = find_head(head, detector)
    inner = replace(head, means=np.float32(found.centre + 0.6 * (head.means - found.centre)), scales=0.6 * head.scales)
    rows = rows_of_another_head(joined(inner, head) if inner_first else joined(head, inner), found, detector)
    assert rows.reshape(2, -1).mean(axis=1) == pytest.approx([1, 0] if inner_first else [0, 1], abs=0.02)


def test_the_two_halves_of_a_mirrored_head_are_no_copy(detector, sample):
    half = sample.subset(sample.means[:, 0] > 0)
    mirrored = replace(half, means=half.means * np.float32([-1, 1, 1]), quats=half.quats * np.float32([1, 1, -1, -1]))
    whole = joined(half, mirrored)
    assert not rows_of_another_head(whole, find_head(whole, detector), detector).any()


def test_a_head_that_is_only_invisible_is_found(detector, sample):
    ghost = replace(moved(sample, Rotation.identity(), shift=[0.3, 0, 0]), opacity_logits=sample.opacity_logits - 10)
    assert rows_of_another_head(joined(sample, ghost), find_head(sample, detector), detector).sum() == len(sample)


@pytest.mark.parametrize("name", ["james", "nyx_torso", "statue"])
def test_real_avatars_have_no_second_head(detector, shared, name):
    gaussians = open_avatar(shared / f"avatars/{name}.zip").read(FlameFiles()).gaussians
    assert not rows_of_another_head(gaussians, find_head(gaussians, detector), detector).any()


@pytest.mark.parametrize(("front", "message"), [(None, "from any side"), ((1, 0, 0), "from the front that was named")])
def test_a_scene_without_a_face_is_refused(detector, front, message):
    with refused_input(Code.NO_FACE, match=message):
        find_head(random_gaussians(10), detector, front)


@pytest.mark.parametrize(
    ("count", "logit", "advice"), [(3000, -9, "Only 0 of its"), (3000, 0, "head, name its"), (50_000, 0, "head, crop")]
)
def test_cropping_is_advised_only_where_it_can_help(detector, monkeypatch, count, logit, advice):
    monkeypatch.setattr(head_search, "head_candidates", lambda whole: [])
    with refused_input(Code.NO_FACE, match=advice):
        find_head(replace(random_gaussians(count), opacity_logits=np.full(count, logit, "f4")), detector)


def test_scrfd_spares_its_full_pass_on_pictures_without_a_face(shared, sample):
    detector = load_detector(ModelStore(shared / "models"), "scrfd")
    assert_is_the_samples_head(find_head(sample, detector), Rotation.identity())
    with patch.object(detector, "detect", wraps=detector.detect) as detect, refused_input(Code.NO_FACE):
        find_head(shell(12, 0, 1, 0.05), detector, front=(0, 0, 1))
    assert not detect.called


def test_thinning_a_large_avatar_keeps_its_picture(sample):
    dense = sample.subset(np.repeat(np.arange(len(sample)), 6))
    few = thinned(dense, count=10_000)
    camera = overview_camera(dense, np.eye(3), 64)
    assert len(few) == pytest.approx(10_000, rel=0.1)
    assert np.abs(render_image(few, camera).astype(int) - render_image(dense, camera)).mean() < 5


def test_cameras_follow_the_posed_head(session):
    rest, head = session.subject.avatar.gaussians, session.subject.head
    turn = Rotation.from_rotvec([0.2, 1.0, -0.3])
    followed = head.posed(rest, moved(rest, turn, 2.0, 5.0))
    np.testing.assert_allclose(followed.camera(0.3).position, 2 * turn.apply(head.camera(0.3).position) + 5, atol=1e-3)


def test_judged_views_are_new_posed_and_spread_over_the_angles(session):
    def views(stream):
        return list(islice(session.subject.views(stream.random(0)), 20))

    pool, check = views(RandomStream.POOL), views(RandomStream.CHECK)
    assert not {(view.yaw, view.pitch) for view in pool} & {(view.yaw, view.pitch) for view in check}
    angles = np.array([(view.yaw, view.pitch) for view in check])
    assert (np.abs(angles) <= 0.5).all()
    assert (angles.min(axis=0) < -0.35).all() and (angles.max(axis=0) > 0.35).all()
    assert len({view.gaussians.means.tobytes() for view in check}) > 8


def test_the_users_own_poses_are_among_the_views(session):
    own = moved(session.subject.avatar.gaussians, Rotation.identity(), shift=1.0)
    views = islice(replace(session.subject, extra_poses=[own]).views(RandomStream.CHECK.random(0)), 10)
    assert sum(view.gaussians.means is own.means for view in views) == 4


def test_landmark_noise_does_not_turn_a_head_that_faces_the_front(detector, shared):
    ink = open_avatar(shared / "avatars/ink.zip").read(FlameFiles())
    assert np.array_equal(find_head(ink.gaussians, detector).axes, np.eye(3))


def test_a_cameras_angles_are_relative_to_the_head():
    cloud = random_gaussians(100)
    subject = Subject(Avatar(cloud, cloud.dc, SH_CODING), Head(cloud.means[:5], orbit_axes(np.eye(3), 2.0, 0.4), 1.0))
    views = subject.orbit(cloud)
    assert (len(views), views[0].yaw, views[-1].pitch) == (25, -0.8, 0.8)
    for view in views:
        again = subject.through(replace(view.camera, orthographic=True), cloud)
        assert (again.yaw, again.pitch) == pytest.approx((view.yaw, view.pitch), abs=1e-4)
