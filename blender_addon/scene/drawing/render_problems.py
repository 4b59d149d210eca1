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
    avatars = [Avatar(found.root, found.instancers) for found in rendered(scene) if is_avatar(found.root)]
    unmasked = dict.fromkeys(avatar.name for avatar in avatars if modifiers.shown(avatar.root) != "MASKED")
    problems = []
    if unmasked:
        problems.append(f"This render does not show the mask of {', '.join(unmasked)}. Switch it back to Masked.")
    for avatar in avatars:
        problems += of_avatar(scene, avatar)
    return list(dict.fromkeys(problems))


def of_avatar(scene: bpy.types.Scene, avatar: Avatar) -> list[str]:
    if native.is_used(avatar.root):
        return []
    problems = [BLACKENED] if render_settings.blackens_splats(scene) else []
    if avatar.instancers and scene.camera and _turn(avatar, scene.camera) > _MOST_TURN:
        fix = "Place the avatar itself instead: a linked one after Object > Library Override > Make."
        problems.append(f"{avatar.name} is turned or moved too far from its source to render cleanly. {fix}")
    return problems


def _turn(avatar: Avatar, camera: bpy.types.Object) -> float:
    """The angle between the camera's views of the instance and of its source, which is all that nodes know."""
    instancing = instances.transform(avatar.instancers)
    source = avatar.root.matrix_world
    eye = camera.matrix_world.translation
    point = avatar.mesh.vertices[0].co
    seen_from = (instancing @ source).inverted_safe() @ eye - point
    assumed_from = source.inverted_safe() @ eye - point
    return degrees(max(seen_from.angle(assumed_from, 0), instancing.to_quaternion().angle))
