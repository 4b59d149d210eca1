"""Pairs a trimmed copy with its original: some of the Gaussians are cut, and some are fainter."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import Gaussians
from aegis.core.types import Array
from aegis.verification.matching.reshaped_copy import (
    EXACT_TOLERANCE,
    MIN_AGREEING_SHARE,
    OPACITY_ROUNDING,
    SEARCH_REACHES,
    log_sizes,
)

_NEIGHBOURS = 16
_LOG_SIZE_WEIGHT = 6  # in pairing, against one search reach
_COST_OF_FADING = 1.0  # likewise
_MIN_UNFADED_SHARE = 0.3
_MIN_PAIRED_SHARE = 0.97  # with a row of their own
_MOST_SCATTER = 0.15  # in distances between neighbours. Unrelated points on one surface have about 0.45


def trimmed_like(original: Avatar, masked: Avatar) -> Avatar | None:
    """The original with the masked avatar's rows and opacities. None unless that may be a trimmed copy of it.

    It leaves the rest of the comparison to `separate_mask`.
    """
    whole, part = original.gaussians, masked.gaussians
    is_rounded = bool(original.coding.rounding or masked.coding.rounding)
    tolerance = OPACITY_ROUNDING if is_rounded else EXACT_TOLERANCE
    if not _NEIGHBOURS < len(part) <= len(whole):
        return None
    if len(part) == len(whole) and (np.sort(whole.opacities) - np.sort(part.opacities)).max() <= tolerance:
        return None
    rows = _source_rows(whole, part, tolerance)
    if rows is None:
        return None
    losses = whole.opacities[rows] - part.opacities  # (M,)
    is_faded = losses > tolerance
    if np.mean(losses >= -tolerance) < MIN_AGREEING_SHARE or np.mean(~is_faded) < _MIN_UNFADED_SHARE:
        return None
    shares = np.divide(part.opacities, whole.opacities[rows], out=np.ones(len(rows)), where=is_faded)
    return original.subset(rows).with_trim(shares)


def _source_rows(whole: Gaussians, part: Gaussians, tolerance: float) -> Array | None:  # (M,)
    """Each round pairs nearest neighbours, and then undoes the local median movement, which a reshaping gives."""
    size = float(np.median(part.scales.max(axis=1)))
    if size == 0:
        return None
    if tolerance > EXACT_TOLERANCE or not (whole.has_harmonics and whole.sh_degree == part.sh_degree):
        whole, part = (replace(gaussians, sh_rest=gaussians.sh_rest[:, :0]) for gaussians in (whole, part))

    def features(gaussians: Gaussians, means: Array, reach: float) -> Array:  # (N, 7 or 10), the opacity last
        sizes = _LOG_SIZE_WEIGHT * log_sizes(gaussians, size)
        harmonics = gaussians.sh_rest[:, :1].reshape(len(gaussians), -1) / tolerance
        return np.column_stack([means / (reach * size), sizes, harmonics, gaussians.opacities / tolerance])

    _, neighbours = KDTree(part.means).query(part.means, _NEIGHBOURS)
    moved_back = part.means
    for reach in SEARCH_REACHES:
        sources, copies = features(whole, whole.means, reach), features(part, moved_back, reach)
        distances, rows = KDTree(sources).query(copies)
        faded_distances, faded_rows = KDTree(sources[:, :-1]).query(copies[:, :-1])
        may_be_faded = sources[faded_rows, -1] > copies[:, -1]
        is_faded = may_be_faded & (faded_distances + np.minimum(_COST_OF_FADING, 10 * faded_distances) < distances)
        rows = np.where(is_faded, faded_rows, rows)
        to_original = whole.means[rows] - part.means  # (M, 3)
        moved_back = part.means + np.median(to_original[neighbours], axis=1)
        if not to_original.any():
            break
    # Any dense surface has a Gaussian near each of another's, but not as near as in a copy.
    spacing = np.median(KDTree(whole.means).query(whole.means[rows], [2])[0])
    scatter = np.median(np.linalg.norm(whole.means[rows] - moved_back, axis=1))
    if scatter > _MOST_SCATTER * spacing:
        return None
    if tolerance == EXACT_TOLERANCE:  # only compact formats reorder the rows
        rows = _in_order(whole, part, rows)
    return rows if len(np.unique(rows)) >= _MIN_PAIRED_SHARE * len(rows) else None


def _in_order(whole: Gaussians, part: Gaussians, rows: Array) -> Array:  # (M,) twice
    """Mends the pairs that a reshaping has confused. Unmoved rows tell how many were cut before them."""
    numbers = np.arange(len(rows))
    is_unmoved = np.abs(whole.means[rows] - part.means).max(axis=1) <= 4 * np.spacing(np.abs(part.means).max())
    cut_before = rows - numbers
    fewest = np.maximum.accumulate(np.where(is_unmoved, cut_before, 0))
    most = np.minimum.accumulate(np.where(is_unmoved, cut_before, len(whole) - len(part))[::-1])[::-1]
    return numbers + cut_before.clip(fewest, most) if (fewest <= most).all() else rows
