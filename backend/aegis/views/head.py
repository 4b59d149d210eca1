"""The position of an avatar's head, and cameras that point at it."""

from dataclasses import dataclass, replace

import numpy as np

from aegis.avatar.gaussians import Gaussians
from aegis.core.types import Array
from aegis.recognition.detection.alignment import face_around
from aegis.recognition.detection.detectors import Face
from aegis.render.camera import FIELD_OF_VIEW, FRAME_SIZE, Camera, facing_camera, orbit_axes

# In head sizes. Together with the field of view, they give a head shot with some room around it.
CAMERA_DISTANCE = 5.0
_PIVOT = np.array([0, 0.06, -0.4])  # from the landmarks' centre, in head axes
_LIFE_SIZE = 200.0  # mm: the head size at which the eyes are 63 mm apart
_PROFILE = -0.1  # the cosine of the angle from the front beyond which no face shows


@dataclass(frozen=True)
class Head:
    landmarks: Array  # (5, 3) eyes, nose, mouth corners
    axes: Array  # (3, 3) columns: the viewer's right, up, and towards the viewer
    size: float  # the side of a recognizer's crop, in the avatar's units
    is_doubtful: bool = False  # the detector could hardly make the face out

    @property
    def centre(self) -> Array:  # (3,)
        return self.landmarks.mean(axis=0) + self.size * self.axes @ _PIVOT

    @property
    def millimetre(self) -> float:
        """That of a life-size head, in the avatar's units."""
        return self.size / _LIFE_SIZE

    def camera(self, yaw: float = 0.0, pitch: float = 0.0, pixels: int = FRAME_SIZE) -> Camera:
        return facing_camera(
            self.centre, orbit_axes(self.axes, yaw, pitch), CAMERA_DISTANCE * self.size, FIELD_OF_VIEW, pixels
        )

    def seen_through(self, camera: Camera) -> Face | None:
        """The face where the camera sees it, unless it is turned away or out of the picture."""
        centre = self.landmarks.mean(axis=0, keepdims=True)
        across = np.linalg.inv(camera.world_to_camera[:3, :3])[:, 1]
        *landmarks, middle, below = camera.project(
            np.vstack([self.landmarks, centre, centre + self.size * across / np.linalg.norm(across)])
        )
        side, frame = float(np.linalg.norm(below - middle)), np.array([camera.width, camera.height])
        is_inside = (np.abs(middle - frame / 2) < frame / 2 + side / 4).all() and np.isfinite(landmarks).all()
        faces_camera = -camera.rays(centre)[0] @ self.axes[:, 2] > _PROFILE
        return face_around(np.array(landmarks) - 0.5, side) if is_inside and faces_camera and side > 4 else None

    def posed(self, rest: Gaussians, posed: Gaussians) -> "Head":
        """This head, moved as the face's Gaussians move from `rest` to `posed`."""
        offsets = rest.means - self.landmarks.mean(axis=0).astype(np.float32)
        squares, tenth = np.einsum("nd,nd->n", offsets, offsets), min(9, len(rest) - 1)
        face = np.flatnonzero(squares <= max((0.5 * self.size) ** 2, np.partition(squares, tenth)[tenth]))
        rotation, scale, shift = fit_similarity(rest.means.take(face, axis=0), posed.means.take(face, axis=0))
        landmarks = scale * self.landmarks @ rotation.T + shift
        return replace(self, landmarks=landmarks, axes=rotation @ self.axes, size=scale * self.size)


def spread(points: Array) -> float:
    """The root of the summed squared distances from the points' centre."""
    return float(np.linalg.norm(points - points.mean(axis=0)))


def fit_similarity(source: Array, target: Array) -> tuple[Array, float, Array]:
    """The rotation (3, 3), scale and shift (3,) that best take the points `source` (M, 3) to `target`."""
    points = np.vstack([source.T, target.T], dtype=np.float64)  # (6, M), whose sums are far quicker than by column
    centres = points.mean(axis=1)
    points -= centres[:, None]
    moments = points @ points.T
    left, _, right = np.linalg.svd(moments[3:, :3])
    rotation = left * [1, 1, np.linalg.det(left @ right)] @ right
    scale = float(np.sqrt(np.trace(moments[3:, 3:]) / np.trace(moments[:3, :3])))
    return rotation, scale, centres[3:] - scale * rotation @ centres[:3]
