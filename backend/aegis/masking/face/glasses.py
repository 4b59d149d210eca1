"""Finds glasses, whose frames a stand-in would bend and fade."""

import numpy as np
from scipy.ndimage import median_filter

from aegis.core.types import Array
from aegis.masking.face import mesh
from aegis.masking.face.picture import EYE_DISTANCE, EYE_HEIGHT, MILLIMETRE, SIZE, pixel_grid, ramp

# Lengths are in millimetres, and heights are below the eyes.
_BRIDGE_HEIGHTS = (-12, 6)
_RIM_HEIGHTS = (11, 30)
_STRIP_WIDTH = 6
_THICKEST_FRAME = 6
_FRAME_CONTRAST = 0.25  # in brightness; wrinkles under hard light have half of this
_FADE = 5


def glasses_area(brightness: Array, shape: Array) -> Array:  # (SIZE, SIZE), (points, 2) -> (SIZE, SIZE)
    """1 from the brows down to the rims, if a line crosses the nose's bridge and runs below each eye. Otherwise 0."""
    bridge, _ = _strongest_line(brightness, SIZE / 2, _BRIDGE_HEIGHTS)
    rims = [_strongest_line(brightness, (SIZE + side * EYE_DISTANCE) / 2, _RIM_HEIGHTS) for side in (-1, 1)]
    if min(bridge, *(contrast for contrast, _ in rims)) < _FRAME_CONTRAST:
        return np.zeros_like(brightness)
    heights = pixel_grid()[..., 1] / MILLIMETRE
    top = mesh.height_of(shape, mesh.TOP_OF_BROW) / MILLIMETRE - _THICKEST_FRAME
    bottom = max(row for _, row in rims) / MILLIMETRE + _THICKEST_FRAME
    return (ramp(heights, top - _FADE, top) * ramp(heights, bottom + _FADE, bottom)).astype(np.float32)


def _strongest_line(brightness: Array, column: float, heights: tuple[float, float]) -> tuple[float, int]:
    """The contrast and the row of the clearest thin line across an upright strip."""
    left, right = (round(column + side * _STRIP_WIDTH * MILLIMETRE / 2) for side in (-1, 1))
    top, bottom = (round(EYE_HEIGHT + height * MILLIMETRE) for height in heights)
    profile = brightness[:, left:right].mean(axis=1)
    contrasts = np.abs(profile - median_filter(profile, round(2 * _THICKEST_FRAME * MILLIMETRE)))[top:bottom]
    return float(contrasts.max()), top + int(contrasts.argmax())
