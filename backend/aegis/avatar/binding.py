"""How Gaussians follow a rig. The add-on's node trees mirror these rules."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from aegis.avatar import quaternions
from aegis.avatar.gaussians import Gaussians
from aegis.avatar.quaternions import cross, lengths
from aegis.avatar.rig import Pose, Rig
from aegis.core.types import Array


@dataclass(frozen=True)
class Binding:
    """Each Gaussian sits in the frame of one triangle (GaussianAvatars) or one skinned vertex (LAM)."""

    kind: Literal["triangle", "vertex"]
    index: Array  # (N,)
    local: Gaussians

    def apply(self, rig: Rig, pose: Pose) -> Gaussians:
        return self._placed(self._frames(rig, pose))

    def _placed(self, frames: Array) -> Gaussians:  # (8, N)
        rotation, origin, size = frames[:4], frames[4:7], frames[7]
        means, quats, scales = self._local_rows
        return replace(
            self.local,
            means=np.column_stack(list(origin + size * quaternions.rotate(rotation, means))),
            quats=np.column_stack(list(quaternions.multiply(rotation, quats))),
            scales=np.column_stack(list(size * scales)),
        )

    def bound_again(self, rig: Rig, new_rig: Rig, rest: Gaussians) -> "Binding":
        """The binding that gives these Gaussians on `new_rig` at rest. What has not changed keeps its very values."""
        old_frames, frames = (self._frames(each, each.rest_pose()) for each in (rig, new_rig))
        unturn, origin, size = quaternions.inverse(frames[:4]), frames[4:7], frames[7]
        before, is_new = self._placed(old_frames), frames != old_frames  # the second is (8, N)

        def updated(name: str, frame_changed: Array, values: Array) -> Array:  # (N,), (D, N) -> (N, D)
            changed = (frame_changed | (getattr(rest, name) != getattr(before, name)).any(axis=1)) & (size > 0)
            return np.where(changed[:, None], values.T, getattr(self.local, name))

        with np.errstate(divide="ignore", invalid="ignore"):  # a collapsed triangle's Gaussians are left as they are
            means = updated("means", is_new.any(axis=0), quaternions.rotate(unturn, rest.means.T - origin) / size)
            scales = updated("scales", is_new[7], rest.scales.T / size)
        quats = updated("quats", is_new[:4].any(axis=0), quaternions.multiply(unturn, rest.quats.T))
        return replace(self, local=replace(self.local, means=means, quats=quats, scales=scales))

    def _frames(self, rig: Rig, pose: Pose) -> Array:  # (8, N) each Gaussian's rotation, origin and size
        vertices, linear = rig.skin(pose)
        if self.kind == "triangle":
            origins, axes, sizes = triangle_frames(vertices, rig.triangles)
        else:
            along_x, along_y, _ = linear.T  # (3, V) each
            origins, axes, sizes = vertices, _orthonormal_axes(along_x, along_y).T, lengths(along_x)
        # Small triangles need float64 for their frames, but nothing after that does.
        return np.vstack([quaternions.from_axes(axes.T), origins.T, sizes], dtype=np.float32).take(self.index, axis=1)

    @cached_property
    def _local_rows(self) -> list[Array]:  # (3, N), (4, N), (3, N)
        return [np.ascontiguousarray(part.T) for part in (self.local.means, self.local.quats, self.local.scales)]


def triangle_frames(vertices: Array, triangles: Array) -> tuple[Array, Array, Array]:
    """Each triangle's centroid (F, 3), axes as columns (F, 3, 3) and size (F,)."""
    corners = [vertices.T.take(corner, axis=1) for corner in triangles.T]  # (3, F) each
    first, second = corners[1] - corners[0], corners[2] - corners[0]
    axes = _orthonormal_axes(first, cross(first, second))
    height = np.abs(np.einsum("af,af->f", axes[2], second))
    return (corners[0] + (first + second) / 3).T, axes.T, (lengths(first) + height) / 2


def _orthonormal_axes(along_x: Array, towards_y: Array) -> Array:  # (3, M), (3, M) -> (3 axes, 3, M)
    along_z = cross(along_x, towards_y)
    collapsed = lengths(along_z) == 0
    unit_x, unit_z = (axis / (lengths(axis) + collapsed) for axis in (along_x, along_z))
    axes = np.array([unit_x, cross(unit_z, unit_x), unit_z])
    axes[:, :, collapsed] = np.eye(3)[:, :, None]
    return axes
