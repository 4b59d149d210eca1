"""Brightens dim and flat pictures, as an attacker would a fade, a night grade or a log picture."""

import cv2
import numpy as np

from aegis.core.types import Array

_OUTLIER_QUANTILES = (0.002, 0.998)
_DIM_LEVELS = 96  # of 255; a picture with a smaller range is brightened
_BRIGHTENED_BLACK = 10
_BRIGHTENED_RANGE = 220

# A title may lie over a face that fades. Most of the face then has a far smaller range than any lit one.
_BULK_QUANTILES = (0.15, 0.8)
_DIM_BULK_LEVELS = 12
_RANGE_OVER_BULK = 2.5

_EQUALISING_TILES = (6, 4)
_MOST_GAIN = 60


def level_range(sample: Array, quantiles: tuple[float, float] = _OUTLIER_QUANTILES) -> tuple[int, int]:
    """A picture's darkest level and its range of levels, without a few outliers."""
    shares = np.cumsum(np.bincount(sample.ravel(), minlength=256)) / max(sample.size, 1)
    low, high = np.searchsorted(shares, quantiles).tolist()
    return low, high - low


def brighten(image: Array, sample: Array) -> Array:
    """Stretches the levels of a picture whose `sample` is dim or flat. Any other is returned itself."""
    low, span = level_range(sample)
    if span < _DIM_LEVELS:
        return _stretched(image, np.full(3, low), span)
    lows, spans = _channel_ranges(sample, _OUTLIER_QUANTILES)  # as in a fade to a colour
    return _stretched(image, lows, spans.max()) if spans.max() < _DIM_LEVELS / 2 else image


def brighten_face(image: Array, face: Array) -> Array:
    """As `brighten`, by the pixels of a face. Something bright may cover a part of it."""
    bright = brighten(image, face)
    if bright is not image or not is_faint(face):
        return bright
    lows, spans = _channel_ranges(face, _BULK_QUANTILES)
    span = _RANGE_OVER_BULK * spans.max()
    return _stretched(image, (lows + spans / 2 - span / 2).clip(min=0), span)


def is_faint(face: Array) -> bool:
    """Whether most of a face has too few levels to be of use as it is."""
    _, spans = _channel_ranges(face, _BULK_QUANTILES)
    return bool(spans.max() < _DIM_BULK_LEVELS)


def equalise(image: Array) -> Array:  # (H, W, 3) -> (H, W, 3) grey
    """Brings out what is dim or flat in a part of a picture."""
    grey = cv2.createCLAHE(_MOST_GAIN, _EQUALISING_TILES).apply(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def _channel_ranges(sample: Array, quantiles: tuple[float, float]) -> Array:  # (2, 3): lows and ranges
    return np.array([level_range(sample[..., channel], quantiles) for channel in range(3)]).T


def _stretched(image: Array, lows: Array, span: float) -> Array:  # lows (3,)
    if not span:
        return image
    new_levels = (np.arange(256)[:, None] - lows) * (_BRIGHTENED_RANGE / span) + _BRIGHTENED_BLACK  # (256, 3)
    return cv2.LUT(image, new_levels.clip(0, 255).astype(np.uint8)[None])
