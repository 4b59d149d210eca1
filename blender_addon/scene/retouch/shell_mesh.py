"""A closed mesh around a cloud of points, for brushes to paint on."""

import numpy as np
from mathutils.kdtree import KDTree

from ...client.job import Array

_CELLS = 64  # along the avatar's longest side
_SMOOTHING_PASSES = 4


def nearest(points: Array, queries: Array) -> Array:  # (M, 3), (Q, 3) -> (Q,)
    tree = KDTree(len(points))
    for index, point in enumerate(points.tolist()):
        tree.insert(point, index)
    tree.balance()
    return np.array([tree.find(query)[1] for query in queries.tolist()])


def around(points: Array) -> tuple[Array, Array]:  # (M, 3) -> vertices (V, 3), quads (F, 4)
    """The outside of the voxels that the points enclose. An inner wall could not be reached with a brush."""
    low, high = np.percentile(points, [0.1, 99.9], axis=0)  # without stray Gaussians
    cell = max((high - low).max() / _CELLS, 1e-9)
    cells = ((points.clip(low, high) - low) / cell).astype(int) + 2
    occupied = np.zeros(cells.max(axis=0) + 3, bool)
    occupied[tuple(cells.T)] = True
    for axis in range(3):
        occupied |= np.roll(occupied, 1, axis) | np.roll(occupied, -1, axis)
    enclosed = [
        np.maximum.accumulate(occupied, axis) & np.flip(np.maximum.accumulate(np.flip(occupied, axis), axis), axis)
        for axis in range(3)
    ]
    solid = np.sum(enclosed, axis=0) >= 2

    faces = []
    for axis in range(3):
        ahead, u, v = np.roll(np.eye(3, dtype=int), -axis, axis=0)
        square = ahead + np.array([0 * u, u, u + v, v])  # (4, 3)
        change = np.diff(solid.astype(int), axis=axis)
        faces += [np.argwhere(change < 0)[:, None] + square, np.argwhere(change > 0)[:, None] + square[::-1]]
    corners, indices = np.unique(np.concatenate(faces).reshape(-1, 3), axis=0, return_inverse=True)
    vertices, quads = low + (corners - 2) * cell, indices.reshape(-1, 4)
    for _ in range(_SMOOTHING_PASSES):
        sums = np.zeros_like(vertices)
        np.add.at(sums, quads, vertices[quads].mean(axis=1, keepdims=True))
        vertices = sums / np.bincount(quads.ravel())[:, None]
    return vertices, quads
