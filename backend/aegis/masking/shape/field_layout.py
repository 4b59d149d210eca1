"""Where a face may be reshaped: how far the field reaches, and which parts move only as a whole.

Lengths are millimetres of a life-size head, in head axes from between the eyes.
"""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from aegis.avatar.avatar import Avatar
from aegis.core.types import Array
from aegis.masking.face_parts import ramp
from aegis.views.head import Head

NO_PART = -1  # the rigid parts are 0 and 1, the eyes with their lids, and 2, the teeth

# The field fades between an oval around the face and a larger one, and between two depths.
_FACE_CENTRE, _FACE_RADII, _FACE_FADE = (0.0, -28.0), (80.0, 100.0), 1.6
_FADED_DEPTH, _FULL_DEPTH = -135.0, -55.0

_EYE_RADII, _TEETH_RADII, _PART_FADE = (15.0, 9.0), (24.0, 10.0), 16.0
_TEETH_DEPTHS = (3.0, 12.0)  # behind the lips, between which the mouth turns rigid
_PART_REACH = 25.0  # a loose piece of the rig's mesh this near to an eye or to the mouth is an eyeball or teeth

_CELL, _EDGE_WIDTH = 3.0, 5.0  # of the grid on which the edge of the allowed Gaussians is blurred, and of the blur


class FieldLayout:
    def __init__(self, avatar: Avatar, head: Head, allowed: Array) -> None:  # (N,) bool
        self._origin = head.landmarks[:2].mean(axis=0)
        self.to_file = head.millimetre * head.axes.T  # (3, 3), by which a row of shifts is multiplied
        self.points = self.from_file(avatar.gaussians.means)  # (N, 3)
        self.part_centres = self._find_centres(self.from_file(head.landmarks), avatar.gaussians.opacities)  # (3, 3)
        self.vertex_parts, self.parts = self._find_parts(avatar)  # (V,), (N,)
        self._edge = self._blurred(allowed)
        reach = self._reach(self.points) * allowed
        # A rigid part moves only as far as the least free of its Gaussians.
        is_near = np.abs(self.points[:, 2:] - self.part_centres[:, 2]) < _PART_REACH  # (N, 3 parts)
        inside = ((self._zones(self.points) == 1) & is_near) | (self.parts[:, None] == np.arange(3))
        self._part_reach = np.where(inside, reach[:, None], 1).min(axis=0)  # (3,)
        self.moving_rows = np.flatnonzero(reach)  # (M,)

    def from_file(self, points: Array) -> Array:  # (P, 3) twice
        return (points - self._origin) @ np.linalg.inv(self.to_file)

    def shares(self, points: Array, parts: Array | None = None) -> Array:  # (P, 3), (P,) -> (P, 4)
        """How much each point follows each rigid part, and the smooth field. The shares add up to 1 at most."""
        reach, zones = self._reach(points), self._zones(points)
        rigid = zones * np.minimum(reach[:, None], self._part_reach)
        shares = np.column_stack([rigid, reach * (1 - zones.sum(axis=1))])
        if parts is not None:
            shares[parts != NO_PART] = (np.eye(3, 4) * self._part_reach[:, None])[parts[parts != NO_PART]]
        return shares

    def _reach(self, points: Array) -> Array:  # (P, 3) -> (P,)
        if self._edge is None:
            return _around_face(points)
        corner, allowed = self._edge
        share = map_coordinates(allowed, (points - corner).T / _CELL, order=1, mode="nearest")
        return _around_face(points) * ramp(share, 0.6, 0.99)

    def _zones(self, points: Array) -> Array:  # (P, 3) -> (P, 3 parts)
        right, left, mouth = (points - centre for centre in self.part_centres)
        teeth = _oval(mouth, _TEETH_RADII) * ramp(-mouth[:, 2], *_TEETH_DEPTHS)
        zones = np.column_stack([_oval(right, _EYE_RADII), _oval(left, _EYE_RADII), teeth])
        return zones / np.maximum(zones.sum(axis=1, keepdims=True), 1)

    def _find_centres(self, landmarks: Array, opacities: Array) -> Array:  # (5, 3), (N,) -> (3 parts, 3)
        across, mouth_height = (landmarks[1, 0] - landmarks[0, 0]) / 2, landmarks[3:, 1].mean()
        # A landmark between the lips lands deep inside the head, so their depth is read from the Gaussians.
        x, y, z = self.points.T
        at_lips = (np.hypot(x, y - mouth_height) < 10) & (np.abs(z) < 40) & (opacities > 0.3)
        lips_depth = np.percentile(z[at_lips], 80) if at_lips.any() else 0.0
        return np.array([[-across, 0, 0], [across, 0, 0], [0, mouth_height, lips_depth]])

    def _find_parts(self, avatar: Avatar) -> tuple[Array, Array]:  # (V,), (N,)
        """The rigid part that each of the rig's vertices and each Gaussian is bound to, if any."""
        if avatar.rigging is None:
            return np.zeros(0, int), np.full(len(self.points), NO_PART)
        rig, index = avatar.rigging.rig, avatar.rigging.binding.index
        edges = rig.triangles[:, :2].ravel(), rig.triangles[:, 1:].ravel()
        pieces = connected_components(coo_array((np.ones(len(edges[0])), edges), (len(rig.vertices),) * 2))[1]  # (V,)
        counts = np.bincount(pieces)
        middles = np.column_stack([np.bincount(pieces, each) / counts for each in self.from_file(rig.vertices).T])
        distances = np.linalg.norm(middles[:, None, :2] - self.part_centres[:, :2], axis=2)  # (pieces, 3 parts)
        is_part = (distances.min(axis=1) < _PART_REACH) & (counts > 1) & (counts < counts.max())
        parts = np.where(is_part, distances.argmin(axis=1), NO_PART)[pieces]
        return parts, parts[rig.triangles[index, 0] if avatar.is_bound_to_flame else index]

    def _blurred(self, allowed: Array) -> tuple[Array, Array] | None:  # (N,) -> (3,), (X, Y, Z)
        """A grid's corner, and the share of allowed Gaussians around each of its cells. None if all are allowed."""
        near = _around_face(self.points) > 0
        if allowed[near].all():
            return None
        corner = self.points[near].min(axis=0)
        cells = np.rint((self.points[near] - corner) / _CELL).astype(int)
        counts = np.zeros((2, *cells.max(axis=0) + 1))
        np.add.at(counts, (allowed[near].astype(int), *cells.T), 1)
        barred, free = (gaussian_filter(each, _EDGE_WIDTH / _CELL, mode="constant") for each in counts)
        return corner, free / (free + barred + 1e-12)


def from_middle(points: Array) -> Array:  # (P, 3) -> (P,)
    """0 in the middle of the face, and 1 on the oval around it."""
    return np.linalg.norm((points[:, :2] - _FACE_CENTRE) / _FACE_RADII, axis=1)


def _around_face(points: Array) -> Array:  # (P, 3) -> (P,)
    return ramp(from_middle(points), _FACE_FADE, 1) * ramp(points[:, 2], _FADED_DEPTH, _FULL_DEPTH)


def _oval(offsets: Array, radii: tuple[float, float]) -> Array:  # (P, 3) -> (P,)
    """As seen from the front: 1 inside, and fading beyond the edge."""
    relative = np.maximum(np.linalg.norm(offsets[:, :2] / radii, axis=1), 1)
    return ramp(np.linalg.norm(offsets[:, :2], axis=1) * (1 - 1 / relative), _PART_FADE, 0)
