"""Finds further heads in an avatar's file. A mask changes one face, and would deliver the others as they are."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from aegis.avatar.gaussians import FEWEST_FOR_A_FACE, Gaussians
from aegis.core.memory import remembered
from aegis.core.types import Array
from aegis.recognition.detection.detectors import Detector
from aegis.views.head import Head
from aegis.views.head_candidates import head_candidates, thinned, within
from aegis.views.head_search import find_any_head, render_with_depth

# In head sizes.
_FACE_RADIUS, _FACE_DEPTH = 0.62, 0.2
_SAME_HEAD = 0.15
_GAP = 0.12  # parts that lie further apart are searched one by one
_LARGE_PART = 4.0  # its head may be too small to see in a picture of all of it

_MOST_PARTS = 8
_INVISIBLE = 0.02  # an opacity


def rows_of_one_head(gaussians: Gaussians, head: Head, detector: Detector) -> Array:  # (N,) bool
    """The Gaussians that are left once every other head, with its body, is removed."""
    kept = np.ones(len(gaussians), bool)
    while (others := rows_of_another_head(gaussians.subset(kept), head, detector)).any():
        kept[np.flatnonzero(kept)[others]] = False
    return kept


@remembered
def rows_of_another_head(gaussians: Gaussians, head: Head, detector: Detector) -> Array:  # (N,) bool
    """The Gaussians of one further head, however it is turned or hidden. None are marked if there is none."""
    is_face, parts = _face_rows(gaussians, head), _connected_parts(gaussians.means, _GAP * head.size)
    if other := _search(gaussians, ~is_face, parts, head, detector):
        return _rows_nearer_to(other, head, gaussians.means, parts) & ~is_face
    if (duplicates := _duplicate_rows(gaussians, is_face, head)).any():
        return duplicates
    hidden = ~is_face & (gaussians.opacities < _INVISIBLE)
    shown = replace(gaussians, opacity_logits=np.full(len(gaussians), 2, np.float32))
    return hidden & bool(_search(shown, hidden, parts, head, detector))


def _face_rows(gaussians: Gaussians, head: Head) -> Array:  # (N,) bool
    """The face's outer layer. Without it, the search cannot find this face again, and sees what lies behind."""
    centre, camera = head.landmarks.mean(axis=0), head.camera()
    _, depths = render_with_depth(thinned(within(gaussians, centre, 1.5 * head.size)), camera)
    local = (gaussians.means - centre) @ head.axes / head.size
    near = np.flatnonzero((np.hypot(local[:, 0], local[:, 1]) < _FACE_RADIUS) & (np.abs(local[:, 2]) < _FACE_RADIUS))
    columns, rows = np.nan_to_num(camera.project(gaussians.means[near])).clip(0, camera.width - 1).astype(int).T
    is_face = np.zeros(len(gaussians), bool)
    is_face[near] = ~(camera.depths(gaussians.means[near]) > depths[rows, columns] + _FACE_DEPTH * head.size)
    return is_face


def _connected_parts(means: Array, gap: float) -> Array:  # (N,) a number for each part
    in_cells = np.floor(means / gap).astype(np.float64)
    # Sorting along each axis in turn is several times as fast as NumPy's search for unique rows.
    order = np.lexsort(in_cells.T[::-1])
    is_first = np.concatenate([[True], np.diff(in_cells[order], axis=0).any(axis=1)])
    cells, places = in_cells[order[is_first]], np.empty(len(means), int)
    places[order] = np.cumsum(is_first) - 1
    first, second = KDTree(cells).query_pairs(1, p=np.inf, output_type="ndarray").T
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(cells), len(cells)))
    return connected_components(links, directed=False)[1][places]


def _search(gaussians: Gaussians, rows: Array, parts: Array, head: Head, detector: Detector) -> Head | None:
    def is_other(found: Head) -> bool:
        return bool(np.linalg.norm(found.landmarks - head.landmarks, axis=1).mean() > _SAME_HEAD * head.size)

    places = _places(gaussians, rows, parts, head)
    return next(filter(None, (find_any_head(each, detector, head.axes, is_other) for each in places)), None)


def _places(gaussians: Gaussians, rows: Array, parts: Array, head: Head) -> Iterator[Gaussians]:
    """Each large part, and then all that is apart from the head, since a far larger one falls into pieces."""
    sizes, own = np.bincount(parts[rows], minlength=1), _part_of(head, gaussians.means, parts)
    choices = [parts == number for number in np.argsort(-sizes)[:_MOST_PARTS]]
    if np.count_nonzero(sizes) > 2:
        choices.append(parts != own)
    for chosen in (each & rows for each in choices):
        if chosen.sum() >= FEWEST_FOR_A_FACE:
            part = gaussians.subset(chosen)
            extent = np.ptp(np.percentile(part.means, [0.5, 99.5], axis=0), axis=0).max()
            yield from head_candidates(part) if extent > _LARGE_PART * head.size else [part]


def _part_of(head: Head, means: Array, parts: Array) -> int:
    return parts[np.linalg.norm(means - head.landmarks[2], axis=1).argmin()]


def _rows_nearer_to(other: Head, head: Head, means: Array, parts: Array) -> Array:  # (N,) bool
    """Each part goes to the head that most of it is nearer to. One that holds both heads is cut between them."""
    distances = [np.linalg.norm(means - each.centre, axis=1) / each.size for each in (other, head)]
    is_nearer = distances[0] < distances[1]
    own_part, other_part = _part_of(head, means, parts), _part_of(other, means, parts)
    by_part = np.bincount(parts, is_nearer) > np.bincount(parts) / 2
    by_part[[other_part, own_part]] = True, False
    return np.where((parts == own_part) & (own_part == other_part), is_nearer, by_part[parts])


def _duplicate_rows(gaussians: Gaussians, is_face: Array, head: Head) -> Array:  # (N,) bool
    """A copy of the head that the first one hides, from a mask and from the search, as from pasting it twice."""
    looks = np.column_stack([gaussians.dc, gaussians.opacity_logits])
    if len(np.unique(looks[:, :2].astype(np.float32).view(np.uint64))) > len(looks) - 0.3 * is_face.sum():
        return np.zeros(len(gaussians), bool)  # too few repeat even in red and green, which is far quicker to tell
    for values in (np.column_stack([looks, gaussians.means]), looks):  # exactly in its place, or moved or scaled
        rows = np.ascontiguousarray(values, np.float32).view(f"V{4 * values.shape[1]}").ravel()
        _, groups, counts = np.unique(rows, return_inverse=True, return_counts=True)
        in_face = groups[is_face]
        # Flat or rounded colours repeat too, but not nearly all in pairs.
        is_varied = len(np.unique(in_face)) >= max(0.2 * len(in_face), FEWEST_FOR_A_FACE)
        if is_varied and np.bincount(counts[in_face])[2:].max(initial=0) > 0.6 * len(in_face):
            order = np.argsort(groups, kind="stable")
            places = np.empty(len(order), int)
            places[order] = np.arange(len(order)) - (np.cumsum(counts) - counts)[groups[order]]
            is_later, has_copy = places >= (counts[groups] + 1) // 2, counts[groups] > 1
            pairs = order[counts[groups[order]] == 2].reshape(-1, 2)
            if _are_mirrored(gaussians.means[pairs]):
                break
            nose = np.linalg.norm(gaussians.means - head.landmarks[2], axis=1)
            keeps_later = is_later[np.where(has_copy, nose, np.inf).argmin()]
            return has_copy & ~is_later if keeps_later else is_later
    return np.zeros(len(gaussians), bool)


def _are_mirrored(pairs: Array) -> bool:  # (M, 2, 3)
    """Whether the pairs are the left and right of one symmetric head: their midpoints lie in a plane."""
    if len(pairs) < FEWEST_FOR_A_FACE:
        return False
    middles = pairs.mean(axis=1, dtype=np.float64)
    spreads = np.linalg.svd(middles - middles.mean(axis=0), compute_uv=False)
    return bool(spreads[2] < 0.01 * spreads[0] and spreads[1] > 0.1 * spreads[0])
