"""Whether a mask survives what happens to pictures on the web."""

from collections.abc import Callable, Mapping, Sequence

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection.close_ups import surroundings
from aegis.recognition.detection.detectors import Detector, Face
from aegis.recognition.detection.face_search import detect_again, portrait_of
from aegis.recognition.ensemble import Embeddings, Ensemble, Portrait
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.view_search import NEAR

# Every recognizer takes part in so many frames at a shot's start, and then in one of so many.
_FIRST_FRAMES, _EVERY = 10, 10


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


class Degrader:
    """Scores a sequence of views after each degradation.

    In a long shot, a recognizer skips most frames that lie further from its threshold than degrading has moved any.
    """

    def __init__(self, detector: Detector, recognizers: Ensemble, references: Embeddings) -> None:
        self._detector = detector
        self._recognizers = recognizers
        self._references = references
        self._count = 0
        self._last_size = 0.0  # of the face when all took part
        self._rises = dict.fromkeys(recognizers.names, 0.0)  # the most that degrading has added to a similarity

    def score(self, view: ViewScores, image: Array, faces: Sequence[Face]) -> dict[str, Mapping[str, float]]:
        """For each degradation, each recognizer's highest similarity between a face and a reference."""
        plain = {name: view.after(name) or 0 for name in self._rises}
        recognizers = self._choose_recognizers(view, faces[0], plain)
        if not recognizers:
            return {}
        portraits = [degraded_portrait(self._detector, image, face, name) for name in DEGRADATIONS for face in faces]
        highest = {}  # (degradations,) by recognizer
        for name, embeddings in recognizers.embed(portraits).items():
            similarities = embeddings @ self._references[name].T  # (degradations * faces, references)
            highest[name] = similarities.reshape(len(DEGRADATIONS), -1).max(axis=1).tolist()
            self._rises[name] = max(self._rises[name], max(highest[name]) - plain[name])
        return {change: {name: highest[name][row] for name in highest} for row, change in enumerate(DEGRADATIONS)}

    def _choose_recognizers(self, view: ViewScores, face: Face, plain: Mapping[str, float]) -> Ensemble:
        self._count += 1
        is_new_size = not 0.8 < self._last_size / face.size < 1.25
        if view.reach is None or self._count <= _FIRST_FRAMES or self._count % _EVERY == 0 or is_new_size:
            self._last_size = face.size
            return self._recognizers
        return Ensemble(
            recognizer
            for recognizer in self._recognizers
            if plain[recognizer.name] + self._rises[recognizer.name] + NEAR >= (recognizer.spec.threshold or -1)
        )
