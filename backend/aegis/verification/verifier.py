"""Scores a set of views against one owner."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from aegis.avatar.extras import Extra
from aegis.core import parallel
from aegis.core.options import StrPath
from aegis.core.types import Progress
from aegis.recognition.ensemble import Ensemble, Portrait
from aegis.recognition.gallery.embeddings import Gallery
from aegis.recognition.gallery.photos import read_gallery
from aegis.recognition.models import Models
from aegis.recognition.recognizers import Recognizer
from aegis.verification import criteria
from aegis.verification.check import Check, RecognizerInfo, least_alike_limits, worst_match_score
from aegis.verification.least_alike import Likeness, measure_likenesses
from aegis.verification.origin import Origin
from aegis.verification.owner import Owner
from aegis.verification.scoring.identities import Identities
from aegis.verification.scoring.picture_scoring import ViewScorer, ViewScores
from aegis.verification.scoring.ranking import Ranks, rank_owner
from aegis.verification.scoring.robustness import Degrader, degraded_portrait
from aegis.verification.scoring.running_scores import RunningScores
from aegis.verification.scoring.shot_scoring import ShotScorer
from aegis.verification.view_search import NEAR, search_views
from aegis.verification.view_sets import CAMERAS, FRAMES, Neighbours, PicturePair, ViewSet
from aegis.views.fidelity import measure_fidelity
from aegis.views.sampling import View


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
        origin: Origin | None = None,
    ) -> None:
        self.models = models
        self._owner = owner
        self._origin = origin or Origin()
        self.progress = progress
        self.extras = list(extras)
        self._warnings = [*models.warnings, *warnings]
        self._references = models.recognizers.embed_unmasked(owner.portraits)
        self._gallery = Gallery(read_gallery(Path(gallery)), models, progress) if gallery else None

    @property
    def fingerprint(self) -> object:
        return self.models, self._owner, self._gallery, self.extras, self._warnings, self._origin

    @cached_property
    def _judges(self) -> list[RecognizerInfo]:
        baselines = self._owner.baselines(self.models.recognizers)
        return [
            RecognizerInfo.of(recognizer, recognizer in self.models.held_out, baselines[recognizer.name])
            for recognizer in self.models.recognizers
        ]

    def prepare(self, view: View) -> None:
        """Remembers the unmasked half of a view's scores, for a check that is to come."""
        ViewScorer(self.models.detector, self.models.recognizers).embed_unmasked(view.raster().picture())

    def check(self, view_set: ViewSet) -> Check:
        """An avatar with view-dependent colours is checked with and without them, and the worse result counts."""
        check = self._check(view_set)
        if view_set.without_harmonics is None or check.leaking:
            return check
        stage = f"{view_set.stage} without view-dependent colours"
        plain = self._check(replace(view_set.without_harmonics, stage=stage, extras=view_set.extras))
        if criteria.fails_sooner(plain, check):
            return replace(plain, harmonics="without")
        return replace(check, harmonics="with_and_without")

    def _check(self, view_set: ViewSet) -> Check:
        scores = RunningScores(
            self.models.recognizers.thresholds, self._references, keep_faces=self._gallery is not None
        )
        if view_set.count is None:
            self._score_until_judged(view_set, scores, self._score_alone)
        elif view_set.scope in (CAMERAS, FRAMES):
            self._score_shots(view_set, view_set.count, scores)
        else:
            for pair, view in parallel.lazily(self._score_alone, view_set.pairs):
                scores.add(pair, view)
                self.progress(view_set.stage, len(scores.views), view_set.count)
        means = scores.mean_similarities()
        ranks, warnings = self._rank(scores)
        searched = 0
        if view_set.neighbours and scores.worst_match_score < 0:  # a leak that is already found needs no search
            searched = self._search(scores, view_set.neighbours)
        check = Check(
            view_set.scope,
            scores.labels,
            scores.views,
            self._judges,
            self._owner.kind,
            mean_similarities=means,
            searched=searched,
            roles_known=self.models.roles_known,
            extras=[*self.extras, *view_set.extras],
            warnings=[*self._warnings, *warnings],
            ranks=ranks,
            foreign_colours=scores.foreign_colours(),
            movement=view_set.movement,
            left_out=view_set.left_out,
            is_edit=view_set.mask is not None,
            first_pair=scores.first_pair,
            worst_pair=scores.worst_pair,
            set_aside=self.models.set_aside,
            missing_judges=self.models.missing_judges,
            origin=self._origin,
        )
        # Otherwise there is no pass anyway, or the face is never seen.
        if view_set.standard and not check.leaking and any(judge.judged for judge in check.judges):
            return replace(check, standard_likenesses=self._likenesses_in(view_set.standard))
        return check

    def _likenesses_in(self, standard: ViewSet) -> list[Likeness]:
        """Those that the standard check finds, without its degraded pictures and its search."""
        limits = least_alike_limits(self._judges)
        if not limits:
            return []
        thresholds = self.models.recognizers.thresholds
        scores = RunningScores(thresholds, self._references, keep_faces=False)
        self._score_until_judged(replace(standard, stage="Verifying new angles"), scores, self._score_undegraded)
        return measure_likenesses(limits, thresholds, scores.labels, scores.views)

    def _rank(self, scores: RunningScores) -> tuple[dict[str, Ranks], list[str]]:
        """The owner's ranks in the gallery, if there is one, and a warning if any of its people were left out."""
        if not (self._gallery and scores.faces):
            return {}, []
        faces = {name: np.array(embeddings) for name, embeddings in scores.faces.items()}
        ranks, left_out = rank_owner(self._gallery, faces, self._references, self.models.recognizers.thresholds)
        if not left_out:
            return ranks, []
        return ranks, [f"{left_out} of the gallery's people look like the owner, and are not ranked."]

    def _score_until_judged(
        self, view_set: ViewSet, scores: RunningScores, score: Callable[[PicturePair], tuple[PicturePair, ViewScores]]
    ) -> None:
        """Only unmasked pictures decide when to stop, so a mask cannot influence which views it is judged on."""
        pairs = iter(view_set.pairs)
        needed = view_set.scope.min_judged
        while scores.least_judged < needed:
            taken = len(scores.views)
            for pair, view in parallel.lazily(score, islice(pairs, needed - scores.least_judged)):
                scores.add(pair, view)
                self.progress(view_set.stage, scores.least_judged, needed)
            if len(scores.views) == taken:  # there are no more
                break

    def _score_shots(self, view_set: ViewSet, count: int, scores: RunningScores) -> None:
        detector = self.models.detector
        recognizers = self.models.recognizers
        identities = Identities(detector, recognizers, self._references, view_set.subject, view_set.mask)
        scorer = ShotScorer(detector, recognizers, identities, count)
        degrader = self._degrader()
        for pair, views in scorer.score(view_set.pairs):
            scores.add(pair, self._worst_of([_completed(pair, view, degrader) for view in views]))
            self.progress(view_set.stage, len(scores.views), count)
        scores.revise(scorer.settle_strangers(scores.views))

    def _worst_of(self, views: Sequence[ViewScores]) -> ViewScores:
        """Of a frame and its fields: one that leaks, or else the judged one that is closest to a match."""
        thresholds = self.models.recognizers.thresholds

        def gravity(view: ViewScores) -> tuple[bool, bool, float]:
            score = worst_match_score(view, thresholds)
            return score >= 0, bool(view.judged_by(thresholds)), score

        return replace(max(views, key=gravity), strangers=[match for view in views for match in view.strangers])

    def _degrader(self) -> Degrader:
        return Degrader(self.models.detector, self.models.recognizers, self._references)

    def _score_alone(self, pair: PicturePair) -> tuple[PicturePair, ViewScores]:
        """A view that was aimed at the head."""
        _, view = self._score_undegraded(pair)
        return pair, _completed(pair, view, self._degrader())

    def _score_undegraded(self, pair: PicturePair) -> tuple[PicturePair, ViewScores]:
        scorer = ViewScorer(self.models.detector, self.models.recognizers)
        unmasked = None if pair.unmasked is None else scorer.embed_unmasked(pair.unmasked)
        return pair, scorer.score(unmasked, pair.masked, self._references)

    def _search(self, scores: RunningScores, neighbours: Neighbours) -> int:
        """Adds the worst views that a search finds, and returns how many it tried."""
        starts = {name: candidates for name, candidates in scores.closest.items() if candidates[0].gap <= NEAR}
        by_degradation: dict[str, list[Recognizer]] = {}
        for recognizer in self.models.recognizers:
            if recognizer.name in starts:
                by_degradation.setdefault(scores.worst_degradation(recognizer.name), []).append(recognizer)

        def measure(view: View) -> dict[str, float]:
            image = neighbours.render_masked(view)
            gaps = {}
            for face in self.models.detector.detect(image)[:1]:
                for change, recognizers in by_degradation.items():
                    portrait = Portrait(image, face)
                    if change:
                        portrait = degraded_portrait(self.models.detector, image, face, change)
                    for name, embedding in Ensemble(recognizers).embed([portrait]).items():
                        gaps[name] = scores.gap(name, float((embedding @ self._references[name].T).max()))
            return gaps

        found, trials = search_views(starts, neighbours, measure, self.progress)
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
