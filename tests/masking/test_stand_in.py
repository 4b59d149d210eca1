"""Stand-ins on real avatars, with real recognizers."""

import logging
from dataclasses import replace

import numpy as np
import pytest
import torch

from aegis.avatar.mask import Mask
from aegis.core.settings import MaskSettings
from aegis.core.sizes import Sizes
from aegis.masking.face import mesh
from aegis.masking.face.picture import distance_from, values_at
from aegis.masking.face.shading import beard_area
from aegis.masking.methods import find_mask
from aegis.masking.perceptual.final_strength import at_final_strength
from aegis.masking.perceptual.margin import Margins
from aegis.masking.shape.field_layout import NO_PART, FieldLayout
from aegis.masking.stand_in.candidates import split
from aegis.masking.stand_in.choice import StandIn, stand_in_masks, takes_stand_in
from aegis.masking.stand_in.steering import _nearest_with_gain
from aegis.masking.stand_in.tones import TONE_COUNT
from aegis.pipeline import avatar_io
from aegis.pipeline.masking import mask_and_verify
from aegis.pipeline.session import AvatarSession
from aegis.recognition.detection.landmarker import Landmarker
from aegis.recognition.ensemble import Portrait
from aegis.views.sampling import View

FEW_VIEWS = Sizes(pool_views=8, visibility_views=2, fidelity_views=6, check_views=2, search_trials=0)


def open_session(shared, name):
    settings = MaskSettings(models=shared / "recognizers", device="cpu", sizes=FEW_VIEWS)
    return AvatarSession(avatar_io.load(shared / name, settings)[1], settings)


@pytest.fixture(scope="module")
def nyx(shared):
    return open_session(shared, "avatars/nyx.zip")


@pytest.fixture(scope="module")
def first(nyx):
    return stand_in(nyx)


def inputs_of(session, area=None, **settings):
    return session.mask_inputs(replace(session.settings, **settings), area)


def stand_in(session, number=1, area=None, **settings):
    (mask,) = stand_in_masks(inputs_of(session, area, **settings), [number])
    return mask


def change_of(session, mask):
    return mask.dc - session.subject.avatar.gaussians.dc


def similarities(session, mask, yaws=(-0.4, 0, 0.4)):
    """Each recognizer's mean similarity to the frontal render."""
    subject, models = session.subject, session.models
    views = [View(subject.avatar.gaussians, subject.head.camera(yaw), yaw, 0) for yaw in yaws]
    pictures = [subject.frontal().render(), *(view.render_pair(mask)[1] for view in views)]
    embeddings = models.recognizers.embed([Portrait(image, models.detector.detect(image)[0]) for image in pictures])
    return {name: float((rows[1:] @ rows[0]).mean()) for name, rows in embeddings.items()}


def test_a_stand_in_alone_reaches_the_recognizers_that_did_not_steer_it(nyx, first):
    for yaw in (-0.4, 0, 0.4):
        before, after = (similarities(nyx, mask, [yaw]) for mask in (Mask.of(nyx.subject.avatar), first))
        for name in ("edgeface", "mobilefacenet"):
            assert after[name] < 0.5 * before[name]


def test_eyeballs_teeth_and_the_back_of_the_head_keep_their_colours(nyx, first):
    subject = nyx.subject
    layout = FieldLayout(subject.avatar, subject.head, np.ones(len(first.dc), bool))
    assert (layout.parts != NO_PART).sum() > 1000
    assert not change_of(nyx, first)[layout.parts != NO_PART].any()
    assert np.abs(change_of(nyx, first)[layout.points[:, 2] < -100]).max() < 0.01


def test_a_beard_stays(shared):
    james = open_session(shared, "avatars/james.zip")
    face = inputs_of(james).face
    places = face.places_of(james.subject.avatar.gaussians.means)
    beard = beard_area(face.shape) * (distance_from(face.shape, mesh.OUTER_LIPS) > 25)
    size = np.abs(change_of(james, stand_in(james))).max(axis=1)
    nose = distance_from(face.shape, mesh.NOSE_WING) < 0
    assert size[values_at(beard, places) == 1].mean() < 0.05 * size[values_at(1.0 * nose, places) == 1].mean()


def test_the_same_number_gives_the_same_face_and_another_gives_another(nyx, first):
    np.testing.assert_array_equal(stand_in(nyx).dc, first.dc)
    assert np.linalg.norm(stand_in(nyx, 2).dc - first.dc) > 0.3 * np.linalg.norm(change_of(nyx, first))


def test_the_draw_follows_from_the_seed_the_preset_and_the_original_colours(nyx, first):
    def draw(inputs):
        return StandIn(inputs)._random().random()

    inputs = inputs_of(nyx)
    # A masked file has the original's shape, so that must not be enough.
    from_masked = replace(inputs, subject=replace(nyx.subject, avatar=first.apply(nyx.subject.avatar)))
    others = [inputs_of(nyx, seed=1), inputs_of(nyx, preset="strong"), from_masked]
    assert len({draw(inputs), *map(draw, others)}) == 4
    assert draw(inputs_of(nyx, epsilon=0.5)) == draw(inputs)


def test_an_area_and_epsilon_bound_a_stand_in_and_it_fades_at_the_areas_edge(nyx, first):
    x = FieldLayout(nyx.subject.avatar, nyx.subject.head, np.ones(len(first.dc), bool)).points[:, 0]
    size = np.abs(change_of(nyx, stand_in(nyx, area=x > 0, epsilon=0.2))).max(axis=1)
    unbounded = np.abs(change_of(nyx, first)).max(axis=1).clip(max=0.2)
    assert not size[x <= 0].any()
    assert size.max() == pytest.approx(0.2, abs=1e-5)
    at_edge = (x > 0) & (x < 1)
    assert size[at_edge].mean() < 0.5 * unbounded[at_edge].mean()
    np.testing.assert_allclose(size[x > 20], unbounded[x > 20], atol=0.02)


def test_its_proportions_keep_within_the_limit_and_lower_the_similarity(nyx):
    mask = stand_in(nyx, reshape=6)
    assert 3 < mask.reshaping.distances.max() / nyx.subject.head.millimetre <= 6
    unmasked = Mask.of(nyx.subject.avatar)
    shape_alone = replace(unmasked, reshaping=mask.reshaping)
    assert similarities(nyx, shape_alone)["edgeface"] < 0.8 * similarities(nyx, unmasked)["edgeface"]


def test_subtle_and_the_papers_method_take_none(nyx):
    assert takes_stand_in(inputs_of(nyx))
    assert not takes_stand_in(inputs_of(nyx, preset="subtle"))
    assert not takes_stand_in(inputs_of(nyx, method="pgd"))


def test_a_face_without_landmarks_is_masked_without_one_and_the_user_is_told(shared, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(Landmarker, "find", lambda *_: None)
    session = open_session(shared, "avatars/nyx.ply")
    settings = replace(session.settings, steps=2)
    file, _ = avatar_io.load(shared / "avatars/nyx.ply", settings)
    with caplog.at_level(logging.WARNING):
        mask, verdict = mask_and_verify(session, settings, file, tmp_path / "masked.ply")
    assert "to take a stand-in" in caplog.text
    assert verdict.stand_in is None
    assert change_of(session, mask).any()


@pytest.mark.slow
def test_a_push_beyond_the_margin_is_taken_back_to_strangers_scores(nyx, first):
    look = change_of(nyx, first)
    inputs = inputs_of(nyx, steps=20)
    far = look + change_of(nyx, find_mask(inputs_of(nyx, steps=20, preset="subtle")))
    margins = Margins(inputs.recognizers)

    def margin_of(change):
        scores = similarities(nyx, inputs.mask_of(change))
        return margins.joint(np.array([scores[name] for name in inputs.recognizers.names]))

    assert margin_of(far) > 1.5
    assert -0.8 < margin_of(at_final_strength(inputs, look, far, None, 0)) < 0.5


@pytest.mark.parametrize("gain", [-2.0, 3.0, 1e3])
def test_steering_gets_its_gain_unless_every_part_is_at_its_reach(gain):
    slope = torch.linspace(0.01, 1, 148 + TONE_COUNT) ** 3
    offset = _nearest_with_gain(slope, gain, reach=0.5)
    lengths = [float(part.norm()) for part in split(offset)]
    assert max(lengths) <= 0.5 + 1e-6
    if gain < 100:
        assert float(slope @ offset) == pytest.approx(gain, rel=1e-4)
    else:
        assert min(lengths) == pytest.approx(0.5)
