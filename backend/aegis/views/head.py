"""The position of an avatar's head, and cameras that point at it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from aegis.avatar.gaussians import Gaussians
from aegis.common import Array
from aegis.render.camera import FIELD_OF_VIEW, FRAME_SIZE, Camera, facing_camera, orbit_axes

# In head sizes. Together with the field of view, they give a head shot with some room around it.
_DISTANCE = 5.0
_PIVOT = np.array([0, 0.06, -0.4])  # from the landmarks' centre, in head axes


@dataclass(frozen=True)
class Head:
    landmarks: Array  # (5, 3) eyes, nose, mouth corners
    axes: Array  # (3, 3) columns: the viewer's right, up, and towards the viewer
    size: float  # the side of a recognizer's crop, in the avatar's units

    def camera(self, yaw: float = 0.0, pitch: float = 0.0, pixels: int = FRAME_SIZE) -> Camera:
        pivot = self.landmarks.mean(axis=0) + self.size * self.axes @ _PIVOT
        return facing_camera(pivot, orbit_axes(self.axes, yaw, pitch), _DISTANCE * self.size, FIELD_OF_VIEW, pixels)

    def posed(self, rest: Gaussians, posed: Gaussians) -> "Head":
        """This head, moved as the face's Gaussians move from `rest` to `posed`."""
        offsets = rest.means - self.landmarks.mean(axis=0)
        squares, tenth = np.einsum("nd,nd->n", offsets, offsets), min(9, len(rest) - 1)
        face = np.flatnonzero(squares <= max((0.5 * self.size) ** 2, np.partition(squares, tenth)[tenth]))
        rotation, scale, shift = fit_similarity(rest.means[face], posed.means[face])
        return Head(scale * self.landmarks @ rotation.T + shift, rotation @ self.axes, scale * self.size)


def spread(points: Array) -> float:
    """The root of the summed squared distances from the points' centre."""
    return float(np.linalg.norm(points - points.mean(axis=0)))


def fit_similarity(source: Array, target: Array) -> tuple[Array, float, Array]:
    """The rotation (3, 3), scale and shift (3,) that best take the points `source` (M, 3) to `target`."""
    source, target = source.astype(np.float64), target.astype(np.float64)
    rotation = Rotation.align_vectors(target - target.mean(axis=0), source - source.mean(axis=0))[0].as_matrix()
    scale = spread(target) / spread(source)
    return rotation, scale, target.mean(axis=0) - scale * rotation @ source.mean(axis=0)
