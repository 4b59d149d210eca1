"""What holds for any weights of the field. They are random here."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from aegis.avatar import flame
from aegis.avatar.reshaping import Reshaping
from aegis.core.settings import CheckSettings, MaskSettings
from aegis.masking.perceptual.loop import _shape_field
from aegis.masking.shape.shape_field import ShapeField
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession
from aegis.views.sampling import Subject
from synthetic import covariances

EYEBALLS = [np.arange(3931, 4477), np.arange(4477, 5023)]  # FLAME's vertices, which are LAM's first too


def field_of(session, area=None, spread=3, limit=8, **settings):
    field = ShapeField(session.mask_inputs(MaskSettings(reshape=limit, device="cpu", **settings), area))
    field.weights.data.normal_(0, spread, generator=torch.manual_seed(0))
    return field


def real_session(shared, test_models, name):
    settings = CheckSettings(models=test_models, flame=shared / "flame/standin_flame.pkl", front="z", up="y")
    return AvatarSession(avatar_io.load(shared / name, settings)[1], settings)


@pytest.fixture(scope="module")
def james(shared, test_models):
    return real_session(shared, test_models, "avatars/james.zip")


@pytest.mark.parametrize("limit", [0.5, 8])
def test_the_limit_bounds_every_gaussian_in_every_pose(session, limit):
    avatar, millimetre = session.subject.avatar, session.subject.head.millimetre
    reshaping = field_of(session, spread=100, limit=limit).reshaping()
    assert 0.95 * limit < reshaping.distances.max() / millimetre <= limit
    assert (reshaping.distances == 0).mean() > 0.1, "the back of the head stays"
    for clip in avatar.rigging.clips:
        pose = clip.pose(len(clip) - 1)
        moved = reshaping.apply(avatar).posed(pose).means - avatar.posed(pose).means
        assert np.linalg.norm(moved, axis=1).max() / millimetre <= limit + 0.05


def test_the_field_is_mirrored(session):
    field = field_of(session)
    points = field.layout.points[field.layout.moving_rows]
    left, right = (field.shifts(field.at(points * [side, 1, 1])).detach() for side in (1, -1))
    assert left.abs().mean() > 1
    assert_allclose(left, right * torch.tensor([-1, 1, 1]), atol=1e-4)


def test_the_files_units_and_axes_do_not_matter(session):
    subject, turn = session.subject, Rotation.from_rotvec([0.4, 2, -1])
    rest, head, matrix = subject.avatar.gaussians, subject.head, turn.as_matrix()
    quats = (turn * Rotation.from_quat(rest.quats, scalar_first=True)).as_quat(scalar_first=True)
    other = replace(rest, means=100 * rest.means @ matrix.T, quats=quats, scales=100 * rest.scales)
    head = replace(head, landmarks=100 * head.landmarks @ matrix.T, axes=matrix @ head.axes, size=100 * head.size)
    turned = copy(session)
    turned.subject = Subject(replace(subject.avatar, gaussians=other, rigging=None), head)
    expected, found = (field_of(each, spread=1).reshaping().after for each in (session, turned))
    assert_allclose(found.means @ matrix / 100, expected.means, atol=1e-6)
    assert_allclose(matrix.T @ covariances(found) @ matrix / 100**2, covariances(expected), atol=1e-8)


def test_an_area_confines_it_with_a_soft_edge(session):
    across = session.subject.avatar.gaussians.means[:, 0]
    reshaping = field_of(session, area=across > 0.01).reshaping()
    assert reshaping.distances[across <= 0.01].max() < 2e-7  # float32's steps, since the skin moves under them
    assert_array_equal(reshaping.after.scales[across <= 0.01], reshaping.before.scales[across <= 0.01])
    assert reshaping.distances[across < 0.011].max() < 0.001 < 0.005 < reshaping.distances.max()


def test_an_area_out_of_its_reach_changes_only_colours(session, caplog):
    back = session.subject.avatar.gaussians.means[:, 2] < -0.075
    inputs = session.mask_inputs(MaskSettings(reshape=8, device="cpu"), back)
    assert _shape_field(inputs, stand_in=None, threads=None) is None
    assert "only colours change" in caplog.text


def test_eyeballs_are_rigid_and_lids_and_lips_still_meet_in_every_shape_key(james):
    avatar, field = james.subject.avatar, field_of(james, spread=0.4)  # about an optimised field's strain
    assert james.subject.head.millimetre == pytest.approx(0.001, rel=0.05)
    reshaping, rig = field.reshaping(), avatar.rigging.rig
    shifts = reshaping.after.means - reshaping.before.means
    for rows in EYEBALLS:
        assert np.ptp(shifts[rows], axis=0).max() < 1e-6 < 0.0003 < np.linalg.norm(shifts[rows[0]])
        assert_array_equal(reshaping.after.quats[rows], reshaping.before.quats[rows])

    x, y, z = field.layout.points.T
    seen = (avatar.gaussians.opacities > 0.3) & (z > -15)
    lids = np.flatnonzero(seen & (np.abs(np.abs(x) - 31.5) < 10) & (np.abs(y) < 6))
    lips = np.flatnonzero(seen & (np.abs(x) < 20) & (np.abs(y - field.layout.part_centres[2, 1]) < 4))
    for weights in np.eye(len(rig.shapes)):
        pose = replace(rig.rest_pose(), shape_weights=weights)
        before, after = avatar.posed(pose).means, reshaping.apply(avatar).posed(pose).means
        for rows, most_gap in ((lids, 1e-5), (lips, 0.0015)):
            first, second = rows[KDTree(before[rows]).query_pairs(0.001, output_type="ndarray")].T
            gaps = (after[first] - after[second]) - (before[first] - before[second])
            assert len(first) > 5 and np.linalg.norm(gaps, axis=1).max() < most_gap


def test_the_skin_moves_and_putting_the_stock_one_back_does_not_bring_the_shape_back(james):
    avatar = james.subject.avatar
    reshaping, stock = field_of(james, spread=1).reshaping(), avatar.rigging.rig
    face = reshaping.distances > 0.001
    restored = reshaping.rigging.binding.apply(stock, stock.rest_pose()).means
    assert np.linalg.norm(restored - avatar.gaussians.means, axis=1)[face].mean() > reshaping.distances[face].mean()
    skin_shifts = reshaping.rigging.rig.vertices - stock.vertices
    assert np.linalg.norm(skin_shifts, axis=1)[face].mean() > 0.002
    assert_array_equal(field_of(james, spread=0).reshaping().rigging.rig.vertices, reshaping.rigging.rig.vertices)


def test_flames_eyeballs_and_teeth_are_rigid_in_every_frame(shared, test_models):
    session = real_session(shared, test_models, "flame/avatar")
    avatar, reshaping = session.subject.avatar, field_of(session, spread=1).reshaping()
    corners = avatar.rigging.rig.triangles[avatar.rigging.binding.index, 0]
    teeth = flame.VERTEX_COUNT + np.arange(120).reshape(8, 15)
    for frame in range(0, len(avatar.clip()), 3):
        before, after = (each.at_frame(frame) for each in (avatar, reshaping.apply(avatar)))
        for vertices in (*EYEBALLS, teeth[[0, 2, 4, 5]], teeth[[1, 3, 6, 7]]):
            rows = np.isin(corners, vertices)
            shifts = (after.means - before.means)[rows]
            assert np.ptp(shifts, axis=0).max() < 5e-5 < 5e-4 < np.linalg.norm(shifts[0])
            assert np.abs((after.quats * before.quats)[rows].sum(axis=1)).min() > 0.99999


def test_the_owners_flame_parameters_do_not_bring_the_shape_back_and_the_animation_stays(shared, test_models):
    session = real_session(shared, test_models, "flame/avatar")
    avatar, field = session.subject.avatar, field_of(session, spread=0.5, limit=12)
    reshaping, owners = field.reshaping(), avatar.rigging.rig
    face = reshaping.distances > 0.001
    restored = reshaping.rigging.binding.apply(owners, owners.rest_pose()).means
    distances = np.linalg.norm(restored - avatar.gaussians.means, axis=1)[face]
    assert distances.mean() > reshaping.distances[face].mean() and np.percentile(distances, 10) > 0.001

    layout = field.layout
    with_the_face = field.shifts(field.at(layout.from_file(owners.vertices), layout.vertex_parts)).detach().numpy()
    following = Reshaping.of(avatar, field.gaussian_shifts(), reshaping.jacobians, with_the_face @ layout.to_file)
    for frame in range(0, len(avatar.clip()), 5):
        departing, plain = (made.apply(avatar).at_frame(frame).means for made in (reshaping, following))
        assert np.percentile(np.linalg.norm(departing - plain, axis=1)[face], 99) < 0.002
