"""The encodings that the compact formats share."""

from functools import cache

import numpy as np

from aegis.avatar.gaussians import ColourCoding
from aegis.core.types import Array

_OTHERS = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])  # a quaternion's components besides each one


def to_steps(fractions: Array, top: Array | int = 255) -> Array:
    """Values in 0..1 as the nearest whole numbers in 0..top."""
    return np.rint(np.clip(fractions, 0, 1) * top).astype(np.uint32)


def to_bytes(fractions: Array) -> Array:
    return to_steps(fractions).astype(np.uint8)


def from_steps(values: Array, top: int) -> Array:
    return (values.astype(np.float64) / top).astype(np.float32)


def from_bytes(values: Array) -> Array:
    return from_steps(values, 255)


def nearest_bytes(fractions: Array) -> Array:
    return from_bytes(to_bytes(fractions))


@cache
def whole_number_coding(top: int) -> ColourCoding:
    """The coding of RGB that is stored as whole numbers in 0..top."""
    # In float32, black decodes to just below 0. Renderers clamp there, which leaves an optimiser without a gradient.
    return ColourCoding(1.0, 0.0, low=1e-6, high=1.0, rounding=lambda rgb: from_steps(to_steps(rgb, top), top))


BYTE_CODING = whole_number_coding(255)


def fractions_of(values: Array, low: Array, high: Array) -> Array:
    """Where the values lie between `low` (0) and `high` (1)."""
    span = high.astype(np.float64) - low
    return (values.astype(np.float64) - low) / np.where(span, span, 1)


def lerp(low: Array, high: Array, fractions: Array) -> Array:
    """Interpolates, exactly at both ends, so that values which are decoded and encoded again keep their range."""
    with np.errstate(invalid="ignore"):  # a damaged range is reported with its row
        return low * (1 - fractions) + high * fractions


def logits(opacities: Array, margin: float = 0.0) -> Array:
    clipped = np.clip(opacities, margin, 1 - margin)
    with np.errstate(divide="ignore"):
        return (np.log(clipped) - np.log1p(-clipped)).astype(np.float32)


def log_scales(scales: Array) -> Array:
    """Logarithms with a floor, since a flat Gaussian's zero would make a range infinite."""
    return np.log(np.maximum(scales, np.float32(np.exp(-20))))


def from_log_scales(values: Array) -> Array:
    with np.errstate(over="ignore"):  # an infinite scale is reported with its row
        return np.exp(values)


def drop_largest(quats: Array) -> tuple[Array, Array]:  # (N, 4) -> which (N,), and the others (N, 3) in -1..1
    """The "smallest three" encoding of unit quaternions."""
    largest = np.abs(quats).argmax(axis=1)
    signs = np.sign(np.take_along_axis(quats, largest[:, None], axis=1))
    return largest.astype(np.uint32), np.sqrt(2) * signs * np.take_along_axis(quats, _OTHERS[largest], axis=1)


def restore_largest(largest: Array, others: Array) -> Array:  # (N,), (N, 3) in -1..1 -> (N, 4)
    others = others / np.sqrt(2)
    quats = np.repeat(np.sqrt(np.maximum(1 - (others**2).sum(axis=1, keepdims=True), 0)), 4, axis=1)
    np.put_along_axis(quats, _OTHERS[largest], others, axis=1)
    return quats


def spatial_order(points: Array) -> Array:  # (N, D) -> (N,)
    """An order of the rows in which consecutive points lie close together."""
    from scipy.spatial import KDTree  # slow to load, and only converting needs it

    return KDTree(points, leafsize=1).indices
