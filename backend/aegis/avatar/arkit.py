"""ARKit's shapes on a FLAME rig, fitted to that rig's own expressions, so that any expression basis will do.

The targets in arkit_shapes.npz are the shapes of ICT-FaceKit (MIT licence, copyright 2020 USC Institute for Creative
Technologies) at some of FLAME's vertices. tools/arkit_shapes.py builds them.
"""

from pathlib import Path

import numpy as np

from aegis.avatar import quaternions
from aegis.avatar.rig import Clip, Rig
from aegis.core.types import Array

SHAPES_FILE = Path(__file__).with_name("arkit_shapes.npz")


def _both_sides(*stems: str) -> list[str]:
    return [stem + side for stem in stems for side in ("Left", "Right")]


# All but tongueOut, the most used first.
SHAPE_NAMES = (
    *_both_sides("eyeBlink", "mouthSmile"),
    *("jawOpen", "browInnerUp"),
    *_both_sides("browOuterUp", "browDown", "eyeSquint", "eyeWide"),
    *_both_sides("eyeLookUp", "eyeLookDown", "eyeLookIn", "eyeLookOut"),
    *("mouthClose", "mouthPucker", "mouthFunnel"),
    *_both_sides("mouth", "mouthFrown", "mouthDimple", "mouthStretch", "mouthPress", "mouthUpperUp", "mouthLowerDown"),
    *("mouthRollUpper", "mouthRollLower", "mouthShrugUpper", "mouthShrugLower", "jawForward"),
    *_both_sides("jaw", "cheekSquint", "noseSneer"),
    "cheekPuff",
)

# How far an eye turns at weight 1, in radians. They were fitted to two Live Link Face takes.
GAZE_SIDEWAYS = 0.6
GAZE_DOWN = 0.61
GAZE_UP = 0.46

# FLAME's vertices. Those of the lids and the lips are pairs that face each other, the upper one first.
EYE_CORNERS = (1146, 2422)  # the outer ones
LEFT_LIDS = ((1343, 827), (1218, 995))
RIGHT_LIDS = ((2494, 2276), (2453, 2359))
LIPS = ((2786, 2938), (3531, 3504), (1669, 1849))
PAIRS = (*LEFT_LIDS, *RIGHT_LIDS, *LIPS)
_LID_PAIRS = len(LEFT_LIDS) + len(RIGHT_LIDS)

# Against the root mean square error of the face, in millimetres:
_GAP_WEIGHT = 1.0  # of a millimetre's error between two lids or lips
_EXPRESSION_WEIGHT = 0.1  # of one standard deviation of an expression

_STEPS = 3  # the jaw turns what the expressions add, so one does not find them
_FRAMES_AT_ONCE = 500
_LARGEST_EXPRESSION = 10  # a shape key's limit in Blender


def flame_clip(rig: Rig, weights: Array) -> Clip:  # (T, 51) in the order of SHAPE_NAMES
    """The expressions, the jaw and the eyes that come closest to these weights."""
    fit = _Fit(rig)
    weights = weights.astype(np.float64)
    # mouthClose only takes back what jawOpen has parted. More of it would push one lip through the other.
    close = SHAPE_NAMES.index("mouthClose")
    weights[:, close] = np.minimum(weights[:, close], weights[:, SHAPE_NAMES.index("jawOpen")].clip(0))
    rotations = np.tensordot(weights, fit.turns, axes=1)  # (T, J, 3)
    chunks = [slice(start, start + _FRAMES_AT_ONCE) for start in range(0, len(weights), _FRAMES_AT_ONCE)]
    expressions = np.concatenate([fit.expressions(weights[chunk], rotations[chunk]) for chunk in chunks])
    return Clip("arkit", None, expressions, rotations, np.zeros(rotations.shape))


def sliders(rig: Rig) -> Clip:
    """A frame for each of SHAPE_NAMES. Each is a change from rest, and they add up."""
    weights = np.eye(len(SHAPE_NAMES))
    jaw_open, close = SHAPE_NAMES.index("jawOpen"), SHAPE_NAMES.index("mouthClose")
    weights[close, jaw_open] = 1
    clip = flame_clip(rig, weights)
    clip.shape_weights[close] -= clip.shape_weights[jaw_open]
    clip.rotations[close] = 0
    return clip


def slider_shapes(rig: Rig) -> Array:  # (51, V, 3)
    """How far each slider moves the vertices at weight 1."""
    clip = sliders(rig)
    shapes = np.array([rig.skin(clip.pose(number))[0] - rig.vertices for number in range(len(clip))])
    # mouthClose acts on an open jaw, which turns it.
    jaw_open, close = SHAPE_NAMES.index("jawOpen"), SHAPE_NAMES.index("mouthClose")
    closed = clip.pose(jaw_open)
    closed.shape_weights[:] += clip.shape_weights[close]
    shapes[close] = rig.skin(closed)[0] - rig.vertices - shapes[jaw_open]
    return shapes.astype(np.float32)


class _Fit:
    """A least-squares fit on M of the rig's vertices. The first ones are those of PAIRS."""

    def __init__(self, rig: Rig) -> None:
        with np.load(SHAPES_FILE) as stored:
            rows = stored["vertices"]  # (M,)
            in_eye_spans = stored["shapes"].astype(np.float64)  # (51, M, 3)
            self._lid_changes = stored["lid_changes"]  # (51, lid pairs), as shares of the gap at rest
        eye_span = np.linalg.norm(np.subtract(*rig.vertices[list(EYE_CORNERS)]))
        self._rig = rig
        self._targets = in_eye_spans * eye_span
        self._rest = rig.vertices[rows].astype(np.float64)  # (M, 3)
        self._shapes = rig.shapes[:, rows].astype(np.float64)  # (S, M, 3)
        self._correctives = rig.correctives[:, rows].astype(np.float64)  # (C, M, 3)
        self._jaw = rig.flame_joint("jaw")
        self._on_jaw = np.zeros(len(rows)) if self._jaw is None else rig.weights[rows, self._jaw]  # (M,)
        self.turns = self._turns()

        design = self._errors(self._shapes, _gaps(self._shapes))  # (S, errors)
        normal = design @ design.T + _EXPRESSION_WEIGHT**2 * np.eye(len(design))
        self._from_errors = np.linalg.solve(normal, design).T  # (errors, S)
        self._shrinking = _EXPRESSION_WEIGHT**2 * np.linalg.inv(normal)  # (S, S)

    def _turns(self) -> Array:  # (51, J, 3)
        """Each shape's rotations at weight 1. The face looks along +Z, with +X to its left."""
        turns = np.zeros((len(SHAPE_NAMES), *self._rig.joints.shape))
        for side, role, outwards in (("Left", "eye.L", 1), ("Right", "eye.R", -1)):
            eye = self._rig.flame_joint(role)
            if eye is not None:
                turns[SHAPE_NAMES.index(f"eyeLookDown{side}"), eye, 0] = GAZE_DOWN
                turns[SHAPE_NAMES.index(f"eyeLookUp{side}"), eye, 0] = -GAZE_UP
                turns[SHAPE_NAMES.index(f"eyeLookOut{side}"), eye, 1] = outwards * GAZE_SIDEWAYS
                turns[SHAPE_NAMES.index(f"eyeLookIn{side}"), eye, 1] = -outwards * GAZE_SIDEWAYS
        if self._jaw is not None:
            levers = self._on_jaw[:, None] * (self._rest - self._rig.joints[self._jaw])  # (M, 3)
            for name, axis in (("jawOpen", 0), ("jawLeft", 1), ("jawRight", 1)):
                moves = np.cross(np.eye(3)[axis], levers)  # (M, 3) for a radian
                shape = SHAPE_NAMES.index(name)
                turns[shape, self._jaw, axis] = np.sum(moves * self._targets[shape]) / max(np.sum(moves**2), 1e-12)
        return turns

    def expressions(self, weights: Array, rotations: Array) -> Array:  # (T, 51), (T, J, 3) -> (T, S)
        wanted = self._rest + np.tensordot(weights, self._targets, axes=1)  # (T, M, 3)
        wanted_gaps = self._wanted_gaps(weights, wanted)
        vectors = rotations.reshape(-1, 3).T
        matrices = quaternions.to_matrices(quaternions.from_rotation_vectors(vectors)).reshape(len(weights), -1, 3, 3)
        turns = matrices - np.eye(3)  # (T, J, 3, 3)
        unposed = self._rest + np.zeros_like(wanted)
        if len(self._correctives):
            unposed += np.tensordot(turns[:, 1:].reshape(len(weights), -1), self._correctives, axes=1)

        expressions = np.zeros((len(weights), len(self._shapes)))
        for _ in range(_STEPS):
            posed = unposed + np.tensordot(expressions, self._shapes, axes=1)  # (T, M, 3)
            misses = wanted - posed
            if self._jaw is not None:
                turn = turns[:, self._jaw]  # (T, 3, 3)
                pivots = self._rig.joints[self._jaw] + expressions @ self._rig.joint_shapes[:, self._jaw]  # (T, 3)
                posed += self._on_jaw[:, None] * ((posed - pivots[:, None]) @ turn.transpose(0, 2, 1))
                misses = wanted - posed
                misses += self._on_jaw[:, None] * (misses @ turn)  # turned back, as the expressions act before the jaw
            errors = self._errors(misses, wanted_gaps - _gaps(posed))
            expressions = expressions + errors @ self._from_errors - expressions @ self._shrinking
        return expressions.clip(-_LARGEST_EXPRESSION, _LARGEST_EXPRESSION)

    def _wanted_gaps(self, weights: Array, wanted: Array) -> Array:  # (T, 51), (T, M, 3) -> (T, pairs)
        """The lids close by a share of this face's own gap. Neither they nor the lips may cross."""
        at_rest = _gaps(self._rest)
        gaps = np.maximum(_gaps(wanted), np.minimum(at_rest, 0))
        gaps[:, :_LID_PAIRS] = at_rest[:_LID_PAIRS] * np.maximum(1 + weights @ self._lid_changes, 0)
        return gaps

    @staticmethod
    def _errors(misses: Array, gap_misses: Array) -> Array:  # (T, M, 3), (T, pairs) -> (T, errors), weighted, in mm
        of_face = misses.reshape(len(misses), -1) / np.sqrt(misses.shape[1])
        return 1000 * np.hstack([of_face, _GAP_WEIGHT * gap_misses])


def _gaps(points: Array) -> Array:  # (..., M, 3) -> (..., pairs)
    """How far each upper lid or lip lies above the lower one."""
    heights = points[..., : 2 * len(PAIRS), 1]
    return heights[..., ::2] - heights[..., 1::2]
