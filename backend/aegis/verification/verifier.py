"""Scores a set of views against one owner."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from aegis.avatar.extras import Extra
from aegis.core import parallel
from aegis.core.options import StrPath
from aegis.core.types import Array, Progress
from aegis.recognition.ensemble import Embeddings, Ensemble, Portrait
from aegis.recognition.gallery.embeddings import Gallery
from aegis.recognition.gallery.photos import read_gallery
from aegis.recognition.models import Models
from aegis.verification.check import Check, RecognizerInfo, worst_margin
from aegis.verification.owner import Owner
from aegis.verification.scoring.picture_scoring import ViewScorer, ViewScores
from aegis.verification.scoring.ranking import Ranks, rank_owner
from aegis.verification.scoring.robustness import Degrader, degraded_portrait
from aegis.verification.scoring.shot_scoring import ShotScorer
from aegis.verification.view_search import NEAR, Candidate, search_views
from aegis.verification.view_sets import CAMERAS, FRAMES, Neighbours, PicturePair, ViewLabel, ViewSet
from aegis.views.fidelity import foreign_colours, measure_fidelity
from aegis.views.sampling import View

_VIEWS_KEPT = 8  # for each recognizer, to search from


class Verifier:
    """`extras` and `warnings` are what is known of the avatar before any view is scored."""

    def __init__(
        self,
        models: Models,
        owner: Owner,
        progress: Progress,
        gallery: StrPath | None = None,
        extras: Sequence[Extra] = (),
        warnings: Sequence[str] = (),
    ) -> None:
        self.models, self._owner, self._progress = models, owner, progress
        self._extras, self._warnings = extras, warnings
        self._references = models.recognizers.embed(owner.portraits)
        self._gallery = Gallery(read_gallery(Path(gallery)), models, progress) if gallery else None

    @cached_property
    def _judges(self) -> list[RecognizerInfo]:
        baselines, held_out = self._owner.baselines(self.models.recognizers), self.models.held_out.names
        return [
            RecognizerInfo.of(each, each.name in held_out, baselines[each.name]) for each in self.models.recognizers
        ]

    def check(self, view_set: ViewSet) -> Check:
        scores = _Scores(self.models, self._references, keep_faces=self._gallery is not None)
        if view_set.count is None:
            self._score_until_judged(view_set, scores)
        else:
            for pair, view in self._scored(view_set):
                scores.add(pair, view)
                self._progress(view_set.stage, len(scores.views), view_set.count)
        means, faces = scores.mean_similarities(), {name: np.array(each) for name, each in scores.faces.items()}
        ranks: dict[str, Ranks] = {}
        warnings = [*self.models.warnings, *self._warnings]
        if self._gallery and faces:
            ranks, left_out = rank_owner(self._gallery, faces, self._references, self.models.recognizers.thresholds)
            warnings += [f"{left_out} of the gallery's people look like the owner, and are not ranked."] * bool(
                left_out
            )
        # A leak that is already found needs no search.
        is_open = view_set.neighbours and scores.worst[0] < 0
        searched = self._search(scores, view_set.neighbours) if view_set.neighbours and is_open else 0
        return Check(
            view_set.scope,
            scores.labels,
            scores.views,
            self._judges,
            self._owner.kind,
            mean_similarities=means,
            searched=searched,
            roles_known=self.models.roles_known,
            extras=[*self._extras, *view_set.extras],
            warnings=warnings,
            ranks=ranks,
            foreign_colours=scores.foreign_colours(),
            movement=view_set.movement,
            left_out=view_set.left_out,
            first_pair=scores.first,
            worst_pair=scores.worst[1],
        )

    def _score_until_judged(self, view_set: ViewSet, scores: "_Scores") -> None:
        """Only unmasked pictures decide when to stop, so a mask cannot influence which views it is judged on."""
        pairs, needed, taken = iter(view_set.pairs), view_set.scope.min_judged, -1
        while taken < len(scores.views) and (missing := needed - scores.least_judged) > 0:
            taken = len(scores.views)
            for pair, view in parallel.lazily(self._score_alone, islice(pairs, missing)):
                scores.add(pair, view)
                self._progress(view_set.stage, scores.least_judged, needed)

    def _scored(self, view_set: ViewSet) -> Iterator[tuple[PicturePair, ViewScores]]:
        if view_set.scope not in (CAMERAS, FRAMES):
            return parallel.lazily(self._score_alone, view_set.pairs)
        scorer = ShotScorer(self.models.detector, self.models.recognizers, self._references, view_set.count or 0)
        degrader = self._degrader()
        return ((pair, _completed(pair, view, degrader)) for pair, view in scorer.score(view_set.pairs))

    def _degrader(self) -> Degrader:
        return Degrader(self.models.detector, self.models.recognizers, self._references)

    def _score_alone(self, pair: PicturePair) -> tuple[PicturePair, ViewScores]:
        """A view that was aimed at the head."""
        scorer = ViewScorer(self.models.detector, self.models.recognizers)
        unmasked = None if pair.unmasked is None else scorer.embed(pair.unmasked)
        return pair, _completed(pair, scorer.score(unmasked, pair.masked, self._references), self._degrader())

    def _search(self, scores: "_Scores", neighbours: Neighbours) -> int:
        """Adds the worst views that a search finds, and returns how many it tried."""
        starts = {name: each for name, each in scores.closest.items() if each[0].gap <= NEAR}
        near = [each for each in self.models.recognizers if each.name in starts]
        changes = {name: scores.worst_change(name) for name in starts}

        def measure(view: View) -> dict[str, float]:
            image = neighbours.render_masked(view)
            gaps = {}
            for face in self.models.detector.detect(image)[:1]:
                for change in set(changes.values()):
                    portrait = degraded_portrait(self.models.detector, image, face, change) if change else None
                    chosen = Ensemble(each for each in near if changes[each.name] == change)
                    for name, embedding in chosen.embed([portrait or Portrait(image, face)]).items():
                        gaps[name] = scores.gap(name, float((embedding @ self._references[name].T).max()))
            return gaps

        found, trials = search_views(starts, neighbours, measure, self._progress)
        for pair, view in parallel.each(self._score_alone, map(neighbours.pair, found)):
            scores.add(pair, view)
        return trials


def _completed(pair: PicturePair, view: ViewScores, degrader: Degrader) -> ViewScores:
    """Adds the scores after each degradation."""
    # A comparison of pixels would take a face that moved for one that is damaged.
    if view.fidelity and view.box is not None and pair.uncoloured is not None:
        view = replace(view, fidelity=measure_fidelity(pair.uncoloured, pair.masked, view.box))
    if (picture := view.picture) and picture.faces:
        view = replace(view, degraded=degrader.score(view, picture.image, picture.faces), shows_avatar=True)
    return view


class _Scores:
    """Gathers the scores of views. Of their pictures it keeps three, since a long video's would fill the memory."""

    def __init__(self, models: Models, references: Embeddings, keep_faces: bool) -> None:
        self._references, self._keep_faces = references, keep_faces
        self._thresholds = models.recognizers.thresholds
        self._judges = {name: threshold for name, threshold in self._thresholds.items() if threshold is not None}
        self._judged = dict.fromkeys(self._judges, 0)
        self._sums: dict[tuple[str, bool], Array] = {}  # by recognizer, of all views and of the judged ones
        self.labels: list[ViewLabel] = []
        self.views: list[ViewScores] = []
        self.faces: dict[str, list[Array]] = {}
        self.closest: dict[str, list[Candidate]] = {}
        self.first: PicturePair | None = None
        self.worst: tuple[float, PicturePair | None] = -np.inf, None
        self._clearest: tuple[float, Array, Array, Array] | None = None  # likeness, both pictures, and the face's box

    @property
    def least_judged(self) -> int:
        return min(self._judged.values(), default=len(self.views))

    def gap(self, recognizer: str, similarity: float) -> float:
        return self._judges[recognizer] - similarity

    def worst_change(self, recognizer: str) -> str:
        """The degradation that brings the views closest to a match, or none."""
        view = max(self.views, key=lambda each: -np.inf if (it := each.highest(recognizer)) is None else it)
        return next(
            (key for key, each in view.degraded.items() if each.get(recognizer) == view.highest(recognizer)), ""
        )

    def add(self, pair: PicturePair, view: ViewScores) -> None:
        picture, judging = view.picture, view.judged_by(self._thresholds)
        if picture and picture.faces:
            self._add_face({name: each[0] for name, each in picture.embeddings.items()}, judging)
        for name in judging:
            self._judged[name] += 1
        for name in self._judges:
            if pair.view and (highest := view.highest(name)) is not None:
                candidates = [*self.closest.get(name, ()), Candidate(self.gap(name, highest), pair.view)]
                self.closest[name] = sorted(candidates, key=lambda each: each.gap)[:_VIEWS_KEPT]
        self.labels.append(pair.label)
        self.views.append(replace(view, picture=None))
        self.first = self.first or pair
        if (margin := worst_margin(view, self._thresholds)) > self.worst[0] or self.worst[1] is None:
            self.worst = margin, pair
        if view.fidelity and view.box is not None and pair.unmasked is not None:
            likeness = float(sum(each.max() for each in view.unmasked.values()))
            if self._clearest is None or likeness > self._clearest[0]:
                before = pair.unmasked if pair.uncoloured is None else pair.uncoloured
                self._clearest = likeness, before, pair.masked, view.box

    def foreign_colours(self) -> float | None:
        """In the view that shows the owner best, which is the front where the reference is the frontal render."""
        return self._clearest and foreign_colours(*self._clearest[1:])

    def _add_face(self, embeddings: dict[str, Array], judging: Sequence[str]) -> None:
        for name, embedding in embeddings.items():
            for key in {(name, False), (name, name in judging)}:
                self._sums[key] = self._sums.get(key, 0) + embedding
            if self._keep_faces:
                self.faces.setdefault(name, []).append(embedding)

    def mean_similarities(self) -> dict[str, float]:
        """Of the mean embedding: over all views, or over the judged ones if higher, since poor views dilute it."""
        result: dict[str, float] = {}
        for (name, _), total in self._sums.items():
            similarity = float((self._references[name] @ total).max() / max(float(np.linalg.norm(total)), 1e-9))
            result[name] = max(result.get(name, -1.0), similarity)
        return result
