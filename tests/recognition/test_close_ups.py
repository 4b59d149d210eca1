import sqlite3
from contextlib import closing

import numpy as np
from PIL import Image
from skimage import data

from aegis.core.settings import ModelSettings
from aegis.recognition.detection.detectors import load_detector
from aegis.recognition.gallery.embeddings import Gallery
from aegis.recognition.gallery.photos import Photo
from aegis.recognition.models import load_models
from aegis.views.references import read_photo


def save_close_up(path):
    Image.fromarray(data.astronaut()[72:172, 178:272]).resize((752, 800), Image.BICUBIC).save(path)
    return path


def test_a_face_that_fills_the_photo_is_found(store_with, tmp_path):
    detector = load_detector(store_with("scrfd"), "scrfd")
    portrait = read_photo(save_close_up(tmp_path / "a.png"), detector)
    assert not detector.detect(portrait.image)
    np.testing.assert_allclose(portrait.face.landmarks[:2], [[208, 232], [552, 256]], atol=30)


def test_a_photo_that_one_pass_once_found_empty_is_searched(test_models, tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path))
    models = load_models(ModelSettings(models=test_models), lambda *_: None)
    photos = [Photo("a", save_close_up(tmp_path / "a.png"))]
    expected = Gallery(photos, models, lambda *_: None).embeddings("sface", [0])
    with closing(sqlite3.connect(tmp_path / "embeddings-v1.sqlite")) as database, database:
        database.execute("UPDATE embeddings SET key = substr(key, 1, 32), vector = x''")  # as 0.2.0 stores no face

    monkeypatch.setattr(models.detector, "detect", lambda image: [])
    assert Gallery(photos, models, lambda *_: None).embeddings("sface", [0]) @ expected[0] > 0.8
