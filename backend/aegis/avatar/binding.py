"""How Gaussians follow a rig. The add-on's node trees mirror these rules."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from aegis.avatar.gaussians import Gaussians
from aegis.avatar.rig import Pose, Rig
from aegis.common import Array


@dataclass(frozen=True)
class Binding:
    """Each Gaussian sits in the frame of one triangle (GaussianAvatars) or one skinned vertex (LAM)."""

    kind: Literal["triangle", "vertex"]
    index: Array  # (N,)
    local: Gaussians

    def apply(self, rig: Rig, pose: Pose) -> Gaussians:
        vertices, linear = rig.skin(pose)
        if self.kind == "triangle":
            origins, axes, sizes = triangle_frames(vertices, rig.triangles)
        else:
            origins, sizes = vertices, np.linalg.norm(linear[:, :, 0], axis=1)
            axes = _orthonormal_axes(linear[:, :, 0], linear[:, :, 1])
        turn = Rotation.from_matrix(axes)[self.index]
        size = sizes[self.index, None]  # (N, 1)
        quats = (turn * Rotation.from_quat(self.local.quats, scalar_first=True)).as_quat(scalar_first=True)
        return replace(
            self.local,
            means=(origins[self.index] + size * turn.apply(self.local.means.astype(np.float64))).astype(np.float32),
            quats=quats.astype(np.float32),
            scales=(size * self.local.scales).astype(np.float32),
        )


def triangle_frames(vertices: Array, triangles: Array) -> tuple[Array, Array, Array]:
    """Each triangle's centroid (F, 3), axes as columns (F, 3, 3) and size (F,)."""
    corners = vertices[triangles]  # (F, 3, 3)
    first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    axes = _orthonormal_axes(first, np.cross(first, second))
    height = np.abs(np.einsum("fa,fa->f", axes[:, :, 2], second))
    return corners.mean(axis=1), axes, (np.linalg.norm(first, axis=1) + height) / 2


def _orthonormal_axes(along_x: Array, towards_y: Array) -> Array:  # (M, 3), (M, 3) -> (M, 3, 3)
    along_z = np.cross(along_x, towards_y)
    axes = np.stack([along_x, np.cross(along_z, along_x), along_z], axis=2)
    lengths = np.linalg.norm(axes, axis=1, keepdims=True)  # (M, 1, 3)
    collapsed = (lengths == 0).any(axis=2, keepdims=True)
    return np.where(collapsed, np.eye(3), axes / np.where(collapsed, 1, lengths))
