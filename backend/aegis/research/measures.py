"""The paper's measures for each picture, through the whole pipeline: 8-bit image, detect, align, embed."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from aegis.common import Array
from aegis.jobs.models import Models
from aegis.recognition.attributes import AttributeModel
from aegis.recognition.detectors import Face
from aegis.recognition.specs import Trait
from aegis.recognition.store import file_hash
from aegis.research.gallery import Gallery, central_face
from aegis.research.retrieval import ranks
from aegis.views.fidelity import measure_fidelity

_SAME_FACE_OVERLAP = 0.3


@dataclass(frozen=True)
class Original:
    image: Array  # (H, W, 3)
    face: Face | None
    traits: Mapping[Trait, float]


@dataclass(frozen=True)
class Query:
    name: str
    person: str
    references: Mapping[str, Array]  # the person's embeddings (R, D) under each recognizer
    image: Array  # (H, W, 3)
    original: Original | None = None


class Score(BaseModel):
    """One picture's measures. Without a face in it or in its original, it has none."""

    name: str
    person: str
    own_photos: int
    other_photos: int
    face_lost: bool = False  # found only in the original, whose landmarks then aligned it
    similarities: dict[str, float] = {}  # the highest to any of the person's photos
    ranks: dict[str, int] = {}
    ssim: float | None = None
    psnr: float | None = None  # None beside an SSIM means that nothing changed
    age_difference: float | None = None
    agrees: dict[str, bool] = {}  # with the original, by trait


class Scorer:
    def __init__(self, models: Models, attributes: Sequence[AttributeModel], gallery: Gallery) -> None:
        self.models, self.gallery, self._attributes = models, gallery, attributes

    def described(self) -> dict[str, object]:
        """All that the scores depend on, without paths."""
        gallery = self.gallery
        return {
            "detector": {"name": self.models.detector_name, "sha256": file_hash(self.models.detector_path)},
            "recognizers": {
                each.name: {"sha256": each.sha256, "input": each.spec.feeding()} for each in self.models.recognizers
            },
            "attributes": {trait: file_hash(model.path) for model in self._attributes for trait in model.outputs},
            "gallery": {"photos": len(gallery.photos), "people": len(set(gallery.people)), "sha256": gallery.digest},
        }

    def thresholds(self) -> dict[str, float | None]:
        return {each.name: each.spec.threshold for each in self.models.recognizers}

    def original(self, image: Array) -> Original:
        face = central_face(self.models.detector.detect(image), image)
        return Original(image, face, self._traits(image, face) if face else {})

    def embed(self, image: Array, face: Face) -> dict[str, Array]:  # (D,) each
        return {each.name: each.embed(image, [face])[0] for each in self.models.recognizers}

    def score(self, queries: Iterable[Query]) -> list[Score]:
        measured = [self._measure(query) for query in queries]
        if seen := [(score, embeddings) for score, embeddings in measured if embeddings]:
            people = np.array([score.person for score, _ in seen])
            for name in seen[0][1]:
                stacked = np.stack([embeddings[name] for _, embeddings in seen])
                own = np.array([score.similarities[name] for score, _ in seen])
                for (score, _), rank in zip(seen, ranks(stacked, people, own, self.gallery.blocks(name))):
                    score.ranks[name] = int(rank)
        return [score for score, _ in measured]

    def _measure(self, query: Query) -> tuple[Score, dict[str, Array]]:
        own, others = len(next(iter(query.references.values()))), int((self.gallery.people != query.person).sum())
        score = Score(name=query.name, person=query.person, own_photos=own, other_photos=others)
        image, original = query.image, query.original
        if original and (before := original.face):
            faces = [before] if image is original.image else self.models.detector.detect(image)
            same = [face for face in faces if face.overlap(before) > _SAME_FACE_OVERLAP]
            # A face that only the detector misses can be aligned by hand, so it does not count as hidden.
            face: Face | None = same[0] if same else before
            score.face_lost = not same
            fidelity = measure_fidelity(original.image, image, before.box)
            score.ssim, score.psnr = fidelity.ssim, fidelity.psnr if math.isfinite(fidelity.psnr) else None
            for trait, value in self._traits(image, face or before).items():
                if trait == "age":
                    score.age_difference = abs(value - original.traits[trait])
                else:
                    score.agrees[trait] = value == original.traits[trait]
        else:
            face = central_face(self.models.detector.detect(image), image)
        embeddings = self.embed(image, face) if face else {}
        score.similarities = {name: float((query.references[name] @ each).max()) for name, each in embeddings.items()}
        return score, embeddings

    def _traits(self, image: Array, face: Face) -> dict[Trait, float]:
        return {trait: value for model in self._attributes for trait, value in model.read(image, face).items()}
