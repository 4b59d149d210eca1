from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest

from aegis.core.digest import digest
from aegis.core.error_codes import Code
from aegis.core.settings import CheckSettings, MaskSettings
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import load_detector
from aegis.recognition.detection.landmarker import load_landmarker
from refusals import refused, refused_input

# MediaPipe's points whose mean is each of the London Set's: the pupils, the mouth's corners and the chin.
SAME_POINTS = {0: [33, 133, 159, 145], 1: [263, 362, 386, 374], 87: [61], 93: [291], 129: [152]}


@pytest.fixture(scope="module")
def detector(test_models):
    return load_detector(ModelStore(test_models), "yunet")


@pytest.fixture(scope="module")
def older(test_models):
    return load_landmarker(ModelStore(test_models))


@pytest.fixture(scope="module")
def newer(shared):
    return load_landmarker(ModelStore(shared / "models"))


@pytest.fixture(params=["older", "newer"])
def landmarker(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def without_landmarker(test_models, tmp_path):
    listing = (test_models / "models.toml").read_text().replace('file = "', f'file = "{test_models.as_posix()}/')
    (tmp_path / "models.toml").write_text(listing)
    return tmp_path


def photo(shared, name):
    return cv2.cvtColor(cv2.imread(str(shared / f"donors/{name}.jpg")), cv2.COLOR_BGR2RGB)


def test_its_points_lie_where_the_photos_makers_put_theirs(landmarker, detector, shared):
    placed = np.load(shared / "donors/landmarks.npz")
    errors = []
    for name in list(placed)[::12]:
        image = photo(shared, name)
        points = landmarker.find(image, detector.detect(image)[0])
        assert points.shape == (468, 2)
        between_eyes = np.linalg.norm(placed[name][0] - placed[name][1])
        for theirs, ours in SAME_POINTS.items():
            errors.append(np.linalg.norm(points[ours].mean(axis=0) - placed[name][theirs]) / between_eyes)
    assert np.mean(errors) < 0.04
    assert max(errors) < 0.1


@pytest.mark.parametrize(("degrees", "scale"), [(70, 1), (-20, 3)])
def test_the_points_follow_a_turned_or_enlarged_face(landmarker, detector, shared, degrees, scale):
    image = photo(shared, "001")
    face = detector.detect(image)[0]
    side = len(image) * scale
    matrix = cv2.getRotationMatrix2D((len(image) / 2,) * 2, degrees, scale)
    matrix[:, 2] += (side - len(image)) / 2
    expected = landmarker.find(image, face) @ matrix[:, :2].T + matrix[:, 2]
    found = landmarker.find(cv2.warpAffine(image, matrix, (side, side)), face.mapped(matrix))
    assert np.linalg.norm(found - expected, axis=1).mean() < 0.6 * scale


def test_a_rough_box_hardly_moves_the_points(landmarker, detector, shared):
    image = photo(shared, "001")
    face = detector.detect(image)[0]
    rough = replace(face, box=face.box + np.array([-10, -50, 70, 30]))
    assert np.linalg.norm(landmarker.find(image, rough) - landmarker.find(image, face), axis=1).mean() < 1.6


def test_no_points_are_given_where_there_is_no_face(landmarker, detector, sample_image):
    face = detector.detect(sample_image)[0]
    assert landmarker.find(sample_image, face) is not None
    assert landmarker.find(np.full_like(sample_image, 128), face) is None


def test_threads_can_share_it(older, detector, sample_image):
    face = detector.detect(sample_image)[0]
    images = [np.roll(sample_image, shift, axis=1) for shift in range(12)]
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(lambda image: older.find(image, face), images))
    np.testing.assert_array_equal(together, [older.find(image, face) for image in images])


def test_the_worker_tells_two_landmarkers_apart(older, newer, test_models):
    assert digest(older) == digest(load_landmarker(ModelStore(test_models))) != digest(newer)


def test_a_folder_takes_the_one_that_it_names_or_else_the_newer_that_it_holds(folder_store, tmp_path):
    def location(text=""):
        store = folder_store(text)
        return store.location(store.chosen_landmarker()[1])

    assert location().parent != tmp_path
    for file in ("face_landmark.tflite", "face_landmarker.task"):
        (tmp_path / file).touch()
        assert location() == tmp_path / file
    assert location("[landmarkers.mine]\nfile = 'mine.task'") == tmp_path / "mine.task"
    with refused_input(Code.UNKNOWN_NAME, match="no landmarker 'dlib'"):
        folder_store("landmarker = 'dlib'")


@pytest.mark.parametrize("length", [0, 100, 600_000])
def test_a_damaged_file_is_refused(folder_store, test_models, tmp_path, length):
    (tmp_path / "face_landmark.tflite").write_bytes((test_models / "face_landmark.tflite").read_bytes()[:length])
    with refused_input(Code.UNUSABLE_MODEL, match="face landmarker"):
        load_landmarker(folder_store(""))


def test_only_the_default_method_needs_it(without_landmarker, sample_ply):
    settings = CheckSettings(models=without_landmarker, offline=True)
    session = AvatarSession(avatar_io.load(sample_ply, settings)[1], settings)
    assert session.mask_inputs(MaskSettings(method="pgd", device="cpu")).landmarker is None
    with refused(Code.MODEL_MISSING, match=r"fetch https://storage\.googleapis\.com/\S+/face_landmarker\.task"):
        session.mask_inputs(MaskSettings(device="cpu"))
