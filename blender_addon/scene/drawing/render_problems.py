"""What would spoil a render of the scene's avatars, in words for the artist."""

from math import degrees

import bpy

from ..avatar.avatar import Avatar, is_avatar
from ..avatar.rendered_avatars import rendered
from ..data import instances
from ..nodes import modifiers, native
from . import render_settings

BLACKENED = "With these Cycles settings the face comes out black or charred. Press Set Up Render."

_MOST_TURN = 15  # degrees


def of_scene(scene: bpy.types.Scene) -> list[str]:
    avatars = [Avatar(each.root, each.instancers) for each in rendered(scene) if is_avatar(each.root)]
    names = dict.fromkeys(each.name for each in avatars if modifiers.shown(each.root) != "MASKED")
    unmasked = [f"This render does not show the mask of {', '.join(names)}. Switch it back to Masked."] * bool(names)
    return list(dict.fromkeys(unmasked + [problem for each in avatars for problem in of_avatar(scene, each)]))


def of_avatar(scene: bpy.types.Scene, avatar: Avatar) -> list[str]:
    if native.is_used(avatar.root):
        return []
    problems = [BLACKENED] * render_settings.blackens_splats(scene)
    if avatar.instancers and scene.camera and _turn(avatar, scene.camera) > _MOST_TURN:
        fix = "Place the avatar itself instead: a linked one after Object > Library Override > Make."
        problems.append(f"{avatar.name} is turned or moved too far from its source to render cleanly. {fix}")
    return problems


def _turn(avatar: Avatar, camera: bpy.types.Object) -> float:
    """The angle between the camera's views of the instance and of its source, which is all that nodes know."""
    outer, source = instances.transform(avatar.instancers), avatar.root.matrix_world
    centre = avatar.mesh.vertices[0].co
    seen, assumed = (
        place.inverted_safe() @ camera.matrix_world.translation - centre for place in (outer @ source, source)
    )
    return max(degrees(seen.angle(assumed, 0)), degrees(outer.to_quaternion().angle))
