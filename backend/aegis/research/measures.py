"""The paper's measures for each picture: the scorer's similarities and fidelity, with ranks and attributes added."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel

from aegis.core.types import Array
from aegis.files.access import file_hash
from aegis.recognition.attributes import AttributeModel
from aegis.recognition.catalogue.specs import Trait
from aegis.recognition.ensemble import Embeddings
from aegis.recognition.gallery.embeddings import Gallery
from aegis.recognition.models import Models
from aegis.research.retrieval import ranks
from aegis.verification.scoring.picture_scoring import RESEARCH_PROTOCOL, EmbeddedPicture, ViewScorer


@dataclass(frozen=True)
class Original:
    """An unmasked picture, analysed once for all the methods that start from it."""

    picture: EmbeddedPicture
    traits: Mapping[Trait, float]


@dataclass(frozen=True)
class Query:
    name: str
    person: str
    references: Embeddings
    image: Array  # (H, W, 3)
    original: Original | None = None


class Score(BaseModel):
    """One picture's measures, as a study stores them. Without a face in it or in its original, it has none."""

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


class Evaluator:
    def __init__(
        self, models: Models, attributes: Sequence[AttributeModel], gallery: Gallery, searches: bool = False
    ) -> None:
        self.models, self.gallery, self._attributes = models, gallery, attributes
        self.scorer = ViewScorer(models.detector, models.recognizers, replace(RESEARCH_PROTOCOL, searches=searches))

    def to_json(self) -> dict[str, object]:
        """The models and photos that the scores depend on, without paths."""
        gallery = self.gallery
        return {
            "detector": {"name": self.models.detector_name, "sha256": self.models.detector.file.sha256},
            "recognizers": {
                each.name: {"sha256": each.sha256, "input": each.spec.describe_input()}
                for each in self.models.recognizers
            },
            "attributes": {trait: file_hash(model.path) for model in self._attributes for trait in model.outputs},
            "gallery": {"photos": len(gallery.photos), "people": len(set(gallery.people)), "sha256": gallery.digest},
        }

    def original(self, image: Array) -> Original:
        picture = self.scorer.embed(image)
        return Original(picture, self._traits(picture))

    def score(self, queries: Iterable[Query]) -> list[Score]:
        measured = [self._measure(query) for query in queries]
        if seen := [(score, embeddings) for score, embeddings in measured if embeddings]:
            people = np.array([score.person for score, _ in seen])
            for name in self.models.recognizers.names:
                stacked = np.concatenate([embeddings[name] for _, embeddings in seen])
                own = np.array([score.similarities[name] for score, _ in seen])
                for (score, _), rank in zip(seen, ranks(stacked, people, own, self.gallery.blocks(name))):
                    score.ranks[name] = int(rank)
        return [score for score, _ in measured]

    def _measure(self, query: Query) -> tuple[Score, Embeddings]:
        own, others = len(next(iter(query.references.values()))), int((self.gallery.people != query.person).sum())
        original = query.original
        view = self.scorer.score(original.picture if original else None, query.image, query.references)
        score = Score(name=query.name, person=query.person, own_photos=own, other_photos=others)
        score.face_lost = view.face_lost
        score.similarities = {name: float(each.max()) for name, each in view.masked.items()}
        if fidelity := view.fidelity:
            score.ssim, score.psnr = fidelity.ssim, fidelity.psnr if math.isfinite(fidelity.psnr) else None
        assert view.picture
        if original and original.traits:
            for trait, value in self._traits(view.picture).items():
                if trait == "age":
                    score.age_difference = abs(value - original.traits[trait])
                else:
                    score.agrees[trait] = value == original.traits[trait]
        return score, view.picture.embeddings

    def _traits(self, picture: EmbeddedPicture) -> dict[Trait, float]:
        readings = (model.read(picture.image, face) for model in self._attributes for face in picture.faces)
        return {trait: value for reading in readings for trait, value in reading.items()}
