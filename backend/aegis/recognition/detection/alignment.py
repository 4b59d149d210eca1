"""Warps from a detected face to the crop that a network expects."""

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection.detectors import Face
from aegis.render.warp import Warp

# Where ArcFace puts the five landmarks in a crop of 112 px.
TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
TEMPLATE_SIZE = 112
_NARROW_WIDTH = 96
# insightface's wider crop, for sizes that are multiples of 128 px.
_WIDE_SIZE = 128
_WIDE_SHIFT = np.array([8, 0])
_TYPICAL_BOX = np.array([-0.38, -0.5, 0.38, 0.5]) * TEMPLATE_SIZE  # around its centre
_TYPICAL_BOX_CENTRE = np.array([56, 62])


def landmark_warp(landmarks: Array, size: int = TEMPLATE_SIZE) -> Warp:
    """The least-squares similarity from five landmarks (5, 2) to the template."""
    if size % _WIDE_SIZE == 0 and size % TEMPLATE_SIZE != 0:
        template = (TEMPLATE + _WIDE_SHIFT) * size / _WIDE_SIZE
    else:
        template = TEMPLATE * size / TEMPLATE_SIZE
    # As complex numbers, a similarity is a straight line: target = factor * source + shift.
    source = landmarks @ np.array([1, 1j])
    target = template @ np.array([1, 1j])
    factor, shift = np.linalg.lstsq(np.column_stack([source, np.ones(5)]), target, rcond=None)[0]
    return Warp(np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]), size)


def face_around(landmarks: Array, side: float) -> Face:  # (5, 2), and the side of its crop
    """A face with these landmarks and a typical box."""
    roll = Face(np.zeros(4), landmarks, 1.0).landmark_roll
    typical = face_in_square(np.zeros(2), side, roll)
    shift = (landmarks - typical.landmarks).mean(axis=0)
    return Face(typical.box + np.tile(shift, 2), landmarks, 1.0, roll)


def face_in_square(centre: Array, side: float, roll: float) -> Face:
    """A typical face that fills a recognizer's crop of this place, size and roll."""
    typical = Face(_TYPICAL_BOX, TEMPLATE - _TYPICAL_BOX_CENTRE, 1.0)
    turn = side / TEMPLATE_SIZE * rotation_matrix(roll)
    return typical.mapped(np.column_stack([turn, centre]))


def rotation_matrix(angle: float) -> Array:  # (2, 2)
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def box_warp(box: Array, size: int) -> Warp:
    """Stretches a box (4,) to a square crop."""
    scale = size / (box[2:] - box[:2]).astype(np.float64)
    return Warp(np.column_stack([np.diag(scale), (0.5 - box[:2]) * scale - 0.5]), size)


def face_warp(face: Face, crop: str, size: int) -> Warp:
    """The warp to one of the kinds of crop that models.toml names: arcface, narrow or box."""
    if crop == "arcface":
        return landmark_warp(face.landmarks, size)
    if crop == "narrow":  # the template's middle 96 x 112, stretched to a square
        stretch = np.array([[size / _NARROW_WIDTH], [size / TEMPLATE_SIZE]])
        shift = np.array([[0, 0, (TEMPLATE_SIZE - _NARROW_WIDTH) / 2], [0, 0, 0]])
        return Warp(stretch * (landmark_warp(face.landmarks).frame_to_crop - shift), size)
    upright = np.vstack([cv2.getRotationMatrix2D(face.centre.tolist(), np.degrees(face.roll), 1), [0, 0, 1]])
    return Warp(box_warp(face.box, size).frame_to_crop @ upright, size)
