"""Scores a set of views against one owner."""

from collections.abc import Sequence
from dataclasses import replace

from aegis.common import Progress
from aegis.recognition.ensemble import Portrait
from aegis.recognition.models import Models
from aegis.verification.check import Check, Reference, matches, worst_margin
from aegis.verification.scoring import ViewScorer, ViewScores
from aegis.verification.view_sets import PicturePair, ViewSet

CLOSEST_KEPT = 8


class Verifier:
    def __init__(self, models: Models, owner: Sequence[Portrait], reference: Reference, progress: Progress) -> None:
        self.models, self._reference, self._progress = models, reference, progress
        self._scorer = ViewScorer(models.detector, models.recognizers)
        self._owner, self._thresholds = models.recognizers.embed(owner), models.recognizers.thresholds

    def check(self, view_set: ViewSet) -> Check:
        """Keeps the pictures of only the first view, and of those that come closest to a match."""
        labels, views, first = [], [], None
        closest: list[tuple[float, PicturePair]] = []
        for pair in view_set.pairs:
            first = first or pair
            labels.append(pair.label)
            views.append(self._score(pair))
            closest.append((worst_margin(views[-1], self._thresholds), pair))
            closest = sorted(closest, key=lambda entry: -entry[0])[:CLOSEST_KEPT]
            if view_set.count is not None:
                self._progress(view_set.stage, len(views), view_set.count)
                continue
            # Only unmasked pictures decide when to stop, so a mask cannot influence which views it is judged on.
            judged = self._least_judged(views)
            self._progress(view_set.stage, judged, view_set.scope.min_judged)
            if judged >= view_set.scope.min_judged:
                break
        held_out, kept = self.models.held_out.names, [pair for _, pair in closest]
        return Check(view_set.scope, labels, views, self._thresholds, held_out, self._reference, first, kept)

    def _score(self, pair: PicturePair) -> ViewScores:
        unmasked = None if pair.unmasked is None else self._scorer.embed(pair.unmasked)
        # A long video's pictures would fill the memory.
        return replace(self._scorer.score(unmasked, pair.masked, self._owner), picture=None)

    def _least_judged(self, views: Sequence[ViewScores]) -> int:
        counts = (
            sum(matches(view.before(name), threshold) for view in views)
            for name, threshold in self._thresholds.items()
            if threshold is not None
        )
        return min(counts, default=len(views))
