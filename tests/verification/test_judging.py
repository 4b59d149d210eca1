from dataclasses import replace

import numpy as np
import pytest
from skimage import data

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING
from aegis.errors import InputError
from aegis.recognition.detectors import load_detector
from aegis.recognition.recognizers import load_recognizer
from aegis.recognition.store import ModelStore
from aegis.verification.scoring import ViewScorer
from aegis.verification.verification import check_same_avatar
from aegis.views.fidelity import measure_fidelity
from aegis.views.references import Portrait
from synthetic import random_gaussians

PHOTO = data.astronaut()[:256, 100:356]
BLANK = np.full_like(PHOTO, 255)


@pytest.fixture(scope="module")
def judge(test_models):
    store = ModelStore(test_models)
    detector = load_detector(store, "yunet")
    return ViewScorer(detector, [load_recognizer(store, "sface")], [Portrait(PHOTO, detector.detect(PHOTO)[0])])


def test_an_unchanged_picture_matches(judge):
    sighting = judge.compare(PHOTO, PHOTO)
    assert sighting.after["sface"] == pytest.approx(1, abs=1e-4)
    assert not sighting.face_lost


def test_a_picture_without_a_face_is_not_embedded(judge):
    sighting = judge.compare(PHOTO, BLANK)
    assert (sighting.after, sighting.face_lost) == ({}, True)
    assert judge.compare(BLANK, BLANK).before == {}


def test_a_face_elsewhere_is_compared_but_does_not_stand_in_for_a_lost_one(judge):
    sighting = judge.compare(np.hstack([PHOTO, BLANK]), np.hstack([BLANK, PHOTO]))
    assert sighting.face_lost
    assert sighting.after["sface"] > 0.7


def test_the_owner_is_judged_beside_a_face_that_the_detector_prefers(judge, monkeypatch):
    detect, other = judge._detector.detect, PHOTO[:, ::-1, ::-1]
    monkeypatch.setattr(judge._detector, "detect", lambda image: sorted(detect(image), key=lambda face: face.box[0]))
    sighting = judge.compare(np.hstack([other, PHOTO]), np.hstack([other, BLANK]))
    assert sighting.face_lost
    assert sighting.before["sface"] > sighting.after["sface"] + 0.05


def test_fidelity_is_measured_in_the_box_alone():
    original = np.full((60, 60, 3), 100, np.uint8)
    masked = np.zeros_like(original)
    masked[:40, :30] = 105
    fidelity = measure_fidelity(original, masked, np.array([-8.0, -3.0, 30.0, 40.0]))
    assert fidelity.psnr == pytest.approx(20 * np.log10(255 / 5))
    assert fidelity.chroma_shift < 0.01


def avatar_of(gaussians):
    return Avatar(gaussians, gaussians.dc, SH_CODING)


@pytest.mark.parametrize("part", ["means", "scales", "quats", "opacity_logits", "sh_rest"])
def test_only_a_recoloured_copy_can_be_verified(part):
    first, second = random_gaussians(50, degree=1), random_gaussians(50, degree=1, seed=1)
    check_same_avatar(avatar_of(first), avatar_of(first.with_dc(second.dc)))
    with pytest.raises(InputError, match="not a recoloured copy"):
        check_same_avatar(avatar_of(first), avatar_of(replace(first, **{part: getattr(second, part)})))
