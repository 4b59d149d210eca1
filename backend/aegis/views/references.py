"""The pictures that say who the owner is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aegis.common import Array
from aegis.errors import InputError
from aegis.files.images import read_image
from aegis.recognition.detectors import Detector, Face
from aegis.recognition.recognizers import Recognizer
from aegis.render.raster import render_image
from aegis.views.sampling import View


@dataclass(frozen=True)
class Portrait:
    image: Array  # (H, W, 3)
    face: Face


def photo_portrait(path: Path, detector: Detector) -> Portrait:
    image = read_image(path)
    faces = detector.detect(image)
    if len(faces) != 1:
        found = f"{len(faces)} faces were" if faces else "No face was"
        raise InputError(
            f"{found} found in {path}. A reference photo shows the owner alone, with room around the head."
        )
    return Portrait(image, faces[0])


def view_portrait(view: View, detector: Detector) -> Portrait | None:
    image = render_image(view.gaussians, view.camera)
    faces = detector.detect(image)
    return Portrait(image, faces[0]) if faces else None


def embed_portraits(recognizer: Recognizer, portraits: Sequence[Portrait]) -> Array:  # (portraits, D)
    return np.concatenate([recognizer.embed(portrait.image, [portrait.face]) for portrait in portraits])
