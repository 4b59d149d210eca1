"""Checksums of the parts of a scene that a check of shots depends on, by the names that the panel shows."""

from functools import partial
from math import inf

import bpy

from ..avatar import choices
from ..avatar.rendered_avatars import Rendered, rendered
from ..data import attributes
from ..data.handlers import Handlers
from ..data.instances import Instancers
from ..nodes import modifiers
from . import judging_fingerprint
from .digests import Digests, checksum
from .plan import Plan

UNKEYED = "a pose that is not keyed"
_POSE = "the avatar's pose or animation"
_CAMERA = "the camera"
_CUTS = "the camera markers"
_OTHERS = "another avatar"
_OTHER_MASKS = "another avatar's mask or consent"
READ_BY_FRAME = _POSE, _CAMERA, _CUTS, _OTHERS

# Paths of the scene's properties, for `Digests.of_settings`.
_TIMING = ("", "render.fps", "render.fps_base", "render.frame_map_old", "render.frame_map_new")
_FRAMING = tuple(
    f"render.{name}"
    for name in ("resolution_x", "resolution_y", "resolution_percentage", "pixel_aspect_x", "pixel_aspect_y")
)
_COLOUR_MANAGEMENT = (
    "view_settings",
    "display_settings",
    "render.image_settings.color_management",
    "render.image_settings.view_settings.view_transform",
)
_RENDERING = (
    "render",
    "cycles",
    "cycles_curves",
    "eevee",
    "display",
    "view_layers",
    "compositor_effects" if bpy.app.version >= (5, 3) else "compositing_node_group",
    *(("use_nodes", "node_tree") if bpy.app.version < (5, 0) else ()),
    "sequence_editor",
)

_watched = Digests()


def describe(
    root: bpy.types.Object, instancers: Instancers, plan: Plan, seconds: float | None = None
) -> dict[str, str]:
    """A checksum for each part of the scene that the plan's check depends on.

    With a time limit, it reuses earlier calls' work, and raises OutOfTimeError if it must be called again. Without
    one it reads everything anew, since a script's edits reach the handlers only later.
    """
    digests = Digests() if seconds is None else _watched
    digests.allow(inf if seconds is None else seconds)
    scene = bpy.context.scene
    footage = of_footage(plan)
    if plan.footage:
        avatars = digests.cached(("rendered", scene.as_pointer()), partial(rendered, scene))
        others = [avatar.root for avatar in avatars if avatar != Rendered(root, instancers)]
        footage[_OTHER_MASKS] = str(checksum(_masks_and_owners(digests, others))) if others else ""
    if not plan.frames:
        return footage
    cuts = sorted((marker.frame, marker.camera.name) for marker in scene.timeline_markers if marker.camera)
    follows_scene_camera = None in plan.cameras
    camera_names = [name for name in plan.cameras if name]
    if follows_scene_camera and cuts:  # the scene's camera then changes with the frame
        camera_names += [name for _, name in cuts]
    elif follows_scene_camera and scene.camera:
        camera_names.append(scene.camera.name)
    parts = footage | _describe_data(digests, Rendered(root, instancers), plan.scope, camera_names)
    if follows_scene_camera:
        parts[_CUTS] = str([frame for frame, _ in cuts])
    if plan.whole_range:
        parts["the frame range"] = f"{scene.frame_start} to {scene.frame_end}"
    return parts


def of_footage(plan: Plan) -> dict[str, str]:
    return {"the rendered file": judging_fingerprint.of_footage(plan.footage)} if plan.footage else {}


def _describe_data(digests: Digests, own: Rendered, scope: str, camera_names: list[str]) -> dict[str, str]:
    """A datablock counts for the first part that uses it, so the order of the parts is fixed by stored verdicts."""
    scene = bpy.context.scene
    seen: dict[int, int] = {}
    parts = {}
    parts[_POSE], unkeyed = digests.follow([*own.instancers, own.root, digests.of_settings(scene, _TIMING)], seen)
    if scope != "orbit":
        cameras = [scene.objects[name] for name in camera_names if name in scene.objects]
        parts[_CAMERA], unkeyed_in_cameras = digests.follow([*cameras, digests.of_settings(scene, _FRAMING)], seen)
        unkeyed += unkeyed_in_cameras
    parts[UNKEYED] = str(checksum(unkeyed)) if unkeyed else ""
    if scope == "orbit":
        return parts
    avatars = digests.cached(("rendered", scene.as_pointer()), partial(rendered, scene))
    if scope == "frames":
        parts |= _describe_rendering(digests, avatars, seen)
    parts[_OTHERS] = _describe_others(digests, [avatar for avatar in avatars if avatar != own], seen)
    return parts


def _describe_rendering(digests: Digests, avatars: list[Rendered], seen: dict[int, int]) -> dict[str, str]:
    """The parts that only Blender's own renders depend on."""
    scene = bpy.context.scene
    lights = [candidate for candidate in scene.objects if candidate.type == "LIGHT"]
    avatar_lighting = [digests.of_lighting(avatar.root) for avatar in avatars]
    background = [scene.background_set.collection] if scene.background_set else []
    starts = {
        "the lighting": [digests.of_settings(scene, ("world",)), *lights, *filter(None, avatar_lighting)],
        "the colour management": [digests.of_settings(scene, _COLOUR_MANAGEMENT)],
        "another object": [scene.collection, *background],
        "the render settings": [digests.of_settings(scene, _RENDERING)],
    }
    return {name: digests.follow(start, seen)[0] for name, start in starts.items()}


def _describe_others(digests: Digests, others: list[Rendered], seen: dict[int, int]) -> str:
    if not others:
        return ""
    roots = [other.root for other in others]
    instancers = [instancer for other in others for instancer in other.instancers]
    datablocks, _ = digests.follow(roots + instancers, seen)
    return str(checksum([*_masks_and_owners(digests, roots), datablocks]))


def _masks_and_owners(digests: Digests, roots: list[bpy.types.Object]) -> list[object]:
    colours = [digests.cached(("colours", root.as_pointer()), partial(_shown_colours, root)) for root in roots]
    photos = [judging_fingerprint.of_photo(choices.own_photo(root)) for root in roots]
    consent = [root.aegis_consenting for root in roots]
    return [colours, photos, consent] if any(consent) else [colours, photos]  # as stored verdicts have it


def _shown_colours(root: bpy.types.Object) -> tuple[str, int]:
    """The position of an avatar's switch, and a checksum of its colours."""
    return modifiers.shown(root), attributes.checksum(root.data, attributes.COLOUR)


@bpy.app.handlers.persistent
def _on_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    _watched.forget(update.id.original for update in depsgraph.updates)


@bpy.app.handlers.persistent
def _on_frame(*_: object) -> None:
    if _watched.saw_unkeyed:  # the animation overwrites such values at a change of frame
        _watched.forget(())


@bpy.app.handlers.persistent
def _on_reload(*_: object) -> None:
    _watched.forget()


_HANDLERS = Handlers(_on_update, _on_frame, _on_reload)


def register() -> None:
    _HANDLERS.add()


def unregister() -> None:
    _HANDLERS.remove()
    _watched.forget()
