"""Cameras that frame an avatar by its extent alone, with no face model."""

import numpy as np
from scipy.spatial.transform import Rotation

from aegis.avatar.gaussians import Gaussians
from aegis.common import Array
from aegis.render.camera import Camera, facing_camera

FIELD_OF_VIEW = np.radians(20)
FRAME_SIZE = 448

_ROOM = 1.25


def turned(axes: Array, yaw: float, pitch: float) -> Array:  # (3, 3) -> (3, 3)
    """A camera's axes after orbiting. Positive yaw moves it to the viewer's right, and positive pitch up."""
    return axes @ Rotation.from_euler("YX", [yaw, -pitch]).as_matrix()


def overview_camera(gaussians: Gaussians, axes: Array, pixels: int = FRAME_SIZE) -> Camera:
    low, high = np.percentile(gaussians.means, [0.5, 99.5], axis=0)  # stray Gaussians must not shrink the picture
    extent = max(float((high - low).max()), 6 * float(np.median(gaussians.scales)), 1e-6)
    return facing_camera((low + high) / 2, axes, _ROOM * extent / 2 / np.tan(FIELD_OF_VIEW / 2), FIELD_OF_VIEW, pixels)
