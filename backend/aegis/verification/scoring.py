"""One view through the whole pipeline, as an attacker runs it: 8-bit image, detect, align, embed, compare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from aegis.common import Array
from aegis.recognition.detectors import Detector, Face
from aegis.recognition.recognizers import Recognizer
from aegis.views.fidelity import Fidelity, measure_fidelity
from aegis.views.references import Portrait, embed_portraits

_SAME_FACE_OVERLAP = 0.3
_SSIM_WINDOW = 7  # px


@dataclass(frozen=True)
class ViewScores:
    """Each recognizer's similarity to the owner in one view. It is missing where no face was found."""

    before: Mapping[str, float]
    after: Mapping[str, float]
    face_lost: bool  # found in the original, and not in the masked picture
    fidelity: Fidelity | None
    has_original: bool = True


class ViewScorer:
    def __init__(self, detector: Detector, recognizers: Sequence[Recognizer], owner: Sequence[Portrait]) -> None:
        self.recognizers = recognizers
        self._detector = detector
        self._references = {each.name: embed_portraits(each, owner) for each in recognizers}  # (R, D) each

    def compare(self, original: Array | None, masked: Array) -> ViewScores:  # (H, W, 3) uint8 twice
        if original is None:
            after = self._similarities(masked, self._detector.detect(masked))
            return ViewScores({}, after, face_lost=False, fidelity=None, has_original=False)
        faces_before, faces_after = self._detector.detect(original), self._detector.detect(masked)
        after = self._similarities(masked, faces_after)
        if not faces_before:
            return ViewScores({}, after, face_lost=False, fidelity=None)
        # In a scene with other people, the owner's face need not be the detector's first.
        candidates = [(each, self._similarities(original, [each])) for each in faces_before]
        face, before = max(candidates, key=lambda candidate: sum(candidate[1].values()))
        lost = any(
            all(each.overlap(other) <= _SAME_FACE_OVERLAP for other in faces_after) for each in (face, faces_before[0])
        )
        corners = np.rint(face.box).reshape(2, 2).clip(0, original.shape[1::-1])
        measurable = (corners[1] - corners[0]).min() >= _SSIM_WINDOW
        return ViewScores(before, after, lost, measure_fidelity(original, masked, face.box) if measurable else None)

    def _similarities(self, image: Array, faces: Sequence[Face]) -> dict[str, float]:
        """The highest over all faces and references: an attacker needs only one pair to match."""
        if not faces:
            return {}
        return {
            each.name: float((each.embed(image, faces) @ self._references[each.name].T).max())
            for each in self.recognizers
        }
