"""A closed mesh around a cloud of points, for brushes to paint on."""

import numpy as np
from mathutils.kdtree import KDTree

from ...client.job import Array

_CELLS = 64  # along the avatar's longest side
_MARGIN = 2  # of empty cells around the points
_SMOOTHING_PASSES = 4


def nearest(points: Array, queries: Array) -> Array:  # (M, 3), (Q, 3) -> (Q,)
    """The index of the nearest point to each query."""
    tree = KDTree(len(points))
    for index, point in enumerate(points.tolist()):
        tree.insert(point, index)
    tree.balance()
    return np.array([tree.find(query)[1] for query in queries.tolist()])


def around(points: Array) -> tuple[Array, Array]:  # (M, 3) -> vertices (V, 3), quads (F, 4)
    """The outside of the voxels that the points enclose. An inner wall could not be reached with a brush."""
    low, high = np.percentile(points, [0.1, 99.9], axis=0)  # without stray Gaussians
    cell_size = max((high - low).max() / _CELLS, 1e-9)
    cells = ((points.clip(low, high) - low) / cell_size).astype(int) + _MARGIN
    corners, quads = _boundary(_enclosed_voxels(cells))
    vertices = low + (corners - _MARGIN) * cell_size
    return _smoothed(vertices, quads), quads


def _enclosed_voxels(cells: Array) -> Array:  # (M, 3) int -> (X, Y, Z) bool
    """The voxels that have an occupied one on both sides, along at least two axes."""
    occupied = np.zeros(cells.max(axis=0) + _MARGIN + 1, bool)
    occupied[tuple(cells.T)] = True
    for axis in range(3):  # a dilation, which closes small gaps
        occupied |= np.roll(occupied, 1, axis) | np.roll(occupied, -1, axis)
    enclosed = []
    for axis in range(3):
        after_first = np.maximum.accumulate(occupied, axis)
        before_last = np.flip(np.maximum.accumulate(np.flip(occupied, axis), axis), axis)
        enclosed.append(after_first & before_last)
    return np.sum(enclosed, axis=0) >= 2


def _boundary(solid: Array) -> tuple[Array, Array]:  # (X, Y, Z) bool -> corners (V, 3) in voxels, quads (F, 4)
    faces = []
    for axis in range(3):
        ahead, u, v = np.roll(np.eye(3, dtype=int), -axis, axis=0)
        square = ahead + np.array([0 * u, u, u + v, v])  # (4, 3)
        change = np.diff(solid.astype(int), axis=axis)
        faces.append(np.argwhere(change < 0)[:, None] + square)
        faces.append(np.argwhere(change > 0)[:, None] + square[::-1])  # reversed, so that it faces outwards
    corners, indices = np.unique(np.concatenate(faces).reshape(-1, 3), axis=0, return_inverse=True)
    return corners, indices.reshape(-1, 4)


def _smoothed(vertices: Array, quads: Array) -> Array:  # (V, 3), (F, 4) -> (V, 3)
    """Each pass moves a vertex to the mean centre of its quads."""
    for _ in range(_SMOOTHING_PASSES):
        sums = np.zeros_like(vertices)
        np.add.at(sums, quads, vertices[quads].mean(axis=1, keepdims=True))
        vertices = sums / np.bincount(quads.ravel())[:, None]
    return vertices
