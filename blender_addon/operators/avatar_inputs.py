"""What a job is sent of an avatar, and of the other avatars in its shots."""

from collections.abc import Callable
from functools import partial
from typing import Any

import bpy

from ..errors import AddonError
from ..scene.avatar import ORIGINAL_SOURCE, Avatar, is_avatar
from ..scene.rendered_avatars import rendered


def avatar_inputs(
    context: bpy.types.Context, avatar: Avatar, find_again: Callable[[], Avatar], for_masking: bool = False
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays and the settings. The large source is fetched later, from the avatar that `find_again` gives."""
    original, colours = avatar.colours()
    arrays: dict[str, Any] = {"source": lambda: find_again().source(), "colours": colours, **avatar.posed(context)}
    settings = context.scene.aegis.check_settings() | avatar.front | {"references": [avatar.photo] * bool(avatar.photo)}
    if avatar.mesh.get(ORIGINAL_SOURCE):
        arrays["original_source"] = lambda: find_again().source(ORIGINAL_SOURCE)
    if avatar.original_file and not for_masking:
        settings["original"] = avatar.original_file
    elif avatar.has_original():
        arrays["original"] = original
    return arrays, settings


def other_avatars(context: bpy.types.Context, checked: Avatar) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """An entry for each other avatar that the scene renders, and the arrays of those that can be posed."""
    entries: list[dict[str, Any]] = []
    arrays: dict[str, Any] = {}
    for each in rendered(context.scene):
        name = each.root.name
        if each.root == checked.root and not each.is_instance:
            continue
        if not is_avatar(each.root):
            entries.append({"name": name, "masked": True, "problem": "It is a joined or converted copy."})
            continue
        avatar, folder = Avatar(each.root), f"other{len(entries)}"
        entry = {"name": f"An instance of {name}" if each.is_instance else name, "masked": avatar.renders_masked()}
        try:
            if each.is_instance:
                raise AddonError("Make it real, or check the rendered frames with the aegis command.")
            avatar.check_intact()
            own, settings = avatar_inputs(context, avatar, partial(_by_name, name))
        except AddonError as error:
            entries.append(entry | {"problem": str(error)})
            continue
        entries.append(entry | {"folder": folder, "settings": settings, "recipe": avatar.recipe})
        arrays |= {f"{folder}-{key}": values for key, values in own.items()}
    return entries, arrays


def _by_name(name: str) -> Avatar:
    if not is_avatar(root := bpy.context.scene.objects.get(name)):
        raise AddonError(f"{name} was renamed or deleted while AEGIS read the shots. Try again.")
    return Avatar(root)
