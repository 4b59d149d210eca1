"""A change of an avatar's shape, at rest and in any pose."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Literal

import numpy as np

from aegis.avatar import quaternions
from aegis.avatar.avatar import Avatar, Rigging
from aegis.avatar.gaussians import Gaussians
from aegis.avatar.rig import Pose
from aegis.core.types import Array

_AXIS_ORDERS = np.array(list(permutations(range(3))))  # (6, 3)


@dataclass(frozen=True)
class Reshaping:
    """Only the centres, rotations and sizes of its Gaussians count."""

    before: Gaussians  # at rest
    after: Gaussians
    rigging: Rigging | None = None  # the reshaped avatar's
    jacobians: Array | None = None  # (N, 3, 3) of the field, where that is known

    @classmethod
    def of(cls, avatar: Avatar, shifts: Array, jacobians: Array, vertex_shifts: Array | None = None) -> "Reshaping":
        """Moves the Gaussians by `shifts` (N, 3), turns and stretches them by `jacobians` (N, 3, 3), and binds them
        to the rig again, whose vertices move by `vertex_shifts` (V, 3)."""
        before, rigging = avatar.gaussians, avatar.rigging
        after = _deformed(before, shifts, jacobians)
        if rigging is None or vertex_shifts is None:
            return cls(before, after, None, jacobians)
        rig = rigging.rig.with_vertices((rigging.rig.vertices + vertex_shifts).astype(rigging.rig.vertices.dtype))
        binding = rigging.binding.bound_again(rigging.rig, rig, after)
        return cls(before, binding.apply(rig, rig.rest_pose()), replace(rigging, rig=rig, binding=binding), jacobians)

    @property
    def stored(self) -> Gaussians:
        """The new Gaussians as a file holds them, which is in their rig's frames if they have one."""
        return self.rigging.binding.local if self.rigging else self.after

    @cached_property
    def distances(self) -> Array:  # (N,) at rest
        return np.linalg.norm(self.after.means.astype(np.float64) - self.before.means, axis=1)

    def changed(self, part: Literal["means", "quats", "scales"]) -> Array:  # (N,) bool
        return (getattr(self.after, part) != getattr(self.before, part)).any(axis=1)

    def turn_normals(self, normals: Array) -> Array:  # (N, 3) twice
        """Where the field is not known, the old ones become zeros, since they tell of the old shape."""
        if self.jacobians is None:
            return normals * ~self.changed("quats")[:, None]
        turned = np.linalg.solve(self.jacobians.transpose(0, 2, 1), normals[..., None])[..., 0]
        lengths, new_lengths = (np.linalg.norm(each, axis=1, keepdims=True) for each in (normals, turned))
        return turned * lengths / np.maximum(new_lengths, 1e-30)

    def apply(self, avatar: Avatar) -> Avatar:
        return replace(avatar, gaussians=with_geometry(avatar.gaussians, self.after), rigging=self.rigging)

    def apply_to_pose(self, posed: Gaussians, pose: Pose | None = None) -> Gaussians:
        """Without `pose`, each Gaussian takes its change along as it turns. That is exact unless FLAME's mesh moved."""
        if pose and self.rigging:
            return with_geometry(posed, self.rigging.binding.apply(self.rigging.rig, pose))
        if posed.means is self.before.means:
            return with_geometry(posed, self.after)
        turns, growths = turns_and_growths(self.before, posed)
        return replace(
            posed,
            means=posed.means + (growths * quaternions.rotate(turns, (self.after.means - self.before.means).T)).T,
            quats=quaternions.multiply(turns, self.after.quats.T).T,
            scales=growths[:, None] * self.after.scales,
        )


def turns_and_growths(rest: Gaussians, posed: Gaussians) -> tuple[Array, Array]:  # (4, N), (N,)
    """How a pose has turned and scaled each Gaussian."""
    posed_size, rest_size = posed.scales.max(axis=1), rest.scales.max(axis=1)
    growths = np.divide(posed_size, rest_size, out=np.ones_like(rest_size), where=rest_size > 0)
    return quaternions.multiply(posed.quats.T, quaternions.inverse(rest.quats.T)), growths


def with_geometry(gaussians: Gaussians, geometry: Gaussians) -> Gaussians:
    return replace(gaussians, means=geometry.means, quats=geometry.quats, scales=geometry.scales)


def private_random(original: Gaussians) -> np.random.Generator:
    """Random numbers that are the same every time, and that nobody can draw without the original shape."""
    digest = hashlib.sha256(np.ascontiguousarray(original.means, "<f4").tobytes()).digest()
    return np.random.default_rng(list(digest))


def _deformed(gaussians: Gaussians, shifts: Array, jacobians: Array) -> Gaussians:
    rows = np.flatnonzero((jacobians != np.eye(3)).any(axis=(1, 2)))
    quats, scales = gaussians.quats.copy(), gaussians.scales.copy()
    axes = jacobians[rows] @ quaternions.to_matrices(quats[rows].T.astype(np.float64))  # (M, 3, 3) in columns
    principal, lengths, _ = np.linalg.svd(axes * scales[rows, None])
    # The new axes take the order and the signs of the old ones, so that a flat Gaussian stays flat in the same column.
    agreement = axes.transpose(0, 2, 1) @ principal  # (M, old, new)
    order = _AXIS_ORDERS[np.abs(agreement)[:, np.arange(3), _AXIS_ORDERS].sum(axis=2).argmax(axis=1)]  # (M, 3)
    principal = np.take_along_axis(principal, order[:, None], axis=2)
    principal *= np.where((principal * axes).sum(axis=1, keepdims=True) < 0, -1, 1)
    principal[:, :, 2] = np.cross(principal[:, :, 0], principal[:, :, 1])
    quats[rows], scales[rows] = quaternions.from_axes(principal.T).T, np.take_along_axis(lengths, order, axis=1)
    return replace(gaussians, means=(gaussians.means + shifts).astype(np.float32), quats=quats, scales=scales)
