"""Cuts a face out of a picture, and prepares its size and levels for a detector or a recognizer."""

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection.alignment import rotation_matrix
from aegis.recognition.detection.detectors import CLOSE_UP_SIZE, Face
from aegis.recognition.detection.levels import brighten_face

FACE_HEIGHT_IN_CLOSE_UP = 104  # px

_SMALLEST_FACE = 4  # px; a smaller one is enlarged no further
_ROLLED_REACH = 1.35  # face sizes from its centre, within which the corners of a rolled crop lie
_REACH_PADDING = 4  # px
_JPEG_BLOCK = 16  # px
_SAMPLED_SIDE = 64  # px of a face that tell its levels


def close_up(image: Array, face: Face, side: int = CLOSE_UP_SIZE, brightens: bool = False) -> tuple[Array, Array]:
    """The face upright in a square (side, side, 3) with room around it, and the map (2, 3) from there to the frame."""
    pixel_size = max(face.size, _SMALLEST_FACE) / FACE_HEIGHT_IN_CLOSE_UP * CLOSE_UP_SIZE / side  # in the frame
    turn = pixel_size * rotation_matrix(face.roll)
    to_frame = np.column_stack([turn, face.centre - turn @ np.full(2, side / 2)])
    # Before scaling, which would round a dim face's few levels away.
    part, corner = (brightens and brightened_surroundings(image, face)) or surroundings(image, face)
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


def brightened_surroundings(image: Array, face: Face) -> tuple[Array, Array] | None:
    """As `surroundings`, with the levels stretched. None unless the face is dim or flat."""
    part, corner = surroundings(image, face)
    sample = sample_face(image, face)
    bright = brighten_face(part, sample) if sample.size else part
    return None if bright is part else (bright, corner)


def sample_face(image: Array, face: Face) -> Array:
    """Enough of the pixels in a face's box to tell its levels."""
    left, top, right, bottom = face.box.clip(min=0).astype(int)
    step = max(int(face.size) // _SAMPLED_SIDE, 1)
    return image[top:bottom:step, left:right:step]
