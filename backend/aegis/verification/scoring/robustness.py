"""Whether a mask survives what happens to pictures on the web."""

from collections.abc import Callable, Mapping, Sequence

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection.detectors import Detector, Face
from aegis.recognition.detection.face_search import detect_again, portrait_of, surroundings
from aegis.recognition.ensemble import Embeddings, Ensemble, Portrait
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.view_search import NEAR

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
        self._detector, self._recognizers, self._references = detector, recognizers, references
        self._count, self._last_size = 0, 0.0  # of the face when all took part
        self._rises = dict.fromkeys(recognizers.names, 0.0)

    def score(self, view: ViewScores, image: Array, faces: Sequence[Face]) -> dict[str, Mapping[str, float]]:
        """For each degradation, each recognizer's highest similarity between a face and a reference."""
        self._count += 1
        is_new_size = not 0.8 < self._last_size / faces[0].size < 1.25
        takes_all = view.reach is None or self._count <= _FIRST_FRAMES or self._count % _EVERY == 0 or is_new_size
        self._last_size = faces[0].size if takes_all else self._last_size
        before = {name: view.after(name) or 0 for name in self._rises}
        chosen = Ensemble(
            each
            for each in self._recognizers
            if takes_all or before[each.name] + self._rises[each.name] + NEAR >= (each.spec.threshold or -1)
        )
        if not chosen:
            return {}
        portraits = [degraded_portrait(self._detector, image, face, name) for name in DEGRADATIONS for face in faces]
        highest = {
            name: (each @ self._references[name].T).reshape(len(DEGRADATIONS), -1).max(axis=1).tolist()
            for name, each in chosen.embed(portraits).items()
        }
        self._rises |= {name: max(self._rises[name], max(each) - before[name]) for name, each in highest.items()}
        return {change: {name: each[row] for name, each in highest.items()} for row, change in enumerate(DEGRADATIONS)}
