"""Parts of a scene to search for a head, since a body, floaters or a room can make it small or hide it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from aegis.avatar.gaussians import Gaussians
from aegis.core.types import Array

_THINNED_COUNT = 100_000
_SAMPLES = 4000
_NEIGHBOURS = 12
_OUTLIER_GAP = 3.0  # a point is an outlier if its neighbours are this many times further off than is typical


def head_candidates(gaussians: Gaussians) -> Iterator[Gaussians]:
    """Yields the whole scene, then the scene without outliers, then its extremities and its densest places."""
    yield gaussians
    solid = gaussians.means[gaussians.opacities >= min(0.1, np.median(gaussians.opacities))]
    points = np.random.default_rng(0).permutation(solid)[:_SAMPLES].astype(np.float64)
    if len(points) <= _NEIGHBOURS:
        return
    gaps = KDTree(points).query(points, [_NEIGHBOURS])[0][:, 0]
    is_core = gaps <= _OUTLIER_GAP * np.percentile(gaps, 25)
    points, gaps = points[is_core], gaps[is_core]
    middle = np.median(points, axis=0)
    reach = 1.1 * np.percentile(np.linalg.norm(points - middle, axis=1), 99)
    balls = [(middle, reach)]
    # A head is at one end of a body, and so are the hands and feet.
    distances = np.linalg.norm(points - middle, axis=1)
    for _ in range(3):
        end = points[distances.argmax()]
        from_end = np.linalg.norm(points - end, axis=1)
        balls.append((points[from_end <= reach / 3].mean(axis=0), reach / 3))
        distances = np.minimum(distances, from_end)
    # Captures spend most Gaussians on their subject.
    densest = np.median(points[gaps <= np.percentile(gaps, 2)], axis=0)
    balls += [(densest, radius) for radius in np.percentile(np.linalg.norm(points - densest, axis=1), [40, 10])]
    for centre, radius in balls:
        part = within(gaussians, centre, radius)
        if _NEIGHBOURS < len(part) < len(gaussians):
            yield part


def within(gaussians: Gaussians, centre: Array, radius: float) -> Gaussians:
    offsets: Array = gaussians.means - centre.astype(np.float32)
    inside = np.einsum("nd,nd->n", offsets, offsets) <= radius**2
    return gaussians if inside.all() else gaussians.subset(inside)


def thinned(gaussians: Gaussians) -> Gaussians:
    """Fewer Gaussians that give about the same picture: a random sample, weighted by area and enlarged to cover."""
    if len(gaussians) <= 2 * _THINNED_COUNT:
        return gaussians
    x, y, z = gaussians.scales.T.astype(np.float64)
    areas = x * y + y * z + z * x + np.finfo(np.float32).tiny
    certain_from = np.inf
    for _ in range(4):  # large ones count only as one each
        certain_from = np.minimum(areas, certain_from).sum() / _THINNED_COUNT
    chances = np.clip(areas / certain_from, _THINNED_COUNT / len(areas) / 2, 1)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(areas)) < chances)
    kept = gaussians.subset(rows)
    return replace(kept, scales=(kept.scales / np.sqrt(chances[rows, None])).astype(np.float32))
