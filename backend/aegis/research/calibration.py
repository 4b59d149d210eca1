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

MAX_PAIRS = 1_000_000  # of each kind; of more, a sample is taken

_MIN_GENUINE_PAIRS = 50
_MIN_FALSE_ACCEPTS = 10  # that a rate must stand for
_MIN_FALSE_REJECTS = 3  # that an equal-error point must stand for
_MAX_FALSE_REJECTS = 0.05
_DECIMALS = 4
_BLOCK = 8192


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
        return accepted / len(self.impostor), np.searchsorted(self.genuine, thresholds) / len(self.genuine)

    def at(self, threshold: float) -> Point:
        far, frr = self.rates(np.array(threshold))
        return Point(threshold, float(far), float(frr))

    def equal_error(self) -> Point:
        """The middle of the thresholds at which the two rates are closest."""
        gaps = np.abs(np.subtract(*self.rates(_STEPS)))
        return self.at(round(float(np.median(_STEPS[gaps == gaps.min()])), _DECIMALS))

    def at_far(self, far: float) -> Point:
        """The lowest threshold that keeps false accepts within this rate."""
        return self.at(float(_STEPS[np.argmax(self.rates(_STEPS)[0] <= far)]))


_STEPS = np.arange(-(10**_DECIMALS), 10**_DECIMALS + 2) / 10**_DECIMALS  # the last is above any similarity


def choose(scores: Scores, far: float, rule: str) -> tuple[Point, str, str]:
    """The point to save, its name, and why it cannot be trusted, if so. `rule` is far, equal-error or lower."""
    at_far, equal = scores.at_far(far), scores.equal_error()
    by_far = rule == "far" or (rule == "lower" and (not scores.overlap or at_far.threshold <= equal.threshold))
    point, name = (at_far, f"{100 * far:g}% false accepts") if by_far else (equal, "the equal-error point")
    needed = math.ceil(_MIN_FALSE_ACCEPTS / far)
    if len(scores.genuine) < _MIN_GENUINE_PAIRS:
        doubt = f"it needs {_MIN_GENUINE_PAIRS} pairs of one person, and there are {len(scores.genuine)}"
    elif len(scores.impostor) < needed:
        doubt = f"it needs {needed:,} pairs of two people, and there are {len(scores.impostor):,}"
    elif rule == "equal-error" and round(point.frr * len(scores.genuine)) < _MIN_FALSE_REJECTS:
        doubt = "the scores overlap too little to place it. Use harder photos, or --far"
    elif point.frr > _MAX_FALSE_REJECTS:
        doubt = (
            f"it misses the same person in {point.frr:.1%} of pairs, so it would call avatars protected that are not"
        )
    elif not -1 < point.threshold < 1:
        doubt = "the same photos are filed under several people"
    else:
        doubt = ""
    return point, name, doubt


def all_pairs(gallery: Gallery) -> Array:  # (pairs, 2) rows of the gallery
    random, people, count = np.random.default_rng(0), gallery.people, len(gallery.people)
    order = np.argsort(people, kind="stable")
    groups = np.split(order, np.unique(people[order], return_index=True)[1][1:])
    total = sum(math.comb(len(group), 2) for group in groups)

    def among(rows: Array, most: int) -> Array:
        if math.comb(len(rows), 2) <= most:
            return rows[np.column_stack(np.triu_indices(len(rows), 1))]
        first = random.integers(len(rows), size=most)
        return rows[np.column_stack([first, (first + random.integers(1, len(rows), size=most)) % len(rows)])]

    genuine = [among(group, math.ceil(MAX_PAIRS * math.comb(len(group), 2) / max(total, 1))) for group in groups]
    mixed, codes = among(np.arange(count), MAX_PAIRS), np.unique(people, return_inverse=True)[1]
    return np.concatenate([*genuine, mixed[codes[mixed[:, 0]] != codes[mixed[:, 1]]]])


def listed_pairs(gallery: Gallery, pairs: Sequence[tuple[Photo, Photo]]) -> Array:  # (pairs, 2)
    """The gallery's rows of the listed pairs, without those in which a photo shows no face."""
    rows = {photo: row for row, photo in enumerate(gallery.photos)}
    kept = [(rows[a], rows[b]) for a, b in pairs if a in rows and b in rows]
    if len(kept) < len(pairs):
        log.warning(f"Left out {len(pairs) - len(kept):,} of {len(pairs):,} pairs, for a photo without a face.")
    return np.array(kept, int).reshape(-1, 2)


def score_pairs(gallery: Gallery, recognizer: str, pairs: Array) -> Scores:
    codes = np.unique(gallery.people, return_inverse=True)[1]
    same = codes[pairs[:, 0]] == codes[pairs[:, 1]]
    if same.all() or not same.any():
        lack = "two photos of one person" if not same.any() else "photos of two different people"
        raise InputError(
            Code.MISSING_PHOTOS, f"Calibrating needs pairs of both kinds, and there are no {lack} with a face in each."
        )
    embeddings = np.concatenate([block for _, block in gallery.blocks(recognizer)])  # (G, D)
    blocks = np.split(pairs, range(_BLOCK, len(pairs), _BLOCK))
    similarities = np.concatenate([np.einsum("pd,pd->p", *embeddings[block.T]) for block in blocks]).astype(float)
    return Scores(np.sort(similarities[same]), np.sort(similarities[~same]))
