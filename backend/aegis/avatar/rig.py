"""One rig model for FLAME and LAM: blend shapes, pose correctives and linear blend skinning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aegis.avatar import quaternions
from aegis.core.types import Array

FLAME_VERTEX_COUNT = 5023

_EXPRESSION = re.compile(r"expr(?:ession_)?(\d\d?)")  # as LAM and as AEGIS name FLAME's
# Clips that differ by less play alike. Blender keeps them in float32, and interpolates in its own way.
_SAME_WEIGHT = 2e-3
_SAME_ANGLE = 1e-3  # radians
_SAME_PLACE = 1e-4  # metres

_NECK_SHARE = 1 / 3  # of the head's rotation
_LAM_EYES = {"eye.L": "leftEye", "eye.R": "rightEye"}


def expression_numbers(shape_names: Sequence[str]) -> list[int]:
    """Which of FLAME's expressions each shape is. It is empty unless they all are one."""
    matches = [match for name in shape_names if (match := _EXPRESSION.fullmatch(name))]
    return [int(match[1]) for match in matches] if len(matches) == len(shape_names) else []


@dataclass(frozen=True)
class Pose:
    shape_weights: Array  # (S,)
    rotations: Array  # (J, 3) axis-angle about each joint, relative to its parent, in rest axes
    translations: Array  # (J, 3) likewise

    def rotation_matrices(self) -> Array:  # (J, 3, 3)
        return quaternions.to_matrices(quaternions.from_rotation_vectors(self.rotations.T.astype(np.float64)))


@dataclass(frozen=True)
class Clip:
    name: str
    fps: float | None  # None where the file does not say
    shape_weights: Array  # (T, S)
    rotations: Array  # (T, J, 3)
    translations: Array  # (T, J, 3)

    def __len__(self) -> int:
        return len(self.rotations)

    def pose(self, frame: int) -> Pose:
        return Pose(self.shape_weights[frame], self.rotations[frame], self.translations[frame])

    def at_frames(self, frames: Array) -> "Clip":  # (T',)
        """Interpolated between its frames, and held beyond its ends."""
        frames = frames.clip(0, len(self) - 1)
        before = np.floor(frames).astype(int)
        after = np.ceil(frames).astype(int)

        def between(values: Array) -> Array:
            shares = np.expand_dims(frames - before, tuple(range(1, values.ndim)))
            return (1 - shares) * values[before] + shares * values[after]

        return Clip(
            self.name, self.fps, between(self.shape_weights), between(self.rotations), between(self.translations)
        )

    def shapes_play_like(self, other: "Clip") -> bool:
        return np.allclose(self.shape_weights, other._at_times_of(self).shape_weights, atol=_SAME_WEIGHT)

    def joints_play_like(self, other: "Clip") -> bool:
        other = other._at_times_of(self)
        turns_alike = np.allclose(self.rotations, other.rotations, atol=_SAME_ANGLE)
        return turns_alike and np.allclose(self.translations, other.translations, atol=_SAME_PLACE)

    @property
    def moves_joints(self) -> bool:
        return bool(np.abs(self.rotations).max() > _SAME_ANGLE or np.abs(self.translations).max() > _SAME_PLACE)

    def _at_times_of(self, other: "Clip") -> "Clip":
        """Without a rate, it plays frame for frame."""
        return self.at_frames(np.arange(len(other)) * (self.fps / other.fps if self.fps and other.fps else 1))


@dataclass(frozen=True)
class Rig:
    vertices: Array  # (V, 3) at rest
    triangles: Array  # (F, 3)
    shape_names: tuple[str, ...]
    shapes: Array  # (S, V, 3) displacement at weight 1
    joint_names: tuple[str, ...]
    parents: Array  # (J,) each before its children; -1 for a root
    joints: Array  # (J, 3) at rest
    joint_shapes: Array  # (S, J, 3) how far each shape moves each joint
    weights: Array  # (V, J)
    correctives: Array  # (C, V, 3) per entry of (R - I) of joints 1.., row-major; C is 0 or 9 (J - 1)
    joint_regressor: Array | None = None  # (J, V), where the joints follow the vertices

    @property
    def is_flame(self) -> bool:
        """Whether its shapes are FLAME's expressions, and its first vertices FLAME's."""
        return bool(expression_numbers(self.shape_names)) and len(self.vertices) >= FLAME_VERTEX_COUNT

    def flame_joint(self, name: str) -> int | None:
        """The number of one of FLAME's joints, if the rig has it."""
        names = (name, _LAM_EYES.get(name))
        return next((number for number, own in enumerate(self.joint_names) if own in names), None)

    def head_shares(self) -> Array:  # (J,)
        """Each joint's share of the head's rotation. They turn about one axis, so the shares add up to 1, or to 0."""
        shares = np.zeros(len(self.joints))
        names = [name.casefold() for name in self.joint_names]
        if "head" in names:
            head = names.index("head")
            parent = self.parents[head]
            if parent >= 0 and "neck" in names[parent]:
                shares[parent] = _NECK_SHARE
            shares[head] = 1 - shares.sum()
        elif "neck" in names:  # FLAME's head has no joint of its own
            shares[names.index("neck")] = 1
        return shares

    def with_vertices(self, vertices: Array) -> "Rig":  # (V, 3)
        joints = self.joints if self.joint_regressor is None else self.joint_regressor @ vertices
        return replace(self, vertices=vertices, joints=joints)

    def rest_pose(self) -> Pose:
        return Pose(np.zeros(len(self.shapes)), np.zeros(self.joints.shape), np.zeros(self.joints.shape))

    def pivot_translations(self, pose: Pose) -> Array:  # (J, 3)
        """The pose's translations for a skeleton whose pivots stay at rest while the shapes move the joints."""
        drift = np.tensordot(pose.shape_weights, self.joint_shapes, axes=1)  # (J, 3)
        return pose.translations + drift - np.einsum("jab,jb->ja", pose.rotation_matrices(), drift)

    def skin(self, pose: Pose) -> tuple[Array, Array]:
        """The posed vertices (V, 3), and the linear part (V, 3, 3) of each one's blended transform."""
        matrices = pose.rotation_matrices()  # (J, 3, 3)
        local = np.tile(np.eye(4), (len(matrices), 1, 1))  # (J, 4, 4)
        local[:, :3, :3] = matrices
        local[:, :3, 3] = self.joints + self.pivot_translations(pose) - np.einsum("jab,jb->ja", matrices, self.joints)
        world = local.copy()
        for joint, parent in enumerate(self.parents):
            if parent >= 0:
                world[joint] = world[parent] @ local[joint]

        shaped = self.vertices.astype(np.float64) + _blend(pose.shape_weights, self.shapes)  # (V, 3)
        if len(self.correctives):
            shaped += _blend((matrices[1:] - np.eye(3)).ravel(), self.correctives)
        # Vertices run along the last axis in memory, which is what makes this and `Binding.apply` quick.
        blended = (world[:, :3].T.reshape(12, -1) @ self.weights.T).reshape(4, 3, -1)  # (column, row, V)
        posed = np.einsum("bav,bv->av", blended[:3], np.ascontiguousarray(shaped.T)) + blended[3]
        return posed.T, blended[:3].T


def _blend(weights: Array, displacements: Array) -> Array:  # (S,), (S, V, 3) -> (V, 3)
    return np.tensordot(weights.astype(displacements.dtype), displacements, axes=1)
