"""Where a face may be reshaped: how far the field reaches, and which parts move only as a whole.

Lengths are millimetres of a life-size head, in head axes from between the eyes.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from aegis.avatar.avatar import Avatar
from aegis.core.types import Array
from aegis.masking.face.picture import ramp
from aegis.views.head import Head

NO_PART = -1  # the rigid parts are 0 and 1, the eyes with their lids, and 2, the teeth
_PART_COUNT = 3

# The field fades between an oval around the face and a larger one, and between two depths.
_FACE_CENTRE = (0.0, -28.0)
_FACE_RADII = (80.0, 100.0)
_FADED_OVAL = 1.6  # times those radii
_FADED_DEPTH = -135.0
_FULL_DEPTH = -55.0

_EYE_RADII = (15.0, 9.0)
_TEETH_RADII = (24.0, 10.0)
_LIP_RADII = (28.0, 10.0)
_PART_FADE = 16.0
_TEETH_DEPTHS = (3.0, 12.0)  # behind the lips, between which the mouth turns rigid
_PART_REACH = 25.0  # a loose piece of the rig's mesh this near to an eye or to the mouth is an eyeball or teeth

# The Gaussians from which the lips' depth is read.
_LIPS_RADIUS = 10
_LIPS_DEPTH_RANGE = 40
_LIPS_MIN_OPACITY = 0.3
_LIPS_PERCENTILE = 80

# The edge of the allowed Gaussians is blurred on a grid, and the field rises with their share around a point.
_CELL = 3.0
_EDGE_WIDTH = 5.0
_EDGE_SHARES = (0.6, 0.99)


class FieldLayout:
    def __init__(self, avatar: Avatar, head: Head, allowed: Array) -> None:  # (N,) bool
        self._origin = head.landmarks[:2].mean(axis=0)
        self.to_file = head.millimetre * head.axes.T  # (3, 3), by which a row of shifts is multiplied
        self.points = self.from_file(avatar.gaussians.means)  # (N, 3)
        self.part_centres = self._find_centres(self.from_file(head.landmarks), avatar.gaussians.opacities)  # (3, 3)
        self.vertex_parts, self.parts = self._find_parts(avatar)  # (V,), (N,)
        self._allowed_grid = self._blur_allowed(allowed)
        reach = self._reach(self.points) * allowed
        # A rigid part moves only as far as the least free of its Gaussians.
        is_near = np.abs(self.points[:, 2:] - self.part_centres[:, 2]) < _PART_REACH  # (N, 3 parts)
        in_zone = (self._rigid_zones(self.points) == 1) & is_near
        is_bound = self.parts[:, None] == np.arange(_PART_COUNT)
        self.part_reach = np.where(in_zone | is_bound, reach[:, None], 1).min(axis=0)  # (3,)
        self.moving_rows = np.flatnonzero(reach)  # (M,)

    def from_file(self, points: Array) -> Array:  # (P, 3) twice
        return (points - self._origin) @ np.linalg.inv(self.to_file)

    def shares(self, points: Array, parts: Array | None = None) -> Array:  # (P, 3), (P,) -> (P, 4)
        """How much each point follows each rigid part, and the smooth field. The shares add up to 1 at most."""
        reach = self._reach(points)
        zones = self._rigid_zones(points)
        rigid = zones * np.minimum(reach[:, None], self.part_reach)
        smooth = reach * (1 - zones.sum(axis=1))
        shares = np.column_stack([rigid, smooth])
        if parts is not None:  # a point that is bound to a part follows that alone
            shares_by_part = np.eye(_PART_COUNT, _PART_COUNT + 1) * self.part_reach[:, None]
            is_bound = parts != NO_PART
            shares[is_bound] = shares_by_part[parts[is_bound]]
        return shares

    def shares_of_eyes_and_mouth(self, points: Array, parts: Array) -> Array:  # (P, 3), (P,) -> (P, 3 parts)
        """How much each point belongs to an eye with its lids, or to the mouth with its lips and teeth."""
        radii = (_EYE_RADII, _EYE_RADII, _LIP_RADII)
        zones = np.column_stack([_oval(points - centre, size) for centre, size in zip(self.part_centres, radii)])
        zones *= _around_face(points)[:, None]
        zones[parts != NO_PART] = np.eye(_PART_COUNT)[parts[parts != NO_PART]]
        return zones / np.maximum(zones.sum(axis=1, keepdims=True), 1)

    def _reach(self, points: Array) -> Array:  # (P, 3) -> (P,)
        """How freely each point may move, from 0 to 1."""
        if self._allowed_grid is None:
            return _around_face(points)
        corner, grid = self._allowed_grid
        allowed_share = map_coordinates(grid, (points - corner).T / _CELL, order=1, mode="nearest")
        return _around_face(points) * ramp(allowed_share, *_EDGE_SHARES)

    def _rigid_zones(self, points: Array) -> Array:  # (P, 3) -> (P, 3 parts)
        """How much each point belongs to each rigid part, going by its place."""
        from_right_eye, from_left_eye, from_mouth = (points - centre for centre in self.part_centres)
        teeth = _oval(from_mouth, _TEETH_RADII) * ramp(-from_mouth[:, 2], *_TEETH_DEPTHS)
        zones = np.column_stack([_oval(from_right_eye, _EYE_RADII), _oval(from_left_eye, _EYE_RADII), teeth])
        return zones / np.maximum(zones.sum(axis=1, keepdims=True), 1)

    def _find_centres(self, landmarks: Array, opacities: Array) -> Array:  # (5, 3), (N,) -> (3 parts, 3)
        eye_offset = (landmarks[1, 0] - landmarks[0, 0]) / 2
        mouth_height = landmarks[3:, 1].mean()
        # A landmark between the lips lands deep inside the head, so their depth is read from the Gaussians.
        x, y, z = self.points.T
        near_mouth = (np.hypot(x, y - mouth_height) < _LIPS_RADIUS) & (np.abs(z) < _LIPS_DEPTH_RANGE)
        at_lips = near_mouth & (opacities > _LIPS_MIN_OPACITY)
        lips_depth = np.percentile(z[at_lips], _LIPS_PERCENTILE) if at_lips.any() else 0.0
        return np.array([[-eye_offset, 0, 0], [eye_offset, 0, 0], [0, mouth_height, lips_depth]])

    def _find_parts(self, avatar: Avatar) -> tuple[Array, Array]:  # (V,), (N,)
        """The rigid part that each of the rig's vertices and each Gaussian is bound to, if any."""
        if avatar.rigging is None:
            return np.zeros(0, int), np.full(len(self.points), NO_PART)
        rig = avatar.rigging.rig
        pieces = _connected_pieces(rig.triangles, len(rig.vertices))  # (V,)
        counts = np.bincount(pieces)
        coordinates = self.from_file(rig.vertices).T  # (3, V)
        middles = np.column_stack([np.bincount(pieces, coordinate) / counts for coordinate in coordinates])
        distances = np.linalg.norm(middles[:, None, :2] - self.part_centres[:, :2], axis=2)  # (pieces, 3 parts)
        is_loose = (counts > 1) & (counts < counts.max())  # neither a stray vertex nor the skin
        is_part = is_loose & (distances.min(axis=1) < _PART_REACH)
        vertex_parts = np.where(is_part, distances.argmin(axis=1), NO_PART)[pieces]
        index = avatar.rigging.binding.index
        bound_vertices = rig.triangles[index, 0] if avatar.is_bound_to_flame else index  # (N,)
        return vertex_parts, vertex_parts[bound_vertices]

    def _blur_allowed(self, allowed: Array) -> tuple[Array, Array] | None:  # (N,) -> (3,), (X, Y, Z)
        """A grid's corner, and the share of allowed Gaussians around each of its cells. None if all are allowed."""
        near = _around_face(self.points) > 0
        if allowed[near].all():
            return None
        corner = self.points[near].min(axis=0)
        cells = np.rint((self.points[near] - corner) / _CELL).astype(int)
        grid_shape = cells.max(axis=0) + 1
        counts = np.zeros((2, *grid_shape))  # of the barred Gaussians, and of the allowed ones
        np.add.at(counts, (allowed[near].astype(int), *cells.T), 1)
        barred, free = (gaussian_filter(grid, _EDGE_WIDTH / _CELL, mode="constant") for grid in counts)
        return corner, free / (free + barred + 1e-12)


def distance_from_middle(points: Array) -> Array:  # (P, 3) -> (P,)
    """0 in the middle of the face, and 1 on the oval around it."""
    return np.linalg.norm((points[:, :2] - _FACE_CENTRE) / _FACE_RADII, axis=1)


def _around_face(points: Array) -> Array:  # (P, 3) -> (P,)
    """1 on the face, fading to 0 beside and behind it."""
    return ramp(distance_from_middle(points), _FADED_OVAL, 1) * ramp(points[:, 2], _FADED_DEPTH, _FULL_DEPTH)


def _oval(offsets: Array, radii: tuple[float, float]) -> Array:  # (P, 3) -> (P,)
    """1 inside an oval as seen from the front, fading to 0 beyond its edge."""
    in_radii = np.maximum(np.linalg.norm(offsets[:, :2] / radii, axis=1), 1)
    beyond_edge = np.linalg.norm(offsets[:, :2], axis=1) * (1 - 1 / in_radii)
    return ramp(beyond_edge, _PART_FADE, 0)


def _connected_pieces(triangles: Array, vertex_count: int) -> Array:  # (T, 3) -> (V,)
    """Numbers the pieces of a mesh, and gives each vertex its piece's number."""
    starts = triangles[:, :2].ravel()
    ends = triangles[:, 1:].ravel()
    edges = coo_array((np.ones(len(starts)), (starts, ends)), (vertex_count, vertex_count))
    _, pieces = connected_components(edges)
    return pieces
