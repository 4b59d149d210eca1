"""Cameras in gsplat's convention: +z forward, +y down, pixel centres at +0.5."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from aegis.avatar.gaussians import Gaussians
from aegis.core.types import Array

FIELD_OF_VIEW = np.radians(20)
FRAME_SIZE = 448

_MARGIN = 1.25


@dataclass(frozen=True)
class Camera:
    world_to_camera: Array  # (4, 4)
    intrinsics: Array  # (3, 3)
    width: int
    height: int
    near: float = 0.01
    orthographic: bool = False  # its focal lengths are then pixels per unit

    @property
    def position(self) -> Array:  # (3,)
        return np.linalg.inv(self.world_to_camera)[:3, 3]

    def unproject(self, pixels: Array, depths: Array) -> Array:  # (M, 2), (M,) -> (M, 3)
        rays = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(self.intrinsics).T
        points = np.column_stack([rays[:, :2], depths]) if self.orthographic else rays * depths[:, None]
        return points @ np.linalg.inv(self.world_to_camera[:3, :3]).T + self.position

    def project(self, points: Array) -> Array:  # (M, 3) -> (M, 2); NaN behind the camera
        local = points @ self.world_to_camera[:3, :3].T + self.world_to_camera[:3, 3]
        divisors = np.where(local[:, 2:] > self.near, 1 if self.orthographic else local[:, 2:], np.nan)
        return local[:, :2] / divisors @ self.intrinsics[:2, :2].T + self.intrinsics[:2, 2]

    def rays(self, points: Array) -> Array:  # (M, 3) -> (M, 3) unit
        """The directions in which the camera sees the points."""
        if self.orthographic:
            rays = np.tile(np.linalg.inv(self.world_to_camera)[:3, 2].astype(points.dtype), (len(points), 1))
        else:
            rays = points - self.position.astype(points.dtype)
        return rays / np.maximum(np.linalg.norm(rays, axis=1, keepdims=True), 1e-12)

    def depths(self, points: Array) -> Array:  # (M, 3) -> (M,)
        return points @ self.world_to_camera[2, :3] + self.world_to_camera[2, 3]


def facing_camera(target: Array, axes: Array, distance: float, field_of_view: float, size: int) -> Camera:
    """A square camera on `target`. The columns of `axes` (3, 3) are its right, its up and the way back to it."""
    world_to_camera = np.eye(4)
    world_to_camera[:3, :3] = (axes * [1, -1, -1]).T
    world_to_camera[:3, 3] = -world_to_camera[:3, :3] @ (target + distance * axes[:, 2])
    focal = size / 2 / np.tan(field_of_view / 2)
    intrinsics = np.array([[focal, 0, size / 2], [0, focal, size / 2], [0, 0, 1]])
    return Camera(world_to_camera, intrinsics, size, size, near=0.01 * distance)


def orbit_axes(axes: Array, yaw: float, pitch: float) -> Array:  # (3, 3) -> (3, 3)
    """A camera's axes after orbiting. Positive yaw moves it to the viewer's right, and positive pitch up."""
    return axes @ Rotation.from_euler("YX", [yaw, -pitch]).as_matrix()


def overview_camera(gaussians: Gaussians, axes: Array, pixels: int = FRAME_SIZE) -> Camera:
    """A camera that frames all the Gaussians by their extent alone."""
    low, high = np.percentile(gaussians.means, [0.5, 99.5], axis=0)  # stray Gaussians must not shrink the picture
    extent = max(float((high - low).max()), 6 * float(np.median(gaussians.scales)), 1e-6)
    return facing_camera(
        (low + high) / 2, axes, _MARGIN * extent / 2 / np.tan(FIELD_OF_VIEW / 2), FIELD_OF_VIEW, pixels
    )
