"""What masking reads from a frontal face, on real photos."""

import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from aegis.files.images import read_image
from aegis.masking.face import mesh
from aegis.masking.face.frontal import frontal_face
from aegis.masking.face.glasses import glasses_area
from aegis.masking.face.model import TRAITS, FaceModel, face_model
from aegis.masking.face.parts import FaceParts
from aegis.masking.face.picture import EYE_DISTANCE, SIZE, distance_from, places_in, values_at
from aegis.masking.face.shading import BLACK_LEVEL, brightness
from aegis.masking.stand_in.candidates import Candidates, split
from aegis.masking.stand_in.own_face import read_face
from aegis.masking.stand_in.painter import Painter
from aegis.masking.stand_in.tones import _RANGES, TONE_COUNT, Tones
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.landmarker import load_landmarker
from aegis.recognition.ensemble import Portrait
from tools.face_model import build_model, read_donors


@pytest.fixture(scope="module")
def face_in(shared, detector):
    """Of a person who is no donor."""
    landmarker = load_landmarker(ModelStore(shared / "models"))

    def read(person, photo="neutral"):
        image = read_image(shared / f"faces/{person}/{photo}.jpg")
        return frontal_face(landmarker, Portrait(image, detector.detect(image)[0]), None)

    return read


def painted(face, tone_strength=1, **tones):
    own = read_face(face)
    coefficients = Candidates.suiting(own).draw(np.random.default_rng(0))
    for name, value in tones.items():
        split(coefficients)[-1][list(_RANGES).index(name)] = value
    return Painter(own, 1, 1, tone_strength).paint(coefficients).permute(1, 2, 0).numpy()


def change(face, area, tone_strength=1):
    return np.abs(painted(face, tone_strength) - face.picture)[area].mean()


def with_glasses(face):
    picture = face.picture.copy()
    centres = [tuple(np.rint(eye.mean(axis=0)).astype(int).tolist()) for eye in mesh.outlines(face.shape, mesh.EYE)]
    for centre in centres:
        cv2.ellipse(picture, centre, (32, 25), 0, 0, 360, (0.05, 0.05, 0.05), 3)
    cv2.line(picture, (centres[0][0] + 32, centres[0][1]), (centres[1][0] - 32, centres[1][1]), (0.05, 0.05, 0.05), 3)
    return replace(face, picture=picture)


def test_a_warp_takes_each_landmark_to_its_place_in_the_other_shape():
    shape = face_model().mean_shape
    other = shape + face_model().shape.modes[:5].sum(axis=0)
    places = places_in(other, shape)
    found = np.column_stack([values_at(places[..., axis], shape) for axis in (0, 1)])
    assert np.abs(other - shape).max() > 5
    assert np.abs(found - other).max() < 1.5


def test_the_model_is_read_back_as_it_was_saved(tmp_path):
    face_model().save(tmp_path / "model.npz")
    again = FaceModel.read(tmp_path / "model.npz")
    np.testing.assert_allclose(again.shading.modes, face_model().shading.modes, atol=1e-5)
    np.testing.assert_allclose(again.shape.by_trait, face_model().shape.by_trait, atol=1e-5)


@pytest.mark.slow
@pytest.mark.repeat
def test_the_shipped_model_is_what_its_script_builds(shared, tmp_path):
    build_model(read_donors(shared / "donors", shared / "recognizers")).save(tmp_path / "model.npz")
    built, shipped = FaceModel.read(tmp_path / "model.npz"), face_model()  # both rounded to 8 bits
    for ours, theirs in ((built.shape, shipped.shape), (built.shading, shipped.shading)):
        # One donor fewer makes a difference of about 3%.
        assert np.linalg.norm(ours.by_trait - theirs.by_trait) < 0.01 * np.linalg.norm(theirs.by_trait)


def test_the_parts_follow_each_face(face_in):
    thin, full = (FaceParts.of(face.picture, face.shape) for face in (face_in("101"), face_in("082")))
    assert (full.lips == 1).sum() > 1.5 * (thin.lips == 1).sum()
    assert full.eyes[92, round(SIZE / 2 - EYE_DISTANCE / 2)] == 1
    assert full.eyes[92, SIZE // 2] == 0


def test_traits_are_read_from_people_who_are_no_donors(shared, face_in):
    with (shared / "heads/people.csv").open() as lines:
        people = list(csv.DictReader(lines))[::2]
    for person in people:
        traits = dict(zip(TRAITS, read_face(face_in(person["id"])).traits))
        assert (traits["male"] > 0.5) == (person["gender"] == "male"), person
        for group in ("black", "east_asian"):
            assert (traits[group] > 0.5) == (person["ethnicity"] == group), person


@pytest.mark.parametrize("person", ["007", "082"])
def test_a_stand_in_changes_the_features_and_keeps_the_skins_colour(face_in, person):
    face = face_in(person)
    skin = read_face(face).shading.skin > 0.9
    assert change(face, distance_from(face.shape, mesh.BROW) < 2) > 0.02
    np.testing.assert_allclose(painted(face)[skin].mean(axis=0), face.picture[skin].mean(axis=0), atol=0.015)
    assert change(face, distance_from(face.shape, mesh.OUTLINE) > 8) < 1e-3


def test_each_tone_changes_its_own_part(face_in):
    face = face_in("007")
    sides = (np.abs(distance_from(face.shape, mesh.OUTLINE) + 5) < 3) & (np.arange(SIZE)[:, None] > 140)
    areas = {
        "brows": distance_from(face.shape, mesh.BROW) < 0,
        "lips": distance_from(face.shape, mesh.OUTER_LIPS) < -1,
        "sides": sides,
        "forehead": np.s_[25:45, 100:156],
    }
    for name in areas:
        difference = brightness(painted(face, **{name: 3})) - brightness(painted(face, **{name: -3}))
        sizes = {part: difference[area].mean() for part, area in areas.items()}
        assert max(sizes, key=sizes.get) == name
        assert sizes[name] > 0.08


def test_no_tones_give_a_woman_stubble_or_rings_under_her_eyes(face_in):
    face = face_in("007")
    darkest = Tones(read_face(face), 1).change(torch.full([TONE_COUNT], -9.0), torch.zeros(SIZE, SIZE)).numpy()
    above_lips, under_eye = (mesh.height_of(face.shape, point) for point in (mesh.BELOW_NOSE, mesh.LOWER_LID))
    assert darkest[round(above_lips) + 7, 115:141].mean() > -0.03
    assert darkest[round(under_eye) + 6, 80:96].mean() > -0.03
    assert darkest[25:45, 100:156].mean() < -0.05


def test_eyes_teeth_and_the_folds_of_a_smile_stay(face_in):
    face = face_in("126", "smiling")
    assert read_face(face).expression == 1
    assert read_face(face_in("126")).expression == 0
    for opening in (mesh.EYE, mesh.INNER_LIPS):
        assert change(face, distance_from(face.shape, opening) < -0.5) < 1e-3
    below_eyes = np.arange(SIZE)[:, None] > mesh.height_of(face.shape, mesh.NOSE_TIP)
    beside_mouth = (distance_from(face.shape, mesh.OUTER_LIPS) > 12) & (distance_from(face.shape, mesh.NOSE_WING) > 12)
    assert change(face, below_eyes & beside_mouth, tone_strength=0) < 2e-3  # tones are too wide to hide a fold


def test_light_from_one_side_stays(face_in):
    face = face_in("007")
    gains = np.exp(np.linspace(-0.5, 0.2, SIZE, dtype=np.float32))[:, None]
    lit = replace(face, picture=((face.picture + BLACK_LEVEL) * gains - BLACK_LEVEL).clip(0, 1))

    def contrast_of_cheeks(picture):
        return brightness(picture[125:150, 160:185]).mean() - brightness(picture[125:150, 71:96]).mean()

    assert contrast_of_cheeks(lit.picture) > 0.15
    assert contrast_of_cheeks(painted(lit)) == pytest.approx(contrast_of_cheeks(lit.picture), abs=0.03)


def test_glasses_keep_their_frames(face_in):
    bare = face_in("007")
    face = with_glasses(bare)
    assert not glasses_area(brightness(bare.picture), bare.shape).any()
    assert change(face, (face.picture != bare.picture).any(axis=2)) < 1e-3
    assert change(face, distance_from(face.shape, mesh.NOSE_WING) < 0) > 0.01


def test_a_face_without_a_faces_shading_is_not_lifelike(face_in):
    face = face_in("007")
    assert read_face(face).is_lifelike
    assert not read_face(replace(face, picture=1 - face.picture)).is_lifelike
    assert not read_face(replace(face, picture=np.full_like(face.picture, 0.5))).is_lifelike
    assert not read_face(replace(face, has_landmarks=False)).is_lifelike
