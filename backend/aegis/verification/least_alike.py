"""Whether the masked face is less like the owner than any stranger's, which singles the owner out as a match does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from aegis.recognition.thresholds import Thresholds
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.view_sets import ViewLabel


@dataclass(frozen=True)
class Likeness:
    """One recognizer's mean similarity over the views, set against the lowest that strangers get."""

    recognizer: str
    limit: float
    mean: float
    views: int
    views_below: int  # the limit

    @property
    def shortfall(self) -> float:
        return self.limit - self.mean

    @property
    def is_least_alike(self) -> bool:
        return self.mean < self.limit


def measure_likenesses(
    limits: Mapping[str, float], thresholds: Thresholds, labels: Sequence[ViewLabel], views: Sequence[ViewScores]
) -> list[Likeness]:
    """One for each recognizer in `limits` that has a view to go by."""
    # A search picks its views for being the most alike, so they would pull the mean up.
    usable = [view for label, view in zip(labels, views) if view.masked and not label.searched]
    likenesses = []
    for name, limit in limits.items():
        # A recognizer without a threshold judges nothing, so it takes the views that any other judges.
        judges = thresholds if thresholds[name] is None else {name: thresholds[name]}
        rows = [view.masked[name] for view in usable if view.judged_by(judges)]
        if rows:
            similarities = np.array(rows)  # (views, references)
            # A gallery may hold any one picture of the owner, so a further photo must not raise the mean.
            lowest = similarities[:, similarities.mean(axis=0).argmin()]
            likenesses.append(Likeness(name, limit, float(lowest.mean()), len(lowest), int((lowest < limit).sum())))
    return likenesses
