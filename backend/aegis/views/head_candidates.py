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
_SOLID_OPACITY = 0.1
_OUTLIER_GAP = 3.0  # a point is an outlier if its neighbours are this many times further off than is typical
_TYPICAL_GAP_PERCENTILE = 25
_EXTREMITIES = 3
_DENSEST_PERCENT = 2  # of the points
_PERCENTS_AROUND_DENSEST = (40, 10)


def head_candidates(gaussians: Gaussians) -> Iterator[Gaussians]:
    """Yields the whole scene, then the scene without outliers, then its extremities and its densest places."""
    yield gaussians
    solid = gaussians.means[gaussians.opacities >= min(_SOLID_OPACITY, np.median(gaussians.opacities))]
    points = np.random.default_rng(0).permutation(solid)[:_SAMPLES].astype(np.float64)
    if len(points) <= _NEIGHBOURS:
        return
    distances, _ = KDTree(points).query(points, [_NEIGHBOURS])
    gaps = distances[:, 0]
    is_core = gaps <= _OUTLIER_GAP * np.percentile(gaps, _TYPICAL_GAP_PERCENTILE)
    for centre, radius in _likely_balls(points[is_core], gaps[is_core]):
        part = within(gaussians, centre, radius)
        if _NEIGHBOURS < len(part) < len(gaussians):
            yield part


def _likely_balls(points: Array, gaps: Array) -> Iterator[tuple[Array, float]]:  # (P, 3), (P,)
    """Yields the centre and radius of a ball around all the points, around each extremity, and around the densest."""
    middle = np.median(points, axis=0)
    distances = np.linalg.norm(points - middle, axis=1)
    reach = 1.1 * np.percentile(distances, 99)
    yield middle, reach
    # A head is at one end of a body, and so are the hands and feet.
    end_radius = reach / 3
    for _ in range(_EXTREMITIES):
        end = points[distances.argmax()]
        from_end = np.linalg.norm(points - end, axis=1)
        yield points[from_end <= end_radius].mean(axis=0), end_radius
        distances = np.minimum(distances, from_end)
    # Captures spend most Gaussians on their subject.
    densest = np.median(points[gaps <= np.percentile(gaps, _DENSEST_PERCENT)], axis=0)
    for radius in np.percentile(np.linalg.norm(points - densest, axis=1), _PERCENTS_AROUND_DENSEST):
        yield densest, radius


def within(gaussians: Gaussians, centre: Array, radius: float) -> Gaussians:
    offsets: Array = gaussians.means - centre.astype(np.float32)
    inside = np.einsum("nd,nd->n", offsets, offsets) <= radius**2
    return gaussians if inside.all() else gaussians.subset(inside)


def thinned(gaussians: Gaussians, count: int = _THINNED_COUNT) -> Gaussians:
    """About `count` Gaussians that give nearly the same picture: a sample, weighted by area and enlarged to cover."""
    if len(gaussians) <= 2 * count:
        return gaussians
    x, y, z = gaussians.scales.T.astype(np.float64)
    areas = x * y + y * z + z * x + np.finfo(np.float32).tiny
    # A Gaussian of this area is always kept. Larger ones count only as one each, so a few rounds refine it.
    certain_area = np.inf
    for _ in range(4):
        certain_area = np.minimum(areas, certain_area).sum() / count
    chances = np.clip(areas / certain_area, count / len(areas) / 2, 1)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(areas)) < chances)
    kept = gaussians.subset(rows)
    return replace(kept, scales=(kept.scales / np.sqrt(chances[rows, None])).astype(np.float32))
