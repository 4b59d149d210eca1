"""Builds backend/aegis/avatar/arkit_shapes.npz: the ARKit shapes of ICT-FaceKit (MIT) at some of FLAME's vertices.

A FLAME model only tells which place on ICT's face each vertex number stands for. None of its values are stored.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from aegis.avatar import arkit
from aegis.core.types import Array
from aegis.formats.flame.pickles import read_flame_model
from aegis.formats.lam.skin_vertices import vertex_normals

# FLAME's vertex for each of these Multi-PIE landmarks.
_LANDMARKS = {
    **{8: 3399, 27: 3542, 30: 3526, 31: 2795, 33: 3551, 35: 1678},  # chin and nose
    **{36: 2422, 37: 2453, 38: 2494, 39: 2509, 40: 2276, 41: 2359},  # right eye
    **{42: 1358, 43: 1343, 44: 1218, 45: 1146, 46: 995, 47: 827},  # left eye
    **{48: 2828, 49: 2813, 50: 2774, 51: 3543, 52: 1657, 53: 1696},  # upper lip
    **{54: 1711, 55: 1795, 56: 1865, 57: 3503, 58: 2948, 59: 2898},  # lower lip
    **{61: 2786, 62: 3531, 63: 1669, 65: 1849, 66: 3504, 67: 2938},  # between the lips
}
_SKIN_VERTICES = 3931  # the eyeballs follow
_EYEBALLS = range(_SKIN_VERTICES, 5023, 40)  # they only turn, so the expressions are to leave them still
_OPENINGS = ((36, 42), (42, 48), (60, 68))  # ranges of landmarks

# In metres.
_SPACING = 0.0035
_FURTHEST = 0.008  # between the two faces
_RIM = 0.002  # around an opening, where the nearest point may be on the other lid or lip


def build(ict_face: Path, flame_model: Path) -> dict[str, Array]:
    with np.load(ict_face) as ict:
        points = ict["vertices"].astype(np.float64)  # (P, 3)
        point_normals = vertex_normals(points, ict["faces"])
        landmarks = ict["landmarks"]  # (68,)
        shapes = _arkit_shapes(ict["names"].tolist(), ict["shapes"].astype(np.float64))  # (51, P, 3)
    model = read_flame_model(flame_model)
    matched = {vertex: landmarks[landmark] for landmark, vertex in _LANDMARKS.items()}
    warp = RBFInterpolator(model.template[list(matched)], points[list(matched.values())], kernel="linear", degree=1)
    warped = warp(model.template)
    normals = vertex_normals(model.template, model.triangles)

    distances, nearest = KDTree(points).query(warped)
    is_usable = (distances < _FURTHEST) & (normals[:, 2] > 0) & ((normals * point_normals[nearest]).sum(axis=1) > 0.7)
    for first, end in _OPENINGS:
        outline = points[landmarks[first:end], :2]
        is_inside = (warped[:, :2] > outline.min(axis=0) - _RIM) & (warped[:, :2] < outline.max(axis=0) + _RIM)
        is_usable &= ~is_inside.all(axis=1)
    for vertex in np.flatnonzero(is_usable[:_SKIN_VERTICES]).tolist():
        if np.linalg.norm(warped[list(matched)] - warped[vertex], axis=1).min() > _SPACING:
            matched[vertex] = nearest[vertex]

    vertices = list(dict.fromkeys([*np.ravel(arkit.PAIRS), *matched]))
    targets = shapes[:, [matched[vertex] for vertex in vertices]]  # (51, M, 3)
    _close_lips(targets)
    eye_span = np.linalg.norm(np.subtract(*points[[matched[corner] for corner in arkit.EYE_CORNERS]]))
    return {
        "vertices": np.array([*vertices, *_EYEBALLS], np.int16),
        "shapes": np.pad(targets / eye_span, ((0, 0), (0, len(_EYEBALLS)), (0, 0))).astype(np.float16),
        "lid_changes": _lid_changes(targets).astype(np.float32),
    }


def _arkit_shapes(names: list[str], shapes: Array) -> Array:  # (53, P, 3) -> (51, P, 3)
    """ICT has a left and a right half of two shapes that ARKit has whole."""
    merged = np.zeros((len(arkit.SHAPE_NAMES), *shapes.shape[1:]))
    for name, shape in zip(names, shapes):
        sided = name.replace("_L", "Left").replace("_R", "Right")
        merged[arkit.SHAPE_NAMES.index(sided if sided in arkit.SHAPE_NAMES else re.sub("_.", "", name))] += shape
    return merged


def _close_lips(targets: Array) -> None:  # (51, M, 3)
    """Makes mouthClose take back exactly what jawOpen parts the lips by."""
    close = targets[arkit.SHAPE_NAMES.index("mouthClose")]
    both = close + targets[arkit.SHAPE_NAMES.index("jawOpen")]
    for pair in arkit.LIPS:
        upper = 2 * arkit.PAIRS.index(pair)
        close[upper + 1, 1] += both[upper, 1] - both[upper + 1, 1]


def _lid_changes(targets: Array) -> Array:  # (51, M, 3) -> (51, lid pairs)
    """How far each shape opens each pair of lids, where a blink is -1."""
    changes = []
    for blink, pairs in (("eyeBlinkLeft", arkit.LEFT_LIDS), ("eyeBlinkRight", arkit.RIGHT_LIDS)):
        for pair in pairs:
            upper = 2 * arkit.PAIRS.index(pair)
            opening = targets[:, upper, 1] - targets[:, upper + 1, 1]
            changes.append(-opening / opening[arkit.SHAPE_NAMES.index(blink)])
    return np.column_stack(changes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ict_face", type=Path, help="ict_face.npz")
    parser.add_argument("flame", type=Path, help="a FLAME model")
    options = parser.parse_args()
    arrays = build(options.ict_face, options.flame)
    np.savez_compressed(arkit.SHAPES_FILE, **arrays)  # type: ignore[arg-type]
    print(f"Wrote {arkit.SHAPES_FILE}, with {len(arrays['vertices'])} vertices")
