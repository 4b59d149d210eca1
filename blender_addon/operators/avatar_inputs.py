"""What a job is sent of an avatar, and of the other avatars in its shots."""

from collections.abc import Callable
from functools import partial
from typing import Any

import bpy

from ..errors import AddonError
from ..scene.avatar import choices, masks, posing
from ..scene.avatar.avatar import ORIGINAL_SOURCE, Avatar, is_avatar
from ..scene.avatar.rendered_avatars import Rendered, rendered


def avatar_inputs(
    context: bpy.types.Context, avatar: Avatar, find_again: Callable[[], Avatar], for_masking: bool = False
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays and the settings. The large source is fetched later, from the avatar that `find_again` gives."""
    original, colours = avatar.colours()
    arrays: dict[str, Any] = {
        "source": lambda: find_again().source(),
        "colours": colours,
        **posing.gaussians(context, avatar),
    }
    settings = (
        context.scene.aegis.check_settings()
        | choices.front(avatar)
        | {"references": [choices.photo(avatar)] * bool(choices.photo(avatar))}
    )
    if avatar.mesh.get(ORIGINAL_SOURCE):
        arrays["original_source"] = lambda: find_again().source(ORIGINAL_SOURCE)
    if choices.original_file(avatar) and not for_masking:
        settings["original"] = choices.original_file(avatar)
    elif avatar.has_original():
        arrays["original"] = original
    return arrays, settings


def other_avatars(
    context: bpy.types.Context, checked: Avatar
) -> tuple[list[dict[str, Any]], dict[str, Any], dict[str, Callable[[], Avatar]]]:
    """An entry for each other avatar that the scene renders. For those that can be posed, also their arrays, and what
    finds them again by their folder."""
    entries: list[dict[str, Any]] = []
    arrays: dict[str, Any] = {}
    finders: dict[str, Callable[[], Avatar]] = {}
    for each in rendered(context.scene):
        if each == Rendered(checked.root, checked.instancers):
            continue
        if not is_avatar(each.root):
            entries.append({"name": each.root.name, "masked": True, "problem": "It is a joined or converted copy."})
            continue
        avatar, folder = Avatar(each.root, each.instancers), f"other{len(entries)}"
        name = f"An instance of {avatar.name}" if each.is_scattered else avatar.name
        entry, find = {"name": name, "masked": masks.renders_masked(avatar)}, partial(_by_key, avatar.key, name)
        try:
            if each.is_scattered:
                raise AddonError("Make it real, or instance its collection with an empty.")
            avatar.check_intact()
            posing.matrix_world(context, avatar)
            own, settings = avatar_inputs(context, avatar, find)
        except AddonError as error:
            entries.append(entry | {"problem": str(error)})
            continue
        entries.append(entry | {"folder": folder, "settings": settings, "recipe": masks.recipe(avatar)})
        arrays |= {f"{folder}-{key}": values for key, values in own.items()}
        finders[folder] = find
    return entries, arrays, finders


def _by_key(key: tuple[int, ...], name: str) -> Avatar:
    if (avatar := Avatar.with_key(key)) is None:
        raise AddonError(f"{name} was deleted while AEGIS read the shots. Try again.")
    return avatar
