"""Tells a reshaped copy from another avatar. Distance cannot: two people's heads may lie only 5 mm apart.

Reshaping keeps every opacity, and moves neighbours alike. In another avatar, each Gaussian differs in its own way.
"""

import numpy as np
from scipy.spatial import KDTree

from aegis.avatar.gaussians import Gaussians
from aegis.core.types import Array

_NEIGHBOURS = 8
_MOST_ROWS = 20_000  # that are tested
_LEAST_SHARE = 0.9
_MOST_STRAIN = 1.0
_LEAST_BENDING = 0.1  # the share of a movement that is not a turn, shift or stretch of the whole avatar

# In median Gaussian sizes: what a compact format may add to a position, and the least movement that shows above that.
_ROUNDING, _LEAST_MOVEMENT = 0.25, 0.15
_OPACITY_ROUNDING, _MOST_LOG_STRETCH = 0.02, 0.7
_SEARCH_REACHES = (3.0, 1.5, 0.75, 0.4, 0.2)  # likewise, for each round of pairing


def reshaped_rows(original: Gaussians, masked: Gaussians, is_rounded: bool) -> Array | None:  # (N,)
    """The row of the original that each masked Gaussian came from, or None unless it is a reshaped copy."""
    size = float(np.median(original.scales.max(axis=1)))
    if size == 0 or not _NEIGHBOURS < len(masked) == len(original):
        return None
    rows = np.arange(len(masked))
    if is_rounded and not _is_alike(original, masked, size, is_rounded):
        rows = _paired(original, masked, size)
        # Any dense surface has a Gaussian near each of another's, but not one of its own for each.
        if len(np.unique(rows)) < _LEAST_SHARE * len(rows):
            return None
    source = original.subset(rows)
    is_copy = _is_alike(source, masked, size, is_rounded) and _moves_smoothly(source, masked, size * is_rounded)
    return rows if is_copy else None


def _log_sizes(gaussians: Gaussians, size: float) -> Array:  # (N, 3)
    return np.log(np.sort(gaussians.scales, axis=1) + size / 10)


def _is_alike(source: Gaussians, masked: Gaussians, size: float, is_rounded: bool) -> bool:
    """Whether they agree in all that reshaping leaves alone, and roughly in their sizes."""
    alike = np.abs(_log_sizes(source, size) - _log_sizes(masked, size)).max(axis=1) < _MOST_LOG_STRETCH
    opacities = np.abs(source.opacities - masked.opacities)
    if is_rounded:
        return bool(np.mean(alike & (opacities < _OPACITY_ROUNDING)) >= _LEAST_SHARE)
    same_sh = source.sh_degree == masked.sh_degree and np.allclose(source.sh_rest, masked.sh_rest, atol=1e-4)
    return bool(alike.mean() >= _LEAST_SHARE and opacities.max() < 1e-4 and same_sh)


def _moves_smoothly(source: Gaussians, masked: Gaussians, rounded_size: float) -> bool:
    """`rounded_size` is the median Gaussian's if a format rounded the positions, and otherwise 0."""
    places = source.means.astype(np.float64)
    shifts, noise = masked.means - places, 4 * float(np.spacing(np.abs(source.means).max()))
    moved = np.flatnonzero(np.linalg.norm(shifts, axis=1) > noise + _LEAST_MOVEMENT * rounded_size)
    if not len(moved):
        return False
    moved = moved[:: len(moved) // _MOST_ROWS + 1]
    distances, neighbours = KDTree(places).query(places[moved], np.arange(_NEIGHBOURS) + 2)
    parting = np.linalg.norm(shifts[neighbours] - shifts[moved, None], axis=2)  # (M, neighbours)
    is_smooth = parting <= _MOST_STRAIN * distances + noise + _ROUNDING * rounded_size
    # Rounding goes its own way in each Gaussian, so little of it is left in the neighbours' mean.
    shared = np.linalg.norm(shifts[neighbours].mean(axis=1), axis=1) > _LEAST_MOVEMENT * rounded_size
    affine = np.column_stack([places - places.mean(axis=0), np.ones(len(places))])
    bending = shifts - affine @ np.linalg.lstsq(affine, shifts, rcond=None)[0]
    is_bent = np.linalg.norm(bending) > _LEAST_BENDING * np.linalg.norm(shifts)
    return bool(is_smooth.mean() >= _LEAST_SHARE and shared.mean() > 0.5 and is_bent)


def _paired(original: Gaussians, masked: Gaussians, size: float) -> Array:  # (N,)
    """Pairs reordered rows by turns with an estimate of the movement, which is the median of the neighbours'."""

    def features(gaussians: Gaussians, means: Array, reach: float) -> Array:
        opacities = gaussians.opacities / _OPACITY_ROUNDING
        return np.column_stack([means / (reach * size), opacities, 6 * _log_sizes(gaussians, size)])

    neighbours = KDTree(masked.means).query(masked.means, min(2 * _NEIGHBOURS, len(masked)))[1]
    means = masked.means
    for reach in _SEARCH_REACHES:
        rows = KDTree(features(original, original.means, reach)).query(features(masked, means, reach))[1]
        means = masked.means + np.median((original.means[rows] - masked.means)[neighbours], axis=1)
    return rows
