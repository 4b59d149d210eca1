"""Compares a masked frame with its unmasked counterpart: where they differ, and whether they are the same shot."""

from dataclasses import dataclass

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection.alignment import face_in_square
from aegis.recognition.detection.detectors import Face
from aegis.recognition.detection.face_search import close_up, level_range

_THUMBNAIL = (96, 54)
_OTHER_CONTENT, _MOST_OTHER_CONTENT = (
    48,
    0.15,
)  # levels that no mask or codec moves an area by, and a share of the frame

_SIDE, _INNER = 48, np.s_[12:36, 14:34]  # a face's close-up, and its eyes, nose and mouth
_LEAST_CHANGE = 0.4  # levels
# A codec's noise is in the hair and the outline too. This ratio is about 0.65 for H.264, and from 1.0 for most masks.
_INNER_SHARE_OF_A_MASK = 0.87
# PGD changes the hair too, which takes it down to 0.8. Where H.264 moves colours as far, it stays under 0.73.
_COLOUR_OF_A_MASK, _INNER_SHARE_IN_COLOUR = 1.2, 0.75
_SMALL_FACE = 48  # px; a codec takes more from a smaller one

_CHANGED_LEVELS = 3
_MOST_REGIONS = 4
_REGION_ROLLS = np.arange(4) * np.pi / 2


def thumbnail(image: Array) -> Array:  # (54, 96, 3) int16
    step = max(min(image.shape[:2]) // 270, 1)
    return cv2.resize(image[::step, ::step], _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.int16)


def shows_other_content(first: Array, second: Array) -> bool:  # two thumbnails
    return bool((np.abs(first - second).max(axis=2) > _OTHER_CONTENT).mean() > _MOST_OTHER_CONTENT)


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
        before, after = (close_up(image, face, _SIDE)[0] for image in (unmasked, masked))
        if np.array_equal(before, after):
            return cls(face.size, 0, 0, 0, 1, 1)
        gain = np.clip(128 / max(level_range(before)[1], 1), 1, 4)
        difference = gain * (after.astype(np.float32) - before)
        inner = cv2.GaussianBlur(difference, (0, 0), 1)[_INNER]
        inner -= inner.mean(axis=(0, 1))
        colour = inner - inner.mean(axis=2, keepdims=True)
        level, inner_level, colour_level = (float(np.sqrt(np.mean(each**2))) for each in (difference, inner, colour))
        first, second = _edges(before), _edges(after)
        correlations = _correlation(first, second), _correlation(first[_INNER], second[_INNER])
        return cls(face.size, level, inner_level, colour_level, *correlations)

    @property
    def looks_masked(self) -> bool:
        share = _INNER_SHARE_IN_COLOUR if self.colour_level > _COLOUR_OF_A_MASK else _INNER_SHARE_OF_A_MASK
        return self.inner_level > max(_LEAST_CHANGE, share * self.level)

    @property
    def is_other_shot(self) -> bool:
        """Another face, or the same one turned by 0.2 rad or more. Thrice the default mask stays well within this."""
        level, whole, inner = (18, 0.92, 0.75) if self.size >= _SMALL_FACE else (30, 0.75, 0.5)
        return self.level > level or (self.level > 8 and (self.correlation < whole or self.inner_correlation < inner))


def changed_places(unmasked: Array, masked: Array) -> list[list[Face]]:
    """For each of the areas that differ most, the faces that could fill it, at each quarter turn."""
    step = max(min(masked.shape[:2]) // 540, 1)
    difference = cv2.absdiff(unmasked, masked)
    grey = cv2.blur(cv2.cvtColor(difference, cv2.COLOR_RGB2GRAY), (2 * step + 1,) * 2)[::step, ::step]
    changed = cv2.dilate((grey >= max(_CHANGED_LEVELS, int(grey.max()) // 8)).view(np.uint8), None, iterations=2)
    stats = cv2.connectedComponentsWithStats(changed)[2][1:]
    largest = stats[np.argsort(-stats[:, cv2.CC_STAT_AREA])[:_MOST_REGIONS], :4] * step
    return [
        [face_in_square(box[:2] + box[2:] / 2, 1.2 * box[2:].max(), roll) for roll in _REGION_ROLLS] for box in largest
    ]


def _edges(picture: Array) -> Array:  # (side, side, 3) -> (side, side)
    grey = picture.mean(axis=2, dtype=np.float32)
    return cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.GaussianBlur(grey, (0, 0), 3)


def _correlation(first: Array, second: Array) -> float:
    return float((first * second).sum() / max(float(np.linalg.norm(first) * np.linalg.norm(second)), 1e-6))
