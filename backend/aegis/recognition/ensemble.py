"""Several recognizers, run on the same faces."""

from collections.abc import Sequence
from dataclasses import dataclass

from aegis.core import parallel
from aegis.core.types import Array
from aegis.recognition.detection.alignment import face_warp
from aegis.recognition.detection.detectors import Face
from aegis.recognition.recognizers import Recognizer

Embeddings = dict[str, Array]  # by recognizer: (faces, D), of unit length


@dataclass(frozen=True)
class Portrait:
    """A picture and one face in it."""

    image: Array  # (H, W, 3) uint8
    face: Face


class Ensemble(tuple[Recognizer, ...]):
    """Embeds batches of faces on the CPU. DifferentiableEnsemble does so on any device, with gradients."""

    @property
    def names(self) -> list[str]:
        return [each.name for each in self]

    @property
    def thresholds(self) -> dict[str, float | None]:
        return {each.name: each.spec.threshold for each in self}

    @property
    def crops(self) -> list[tuple[str, int]]:
        """Each kind of crop that a recognizer takes, with its size."""
        return list(dict.fromkeys(each.crop for each in self))

    def embed(self, portraits: Sequence[Portrait]) -> Embeddings:
        """Aligns and embeds the faces. With no face, the result is empty."""
        if not portraits:
            return {}
        crops = {crop: [face_warp(each.face, *crop).apply(each.image) for each in portraits] for crop in self.crops}
        return dict(zip(self.names, parallel.each(lambda each: each.embed(crops[each.crop]), self)))
