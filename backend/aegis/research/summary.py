"""From the scores of pictures to one row of the paper's tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from aegis.research.measures import Score
from aegis.research.retrieval import MAX_RANK, chance


@dataclass(frozen=True)
class Row:
    """Rates are shares of the pictures with a face. A measure that was not taken is None."""

    method: str
    masked_on: str
    evaluated_on: str
    threshold: float | None
    people: int
    pictures: int
    without_face: int
    faces_lost: int
    rank: list[float]  # Accuracy@k for k from 1
    chance: list[float]
    match_rate: float | None
    similarity: float | None
    ssim: float | None
    psnr: float | None  # None beside an SSIM means that nothing changed
    age_difference: float | None
    race: float | None
    gender: float | None
    emotion: float | None
    frontal_matches: int | None = None  # the paper's protocol: one picture of each person
    norm: float | None = None


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def summarise(method: str, masked_on: str, recognizer: str, threshold: float | None, scores: Sequence[Score]) -> Row:
    seen = [score for score in scores if score.similarities]
    similarities = [score.similarities[recognizer] for score in seen]
    ranks = np.array([score.ranks[recognizer] for score in seen])
    return Row(
        method=method,
        masked_on=masked_on,
        evaluated_on=recognizer,
        threshold=threshold,
        people=len({score.person for score in seen}),
        pictures=len(seen),
        without_face=len(scores) - len(seen),
        faces_lost=sum(score.face_lost for score in seen),
        rank=[float((ranks <= k).mean()) for k in range(1, MAX_RANK + 1)] if seen else [],
        chance=np.mean([chance(it.own_photos, it.other_photos) for it in seen], axis=0).tolist() if seen else [],
        match_rate=None if threshold is None else mean(value >= threshold for value in similarities),
        similarity=mean(similarities),
        ssim=mean(score.ssim for score in seen),
        psnr=mean(score.psnr for score in seen),
        age_difference=mean(score.age_difference for score in seen),
        race=mean(score.agrees.get("race") for score in seen),
        gender=mean(score.agrees.get("gender") for score in seen),
        emotion=mean(score.agrees.get("emotion") for score in seen),
    )
