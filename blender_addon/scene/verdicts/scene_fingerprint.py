"""Checksums of the parts of a scene that a check of shots depends on, by the names that the panel shows."""

import zlib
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
from .digests import Digests, checksum, is_pictured
from .plan import Plan

UNKEYED = "a pose that is not keyed"
_POSE, _CAMERA, _CUTS, _OTHERS = "the avatar's pose or animation", "the camera", "the camera markers", "another avatar"
READ_BY_FRAME = _POSE, _CAMERA, _CUTS, _OTHERS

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
    footage = {"the rendered file": judging_fingerprint.of_footage(plan.footage)} if plan.footage else {}
    if not plan.frames:
        return footage
    digests = Digests() if seconds is None else _watched
    digests.allow(inf if seconds is None else seconds)
    scene = bpy.context.scene
    cuts = sorted((each.frame, each.camera.name) for each in scene.timeline_markers if each.camera)
    names = [name for name in plan.cameras if name]
    if None in plan.cameras:  # with markers, the scene's camera changes with the frame
        names += [name for _, name in cuts] or ([scene.camera.name] if scene.camera else [])
    parts = footage | _describe_data(digests, Rendered(root, instancers), plan.scope, names)
    if None in plan.cameras:
        parts[_CUTS] = str([frame for frame, _ in cuts])
    if plan.whole_range:
        parts["the frame range"] = f"{scene.frame_start} to {scene.frame_end}"
    return parts


def _describe_data(digests: Digests, own: Rendered, scope: str, camera_names: list[str]) -> dict[str, str]:
    scene, seen = bpy.context.scene, dict[int, int]()
    parts = {}
    parts[_POSE], unkeyed = digests.follow([*own.instancers, own.root, digests.of_settings(scene, _TIMING)], seen)
    if scope != "orbit":
        cameras = [scene.objects[name] for name in camera_names if name in scene.objects]
        parts[_CAMERA], more = digests.follow([*cameras, digests.of_settings(scene, _FRAMING)], seen)
        unkeyed += more
    parts[UNKEYED] = str(checksum(unkeyed)) if unkeyed else ""
    avatars = digests.cached(("rendered", scene.as_pointer()), partial(rendered, scene)) if scope != "orbit" else []
    if scope == "frames":
        pictured = [each for each in scene.objects if is_pictured(each)]
        sets = [scene.background_set.collection] if scene.background_set else []
        starts = {
            "the lighting": [digests.of_settings(scene, ("world",)), *(e for e in pictured if e.type == "LIGHT")],
            "the colour management": [digests.of_settings(scene, _COLOUR_MANAGEMENT)],
            "another object": [scene.collection, *sets],
            "the render settings": [digests.of_settings(scene, _RENDERING)],
        }
        starts["the lighting"] += filter(None, (digests.of_lighting(each.root) for each in avatars))
        parts |= {name: digests.follow(each, seen)[0] for name, each in starts.items()}
    if scope != "orbit":
        others = [each.root for each in avatars if each != own]
        instancers = [instancer for each in avatars if each != own for instancer in each.instancers]
        colours = [digests.cached(("colours", each.as_pointer()), partial(_shown_colours, each)) for each in others]
        photos = [judging_fingerprint.of_photo(choices.own_photo(each)) for each in others]
        parts[_OTHERS] = (
            str(checksum([colours, photos, digests.follow(others + instancers, seen)[0]])) if others else ""
        )
    return parts


def _shown_colours(root: bpy.types.Object) -> tuple[str, int]:
    has_colours = attributes.COLOUR in root.data.attributes
    return modifiers.shown(root), zlib.crc32(attributes.read(root.data, attributes.COLOUR).data) if has_colours else 0


@bpy.app.handlers.persistent
def _on_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    _watched.forget(update.id.original for update in depsgraph.updates)


@bpy.app.handlers.persistent
def _on_frame(*_: object) -> None:
    if _watched.saw_unkeyed:  # the animation has now overwritten it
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
