"""The scores of a set of views, and the counts that follow from them and the thresholds."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Literal

from aegis.avatar.extras import Extra
from aegis.recognition.recognizers import Recognizer
from aegis.recognition.thresholds import (
    Thresholds,
    cited_threshold,
    is_majority,
    match_score,
    matches,
    matching,
    measured_least_alike,
)
from aegis.verification.least_alike import Likeness, measure_likenesses
from aegis.verification.movement import Movement
from aegis.verification.origin import Origin, Tries
from aegis.verification.owner import Reference
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.scoring.ranking import Ranks
from aegis.verification.view_sets import ORBIT, STANDARD, PicturePair, Scope, ViewLabel

# Only "not_matched" counts towards a pass. A view as a whole takes the first that any recognizer gives.
Outcome = Literal["matched", "not_matched", "no_face", "not_recognisable", "not_judged"]

# A masked face stays close to the owner from this share of the way from a recognizer's baseline to the unmasked views.
# The thresholds of six networks lie at 0.29 to 0.6.
_CLOSE_SHARE = 0.25
# A threshold is doubtful beyond this share of the way from the baseline to 1. Those six lie at up to 0.47.
_DOUBTFUL_SHARE = 0.55
_FAR_LOOSER = 0.1  # in similarity, which is about one standard deviation of strangers' scores
# Among 100 strangers, the least alike scores about this times the threshold, where strangers average 0.
_LEAST_ALIKE_SHARE = -2 / 3
# In similarity, for failures that have no distance of their own: a lost face, and a match right at the threshold.
_LOST_FACE_SHORTFALL = 0.1
_LEAST_SHORTFALL = 1e-6


def outcome(view: ViewScores, recognizer: str, threshold: float | None) -> Outcome:
    if matches(view.after(recognizer), threshold):
        return "matched"
    if not view.masked or view.face_lost:
        return "no_face"
    if threshold is None or not view.can_be_judged:
        return "not_judged"
    return "not_matched" if matches(view.proof(recognizer), threshold) else "not_recognisable"


def worst_match_score(view: ViewScores, thresholds: Thresholds) -> float:
    """A masked view's highest match score, also after degrading. It leaks from 0 up, and a lost face counts as 0."""
    scores = []
    for name, threshold in thresholds.items():
        similarity = view.highest(name)
        if threshold is not None and similarity is not None:
            scores.append(match_score(similarity, threshold))
    if view.face_lost:
        scores.append(0)
    return max(scores, default=-math.inf)


@dataclass(frozen=True)
class RecognizerInfo:
    """What is known of a recognizer, apart from the views."""

    name: str
    held_out: bool
    threshold: float | None
    baseline: float = 0.0  # its similarity for what is not the owner
    cited: float | None = None  # the catalogue's threshold for its network
    allow_higher: bool = False
    least_alike: float | None = None  # the lowest similarity among 100 strangers, where that is measured

    @classmethod
    def of(cls, recognizer: Recognizer, held_out: bool, baseline: float) -> "RecognizerInfo":
        spec = recognizer.spec
        cited = cited_threshold(recognizer)
        least_alike = measured_least_alike(recognizer)
        return cls(recognizer.name, held_out, spec.threshold, baseline, cited, spec.allow_higher, least_alike)

    @property
    def is_far_looser(self) -> bool:
        """Whether its threshold lies far above the one that is cited for its network."""
        return self.threshold is not None and self.cited is not None and self.threshold > self.cited + _FAR_LOOSER

    @property
    def has_usable_threshold(self) -> bool:
        """Whether its threshold is one that a leak would reach, or the user vouches for it."""
        if self.threshold is None:
            return False
        return self.allow_higher or self.threshold - self.baseline <= _DOUBTFUL_SHARE * (1 - self.baseline)


@dataclass(frozen=True)
class Tally:
    """One recognizer's counts. It judges the views whose unmasked picture it matches, or whose masked avatar."""

    name: str
    held_out: bool
    threshold: float | None
    judged: int
    matched: int  # of the judged views
    matched_unjudged: int  # views that match only when masked, which are leaks all the same
    similarity_before: float | None  # means over the judged views, or over all if there are none
    similarity_after: float | None
    highest_after: float | None
    mean_embedding: float | None  # the similarity of the views' mean embedding

    @property
    def leaks(self) -> int:
        return self.matched + self.matched_unjudged


@dataclass(frozen=True)
class Miss:
    """How far one recognizer is from letting the mask pass."""

    kind: Literal["match", "least_alike"]
    recognizer: str
    by: float  # in similarity: over its threshold, or under the least alike stranger
    views: int  # that match, or that lie under that stranger
    of_views: int


@dataclass(frozen=True)
class OtherAvatar:
    """Another avatar in the same shot."""

    name: str
    is_masked: bool
    seen_in: Collection[str]  # the labels of the views
    check: "Check | None" = None
    problem: str = ""  # why a masked or consenting one has no check
    is_consenting: bool = False  # its owner agrees to be shown
    shows_protected_owner: bool = False  # although it is said to be consenting

    @property
    def needs_mask(self) -> bool:
        return not (self.is_masked or self.is_consenting)


@dataclass(frozen=True)
class Check:
    """What was measured. criteria.py decides what it means."""

    scope: Scope
    labels: Sequence[ViewLabel]
    views: Sequence[ViewScores]
    recognizers: Sequence[RecognizerInfo]
    reference: Reference
    mean_similarities: Mapping[str, float] = field(default_factory=dict)
    searched: int = 0  # further views that were tried; the worst of them are among `views`
    roles_known: bool = True  # from a mark, and not from the user
    extras: Sequence[Extra] = ()
    others: Sequence[OtherAvatar] = ()
    warnings: Sequence[str] = ()
    ranks: Mapping[str, Ranks] = field(default_factory=dict)
    foreign_colours: float | None = None  # in the view that shows the owner best
    movement: Movement | None = None  # of a reshaped avatar
    left_out: Sequence[str] = ()
    set_aside: Sequence[str] = ()  # recognizers that masks are usually made on, and this one was not
    missing_judges: Sequence[str] = ()  # recognizers that have judged this avatar before, and could not now
    origin: Origin = field(default_factory=Origin)
    tries: Tries | None = None  # only in the check that ends masking
    standard_likenesses: Sequence[Likeness] = ()  # in the avatar's standard views, if these are others
    # For an avatar with view-dependent colours: these views are without them, or the same were also checked so.
    harmonics: Literal["", "without", "with_and_without"] = ""
    is_edit: bool = False  # the masked avatar, and no unmasked picture, shows what the recognizers can see
    first_pair: PicturePair | None = field(default=None, repr=False)
    worst_pair: PicturePair | None = field(default=None, repr=False)

    @cached_property
    def thresholds(self) -> dict[str, float | None]:
        return {recognizer.name: recognizer.threshold for recognizer in self.recognizers}

    @cached_property
    def tallies(self) -> list[Tally]:
        return [self._tally(recognizer) for recognizer in self.recognizers]

    def tallies_after(self, change: str) -> list[Tally]:
        """The tallies for the views after one degradation."""
        return [self._tally(recognizer, change) for recognizer in self.recognizers]

    @property
    def judges(self) -> list[Tally]:
        """The recognizers that have a threshold."""
        return [tally for tally in self.tallies if tally.threshold is not None]

    @property
    def faces_lost(self) -> int:
        return sum(view.face_lost for view in self.views)

    @property
    def unjudged(self) -> list[ViewLabel]:
        """The views in which no recognizer had a face to judge."""
        return [label for label, view in zip(self.labels, self.views) if not view.judged_by(self.thresholds)]

    @property
    def avatar_was_found(self) -> bool:
        """Whether a frame that players show has the masked avatar's face."""
        return any(view.to_mask for label, view in zip(self.labels, self.views) if label.frame is not None)

    @property
    def with_possible_strangers(self) -> list[ViewLabel]:
        return [label for label, view in zip(self.labels, self.views) if view.possible_strangers]

    @property
    def matching_the_mean(self) -> list[str]:
        """The recognizers that match the owner to the mean embedding of all masked views."""
        return matching(self.mean_similarities, self.thresholds)

    @cached_property
    def degraded_matches(self) -> dict[str, list[str]]:
        """The recognizers that match a view after each degradation, if any do."""
        found: dict[str, list[str]] = {}
        for view in self.views:
            for change, similarities in view.degraded.items():
                for name in matching(similarities, self.thresholds):
                    names = found.setdefault(change, [])
                    if name not in names:
                        names.append(name)
        return found

    @property
    def leaking(self) -> list[RecognizerInfo]:
        """The recognizers that match the owner in any way."""
        names = {tally.name for tally in self.tallies if tally.leaks}
        names.update(self.matching_the_mean, *self.degraded_matches.values())
        return [recognizer for recognizer in self.recognizers if recognizer.name in names]

    @property
    def staying_close(self) -> list[RecognizerInfo]:
        """The recognizers without a usable threshold to which the masked face is still much like the owner."""
        return [
            recognizer
            for recognizer in self.recognizers
            if not recognizer.has_usable_threshold and self._is_close_to_owner(recognizer)
        ]

    @cached_property
    def likenesses(self) -> list[Likeness]:
        """In these views, for the recognizers whose least alike stranger has been measured."""
        return measure_likenesses(least_alike_limits(self.recognizers), self.thresholds, self.labels, self.views)

    @property
    def deciding_likenesses(self) -> list[Likeness]:
        """Each recognizer's lowest of those that bear on the status.

        Footage only warns, and so do a camera's views, which stand for footage and may be a single one.
        """
        if self.reference == "masked_render":
            return []
        own = self.likenesses if self.scope in (STANDARD, ORBIT) else []
        lowest: dict[str, Likeness] = {}
        for likeness in (*own, *self.standard_likenesses):
            if likeness.mean <= lowest.get(likeness.recognizer, likeness).mean:
                lowest[likeness.recognizer] = likeness
        return list(lowest.values())

    @property
    def least_alike_for(self) -> list[str]:
        """The recognizers under which the avatar's owner is measured to be less alike than any stranger."""
        return [likeness.recognizer for likeness in self.deciding_likenesses if likeness.is_least_alike]

    @property
    def may_be_least_alike_for(self) -> list[str]:
        """Those, and the ones for which only footage, a guessed limit or the ranks in a gallery say so."""
        guessed = {
            recognizer.name: _LEAST_ALIKE_SHARE * recognizer.threshold
            for recognizer in self.recognizers
            if recognizer.least_alike is None and recognizer.threshold is not None and recognizer.name not in self.ranks
        }
        likenesses = [*self.likenesses, *measure_likenesses(guessed, self.thresholds, self.labels, self.views)]
        names = {likeness.recognizer for likeness in likenesses if likeness.is_least_alike}
        names.update(self.least_alike_for, (name for name, ranks in self.ranks.items() if ranks.is_often_last))
        return [name for name in self.thresholds if name in names]

    @property
    def misses(self) -> list[Miss]:
        """The recognizers that keep this avatar from a pass, the furthest from it first."""
        misses = []
        for name, excess in self._excesses.items():
            if excess >= 0:
                views = sum(matches(view.highest(name), self.thresholds[name]) for view in self.views)
                misses.append(Miss("match", name, excess, views, len(self.views)))
        for likeness in self._unwaived_likenesses:
            if likeness.is_least_alike:
                name = likeness.recognizer
                misses.append(Miss("least_alike", name, likeness.shortfall, likeness.views_below, likeness.views))
        return sorted(misses, key=lambda miss: -miss.by)

    @property
    def shortfall(self) -> float:
        """Orders masks from the nearest to a pass to the furthest, in similarity.

        It is 0 or less if nothing matches, no face is lost, and the owner is not the least alike or is allowed to be.
        """
        distances = [*self._excesses.values(), *(likeness.shortfall for likeness in self._unwaived_likenesses)]
        if self.misses:
            distances.append(_LEAST_SHORTFALL)
        if self.faces_lost:
            distances.append(_LOST_FACE_SHORTFALL)
        return max(distances, default=0.0)

    @property
    def _unwaived_likenesses(self) -> list[Likeness]:
        return [] if self.origin.allows_least_alike else self.deciding_likenesses

    @cached_property
    def _excesses(self) -> dict[str, float]:
        """How far each recognizer gets over its threshold: in any view, degraded or not, or in the views' mean."""
        excesses = {}
        for name, threshold in self.thresholds.items():
            similarities = _known([self.mean_similarities.get(name), *(view.highest(name) for view in self.views)])
            if threshold is not None and similarities:
                excesses[name] = max(similarities) - threshold
        return excesses

    @property
    def shows_owner(self) -> bool:
        """Whether the unmasked pictures are known to be of the owner. One recognizer's match may be chance."""
        views = [view for view in self.views if view.judged_by(self.thresholds)]
        if self.reference != "photos":
            return any(view.is_known or is_majority(view.judged_by(self.thresholds), self.thresholds) for view in views)
        if not views or self.is_edit:
            return False

        def matches_photo(view: ViewScores, photo: int) -> bool:
            similarities = {name: by_photo[photo] for name, by_photo in view.unmasked.items()}
            return is_majority(matching(similarities, self.thresholds), self.thresholds)

        photo_count = len(next(iter(views[0].unmasked.values())))
        return all(any(matches_photo(view, photo) for view in views) for photo in range(photo_count))

    @property
    def worst_view(self) -> int | None:
        """The number of the view that is closest to a match, if any was compared with a threshold."""
        scores = [self.match_score_of(number) for number in range(len(self.views))]
        highest = max(scores, default=-math.inf)
        return None if highest == -math.inf else scores.index(highest)

    def match_score_of(self, number: int) -> float:
        """A view's highest match score for any avatar in it. An unmasked one counts as 1."""
        label = self.labels[number].label
        unmasked = [1.0 for other in self.others if other.needs_mask and label in other.seen_in]
        others = [other.check.match_score_of(number) for other in self.others if other.check]
        return max([worst_match_score(self.views[number], self.thresholds), *unmasked, *others])

    def mean_fidelity(self, measure: Literal["ssim", "psnr", "chroma_shift"]) -> float | None:
        return _mean(getattr(view.fidelity, measure) for view in self.views if view.fidelity)

    def _is_close_to_owner(self, recognizer: RecognizerInfo) -> bool:
        views = [view for view in self.views if view.shows_avatar and (view.unmasked or view.to_mask)]
        if not views:
            return False
        name = recognizer.name
        before = fmean(view.proof(name) or 0 for view in views)
        after = max(self.mean_similarities.get(name, -1), *(view.highest(name) or 0 for view in views))
        return after - recognizer.baseline >= _CLOSE_SHARE * (before - recognizer.baseline)

    def _tally(self, recognizer: RecognizerInfo, change: str = "") -> Tally:
        name = recognizer.name
        threshold = recognizer.threshold
        judged = [view for view in self.views if matches(view.proof(name), threshold)]
        matched = sum(matches(view.after(name, change), threshold) for view in judged)
        after = _known(view.after(name, change) for view in self.views)
        return Tally(
            name=name,
            held_out=recognizer.held_out,
            threshold=threshold,
            judged=len(judged),
            matched=matched,
            matched_unjudged=sum(matches(similarity, threshold) for similarity in after) - matched,
            similarity_before=_mean(view.before(name) for view in judged or self.views),
            similarity_after=_mean(view.after(name, change) for view in judged or self.views),
            highest_after=max(after, default=None),
            mean_embedding=None if change else self.mean_similarities.get(name),
        )


def least_alike_limits(recognizers: Iterable[RecognizerInfo]) -> dict[str, float]:
    return {info.name: info.least_alike for info in recognizers if info.least_alike is not None}


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _mean(values: Iterable[float | None]) -> float | None:
    known = _known(values)
    return fmean(known) if known else None
