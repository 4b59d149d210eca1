"""What a job is sent of an avatar, and of the other avatars in its shots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import bpy

from ..errors import AddonError
from ..scene.avatar import choices, crop, masks, posing
from ..scene.avatar.avatar import ORIGINAL_SOURCE, Avatar, is_avatar
from ..scene.avatar.rendered_avatars import Rendered, rendered
from ..scene.verdicts import judges


def avatar_inputs(
    context: bpy.types.Context,
    avatar: Avatar,
    find_again: Callable[[], Avatar],
    for_masking: bool = False,
    is_posed: bool = True,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arrays and the settings. The large source is fetched later, from the avatar that `find_again` gives."""
    original, colours = avatar.colours()
    pose = posing.gaussians(context, avatar) if is_posed else {}
    arrays: dict[str, Any] = {"source": lambda: find_again().source(), "colours": colours, **pose}
    arrays |= crop.trim_arrays(avatar)
    if avatar.mesh.get(ORIGINAL_SOURCE):
        arrays["original_source"] = lambda: find_again().source(ORIGINAL_SOURCE)

    settings = context.scene.aegis.check_settings() | choices.front(avatar)
    settings["earlier_judges"] = judges.remembered(avatar)
    photo = choices.photo(avatar)
    settings["references"] = [photo] if photo else []
    original_file = choices.original_file(avatar)
    if original_file and not for_masking:
        settings["original"] = original_file
    elif avatar.has_original():
        arrays["original"] = original
    return arrays, settings


@dataclass
class OtherAvatars:
    entries: list[dict[str, Any]] = field(default_factory=list)  # one for each, as the job takes it
    arrays: dict[str, Any] = field(default_factory=dict)
    finders: dict[str, Callable[[], Avatar]] = field(default_factory=dict)  # of the posed ones, by their subfolders

    def add(
        self, context: bpy.types.Context, avatar: Avatar, name: str, is_posed: bool, more_judges: Sequence[str] = ()
    ) -> None:
        avatar.check_intact()
        find_again = partial(_find_by_key, avatar.key, name)
        arrays, settings = avatar_inputs(context, avatar, find_again, is_posed=is_posed)
        settings["earlier_judges"] = list(dict.fromkeys([*settings["earlier_judges"], *more_judges]))
        if masks.is_consenting(avatar):
            settings["references"] = []  # the scene's photo is of someone else
        folder = f"other{len(self.entries)}"
        sent = {"folder": folder, "settings": settings, "recipe": masks.recipe(avatar)}
        self.entries.append(_entry(avatar, name) | sent)
        self.arrays |= {f"{folder}-{key}": values for key, values in arrays.items()}
        if is_posed:
            self.finders[folder] = find_again


def other_avatars(context: bpy.types.Context, checked: Avatar, in_shots: bool) -> OtherAvatars:
    """The avatars that the scene renders besides the checked one. For an edit, their poses do not matter."""
    others = OtherAvatars()
    for found in rendered(context.scene):
        if found == Rendered(checked.root, checked.instancers):
            continue
        if not is_avatar(found.root):
            problem = "It is a joined or converted copy."
            others.entries.append({"name": found.root.name, "masked": True, "consenting": False, "problem": problem})
            continue
        avatar = Avatar(found.root, found.instancers)
        name = f"An instance of {avatar.name}" if found.is_scattered else avatar.name
        is_posed = in_shots and not masks.is_consenting(avatar)
        try:
            if is_posed:
                if found.is_scattered:
                    raise AddonError("Make it real, or instance its collection with an empty.")
                avatar.check_intact()
                posing.matrix_world(context, avatar)  # raises if the avatar is disabled
            # Those that have judged the checked avatar's shots have judged this one in them.
            others.add(context, avatar, name, is_posed, judges.remembered(checked))
        except AddonError as error:
            others.entries.append(_entry(avatar, name) | {"problem": str(error)})
    return others


def _entry(avatar: Avatar, name: str) -> dict[str, Any]:
    return {"name": name, "masked": masks.renders_masked(avatar), "consenting": masks.is_consenting(avatar)}


def _find_by_key(key: tuple[int, ...], name: str) -> Avatar:
    avatar = Avatar.with_key(key)
    if avatar is None:
        raise AddonError(f"{name} was deleted while AEGIS read the shots. Try again.")
    return avatar
