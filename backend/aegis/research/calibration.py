"""False accepts and false rejects by threshold. Two faces match from the threshold upwards."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.recognition.gallery.embeddings import Gallery
from aegis.recognition.gallery.photos import Photo

log = logging.getLogger(__name__)

_MAX_PAIRS = 1_000_000
_MIN_GENUINE_PAIRS = 50
_MIN_FALSE_ACCEPTS = 10  # that a rate must stand for
_MIN_FALSE_REJECTS = 3  # that an equal-error point must stand for
_MAX_FALSE_REJECTS = 0.05
_DECIMALS = 4
_PAIRS_AT_ONCE = 8192

_THRESHOLDS = np.arange(-(10**_DECIMALS), 10**_DECIMALS + 2) / 10**_DECIMALS  # the last is above any similarity


@dataclass(frozen=True)
class Point:
    threshold: float
    far: float
    frr: float


@dataclass(frozen=True)
class Scores:
    genuine: Array  # (P,) sorted similarities of two photos of one person
    impostor: Array  # (N,) and of two people

    @property
    def overlap(self) -> bool:
        return bool(self.genuine[0] <= self.impostor[-1])

    def rates(self, thresholds: Array) -> tuple[Array, Array]:
        """The false accept and false reject rates."""
        accepted = len(self.impostor) - np.searchsorted(self.impostor, thresholds)
        rejected = np.searchsorted(self.genuine, thresholds)
        return accepted / len(self.impostor), rejected / len(self.genuine)

    def at(self, threshold: float) -> Point:
        far, frr = self.rates(np.array(threshold))
        return Point(threshold, float(far), float(frr))

    def equal_error(self) -> Point:
        """The middle of the thresholds at which the two rates are closest."""
        false_accepts, false_rejects = self.rates(_THRESHOLDS)
        gaps = np.abs(false_accepts - false_rejects)
        closest = _THRESHOLDS[gaps == gaps.min()]
        return self.at(round(float(np.median(closest)), _DECIMALS))

    def at_far(self, far: float) -> Point:
        """The lowest threshold that keeps false accepts within this rate."""
        false_accepts, _ = self.rates(_THRESHOLDS)
        return self.at(float(_THRESHOLDS[np.argmax(false_accepts <= far)]))


def choose(scores: Scores, far: float, rule: str) -> tuple[Point, str, str]:
    """The point to save, its name, and why it cannot be trusted, if so. `rule` is far, equal-error or lower."""
    at_far = scores.at_far(far)
    equal = scores.equal_error()
    prefers_far = not scores.overlap or at_far.threshold <= equal.threshold
    if rule == "far" or (rule == "lower" and prefers_far):
        return at_far, f"{100 * far:g}% false accepts", _doubt(scores, at_far, far, rule)
    return equal, "the equal-error point", _doubt(scores, equal, far, rule)


def _doubt(scores: Scores, point: Point, far: float, rule: str) -> str:
    """A clause on why a point cannot be trusted. It is empty if it can."""
    needed = math.ceil(_MIN_FALSE_ACCEPTS / far)
    if len(scores.genuine) < _MIN_GENUINE_PAIRS:
        return f"it needs {_MIN_GENUINE_PAIRS} pairs of one person, and there are {len(scores.genuine)}"
    if len(scores.impostor) < needed:
        return f"it needs {needed:,} pairs of two people, and there are {len(scores.impostor):,}"
    if rule == "equal-error" and round(point.frr * len(scores.genuine)) < _MIN_FALSE_REJECTS:
        return "the scores overlap too little to place it. Use harder photos, or --far"
    if point.frr > _MAX_FALSE_REJECTS:
        return f"it misses the same person in {point.frr:.1%} of pairs, so it would call avatars protected that are not"
    if not -1 < point.threshold < 1:
        return "the same photos are filed under several people"
    return ""


def all_pairs(gallery: Gallery, max_pairs: int = _MAX_PAIRS) -> Array:  # (pairs, 2) rows of the gallery
    """Every pair of photos. If there are more than `max_pairs` of one person or of two, those are sampled."""
    random = np.random.default_rng(0)
    order = np.argsort(gallery.people, kind="stable")
    _, group_starts = np.unique(gallery.people[order], return_index=True)
    groups = np.split(order, group_starts[1:])  # each person's rows
    pair_counts = [math.comb(len(group), 2) for group in groups]
    total = max(sum(pair_counts), 1)
    genuine = [
        _pairs_among(group, math.ceil(max_pairs * count / total), random) for group, count in zip(groups, pair_counts)
    ]
    mixed = _pairs_among(np.arange(len(gallery.people)), max_pairs, random)
    impostor = mixed[~_is_one_person(gallery, mixed)]
    return np.concatenate([*genuine, impostor])


def _pairs_among(rows: Array, most: int, random: np.random.Generator) -> Array:  # (pairs, 2)
    """All pairs of two different rows, or if there are too many, `most` random ones."""
    if math.comb(len(rows), 2) <= most:
        return rows[np.column_stack(np.triu_indices(len(rows), 1))]
    first = random.integers(len(rows), size=most)
    second = (first + random.integers(1, len(rows), size=most)) % len(rows)
    return rows[np.column_stack([first, second])]


def _is_one_person(gallery: Gallery, pairs: Array) -> Array:  # (pairs, 2) -> (pairs,)
    _, person_numbers = np.unique(gallery.people, return_inverse=True)
    return person_numbers[pairs[:, 0]] == person_numbers[pairs[:, 1]]


def listed_pairs(gallery: Gallery, pairs: Sequence[tuple[Photo, Photo]]) -> Array:  # (pairs, 2)
    """The gallery's rows of the listed pairs, without those in which a photo shows no face."""
    rows = {photo: row for row, photo in enumerate(gallery.photos)}
    kept = [(rows[first], rows[second]) for first, second in pairs if first in rows and second in rows]
    if len(kept) < len(pairs):
        log.warning(f"Left out {len(pairs) - len(kept):,} of {len(pairs):,} pairs, for a photo without a face.")
    return np.array(kept, int).reshape(-1, 2)


def score_pairs(gallery: Gallery, recognizer: str, pairs: Array) -> Scores:
    same = _is_one_person(gallery, pairs)
    if same.all() or not same.any():
        lack = "two photos of one person" if not same.any() else "photos of two different people"
        raise InputError(
            Code.MISSING_PHOTOS, f"Calibrating needs pairs of both kinds, and there are no {lack} with a face in each."
        )
    embeddings = np.concatenate([block for _, block in gallery.blocks(recognizer)])  # (G, D)
    blocks = np.split(pairs, range(_PAIRS_AT_ONCE, len(pairs), _PAIRS_AT_ONCE))
    similarities = np.concatenate([np.einsum("pd,pd->p", *embeddings[block.T]) for block in blocks]).astype(float)
    return Scores(np.sort(similarities[same]), np.sort(similarities[~same]))
