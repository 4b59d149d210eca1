"""Gathers the scores of a check's views as they come."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aegis.core.types import Array
from aegis.recognition.ensemble import Embeddings
from aegis.recognition.thresholds import Thresholds
from aegis.verification.check import worst_match_score
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.view_search import Candidate
from aegis.verification.view_sets import PicturePair, ViewLabel
from aegis.views.fidelity import foreign_colours

_VIEWS_KEPT = 8  # for each recognizer, to search from


@dataclass(frozen=True)
class _ClearestView:
    """The view that shows the owner best, which is the front where the reference is the frontal render."""

    likeness: float
    before: Array  # (H, W, 3)
    after: Array  # (H, W, 3)
    box: Array  # (4,)


class RunningScores:
    """Of the views' pictures it keeps only a few pairs, since a long video's would fill the memory."""

    def __init__(self, thresholds: Thresholds, references: Embeddings, keep_faces: bool) -> None:
        self._thresholds = thresholds
        self._references = references
        self._keep_faces = keep_faces
        self._judges = {name: threshold for name, threshold in thresholds.items() if threshold is not None}
        self._judged = dict.fromkeys(self._judges, 0)
        self._sums: dict[tuple[str, bool], Array] = {}  # by recognizer, of all views and of the judged ones
        self._clearest: _ClearestView | None = None
        self._closest_stranger: tuple[int, PicturePair] | None = None  # by how many match, of the views so far
        self.labels: list[ViewLabel] = []
        self.views: list[ViewScores] = []
        self.faces: dict[str, list[Array]] = {}  # the masked embeddings, if they are kept
        self.closest: dict[str, list[Candidate]] = {}
        self.first_pair: PicturePair | None = None
        self.worst_pair: PicturePair | None = None
        self.worst_match_score = -np.inf

    @property
    def least_judged(self) -> int:
        return min(self._judged.values(), default=len(self.views))

    def add(self, pair: PicturePair, view: ViewScores) -> None:
        judges = view.judged_by(self._thresholds)
        for name in judges:
            self._judged[name] += 1
        if view.picture and view.picture.faces:
            self._add_face({name: rows[0] for name, rows in view.picture.embeddings.items()}, judges)
        self.labels.append(pair.label)
        self.views.append(replace(view, picture=None))
        self.first_pair = self.first_pair or pair
        score = worst_match_score(view, self._thresholds)
        if score > self.worst_match_score or self.worst_pair is None:
            self.worst_match_score, self.worst_pair = score, pair
        matches = len(view.possible_strangers)
        if matches > (self._closest_stranger[0] if self._closest_stranger else 0):
            self._closest_stranger = matches, pair
        self._note_if_close(pair, view)
        self._note_if_clearest(pair, view)

    def revise(self, views: list[ViewScores]) -> None:
        """Replaces the views, after some strangers turned out to be the avatar."""
        self.views = views
        claimed = [label for label, view in zip(self.labels, views) if view.is_in_avatars_place]
        if claimed and self.worst_match_score < 0:
            assert self._closest_stranger
            _, pair = self._closest_stranger
            self.worst_pair = pair if pair.label in claimed else None

    def gap(self, recognizer: str, similarity: float) -> float:
        return self._judges[recognizer] - similarity

    def worst_degradation(self, recognizer: str) -> str:
        """The one that brings the views closest to a match. Empty where none raises the highest similarity."""

        def highest(view: ViewScores) -> float:
            similarity = view.highest(recognizer)
            return -np.inf if similarity is None else similarity

        worst = max(self.views, key=highest)
        for change, similarities in worst.degraded.items():
            if similarities.get(recognizer) == worst.highest(recognizer):
                return change
        return ""

    def foreign_colours(self) -> float | None:
        view = self._clearest
        return foreign_colours(view.before, view.after, view.box) if view else None

    def mean_similarities(self) -> dict[str, float]:
        """Of the mean embedding: over all views, or over the judged ones if higher, since poor views dilute it."""
        result: dict[str, float] = {}
        for (name, _), total in self._sums.items():
            similarity = float((self._references[name] @ total).max() / max(float(np.linalg.norm(total)), 1e-9))
            result[name] = max(result.get(name, -1.0), similarity)
        return result

    def _add_face(self, embeddings: dict[str, Array], judges: Sequence[str]) -> None:
        for name, embedding in embeddings.items():
            for key in {(name, False), (name, name in judges)}:
                self._sums[key] = self._sums.get(key, 0) + embedding
            if self._keep_faces:
                self.faces.setdefault(name, []).append(embedding)

    def _note_if_close(self, pair: PicturePair, view: ViewScores) -> None:
        for name in self._judges:
            similarity = view.highest(name)
            if pair.view and similarity is not None:
                candidates = [*self.closest.get(name, ()), Candidate(self.gap(name, similarity), pair.view)]
                self.closest[name] = sorted(candidates, key=lambda candidate: candidate.gap)[:_VIEWS_KEPT]

    def _note_if_clearest(self, pair: PicturePair, view: ViewScores) -> None:
        if not view.fidelity or view.box is None or pair.unmasked is None:
            return
        likeness = float(sum(similarities.max() for similarities in view.unmasked.values()))
        if self._clearest is None or likeness > self._clearest.likeness:
            before = pair.unmasked if pair.uncoloured is None else pair.uncoloured
            self._clearest = _ClearestView(likeness, before, pair.masked, view.box)
