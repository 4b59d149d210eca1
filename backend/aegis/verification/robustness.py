"""Whether a mask survives what happens to pictures on the web."""

from collections.abc import Callable, Mapping, Sequence

import cv2
import numpy as np

from aegis.common import Array
from aegis.recognition.detectors import Detector, Face
from aegis.recognition.ensemble import Embeddings, Ensemble, Portrait
from aegis.recognition.face_search import detect_again, portrait_of, surroundings


def _jpeg(image: Array) -> Array:
    encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    return np.ascontiguousarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)[..., ::-1])


def _halved(image: Array) -> Array:
    height, width = ((side + 1) // 2 for side in image.shape[:2])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


DEGRADATIONS: dict[str, Callable[[Array], Array]] = {
    "JPEG 75": _jpeg,
    "half size": _halved,
    "1 px blur": lambda image: cv2.GaussianBlur(image, (0, 0), 1.0),
}


def degraded_portrait(detector: Detector, image: Array, face: Face, change: str) -> Portrait:
    """The face after a degradation, detected again. Where that fails, it keeps its landmarks."""
    part, corner = surroundings(image, face)
    degraded = DEGRADATIONS[change](np.ascontiguousarray(part))
    place = face.mapped(np.column_stack([np.eye(2), -corner]) * len(degraded) / len(part))
    return portrait_of(degraded, detect_again(detector, degraded, place) or place)


def score_degraded(
    detector: Detector, recognizers: Ensemble, image: Array, faces: Sequence[Face], references: Embeddings
) -> dict[str, Mapping[str, float]]:
    """For each degradation, each recognizer's highest similarity between a face and a reference."""
    portraits = [degraded_portrait(detector, image, face, change) for change in DEGRADATIONS for face in faces]
    highest = {
        name: (each @ references[name].T).reshape(len(DEGRADATIONS), -1).max(axis=1).tolist()
        for name, each in recognizers.embed(portraits).items()
    }
    return {change: {name: each[row] for name, each in highest.items()} for row, change in enumerate(DEGRADATIONS)}
