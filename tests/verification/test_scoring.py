from dataclasses import replace

import numpy as np
import pytest
from skimage import data

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING
from aegis.core.error_codes import Code
from aegis.core.settings import ModelSettings
from aegis.recognition.ensemble import Portrait
from aegis.recognition.models import load_models
from aegis.verification.matching.same_avatar import check_same_avatar
from aegis.verification.scoring.picture_scoring import RESEARCH_PROTOCOL, VERDICT_PROTOCOL, ViewScorer
from aegis.views.fidelity import foreign_colours, measure_fidelity
from refusals import refused_input
from synthetic import random_gaussians

PHOTO = data.astronaut()[:256, 100:356]
OTHER = np.ascontiguousarray(PHOTO[:, ::-1, ::-1])
BLANK = np.full_like(PHOTO, 255)


@pytest.fixture(scope="module")
def models(test_models):
    return load_models(ModelSettings(models=test_models))


@pytest.fixture
def score(models):
    def score(unmasked, masked, protocol=VERDICT_PROTOCOL, references=(PHOTO,)):
        scorer = ViewScorer(models.detector, models.recognizers, protocol)
        owner = models.recognizers.embed([Portrait(each, *models.detector.detect(each)) for each in references])
        return scorer.score(None if unmasked is None else scorer.embed(unmasked), masked.copy(), owner)

    return score


def test_an_unchanged_picture_matches(score):
    view = score(PHOTO, PHOTO)
    assert view.after("sface") == pytest.approx(1, abs=1e-4)
    assert not view.face_lost


def test_a_picture_without_a_face_is_not_embedded(score):
    view = score(PHOTO, BLANK)
    assert (view.masked, view.face_lost) == ({}, True)
    assert score(BLANK, BLANK).unmasked == {}


def test_a_face_elsewhere_is_compared_but_does_not_stand_in_for_a_lost_one(score):
    view = score(np.hstack([PHOTO, BLANK]), np.hstack([BLANK, PHOTO]))
    assert view.face_lost
    assert view.after("sface") > 0.7


def test_the_owner_is_judged_beside_a_face_that_the_detector_prefers(score, models, monkeypatch):
    detect = models.detector.detect
    monkeypatch.setattr(models.detector, "detect", lambda image: sorted(detect(image), key=lambda face: face.box[0]))
    view = score(np.hstack([OTHER, PHOTO]), np.hstack([OTHER, BLANK]))
    assert view.face_lost
    assert view.before("sface") > view.after("sface") + 0.05


def test_each_reference_has_its_score_and_the_highest_counts(score):
    view = score(None, PHOTO, references=(OTHER, PHOTO))
    assert view.masked["sface"][0] < 0.95 < view.masked["sface"][1] == view.after("sface")
    assert (view.before("sface"), view.has_unmasked) == (None, False)


def test_the_protocols_agree_on_one_face_that_is_found(score):
    verdict, research = (score(PHOTO, PHOTO // 2 + 50, each) for each in (VERDICT_PROTOCOL, RESEARCH_PROTOCOL))
    assert verdict.after("sface") == research.after("sface") < 0.999
    assert (verdict.before("sface"), verdict.fidelity) == (research.before("sface"), research.fidelity)


def test_the_research_protocol_aligns_a_lost_face_and_ignores_bystanders(score):
    lost = score(PHOTO, BLANK, RESEARCH_PROTOCOL)
    assert lost.face_lost and lost.after("sface") < 0.363
    crowd = np.hstack([PHOTO, OTHER, BLANK])
    assert score(None, crowd, RESEARCH_PROTOCOL).after("sface") < score(None, crowd).after("sface") - 0.05


def test_fidelity_is_measured_in_the_box_alone():
    original = np.full((60, 60, 3), 100, np.uint8)
    masked = np.zeros_like(original)
    masked[:40, :30] = 105
    fidelity = measure_fidelity(original, masked, np.array([-8.0, -3.0, 30.0, 40.0]))
    assert fidelity.psnr == pytest.approx(20 * np.log10(255 / 5))
    assert fidelity.chroma_shift < 0.01


def test_foreign_colours_are_those_that_the_unmasked_inner_face_lacks():
    skin, brow, bruise = (200, 150, 130), (70, 50, 40), (170, 150, 190)
    original, box = np.full((100, 80, 3), skin, np.uint8), np.array([0.0, 0, 80, 100])
    original[30:35], original[:25] = brow, bruise  # the inner face is rows 25 to 90 and columns 10 to 70
    masked = original + 1
    masked[50:60] = brow
    assert foreign_colours(original, masked, box) == 0
    masked[77:, :40] = bruise
    assert foreign_colours(original, masked, box) == pytest.approx(13 * 30 / (65 * 60))


def avatar_of(gaussians):
    return Avatar(gaussians, gaussians.dc, SH_CODING)


@pytest.mark.parametrize("part", ["means", "scales", "quats", "opacity_logits", "sh_rest"])
def test_only_a_recoloured_copy_can_be_verified(part):
    first, second = random_gaussians(50, degree=1), random_gaussians(50, degree=1, seed=1)
    check_same_avatar(avatar_of(first), avatar_of(first.with_dc(second.dc)))
    with refused_input(Code.ANOTHER_AVATAR):
        check_same_avatar(avatar_of(first), avatar_of(replace(first, **{part: getattr(second, part)})))
