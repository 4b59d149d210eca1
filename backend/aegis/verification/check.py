"""The scores of a set of views, and the counts that follow from them and the thresholds."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal

from aegis.recognition.thresholds import match_margin
from aegis.verification.scoring import ViewScores
from aegis.verification.view_sets import PicturePair, Scope, ViewLabel

Thresholds = Mapping[str, float | None]  # by recognizer

# Only "not_matched" counts towards a pass. A view as a whole takes the first that any recognizer gives.
Outcome = Literal["matched", "not_matched", "no_face", "not_recognisable", "not_judged"]
# What the views were compared with. A "masked_render" is of an original that is itself a known mask.
Reference = Literal["photos", "render", "masked_render"]


def matches(similarity: float | None, threshold: float | None) -> bool:
    return similarity is not None and threshold is not None and similarity >= threshold


def outcome(view: ViewScores, recognizer: str, threshold: float | None) -> Outcome:
    if not view.masked:
        return "no_face"
    if matches(view.after(recognizer), threshold):
        return "matched"
    if threshold is None or not view.has_unmasked:
        return "not_judged"
    return "not_matched" if matches(view.before(recognizer), threshold) else "not_recognisable"


def worst_margin(view: ViewScores, thresholds: Thresholds) -> float:
    """A masked view's highest match margin. It leaks from 0 up, and a lost face counts as 0."""
    margins = [
        match_margin(similarity, threshold)
        for name, threshold in thresholds.items()
        if threshold is not None and (similarity := view.after(name)) is not None
    ]
    return max([*margins, 0 if view.face_lost else -math.inf])


@dataclass(frozen=True)
class Tally:
    """One recognizer's counts. It judges the views whose unmasked picture it matches."""

    name: str
    held_out: bool
    threshold: float | None
    judged: int
    matched: int  # of the judged views
    matched_unjudged: int  # views that match only when masked, which are leaks all the same
    similarity_before: float | None  # means over the judged views, or over all if there are none
    similarity_after: float | None
    highest_after: float | None

    @property
    def leaks(self) -> int:
        return self.matched + self.matched_unjudged


@dataclass(frozen=True)
class Check:
    """What was measured. criteria.py decides what it means."""

    scope: Scope
    labels: Sequence[ViewLabel]
    views: Sequence[ViewScores]
    thresholds: Thresholds
    held_out: Collection[str]
    reference: Reference
    first_pair: PicturePair | None = field(default=None, repr=False)
    closest_pairs: Sequence[PicturePair] = field(default=(), repr=False)  # to a match, the worst first

    @cached_property
    def tallies(self) -> list[Tally]:
        return [self._tally(name, threshold) for name, threshold in self.thresholds.items()]

    @property
    def judges(self) -> list[Tally]:
        """The recognizers that have a threshold."""
        return [each for each in self.tallies if each.threshold is not None]

    @property
    def faces_lost(self) -> int:
        return sum(view.face_lost for view in self.views)

    @property
    def worst_view(self) -> int | None:
        """The number of the view that is closest to a match, if any was compared with a threshold."""
        margins = [worst_margin(view, self.thresholds) for view in self.views]
        highest = max(margins, default=-math.inf)
        return None if highest == -math.inf else margins.index(highest)

    def mean_fidelity(self, measure: Literal["ssim", "psnr", "chroma_shift"]) -> float | None:
        return _mean(getattr(view.fidelity, measure) for view in self.views if view.fidelity)

    def _tally(self, name: str, threshold: float | None) -> Tally:
        judged = [view for view in self.views if matches(view.before(name), threshold)]
        matched = sum(matches(view.after(name), threshold) for view in judged)
        after = [similarity for view in self.views if (similarity := view.after(name)) is not None]
        return Tally(
            name=name,
            held_out=name in self.held_out,
            threshold=threshold,
            judged=len(judged),
            matched=matched,
            matched_unjudged=sum(matches(similarity, threshold) for similarity in after) - matched,
            similarity_before=_mean(view.before(name) for view in judged or self.views),
            similarity_after=_mean(view.after(name) for view in judged or self.views),
            highest_after=max(after, default=None),
        )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
