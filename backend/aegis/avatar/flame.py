"""The FLAME head model as a rig, with the teeth that GaussianAvatars adds to it."""

from dataclasses import dataclass

import numpy as np

from aegis.avatar.rig import FLAME_VERTEX_COUNT, Rig
from aegis.core.types import Array

VERTEX_COUNT = FLAME_VERTEX_COUNT
TRIANGLE_COUNT = 9976
TEETH_VERTEX_COUNT = 120
SHAPE_COUNT = 300
EXPRESSION_COUNT = 100
JOINT_NAMES = ("root", "neck", "jaw", "eye.L", "eye.R")

UPPER_LIP = [1713, 1715, 1716, 1735, 1696, 1694, 1657, 3543, 2774, 2811, 2813, 2850, 2833, 2832, 2830]
LOWER_LIP = [1576, 1577, 1773, 1774, 1795, 1802, 1865, 3503, 2948, 2905, 2898, 2881, 2880, 2713, 2712]

# The eight rows of teeth: the joint each follows, and its y and z offsets in lip gaps from the line between the lips.
_TEETH_ROWS = (
    ("neck", 2.1, -1.5),
    ("jaw", -2.1, -1.9),
    ("neck", 0.1, -1.5),
    ("jaw", -0.1, -1.9),
    ("neck", 2.1, -2.5),
    ("neck", 0.1, -2.5),
    ("jaw", -2.1, -2.9),
    ("jaw", -0.1, -2.9),
)

# Six strips of 14 quads: a quad's two triangles in the strip's first half, then in its second.
_TEETH_STRIPS = (
    ((0, 31, 30, 0, 1, 31), (0, 1, 30, 1, 31, 30)),
    ((60, 75, 76, 60, 76, 61), (60, 75, 61, 61, 75, 76)),
    ((75, 30, 76, 76, 30, 31), (75, 30, 31, 75, 31, 76)),
    ((45, 46, 15, 46, 16, 15), (45, 16, 15, 45, 46, 16)),
    ((90, 106, 105, 90, 91, 106), (90, 91, 105, 91, 106, 105)),
    ((105, 106, 45, 106, 46, 45), (105, 46, 45, 105, 106, 46)),
)


@dataclass(frozen=True)
class FlameModel:
    template: Array  # (V, 3)
    triangles: Array  # (F, 3)
    shape_directions: Array  # (V, 3, 400) identity, then expression
    pose_directions: Array  # (V, 3, 36)
    weights: Array  # (V, 5)
    joint_regressor: Array  # (5, V)
    parents: Array  # (5,)

    def with_teeth(self) -> "FlameModel":
        upper, lower = self.template[UPPER_LIP], self.template[LOWER_LIP]  # (15, 3)
        gap = np.linalg.norm(upper - lower, axis=1).mean()
        line = (upper + lower) / 2
        line[:, 1] = line[:, 1].mean()
        teeth = np.concatenate([line + gap * np.array([0, y, z]) for _, y, z in _TEETH_ROWS])  # (120, 3)

        lips = (self.shape_directions[UPPER_LIP] + self.shape_directions[LOWER_LIP]) / 2  # (15, 3, 400)
        lips[:, :, SHAPE_COUNT:] = 0
        joints = np.repeat([JOINT_NAMES.index(joint) for joint, _, _ in _TEETH_ROWS], len(line))
        quads = [np.add(strip[quad // 7], quad) for strip in _TEETH_STRIPS for quad in range(14)]
        return FlameModel(
            template=np.concatenate([self.template, teeth]),
            triangles=np.concatenate([self.triangles, VERTEX_COUNT + np.reshape(quads, (-1, 3))]),
            shape_directions=np.concatenate([self.shape_directions, np.tile(lips, (len(_TEETH_ROWS), 1, 1))]),
            pose_directions=np.pad(self.pose_directions, ((0, len(teeth)), (0, 0), (0, 0))),
            weights=np.concatenate([self.weights, np.eye(len(JOINT_NAMES))[joints]]),
            joint_regressor=np.pad(self.joint_regressor, ((0, 0), (0, len(teeth)))),
            parents=self.parents,
        )

    def rig(self, identity: Array | None = None, static_offset: Array | float = 0.0) -> Rig:
        """The rig of one person, from identity coefficients (up to 300,) and per-vertex offsets (V, 3)."""
        vertices = self.template + static_offset
        if identity is not None:
            vertices = vertices + self.shape_directions[:, :, : len(identity)] @ identity
        expressions = self.shape_directions[:, :, SHAPE_COUNT:].transpose(2, 0, 1)  # (100, V, 3)
        return Rig(
            vertices=vertices,
            triangles=self.triangles,
            shape_names=tuple(f"expression_{number:02}" for number in range(len(expressions))),
            shapes=np.ascontiguousarray(expressions, dtype=np.float32),
            joint_names=JOINT_NAMES,
            parents=self.parents,
            joints=self.joint_regressor @ vertices,
            joint_shapes=self.joint_regressor @ expressions,
            weights=self.weights,
            correctives=np.ascontiguousarray(self.pose_directions.transpose(2, 0, 1), dtype=np.float32),
            joint_regressor=self.joint_regressor,
        )
