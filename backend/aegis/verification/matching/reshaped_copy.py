"""Tells a reshaped copy from another avatar. Distance cannot: two people's heads may lie only 5 mm apart.

Reshaping keeps every opacity, and moves neighbours alike. In another avatar, each Gaussian differs in its own way.
"""

import numpy as np
from scipy.spatial import KDTree

from aegis.avatar.gaussians import Gaussians
from aegis.core.types import Array

_NEIGHBOURS = 8
_MAX_TESTED_ROWS = 20_000
MIN_AGREEING_SHARE = 0.9  # of the Gaussians
_MAX_STRAIN = 1.0
_MIN_BENDING = 0.1  # the share of a movement that is not a turn, shift or stretch of the whole avatar
_MAX_LOG_STRETCH = 0.7
_LOG_SIZE_WEIGHT = 6  # in pairing, against an opacity's rounding and one search reach

EXACT_TOLERANCE = 1e-4  # for an opacity or an SH coefficient that no format has rounded
OPACITY_ROUNDING = 0.02

# In median Gaussian sizes:
_POSITION_ROUNDING = 0.25  # what a compact format may add to a position
_MIN_MOVEMENT = 0.15  # the least that shows above that
SEARCH_REACHES = (3.0, 1.5, 0.75, 0.4, 0.2)  # one for each round of pairing


def reshaped_rows(original: Gaussians, masked: Gaussians, is_rounded: bool) -> Array | None:  # (N,)
    """The row of the original that each masked Gaussian came from, or None unless it is a reshaped copy."""
    size = float(np.median(original.scales.max(axis=1)))
    if size == 0 or not _NEIGHBOURS < len(masked) == len(original):
        return None
    rows = np.arange(len(masked))
    if is_rounded and not _is_alike(original, masked, size, is_rounded):
        rows = _pair_rows(original, masked, size)
        # Any dense surface has a Gaussian near each of another's, but not one of its own for each.
        if len(np.unique(rows)) < MIN_AGREEING_SHARE * len(rows):
            return None
    source = original.subset(rows)
    rounded_size = size if is_rounded else 0.0
    is_copy = _is_alike(source, masked, size, is_rounded) and _moves_smoothly(source, masked, rounded_size)
    return rows if is_copy else None


def log_sizes(gaussians: Gaussians, size: float) -> Array:  # (N, 3)
    return np.log(np.sort(gaussians.scales, axis=1) + size / 10)


def _is_alike(source: Gaussians, masked: Gaussians, size: float, is_rounded: bool) -> bool:
    """Whether they agree in all that reshaping leaves alone, and roughly in their sizes."""
    has_like_size = np.abs(log_sizes(source, size) - log_sizes(masked, size)).max(axis=1) < _MAX_LOG_STRETCH  # (N,)
    opacity_changes = np.abs(source.opacities - masked.opacities)  # (N,)
    if is_rounded:
        return bool(np.mean(has_like_size & (opacity_changes < OPACITY_ROUNDING)) >= MIN_AGREEING_SHARE)
    return bool(
        has_like_size.mean() >= MIN_AGREEING_SHARE
        and opacity_changes.max() < EXACT_TOLERANCE
        and have_same_harmonics(source, masked)
    )


def have_same_harmonics(first: Gaussians, second: Gaussians) -> bool:
    if first.sh_degree != second.sh_degree:
        return not (first.has_harmonics or second.has_harmonics)
    return np.allclose(first.sh_rest, second.sh_rest, atol=EXACT_TOLERANCE)


def _moves_smoothly(source: Gaussians, masked: Gaussians, rounded_size: float) -> bool:
    """Whether neighbours move alike, and the whole avatar bends.

    `rounded_size` is the median Gaussian's size if a format rounded the positions, and otherwise 0.
    """
    places = source.means.astype(np.float64)
    shifts = masked.means - places  # (N, 3)
    float_noise = 4 * float(np.spacing(np.abs(source.means).max()))
    moved = np.flatnonzero(np.linalg.norm(shifts, axis=1) > float_noise + _MIN_MOVEMENT * rounded_size)
    if not len(moved):
        return False
    moved = moved[:: len(moved) // _MAX_TESTED_ROWS + 1]  # (M,)
    ranks = np.arange(_NEIGHBOURS) + 2  # the nearest is the Gaussian itself
    distances, neighbours = KDTree(places).query(places[moved], ranks)
    relative_shifts = np.linalg.norm(shifts[neighbours] - shifts[moved, None], axis=2)  # (M, neighbours)
    is_smooth = relative_shifts <= _MAX_STRAIN * distances + float_noise + _POSITION_ROUNDING * rounded_size
    # Rounding goes its own way in each Gaussian, so little of it is left in the neighbours' mean.
    neighbours_move = np.linalg.norm(shifts[neighbours].mean(axis=1), axis=1) > _MIN_MOVEMENT * rounded_size  # (M,)
    return bool(is_smooth.mean() >= MIN_AGREEING_SHARE and neighbours_move.mean() > 0.5 and _bends(places, shifts))


def _bends(places: Array, shifts: Array) -> bool:  # (N, 3) twice
    """Whether enough of the movement is left once the best affine map is taken away."""
    affine = np.column_stack([places - places.mean(axis=0), np.ones(len(places))])
    residual = shifts - affine @ np.linalg.lstsq(affine, shifts, rcond=None)[0]
    return bool(np.linalg.norm(residual) > _MIN_BENDING * np.linalg.norm(shifts))


def _pair_rows(original: Gaussians, masked: Gaussians, size: float) -> Array:  # (N,)
    """Pairs reordered rows. Each round matches nearest neighbours, and then undoes the local median movement."""

    def features(gaussians: Gaussians, means: Array, reach: float) -> Array:  # (N, 7)
        opacities = gaussians.opacities / OPACITY_ROUNDING
        return np.column_stack([means / (reach * size), opacities, _LOG_SIZE_WEIGHT * log_sizes(gaussians, size)])

    _, neighbours = KDTree(masked.means).query(masked.means, min(2 * _NEIGHBOURS, len(masked)))
    moved_back = masked.means
    for reach in SEARCH_REACHES:
        _, rows = KDTree(features(original, original.means, reach)).query(features(masked, moved_back, reach))
        to_original = original.means[rows] - masked.means  # (N, 3)
        moved_back = masked.means + np.median(to_original[neighbours], axis=1)
    return rows
