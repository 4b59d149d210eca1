"""Samples what an avatar's rig plays, with its NLA strips, drivers and constraints, for a file to hold."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import bpy
import numpy as np

from ...client.job import Array
from ...client.steps import Step, Steps
from ...errors import AddonError
from ..data.animation import all_curves
from . import clips
from .avatar import Avatar
from .rig import CHANNELS, CORRECTIVE_PREFIX

_FRAMES_PER_STEP = 40
_HIGHEST_RATE = 120  # samples a second


@dataclass(frozen=True)
class Performance:
    first_frame: float
    last_frame: float
    fps: float
    arrays: dict[str, Array]  # as a job takes them


def sample(find_avatar: Callable[[], Avatar]) -> Steps[Performance | None]:
    """None for a rig that is not animated. It looks the avatar up for each step, since undo frees it."""
    avatar = find_avatar()
    scene = bpy.context.scene
    frame_range = _range(avatar, scene)
    if frame_range is None:
        return None
    first, last = frame_range
    scene_fps = scene.render.fps / scene.render.fps_base
    spacing = max(_key_spacing(avatar), min(scene_fps / _HIGHEST_RATE, 1))
    frames = first + spacing * np.arange(round((last - first) / spacing) + 1)
    chunks = []
    for start in range(0, len(frames), _FRAMES_PER_STEP):
        yield Step("Reading the performance", start / len(frames))
        chunks.append(_values(find_avatar(), frames[start : start + _FRAMES_PER_STEP]))
    arrays = {f"performance_{name}": np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    return Performance(first, last, round(scene_fps / spacing, 3), arrays)


def _range(avatar: Avatar, scene: bpy.types.Scene) -> tuple[float, float] | None:
    """That of its keys, and the scene's too where drivers or constraints move it."""
    armature, skin = avatar.armature, avatar.skin
    if armature is None or skin is None or CHANNELS not in armature:
        return None
    keyed = clips.animated_range(armature, skin)
    if not _follows_others(armature, skin):
        return keyed
    frames = (*(keyed or ()), scene.frame_start, scene.frame_end)
    return min(frames), max(frames)


def _follows_others(armature: bpy.types.Object, skin: bpy.types.Object) -> bool:
    """Whether it has drivers or constraints of the artist's."""
    owners = (armature, skin.data.shape_keys)
    drivers = [curve for owner in owners if owner and owner.animation_data for curve in owner.animation_data.drivers]
    is_driven = any(CORRECTIVE_PREFIX not in curve.data_path for curve in drivers)
    return is_driven or any(bone.constraints for bone in armature.pose.bones)


def _key_spacing(avatar: Avatar) -> float:
    """In frames, and at most 1. A take that is faster than the scene keeps its own rate."""
    spacings = [1.0]
    for action in clips.used_actions(avatar.armature, avatar.skin):
        for keys in (curve.keyframe_points for curve in all_curves(action)):
            if len(keys) > 2:
                spacings.append((keys[-1].co.x - keys[0].co.x) / (len(keys) - 1))
    return min(spacings)


def _values(avatar: Avatar, frames: Array) -> dict[str, Array]:  # (T,) -> (T, ...) each
    armature, skin = avatar.armature, avatar.skin
    if armature is None or skin is None:
        raise AddonError(f"The rig of {avatar.name} was deleted meanwhile. Try again.")
    clips.check_channels(armature, skin)
    channels = armature[CHANNELS]
    own_keys = skin.data.shape_keys.key_blocks if skin.data.shape_keys else {}
    rows: dict[str, list[object]] = {"shape_weights": [], "slider_weights": [], "quats": [], "locations": []}
    with _stage(armature, skin) as (scene, layer):
        for frame in frames.tolist():
            scene.frame_set(int(frame // 1), subframe=frame % 1)
            depsgraph = layer.depsgraph
            keys = skin.data.shape_keys.evaluated_get(depsgraph).key_blocks if own_keys else {}
            for name, part in (("shape_weights", "shapes"), ("slider_weights", "sliders")):
                found = (keys.get(key) for key in channels.get(part, ()))
                rows[name].append([key.value if key and not key.mute else 0 for key in found])
            posed = armature.evaluated_get(depsgraph)
            bones = [posed.pose.bones[name] for name in channels["bones"]]
            local = [
                posed.convert_space(pose_bone=bone, matrix=bone.matrix, from_space="POSE", to_space="LOCAL")
                for bone in bones
            ]
            rows["quats"].append([matrix.to_quaternion()[:] for matrix in local])
            rows["locations"].append([matrix.translation[:] for matrix in local])
    return {name: np.array(values, np.float32) for name, values in rows.items()}


@contextmanager
def _stage(armature: bpy.types.Object, skin: bpy.types.Object) -> Iterator[tuple[bpy.types.Scene, bpy.types.ViewLayer]]:
    """A scene of the rig's own, which spares the Gaussians, unless the rig may depend on the artist's scene."""
    is_own = not _follows_others(armature, skin)
    scene = bpy.data.scenes.new("AEGIS Performance") if is_own else bpy.context.scene
    frame, subframe = scene.frame_current, scene.frame_subframe
    linked = [part for part in (armature, skin) if part not in scene.collection.objects.values()]
    try:
        for part in linked:
            scene.collection.objects.link(part)
        yield scene, scene.view_layers[0] if is_own else bpy.context.view_layer
    finally:
        if is_own:
            bpy.data.scenes.remove(scene)
        else:
            for part in linked:
                scene.collection.objects.unlink(part)
            scene.frame_set(frame, subframe=subframe)
