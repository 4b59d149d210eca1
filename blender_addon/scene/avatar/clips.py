"""Imported motion as actions: one for the bones and one for the shape keys, where a clip moves them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from ...client.job import Array, Result
from ...client.steps import Steps
from ...errors import AddonError
from ..data.renaming import rename
from .rig import CHANNELS

FIRST_FRAME = 1

_CLIPS = "aegis_clips"  # an ID property of the armature, which also keeps unassigned actions in the file
_LINEAR = 1  # Keyframe.interpolation as foreach_set takes it
_KEYS_PER_STEP = 20_000
_REST = {"rotation_quaternion": (1, 0, 0, 0), "location": (0, 0, 0)}

# A property's path, the index in it, and its value in each frame (T,).
Curve = tuple[str, int, Array]


class RigChangedError(AddonError):
    """The rig no longer has all the bones and shapes of its file."""


@dataclass(frozen=True)
class NewClip:
    entry: dict[str, Any]  # as the armature stores it
    weight_ranges: Array  # (S, 2) the least and the most of each shape


def names(armature: bpy.types.Object) -> list[str]:
    return [clip["name"] for clip in armature.get(_CLIPS, ())]


def actions(armature: bpy.types.Object) -> list[bpy.types.Action]:
    return [clip[part] for clip in armature.get(_CLIPS, ()) for part in ("bones", "shapes") if clip.get(part)]


def rename_all_but(armature: bpy.types.Object, skin: bpy.types.Object, kept: Collection[str]) -> None:
    """Numbers the other clips, with their actions and NLA strips. A take's name is that of its file."""
    entries = [clip.to_dict() for clip in armature.get(_CLIPS, ())]
    strips = [strip for data in _animations(armature, skin) for track in data.nla_tracks for strip in track.strips]
    for number, entry in enumerate(entries, 1):
        if entry["name"] in kept:
            continue
        entry["name"] = f"Clip {number}"
        for action, part in ((entry.get("bones"), "Bones"), (entry.get("shapes"), "Shapes")):
            if action and not action.library:
                rename(action, f"Clip {number} {part}")
                for strip in (strip for strip in strips if strip.action == action):
                    rename(strip, action.name)
    if entries:
        armature[_CLIPS] = entries


def make(
    scene: bpy.types.Scene, armature: bpy.types.Object, data: Result, start: int = FIRST_FRAME, sparse: bool = False
) -> Steps[list[NewClip]]:
    """Makes the actions, and leaves the rig alone. Clips that know their frame rate keep their speed at the scene's.

    `sparse` leaves out the bones' properties that stay at rest, so that the NLA's lower tracks still move those.
    """
    bones = [bpy.utils.escape_identifier(name) for name in armature[CHANNELS]["bones"]]
    shapes = [bpy.utils.escape_identifier(name) for name in armature[CHANNELS]["shapes"]]
    scene_fps = scene.render.fps / scene.render.fps_base
    taken = names(armature)
    made = []
    for number, clip in enumerate(data.info["clips"]):
        quats = data.arrays[f"clip{number}_quats"]  # (T, J, 4)
        locations = data.arrays[f"clip{number}_locations"]  # (T, J, 3)
        weights = data.arrays[f"clip{number}_shape_weights"]  # (T, S)
        spacing = scene_fps / clip["fps"] if clip["fps"] else 1
        frames = start + spacing * np.arange(len(quats))
        title = _unused_name(clip["name"], taken)
        entry: dict[str, Any] = {"name": title, "first_frame": float(start), "last_frame": float(frames[-1])}
        if locations.any() or quats[..., 1:].any():
            curves = _bone_curves(bones, quats, locations, sparse)
            entry["bones"] = yield from _action(f"{title} Bones", "OBJECT", frames, curves)
        if weights.any():
            curves = [(f'key_blocks["{shape}"].value', 0, column) for shape, column in zip(shapes, weights.T)]
            entry["shapes"] = yield from _action(f"{title} Shapes", "KEY", frames, curves)
        made.append(NewClip(entry, np.column_stack([weights.min(axis=0), weights.max(axis=0)])))
    return made


def check_channels(armature: bpy.types.Object, skin: bpy.types.Object) -> None:
    keys = skin.data.shape_keys
    present = {"bones": armature.data.bones, "shapes": keys.key_blocks if keys else ()}
    if any(name not in present[part] for part in present for name in armature[CHANNELS][part]):
        raise RigChangedError("Bones or shape keys of this rig were renamed or deleted, so motion no longer fits.")


def add(armature: bpy.types.Object, skin: bpy.types.Object, made: list[NewClip]) -> None:
    """Adds clips to the rig's list. If they do not fit the rig, it raises before it changes anything."""
    channels = armature[CHANNELS]
    keys = skin.data.shape_keys
    check_channels(armature, skin)
    _check_editable(armature, skin)
    for clip in made:
        for name, (least, most) in zip(channels["shapes"], clip.weight_ranges):
            shape = keys.key_blocks[name]  # Blender clamps it to its slider
            shape.slider_min = min(shape.slider_min, least)
            shape.slider_max = max(shape.slider_max, most)
    armature[_CLIPS] = [clip.to_dict() for clip in armature.get(_CLIPS, ())] + [clip.entry for clip in made]


def play(armature: bpy.types.Object, skin: bpy.types.Object, number: int | None, whole: bool = False) -> None:
    """Gives the rig one of its clips, or with None its rest pose.

    The face's and the body's actions are chosen apart, unless the clip is a `whole` performance, as FLAME's are.
    """
    _check_editable(armature, skin)
    clip = {} if number is None else armature[_CLIPS][number]
    parts = {part for part in ("bones", "shapes") if clip.get(part)}
    # A take's head motion goes when another take replaces its face.
    head_motions = [take["bones"] for take in armature.get(_CLIPS, ()) if take.get("shapes") and take.get("bones")]
    replaces_take = "shapes" in parts and _assigned(armature) in head_motions
    if whole or not parts or replaces_take:
        parts = {"bones", "shapes"}
    if "bones" in parts:
        _assign(armature, clip.get("bones"))
        for bone in armature.pose.bones:
            bone.matrix_basis.identity()
    keys = skin.data.shape_keys
    if "shapes" in parts and keys:
        _assign(keys, clip.get("shapes"))
        for shape in keys.key_blocks:
            shape.value = 0


def playing(armature: bpy.types.Object, skin: bpy.types.Object) -> set[int]:
    """The numbers of the clips that have an action assigned."""
    actions = (_assigned(armature), _assigned(skin.data.shape_keys))
    assigned = [action for action in actions if action]
    stored = enumerate(armature.get(_CLIPS, ()))
    return {number for number, clip in stored if clip.get("bones") in assigned or clip.get("shapes") in assigned}


def used_actions(armature: bpy.types.Object, skin: bpy.types.Object) -> list[bpy.types.Action]:
    """Those that are assigned, and those of the NLA's strips that play."""
    users = [user for animation in _animations(armature, skin) for user in (animation, *_playing_strips(animation))]
    return [user.action for user in users if user.action]


def unused(armature: bpy.types.Object, skin: bpy.types.Object) -> list[str]:
    """The names of the clips that do not play."""
    used = used_actions(armature, skin)
    return [
        clip["name"]
        for clip in armature.get(_CLIPS, ())
        if clip.get("bones") not in used and clip.get("shapes") not in used
    ]


def moves_only_bones(armature: bpy.types.Object, number: int) -> bool:
    return not armature[_CLIPS][number].get("shapes")


def frame_range(armature: bpy.types.Object, number: int) -> tuple[float, float]:
    clip = armature[_CLIPS][number]
    return clip.get("first_frame", FIRST_FRAME), clip["last_frame"]


def animated_range(armature: bpy.types.Object, skin: bpy.types.Object) -> tuple[float, float] | None:
    """From the first to the last frame of the rig's actions and NLA strips."""
    frames: list[float] = []
    for animation in _animations(armature, skin):
        if animation.action:
            frames.extend(animation.action.frame_range)
        for strip in _playing_strips(animation):
            frames += [strip.frame_start, strip.frame_end]
    return (min(frames), max(frames)) if frames else None


def _playing_strips(animation: bpy.types.AnimData) -> list[bpy.types.NlaStrip]:
    return [strip for track in animation.nla_tracks if not track.mute for strip in track.strips if not strip.mute]


def _animations(armature: bpy.types.Object, skin: bpy.types.Object) -> list[bpy.types.AnimData]:
    return [owner.animation_data for owner in (armature, skin.data.shape_keys) if owner and owner.animation_data]


def _check_editable(armature: bpy.types.Object, skin: bpy.types.Object) -> None:
    if any(animation.use_tweak_mode for animation in _animations(armature, skin)):
        raise AddonError("A strip of this rig is being edited. Leave the NLA's Tweak Mode first.")


def _assigned(owner: bpy.types.ID | None) -> bpy.types.Action | None:
    return owner.animation_data.action if owner and owner.animation_data else None


def _assign(owner: bpy.types.ID, action: bpy.types.Action | None) -> None:
    animation = owner.animation_data_create()
    if animation.action and animation.action.users == 1:
        animation.action.use_fake_user = True  # the artist's own keys would be dropped on saving
    animation.action = action
    if action and getattr(action, "slots", None):
        animation.action_slot = action.slots[0]


def _unused_name(name: str, taken: list[str]) -> str:
    candidate = name
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{name} {number}"
    return candidate


def _bone_curves(bones: list[str], quats: Array, locations: Array, sparse: bool) -> list[Curve]:  # (T, J, 4), (T, J, 3)
    curves = []
    for name, values in (("rotation_quaternion", quats), ("location", locations)):
        for joint, bone in enumerate(bones):
            if sparse and (values[:, joint] == _REST[name]).all():
                continue
            path = f'pose.bones["{bone}"].{name}'
            curves += [(path, index, column) for index, column in enumerate(values[:, joint].T)]
    return curves


def _action(name: str, id_type: str, frames: Array, curves: list[Curve]) -> Steps[bpy.types.Action]:
    action = bpy.data.actions.new(name)
    if bpy.app.version >= (4, 4):
        strip = action.layers.new("Layer").strips.new(type="KEYFRAME")
        # One name for all, so that Blender finds the slot when the artist swaps actions.
        fcurves = strip.channelbags.new(action.slots.new(id_type, "Avatar")).fcurves
    else:
        action.id_root = id_type
        fcurves = action.fcurves
    keys_in_step = 0
    for path, index, values in curves:
        keys = np.column_stack([frames, values]).astype(np.float32)
        if len(keys) > 2 and not np.ptp(values):
            keys = keys[[0, -1]]  # both, so that a strip is as long as its clip
        curve = fcurves.new(path, index=index)
        curve.keyframe_points.add(len(keys))
        curve.keyframe_points.foreach_set("co", keys.ravel())
        curve.keyframe_points.foreach_set("interpolation", np.full(len(keys), _LINEAR, np.int32))
        curve.update()
        keys_in_step += len(keys)
        if keys_in_step > _KEYS_PER_STEP:
            keys_in_step = 0
            yield None
    yield None
    return action
