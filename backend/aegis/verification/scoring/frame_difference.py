"""Compares a masked frame with its unmasked counterpart: where they differ, and whether they are the same shot."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection.alignment import face_in_square
from aegis.recognition.detection.close_ups import close_up
from aegis.recognition.detection.detectors import Face
from aegis.recognition.detection.levels import level_range

_THUMBNAIL_SIZE = (96, 54)
_THUMBNAIL_SOURCE_SIDE = 270  # px; a larger frame is subsampled to about this first
_OTHER_CONTENT_LEVELS = 48  # no mask or codec moves an area by so many
_OTHER_CONTENT_SHARE = 0.15  # of the frame

_CLOSE_UP_SIDE = 48
_INNER = np.s_[12:36, 14:34]  # the eyes, nose and mouth in a close-up
_USUAL_LEVEL_RANGE = 128  # a close-up with a smaller range has its differences scaled up
_MAX_GAIN = 4
_EDGE_SIGMAS = (0.7, 3)  # px, of a difference of Gaussians

_LEAST_CHANGE = 0.4  # levels
# A codec's noise is in the hair and the outline too. This ratio is about 0.65 for H.264, and from 1.0 for most masks.
_INNER_SHARE_OF_A_MASK = 0.87
# PGD changes the hair too, which takes it down to 0.8. Where H.264 moves colours as far, it stays under 0.73.
_COLOUR_LEVEL_OF_A_MASK = 1.2
_INNER_SHARE_IN_COLOUR = 0.75


class _SameShotLimits(NamedTuple):
    max_level: float
    min_correlation: float
    min_inner_correlation: float


_SMALL_FACE = 48  # px; a codec takes more from a smaller one
_USUAL_LIMITS = _SameShotLimits(18, 0.92, 0.75)
_SMALL_FACE_LIMITS = _SameShotLimits(30, 0.75, 0.5)
_ALWAYS_SAME_SHOT_LEVEL = 8  # up to this, the correlations do not count

_CHANGE_MAP_SIDE = 540  # px; a larger frame is subsampled to about this
_CHANGED_LEVELS = 3
_MAX_REGIONS = 4
_CROP_PER_REGION = 1.2  # the side of a face's crop, over that of the area that its mask changes
_REGION_ROLLS = np.arange(4) * np.pi / 2


def thumbnail(image: Array) -> Array:  # (54, 96, 3) int16
    step = max(min(image.shape[:2]) // _THUMBNAIL_SOURCE_SIDE, 1)
    return cv2.resize(image[::step, ::step], _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(np.int16)


def shows_other_content(first: Array, second: Array) -> bool:  # two thumbnails
    differs = np.abs(first - second).max(axis=2) > _OTHER_CONTENT_LEVELS
    return bool(differs.mean() > _OTHER_CONTENT_SHARE)


@dataclass(frozen=True)
class FaceDifference:
    """How the two frames differ around one face. Levels are root mean squares, scaled up in a dim picture."""

    size: float  # px
    level: float
    inner_level: float  # of the smoothed difference
    colour_level: float  # of the same, less its brightness
    correlation: float  # of the edges
    inner_correlation: float

    @classmethod
    def measure(cls, unmasked: Array, masked: Array, face: Face) -> "FaceDifference":
        before, _ = close_up(unmasked, face, _CLOSE_UP_SIDE)
        after, _ = close_up(masked, face, _CLOSE_UP_SIDE)
        if np.array_equal(before, after):
            return cls(face.size, level=0, inner_level=0, colour_level=0, correlation=1, inner_correlation=1)
        _, span = level_range(before)
        gain = np.clip(_USUAL_LEVEL_RANGE / max(span, 1), 1, _MAX_GAIN)
        difference = gain * (after.astype(np.float32) - before)
        inner = cv2.GaussianBlur(difference, (0, 0), 1)[_INNER]
        inner -= inner.mean(axis=(0, 1))
        colour = inner - inner.mean(axis=2, keepdims=True)
        edges_before = _edges(before)
        edges_after = _edges(after)
        return cls(
            face.size,
            level=_root_mean_square(difference),
            inner_level=_root_mean_square(inner),
            colour_level=_root_mean_square(colour),
            correlation=_correlation(edges_before, edges_after),
            inner_correlation=_correlation(edges_before[_INNER], edges_after[_INNER]),
        )

    @property
    def looks_masked(self) -> bool:
        """Whether the change is concentrated in the inner face, as a mask's is and a codec's is not."""
        share = _INNER_SHARE_IN_COLOUR if self.colour_level > _COLOUR_LEVEL_OF_A_MASK else _INNER_SHARE_OF_A_MASK
        return self.inner_level > max(_LEAST_CHANGE, share * self.level)

    @property
    def is_other_shot(self) -> bool:
        """Whether it is another face, or one turned by 0.2 rad or more. Thrice the default mask differs far less."""
        limits = _USUAL_LIMITS if self.size >= _SMALL_FACE else _SMALL_FACE_LIMITS
        if self.level > limits.max_level:
            return True
        edges_moved = self.correlation < limits.min_correlation or self.inner_correlation < limits.min_inner_correlation
        return self.level > _ALWAYS_SAME_SHOT_LEVEL and edges_moved


def changed_places(unmasked: Array, masked: Array) -> list[list[Face]]:
    """For each of the largest areas that differ, the faces that could fill it, at each quarter turn."""
    places = []
    for box in _changed_boxes(unmasked, masked):
        corner, size = box[:2], box[2:]
        places.append(
            [face_in_square(corner + size / 2, _CROP_PER_REGION * size.max(), roll) for roll in _REGION_ROLLS]
        )
    return places


def _changed_boxes(unmasked: Array, masked: Array) -> Array:  # (regions, 4) x, y, width and height; the largest first
    step = max(min(masked.shape[:2]) // _CHANGE_MAP_SIDE, 1)
    difference = cv2.cvtColor(cv2.absdiff(unmasked, masked), cv2.COLOR_RGB2GRAY)
    window = 2 * step + 1
    smoothed = cv2.blur(difference, (window, window))[::step, ::step]
    is_changed = smoothed >= max(_CHANGED_LEVELS, int(smoothed.max()) // 8)
    joined = cv2.dilate(is_changed.view(np.uint8), None, iterations=2)
    _, _, stats, _ = cv2.connectedComponentsWithStats(joined)
    regions = stats[1:]  # the first is the background
    largest = np.argsort(-regions[:, cv2.CC_STAT_AREA])[:_MAX_REGIONS]
    return regions[largest, :4] * step


def _edges(picture: Array) -> Array:  # (side, side, 3) -> (side, side)
    grey = picture.mean(axis=2, dtype=np.float32)
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in _EDGE_SIGMAS)
    return fine - coarse


def _root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _correlation(first: Array, second: Array) -> float:
    norms = float(np.linalg.norm(first) * np.linalg.norm(second))
    return float((first * second).sum() / max(norms, 1e-6))
