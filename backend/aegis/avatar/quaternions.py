"""Unit quaternions (wxyz) in bulk.

Components come first, as (4, N), so that each operation runs over whole rows. That is several times quicker than
SciPy's Rotation, which also takes longer to import than an avatar takes to read.
"""

import numpy as np

from aegis.core.types import Array


def cross(first: Array, second: Array) -> Array:  # (3, N) each
    (ax, ay, az), (bx, by, bz) = first, second
    return np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


def lengths(vectors: Array) -> Array:  # (D, N) -> (N,)
    return np.sqrt(np.einsum("dn,dn->n", vectors, vectors))


def multiply(first: Array, second: Array) -> Array:  # (4, N) each; `second` is applied first
    real = first[0] * second[0] - np.einsum("dn,dn->n", first[1:], second[1:])
    return np.vstack([real, first[0] * second[1:] + second[0] * first[1:] + cross(first[1:], second[1:])])


def inverse(quats: Array) -> Array:  # (4, N) twice
    return np.vstack([quats[:1], -quats[1:]])


def rotate(quats: Array, vectors: Array) -> Array:  # (4, N), (3, N) -> (3, N)
    twice = 2 * cross(quats[1:], vectors)
    return vectors + quats[0] * twice + cross(quats[1:], twice)


def from_rotation_vectors(vectors: Array) -> Array:  # (3, N) -> (4, N)
    angles = lengths(vectors)
    return np.vstack([np.cos(angles / 2), vectors * np.sinc(angles / (2 * np.pi)) / 2])


def from_axes(axes: Array) -> Array:  # (3 axes, 3, N) orthonormal -> (4, N)
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = axes
    # Row i is the quaternion times four times its component i, so the row of the largest component is the most exact.
    squares = [1 + xx + yy + zz, 1 + xx - yy - zz, 1 - xx + yy - zz, 1 - xx - yy + zz]
    rows = (
        lambda: [squares[0], yz - zy, zx - xz, xy - yx],
        lambda: [yz - zy, squares[1], xy + yx, zx + xz],
        lambda: [zx - xz, xy + yx, squares[2], yz + zy],
        lambda: [xy - yx, zx + xz, yz + zy, squares[3]],
    )
    quats, largest = np.array(rows[0]()), squares[0]
    for square, row in zip(squares[1:], rows[1:]):
        if (better := square > largest).any():
            quats, largest = np.where(better, row(), quats), np.maximum(largest, square)
    return quats / lengths(quats)


def to_matrices(quats: Array) -> Array:  # (4, N) -> (N, 3, 3)
    return np.array([rotate(quats, axis[:, None]) for axis in np.eye(3)]).T
