"""Turns a take into a clip of a rig with ARKit's shapes."""

import re
from textwrap import shorten

import numpy as np

from aegis.avatar.rig import Clip, Rig
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.formats.takes.reading import Take

_ANGLES = {f"{part}{axis}" for part in ("head", "lefteye", "righteye") for axis in ("yaw", "pitch", "roll")}
_NECK_SHARE = 1 / 3  # of the head's rotation
_SLIGHT_WEIGHT = 0.1
_LARGEST_WEIGHT = 10  # a shape key's limit in Blender. Calibrated weights pass 1 a little, and percentages far

# Radians at weight 1, and how far outwards each eye points at weight 0. They were fitted to two Live Link Face takes.
_GAZE_SIDEWAYS, _GAZE_DOWN, _GAZE_UP, _GAZE_SPLAY = 0.6, 0.61, 0.46, 0.067

# Audio2Face's 46 shapes are FACS actions. These are the ARKit shapes for the same actions, and their amounts.
_FACS_PAIRS = {
    "browlower": "browdown",
    "outerbrowraiser": "browouterup",
    "eyesclose": "eyeblink",
    "eyesupperlidraiser": "eyewide",
    "squint": "eyesquint",
    "cheekraiser": "cheeksquint",
    "nosewrinkler": "nosesneer",
    "dimpler": "mouthdimple",
    "lipcornerpuller": "mouthsmile",
    "lipcornerdepressor": "mouthfrown",
    "lipstretcher": "mouthstretch",
    "upperlipraiser": "mouthupperup",
    "lowerlipdepressor": "mouthlowerdown",
}
_SIDES = ("left", "right")
_FACS: dict[str, dict[str, float]] = {
    **{facs + side[0]: {arkit + side: 1} for facs, arkit in _FACS_PAIRS.items() for side in _SIDES},
    **{f"innerbrowraiser{side[0]}": {"browinnerup": 0.5} for side in _SIDES},
    **{f"cheekpuff{side[0]}": {"cheekpuff": 0.5} for side in _SIDES},
    **{f"{part}slide{side}": {part + side: 1} for part in ("jaw", "mouth") for side in _SIDES},
    **{f"eyeslook{way}": {f"eyelook{way}{side}": 1 for side in _SIDES} for way in ("up", "down")},
    "eyeslookleft": {"eyelookoutleft": 1, "eyelookinright": 1},
    "eyeslookright": {"eyelookinleft": 1, "eyelookoutright": 1},
    "jawdrop": {"jawopen": 1},
    "jawdropliptowards": {"jawopen": 0.6, "mouthclose": 0.6},
    "jawthrust": {"jawforward": 1},
    "chinraiser": {"mouthshruglower": 1},
    "lippressor": {"mouthpressleft": 1, "mouthpressright": 1},
    "lipsuck": {"mouthrolllower": 1, "mouthrollupper": 1},
    "pucker": {"mouthpucker": 1},
    "funneler": {"mouthfunnel": 1},
}


def shape_weights(channels: dict[str, Array], rig: Rig, frames: int) -> Array:  # (T, S)
    """Capture apps differ in case: jawOpen, JawOpen. A shape that no channel names stays at rest."""
    columns = {name.casefold(): values for name, values in channels.items()}
    weights = [columns.get(name.casefold(), np.zeros(frames)) for name in rig.shape_names]
    return np.array(weights).reshape(-1, frames).T


def take_clip(take: Take, rig: Rig, mirror: bool = False) -> tuple[Clip, list[str]]:
    """The clip, and warnings about what the take lacks or the rig cannot show."""
    channels, warnings = {_plain(name): values for name, values in take.channels.items()}, list(take.warnings)
    if not channels:
        raise InputError(Code.EMPTY, f"{take.name} names no shapes.", "Export it with ARKit's 52.")
    frames = len(next(iter(channels.values())))
    shapes = {*map(str.casefold, rig.shape_names)}
    if facs := {name: channels.pop(name) for name in list(channels) if name in _FACS and name not in shapes}:
        channels = _from_facs(facs) | channels
        warnings.append(f"{take.name} has Audio2Face's own shapes, so ARKit's nearest ones stand in for them.")
    for name, values in channels.items():
        limit = _LARGEST_WEIGHT if name in shapes else np.pi if name in _ANGLES else np.inf
        if (largest := np.abs(values).max()) > limit:
            fix = "Weights must run from 0 to about 1, and angles be in radians."
            raise InputError(Code.INVALID_NUMBERS, f"In {take.name}, {name} reaches {largest:g}.", fix)
    channels |= _gaze_from_angles(channels)
    head = _head_pose(channels, frames) if take.head_pose is None else take.head_pose
    if mirror:
        channels, head = {_other_side(name): values for name, values in channels.items()}, head * [1, -1, -1]

    weights, rotations = shape_weights(channels, rig, frames), head[:, None] * _head_shares(rig)[:, None]
    unused = [
        name for name, values in channels.items() if name not in shapes | _ANGLES and values.max() > _SLIGHT_WEIGHT
    ]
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
    return Clip(take.name, take.fps, weights, rotations, np.zeros(rotations.shape)), warnings


def _plain(name: str) -> str:
    """Audio2Face's CSV has blendShapes.EyeBlinkLeft, and ARKit's own keys are like eyeBlink_L."""
    name = name.strip().casefold().removeprefix("blendshapes.")
    return re.sub(r"_([lr])$", lambda side: _SIDES[side[1] == "r"], name)


def _other_side(name: str) -> str:
    return re.sub(r"(left|right)$", lambda side: _SIDES[side[1] == "left"], name)


def _from_facs(channels: dict[str, Array]) -> dict[str, Array]:
    arkit: dict[str, Array] = {}
    for name, values in channels.items():
        for shape, amount in _FACS[name].items():
            arkit[shape] = arkit.get(shape, 0) + amount * values
    return arkit


def _gaze_from_angles(channels: dict[str, Array]) -> dict[str, Array]:
    """The eyeLook weights that a take lacks. Where it has both, its angles say the same, and are not used."""
    gaze = {}
    for side, inwards in zip(_SIDES, (1, -1)):  # a positive yaw looks to the right, and a positive pitch down
        for axis, sign, offset, scales in (
            ("yaw", inwards, _GAZE_SPLAY, {"in": _GAZE_SIDEWAYS, "out": -_GAZE_SIDEWAYS}),
            ("pitch", 1, 0, {"down": _GAZE_DOWN, "up": -_GAZE_UP}),
        ):
            angles, shapes = channels.get(f"{side}eye{axis}", 0), [f"eyelook{way}{side}" for way in scales]
            if np.any(angles) and not any(np.any(channels.get(shape, 0)) for shape in shapes):
                for shape, scale in zip(shapes, scales.values()):
                    gaze[shape] = np.clip((sign * angles + offset) / scale, 0, 1)
    return gaze


def _head_pose(channels: dict[str, Array], frames: int) -> Array:  # (T, 3) axis-angle
    """Unreal's signs: positive angles turn right, look up and lean right. The avatar faces +Z, with +X to its left."""
    from scipy.spatial.transform import Rotation

    yaw, pitch, roll = (channels.get(f"head{axis}", np.zeros(frames)) for axis in ("yaw", "pitch", "roll"))
    return Rotation.from_euler("YXZ", np.column_stack([-yaw, -pitch, roll])).as_rotvec()


def _head_shares(rig: Rig) -> Array:  # (J,)
    """The head and the neck turn about one axis, so their shares add up to the whole rotation."""
    shares, names = np.zeros(len(rig.joints)), [name.casefold() for name in rig.joint_names]
    if "head" in names:
        head = names.index("head")
        shares[head], parent = 1, rig.parents[head]
        if parent >= 0 and "neck" in names[parent]:
            shares[head], shares[parent] = 1 - _NECK_SHARE, _NECK_SHARE
    return shares
