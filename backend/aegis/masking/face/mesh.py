"""The points of MediaPipe's face mesh that masking uses, by their numbers.

Each list is of the avatar's right side, which is the left of a picture. `MIRRORED` gives a point's twin.
"""

import numpy as np

from aegis.core.types import Array

# From the outer corner along the lower lid, and back along the upper one.
EYE = [33, 163, 145, 154, 133, 157, 159, 161]
# From the outer end along the lower edge, and back along the upper one.
BROW = [46, 53, 52, 65, 55, 107, 66, 105, 63, 70]
# These run down from the face's middle line and back to it.
OUTLINE = [10, 67, 54, 162, 234, 132, 172, 150, 176, 152]
OUTER_LIPS = [0, 37, 40, 61, 91, 84, 17]
INNER_LIPS = [13, 81, 78, 178, 14]
NOSE_WING = [4, 209, 129, 98, 97, 2]
NOSE_BRIDGE = [168, 195, 188]
CHEEK = [50, 216]

NOSE_TIP = 4
BELOW_NOSE = 2
LOWER_LID = 145
TOP_OF_BROW = 105
INNER_BROW, OUTER_BROW = 107, 70
MOUTH_CORNER = 61

MIRRORED = {
    **dict(zip(EYE, [263, 390, 374, 381, 362, 384, 386, 388])),
    **dict(zip(BROW, [276, 283, 282, 295, 285, 336, 296, 334, 293, 300])),
    **dict(zip(OUTLINE, [10, 297, 284, 389, 454, 361, 397, 379, 400, 152])),
    **dict(zip(OUTER_LIPS, [0, 267, 270, 291, 321, 314, 17])),
    **dict(zip(INNER_LIPS, [13, 311, 308, 402, 14])),
    **dict(zip(NOSE_WING, [4, 429, 358, 327, 326, 2])),
    **dict(zip(NOSE_BRIDGE, [168, 195, 412])),
    **dict(zip(CHEEK, [280, 436])),
}
MIRRORED |= {left: right for right, left in MIRRORED.items()}

# A face's *shape* is the places (points, 2) of these, in this order.
POINTS = sorted(MIRRORED)
TWINS = np.array([POINTS.index(MIRRORED[point]) for point in POINTS])


def rows_of(points: list[int]) -> Array:
    """Where these points stand in a shape."""
    return np.searchsorted(POINTS, points)


def height_of(shape: Array, point: int) -> float:  # (points, 2)
    """The y of a point, and of its twin, in the mean."""
    return float(shape[both_sides([point]), 1].mean())


def both_sides(points: list[int]) -> Array:
    """The rows of these points and of their twins."""
    return np.union1d(rows_of(points), TWINS[rows_of(points)])


def outlines(shape: Array, points: list[int]) -> list[Array]:  # (points, 2) -> (corners, 2) each
    """The polygons of a part: one if it lies on the middle line, and otherwise one for each side."""
    right, left = shape[rows_of(points)], shape[TWINS[rows_of(points)]]
    if MIRRORED[points[0]] == points[0]:
        return [np.vstack([right, left[-2:0:-1]])]
    return [right, left]
