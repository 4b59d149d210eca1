"""Several recognizers, run on the same faces."""

from collections.abc import Sequence
from dataclasses import dataclass

from aegis.core import parallel
from aegis.core.memory import remembered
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

    def crop(self, kind: str, size: int) -> Array:  # (size, size, 3)
        """The face, aligned as a recognizer takes it."""
        return face_warp(self.face, kind, size).apply(self.image)


class Ensemble(tuple[Recognizer, ...]):
    """Embeds batches of faces on the CPU. DifferentiableEnsemble does so on any device, with gradients."""

    @property
    def names(self) -> list[str]:
        return [recognizer.name for recognizer in self]

    @property
    def thresholds(self) -> dict[str, float | None]:
        return {recognizer.name: recognizer.spec.threshold for recognizer in self}

    @property
    def hashes(self) -> dict[str, str]:
        return {recognizer.name: recognizer.sha256 for recognizer in self}

    @property
    def crops(self) -> list[tuple[str, int]]:
        """Each kind of crop that a recognizer takes, with its size."""
        return list(dict.fromkeys(recognizer.crop for recognizer in self))

    def embed(self, portraits: Sequence[Portrait]) -> Embeddings:
        """Aligns and embeds the faces. With no face, the result is empty."""
        if not portraits:
            return {}
        crops = {crop: [portrait.crop(*crop) for portrait in portraits] for crop in self.crops}
        embeddings = parallel.each(lambda recognizer: recognizer.embed(crops[recognizer.crop]), self)
        return dict(zip(self.names, embeddings))

    @remembered
    def embed_unmasked(self, portraits: Sequence[Portrait]) -> Embeddings:
        """As `embed`, for faces that the next job on this avatar will have again."""
        return self.embed(portraits)
