import cv2
import numpy as np
import pytest
from insightface.utils.face_align import estimate_norm
from numpy.testing import assert_allclose

import synthetic
from aegis.core.error_codes import Code
from aegis.files.images import read_image
from aegis.recognition.detection.alignment import TEMPLATE, box_warp, landmark_warp
from aegis.recognition.detection.detectors import Face, load_detector
from refusals import refused_input


@pytest.fixture(params=["yunet", "scrfd"])
def detector(request, store_with):
    return load_detector(store_with(request.param), request.param)


def test_landmarks_fall_on_the_sample_heads_features(detector, sample_image, sample_camera):
    points = synthetic.HEAD_CENTRE + np.array(
        [synthetic.RIGHT_EYE, synthetic.LEFT_EYE, synthetic.NOSE, synthetic.MOUTH]
    )
    seen = np.column_stack([points, np.ones(4)]) @ (sample_camera.intrinsics @ sample_camera.world_to_camera[:3]).T
    expected = seen[:, :2] / seen[:, 2:]
    (face,) = detector.detect(sample_image)
    found = np.vstack([face.landmarks[:3], face.landmarks[3:].mean(axis=0)])
    assert_allclose(found, expected, atol=0.25 * np.linalg.norm(expected[0] - expected[1]))
    assert ((face.box[:2] < face.landmarks) & (face.landmarks < face.box[2:])).all()


@pytest.mark.parametrize(("zoom", "margin"), [(4, 0), (0.4, 900)], ids=["large face", "small face"])
def test_positions_are_in_the_images_own_pixels(detector, sample_image, zoom, margin):
    image = cv2.resize(sample_image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    (face,) = detector.detect(np.pad(image, ((0, 0), (margin, 0), (0, 0)), constant_values=255))
    assert_allclose((face.landmarks - [margin, 0]) / zoom, detector.detect(sample_image)[0].landmarks, atol=16)


def test_two_faces_come_surest_first(detector, sample_image):
    first, second = detector.detect(np.hstack([cv2.blur(sample_image, (15, 15)), sample_image]))
    assert first.score > second.score
    assert first.overlap(second) == 0


@pytest.mark.parametrize("shape", [(300, 500), (1, 1), (2, 3000)])
def test_a_blank_image_of_any_shape_has_no_face(detector, shape):
    assert detector.detect(np.full((*shape, 3), 255, np.uint8)) == []


def test_the_detectors_agree_on_photos(shared, store_with):
    detectors = [load_detector(store_with(name), name) for name in ("yunet", "scrfd")]
    for photo in sorted(shared.glob("faces/*/*.jpg"))[::25]:
        (first,), (second,) = (detector.detect(read_image(photo)) for detector in detectors)
        assert first.overlap(second) > 0.8
        assert_allclose(first.landmarks, second.landmarks, atol=0.1 * (first.box[2] - first.box[0]))


@pytest.mark.parametrize("kind", ["yunet", "scrfd"])
def test_another_model_is_not_taken_for_a_detector(folder_store, test_models, kind):
    (recognizer,) = test_models.glob("*sface*")
    with refused_input(Code.UNUSABLE_MODEL, match=f"not a {kind} detector"):
        load_detector(folder_store(f"[detectors.own]\nkind = '{kind}'\nfile = '{recognizer}'"), "own")


def test_overlap_is_intersection_over_union():
    first, second = (Face(np.array(box), TEMPLATE, 1) for box in ([0, 0, 4, 2], [2, 1, 6, 3]))
    assert first.overlap(second) == pytest.approx(2 / 14)


@pytest.mark.filterwarnings("ignore:`estimate` is deprecated")
@pytest.mark.parametrize("size", [112, 128, 224, 256])
def test_alignment_agrees_with_insightface(size):
    random = np.random.default_rng(size)
    for angle in np.linspace(-3, 3, 7):
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        landmarks = 2.5 * TEMPLATE @ turn + 300 + random.normal(0, 8, (5, 2))
        assert_allclose(landmark_warp(landmarks, size).frame_to_crop, estimate_norm(landmarks, size), atol=1e-3)


def test_a_box_crop_is_the_box_resized():
    image = np.random.default_rng(0).random((80, 90, 3), np.float32)
    crop = box_warp(np.array([10, 5, 74, 45]), 32).apply(image)
    assert_allclose(crop, cv2.resize(image[5:45, 10:74], (32, 32)), atol=1e-6)


def test_a_glance_finds_each_pictures_own_face_however_small(detector, sample_image):
    shifted = np.pad(sample_image, ((0, 0), (150, 0), (0, 0)), constant_values=255)
    small = np.pad(sample_image, ((900, 0), (900, 0), (0, 0)), constant_values=255)
    images = [sample_image, np.full_like(sample_image, 255), shifted, small]
    first, blank, second, third = detector.detect_batch(images)
    assert blank is None
    (exact,) = detector.detect(sample_image)
    for face, offset in ((first, [0, 0]), (second, [150, 0]), (third, [900, 900])):
        assert_allclose(face.landmarks - offset, exact.landmarks, atol=16)
        assert_allclose(face.box - np.tile(offset, 2), exact.box, atol=30)
