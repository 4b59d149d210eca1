"""Turns a take into a clip of a rig with ARKit's shapes, or with FLAME's expressions."""

import re
from collections.abc import Sequence
from textwrap import shorten

import numpy as np

from aegis.avatar import arkit
from aegis.avatar.rig import Clip, Rig
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.formats.takes.facs import FACS_SHAPES, arkit_from_facs
from aegis.formats.takes.reading import Take

_ANGLES = {f"{part}{axis}" for part in ("head", "lefteye", "righteye") for axis in ("yaw", "pitch", "roll")}
_SLIGHT_WEIGHT = 0.1  # a channel that stays below this is not worth a warning
_LARGEST_WEIGHT = 10  # a shape key's limit in Blender. Calibrated weights pass 1 a little, and percentages far
_GAZE_SPLAY = 0.067  # radians; how far outwards each eye points at weight 0


def shape_weights(channels: dict[str, Array], shape_names: Sequence[str], frames: int) -> Array:  # (T, S)
    """The weights in the order of these shapes. A shape that no channel names stays at rest."""
    # Capture apps differ in case: jawOpen, JawOpen.
    columns = {name.casefold(): values for name, values in channels.items()}
    weights = [columns.get(name.casefold(), np.zeros(frames)) for name in shape_names]
    return np.array(weights).reshape(-1, frames).T


def take_clip(take: Take, rig: Rig, mirror: bool = False) -> tuple[Clip, list[str]]:
    """The clip, and warnings about what the take lacks or the rig cannot show."""
    channels = {_plain_name(name): values for name, values in take.channels.items()}
    if not channels:
        raise InputError(Code.EMPTY, f"{take.name} names no shapes.", "Export it with ARKit's 52.")
    warnings = list(take.warnings)
    frames = len(next(iter(channels.values())))
    shape_names = arkit.SHAPE_NAMES if rig.is_flame else rig.shape_names
    shapes = {name.casefold() for name in shape_names}

    facs = {name: values for name, values in channels.items() if name in FACS_SHAPES and name not in shapes}
    if facs:
        others = {name: values for name, values in channels.items() if name not in facs}
        channels = arkit_from_facs(facs) | others
        warnings.append(f"{take.name} has Audio2Face's own shapes, so ARKit's nearest ones stand in for them.")
    _check_ranges(take.name, channels, shapes)
    channels |= _gaze_from_angles(channels)
    head = _head_pose(channels, frames) if take.head_pose is None else take.head_pose  # (T, 3)
    if mirror:
        channels = {_other_side(name): values for name, values in channels.items()}
        head = head * [1, -1, -1]

    weights = shape_weights(channels, shape_names, frames)
    rotations = head[:, None] * rig.head_shares()[:, None]  # (T, J, 3)
    known = shapes | _ANGLES
    unused = [name for name, values in channels.items() if name not in known and values.max() > _SLIGHT_WEIGHT]
    if not weights.any():
        cause = f"{take.name} moves none of the avatar's shapes"
        cause += f": it has {shorten(', '.join(unused), 80)}." if unused else "."
        if not rotations.any():
            raise InputError(Code.MOTION_DOES_NOT_FIT, cause, "Export it with ARKit's 52 shapes, such as jawOpen.")
        warnings.append(cause)
    elif unused:
        warnings.append(f"{take.name}: the avatar has no shape for {shorten(', '.join(unused), 200)}.")
    if head.any() and not rotations.any():
        warnings.append(f"{take.name} turns the head, but the avatar has no joint named head.")
    if rig.is_flame:
        face = arkit.flame_clip(rig, weights)
        weights = face.shape_weights
        rotations = rotations + face.rotations
    return Clip(take.name, take.fps, weights, rotations, np.zeros(rotations.shape)), warnings


def _check_ranges(take_name: str, channels: dict[str, Array], shapes: set[str]) -> None:
    """Refuses weights in percent and angles in degrees."""
    limits = dict.fromkeys(_ANGLES, np.pi) | dict.fromkeys(shapes, _LARGEST_WEIGHT)
    for name, values in channels.items():
        largest = np.abs(values).max()
        if largest > limits.get(name, np.inf):
            fix = "Weights must run from 0 to about 1, and angles be in radians."
            raise InputError(Code.INVALID_MOTION, f"In {take_name}, {name} reaches {largest:g}.", fix)


def _plain_name(name: str) -> str:
    """A channel's name like eyeblinkleft. Audio2Face's CSV has blendShapes.EyeBlinkLeft, and ARKit eyeBlink_L."""
    name = name.strip().casefold().removeprefix("blendshapes.")
    return re.sub(r"_([lr])$", lambda match: "left" if match[1] == "l" else "right", name)


def _other_side(name: str) -> str:
    return re.sub(r"(left|right)$", lambda match: "right" if match[1] == "left" else "left", name)


def _gaze_from_angles(channels: dict[str, Array]) -> dict[str, Array]:
    """The eyeLook weights that a take lacks. Where it has both, its angles say the same, and are not used."""
    gaze = {}

    def add_weights(angles: Array, offset: float, full_angles: dict[str, float]) -> None:
        """`full_angles` has the angle at which each of two opposite shapes has weight 1."""
        if any(np.any(channels.get(shape, 0)) for shape in full_angles):
            return
        for shape, full_angle in full_angles.items():
            gaze[shape] = np.clip((angles + offset) / full_angle, 0, 1)

    for side, inwards in (("left", 1), ("right", -1)):  # a positive yaw looks to the right, and a positive pitch down
        yaw = channels.get(f"{side}eyeyaw")
        if yaw is not None and yaw.any():
            sideways = {f"eyelookin{side}": arkit.GAZE_SIDEWAYS, f"eyelookout{side}": -arkit.GAZE_SIDEWAYS}
            add_weights(inwards * yaw, _GAZE_SPLAY, sideways)
        pitch = channels.get(f"{side}eyepitch")
        if pitch is not None and pitch.any():
            add_weights(pitch, 0.0, {f"eyelookdown{side}": arkit.GAZE_DOWN, f"eyelookup{side}": -arkit.GAZE_UP})
    return gaze


def _head_pose(channels: dict[str, Array], frames: int) -> Array:  # (T, 3) axis-angle
    """Unreal's signs: positive angles turn right, look up and lean right. The avatar faces +Z, with +X to its left."""
    from scipy.spatial.transform import Rotation

    yaw, pitch, roll = (channels.get(f"head{axis}", np.zeros(frames)) for axis in ("yaw", "pitch", "roll"))
    return Rotation.from_euler("YXZ", np.column_stack([-yaw, -pitch, roll])).as_rotvec()
