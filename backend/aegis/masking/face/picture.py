"""A frontal face in a window of fixed size, and the warps between two faces' shapes."""

import cv2
import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.ndimage import map_coordinates

from aegis.core.types import Array
from aegis.masking.face.mesh import EYE, TWINS, outlines
from aegis.render.warp import Warp

SIZE = 256  # px
EYE_DISTANCE = 80.0
EYE_HEIGHT = 92.0
MILLIMETRE = EYE_DISTANCE / 63  # px

_GRID = 64  # points along each side at which a warp is computed
_SMOOTHING = 30.0  # of a thin-plate spline, in px; points that coincide, as on closed lips, need some


def window_on(shape: Array) -> Warp:  # (points, 2) in a picture
    right, left = (eye[[0, 4]].mean(axis=0) for eye in outlines(shape, EYE))  # between the corners
    return window_on_eyes(right, left)


def window_on_eyes(right_eye: Array, left_eye: Array) -> Warp:  # (2,) twice
    """The similarity that puts the eyes level, and at their places in the window."""
    right, left = complex(*right_eye), complex(*left_eye)
    factor = EYE_DISTANCE / (left - right)
    shift = complex((SIZE - 1) / 2, EYE_HEIGHT) - factor * (left + right) / 2
    return Warp(np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]]), SIZE)


def in_window(window: Warp, points: Array) -> Array:  # (P, 2) twice
    return points @ window.frame_to_crop[:, :2].T + window.frame_to_crop[:, 2]


def cut_out(window: Warp, image: Array) -> Array:  # (H, W, 3) uint8 -> (SIZE, SIZE, 3) in 0..1
    flags = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REPLICATE}
    return cv2.warpAffine(image.astype(np.float32) / 255, window.frame_to_crop, (SIZE, SIZE), **flags).clip(0, 1)


def symmetric_shape(shape: Array) -> Array:  # (points, 2) twice
    """The mean of a shape and its mirror image."""
    return (shape + shape[TWINS] * [-1, 1] + [SIZE - 1, 0]) / 2


def pixel_grid(count: int = SIZE) -> Array:  # (count, count, 2) x and y, at the centres of equal cells
    steps = (np.arange(count) + 0.5) * SIZE / count - 0.5
    return np.stack(np.meshgrid(steps, steps), axis=2)


def spline(points: Array, values: Array) -> RBFInterpolator:  # (P, 2), (P, ...)
    """The smoothest function over the window that has about these values at these points."""
    return RBFInterpolator(points, values, kernel="thin_plate_spline", smoothing=_SMOOTHING)


def places_in(other: Array, shape: Array) -> Array:  # (points, 2) twice -> (SIZE, SIZE, 2)
    """For each pixel of a face of this shape, the same place on a face of the other shape."""
    coarse = spline(shape, other - shape)(pixel_grid(_GRID).reshape(-1, 2)).reshape(_GRID, _GRID, 2)
    return (pixel_grid() + cv2.resize(coarse, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)).astype(np.float32)


def sample(image: Array, places: Array) -> Array:  # (H, W, ...), (h, w, 2) -> (h, w, ...)
    maps = np.ascontiguousarray(places, np.float32)
    return cv2.remap(image, maps[..., 0], maps[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def values_at(image: Array, places: Array) -> Array:  # (SIZE, SIZE), (..., 2) -> (...)
    """As `sample`, for any number of places, and 0 outside the picture."""
    return map_coordinates(image, np.moveaxis(places[..., ::-1], -1, 0), order=1)


def blur(image: Array, millimetres: float) -> Array:
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), millimetres * MILLIMETRE, borderType=cv2.BORDER_REPLICATE)


def weighted_blur(values: Array, weights: Array, millimetres: float) -> Array:  # (SIZE, SIZE) each
    """A blur to which only the places with weight contribute."""
    weights = weights + 1e-6
    return blur(values * weights, millimetres) / blur(weights, millimetres)


def distance_from(shape: Array, part: list[int]) -> Array:  # (SIZE, SIZE)
    """In millimetres from a part's outline, and negative inside it."""
    inside = np.zeros((SIZE, SIZE), np.uint8)
    for polygon in outlines(shape, part):
        cv2.fillPoly(inside, [np.rint(16 * polygon).astype(np.int32)], (1,), shift=4)
    outwards, inwards = (
        cv2.distanceTransform(area, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) for area in (1 - inside, inside)
    )
    return np.where(inside, 0.5 - inwards, outwards - 0.5).astype(np.float32) / MILLIMETRE


def ramp(values: Array, start: float, end: float) -> Array:
    """Rises smoothly from 0 at `start` to 1 at `end`."""
    share = ((values - start) / (end - start)).clip(0, 1)
    return share**2 * (3 - 2 * share)
