"""Cuts a face out of a picture, and prepares its size and its levels for a detector or a recognizer."""

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection.alignment import rotation_matrix
from aegis.recognition.detection.detectors import CLOSE_UP_SIZE, Face

FACE_HEIGHT_IN_CLOSE_UP = 104  # px
FLAT_LEVELS = 6  # of 255; a picture with no larger range than this shows nothing

_SMALLEST_FACE = 4  # px; a smaller one is enlarged no further
_ROLLED_REACH = 1.35  # face sizes from its centre, within which the corners of a rolled crop lie
_REACH_PADDING = 4  # px
_JPEG_BLOCK = 16  # px

_OUTLIER_QUANTILES = (0.002, 0.998)
_DIM_LEVELS = 96  # a picture with a smaller range of levels is brightened, as an attacker would
_BRIGHTENED_BLACK = 10
_BRIGHTENED_RANGE = 220


def close_up(image: Array, face: Face, side: int = CLOSE_UP_SIZE) -> tuple[Array, Array]:
    """The face upright in a square (side, side, 3) with room around it, and the map (2, 3) from there to the frame."""
    pixel_size = max(face.size, _SMALLEST_FACE) / FACE_HEIGHT_IN_CLOSE_UP * CLOSE_UP_SIZE / side  # in the frame
    turn = pixel_size * rotation_matrix(face.roll)
    to_frame = np.column_stack([turn, face.centre - turn @ np.full(2, side / 2)])
    part, corner = surroundings(image, face)
    if not part.size:
        return np.zeros((side, side, 3), np.uint8), to_frame
    part, factor = downsample(part, pixel_size)
    to_part = np.column_stack([turn, to_frame[:, 2] - corner - (factor - 1) / 2]) / factor
    interpolation = cv2.INTER_CUBIC if pixel_size < 1 else cv2.INTER_LINEAR
    return cv2.warpAffine(part, to_part, (side, side), flags=cv2.WARP_INVERSE_MAP | interpolation), to_frame


def surroundings(image: Array, face: Face) -> tuple[Array, Array]:
    """The part of a picture that any close-up or crop of the face lies in, and its corner (2,), on JPEG's grid."""
    reach = face.size * (_ROLLED_REACH if face.roll else 1.0) + _REACH_PADDING
    corner = (np.maximum(face.centre - reach, 0) // _JPEG_BLOCK * _JPEG_BLOCK).astype(int)
    left, top = corner
    right, bottom = np.maximum(face.centre + reach, 0).astype(int)
    return image[top:bottom, left:right], corner


def downsample(image: Array, max_factor: float) -> tuple[Array, int]:
    """Averages a picture down by a whole factor, and returns that factor too. Warping alone would alias."""
    factor = max(min(int(max_factor), *image.shape[:2]), 1)
    if factor == 1:
        return image, 1
    height = image.shape[0] // factor
    width = image.shape[1] // factor
    whole_blocks = image[: height * factor, : width * factor]
    return cv2.resize(whole_blocks, (width, height), interpolation=cv2.INTER_AREA), factor


def level_range(sample: Array) -> tuple[int, int]:
    """A picture's darkest level and its range of levels, without a few outliers."""
    shares = np.cumsum(np.bincount(sample.ravel(), minlength=256)) / max(sample.size, 1)
    low, high = np.searchsorted(shares, _OUTLIER_QUANTILES).tolist()
    return low, high - low


def brighten(image: Array, sample: Array) -> Array:
    """Stretches the levels of a picture whose `sample` is dim or washed out, as in a fade."""
    low, span = level_range(sample)
    if not FLAT_LEVELS < span < _DIM_LEVELS:
        return image
    new_levels = (np.arange(256) - low) * (_BRIGHTENED_RANGE / span) + _BRIGHTENED_BLACK
    return cv2.LUT(image, new_levels.clip(0, 255).astype(np.uint8))
