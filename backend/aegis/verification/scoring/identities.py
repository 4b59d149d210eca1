"""What the recognizers take a face in a shot for: the owner, the masked avatar, or neither."""

from functools import cached_property
from itertools import product

from aegis.avatar.mask import Mask
from aegis.core import parallel
from aegis.core.types import Array
from aegis.recognition.detection.detectors import Detector
from aegis.recognition.ensemble import Embeddings, Ensemble, Portrait
from aegis.recognition.thresholds import is_majority, matching
from aegis.views.references import frontal_render, portrait_from
from aegis.views.sampling import Subject, View

_OTHER_ANGLES = list(product((-1.1, -0.55, 0.0, 0.55, 1.1), (-0.7, 0.0, 0.7)))  # yaw and pitch


class Identities:
    """`subject` is the unmasked avatar, and `mask` what the footage should show of it, where they are known."""

    def __init__(
        self, detector: Detector, recognizers: Ensemble, owner: Embeddings, subject: Subject | None, mask: Mask | None
    ) -> None:
        self._detector = detector
        self._recognizers = recognizers
        self._thresholds = recognizers.thresholds
        self._owner = owner
        self._subject = subject
        self._masked = recognizers.embed([_masked_front(subject, mask, detector)]) if subject and mask else {}
        self.judge_count = sum(threshold is not None for threshold in self._thresholds.values())

    @property
    def knows_mask(self) -> bool:
        return bool(self._masked)

    def similarities(self, faces: Embeddings) -> dict[str, Array]:  # (references,) each, the highest
        """To the owner."""
        return {name: (rows @ self._owner[name].T).max(axis=0) for name, rows in faces.items()}

    def matched_by(self, faces: Embeddings) -> list[str]:
        """The recognizers that match any of these faces to any picture of the owner."""
        return matching(_highest(faces, self._owner), self._thresholds)

    def is_owner(self, face: Embeddings) -> bool:
        return is_majority(self.matched_by(face), self._thresholds)

    def is_owner_from_aside(self, face: Embeddings) -> bool:
        """Whether a face that some match to the owner is, for all, the unmasked avatar from another angle."""
        return bool(self.matched_by(face)) and self.all_match(face, self._other_angles)

    def all_match(self, face: Embeddings, other: Embeddings) -> bool:
        return bool(other) and len(matching(_highest(face, other), self._thresholds)) == self.judge_count

    def to_mask(self, face: Embeddings) -> dict[str, float]:
        """The similarities to the masked avatar, if most recognizers match the face to it. Otherwise none."""
        similarities = _highest(face, self._masked) if self._masked else {}
        return similarities if is_majority(matching(similarities, self._thresholds), self._thresholds) else {}

    @cached_property
    def _other_angles(self) -> Embeddings:
        subject = self._subject
        if subject is None:
            return {}

        views = [View(subject.avatar.gaussians, subject.head.camera(*angles), *angles) for angles in _OTHER_ANGLES]
        portraits = parallel.each(lambda view: portrait_from(view, self._detector), views)
        return self._recognizers.embed_unmasked([portrait for portrait in portraits if portrait])


def _masked_front(subject: Subject, mask: Mask, detector: Detector) -> Portrait:
    """From the front alone, as the owner is shown, so that a match to it proves as much as one to the owner would."""
    _, image = subject.frontal().render_pair(mask)
    faces = detector.detect(image)
    return Portrait(image, faces[0] if faces else frontal_render(subject, detector).face)


def _highest(faces: Embeddings, references: Embeddings) -> dict[str, float]:
    return {name: float((rows @ references[name].T).max()) for name, rows in faces.items()}
