"""Removes what could name or picture an avatar's owner from a .blend, and finds what is left."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass

import bpy

from ...client.job import Array
from ..avatar import choices, clips, rig
from ..avatar.avatar import ALIAS, FILE, SOURCE, Avatar
from ..data import blob_store
from ..data.renaming import rename
from . import texts
from .old_names import OldNames

_PATHS_OF_SETTINGS = ("reference", "original_file")
_PATHS_OF_OBJECTS = ("aegis_reference", "aegis_original_file")
_MOST_LISTED = 5


@dataclass(frozen=True)
class NeutralAvatar:
    """What the backend gives an avatar in place of its names."""

    alias: str
    source: Array  # (bytes,) uint8
    # Of a rig that comes with the file, in the file's order.
    bones: Sequence[str]
    shapes: Sequence[str]
    clips: Sequence[str]
    # What the key has under the alias, which may be from an earlier Discard.
    former_name: str
    former_files: Sequence[str]


def old_names_of(avatar: Avatar, neutral: NeutralAvatar) -> OldNames:
    names = [name for name in (avatar.root.name, avatar.mesh.name, neutral.former_name) if neutral.alias not in name]
    files = [
        *avatar.file["inputs"][:1],
        *neutral.former_files[:1],
        choices.photo(avatar),
        choices.original_file(avatar),
    ]
    return OldNames(names, files)


def rename_parts(avatar: Avatar, neutral: NeutralAvatar) -> None:
    """Gives the alias to the avatar's own objects and data, and removes its photo."""
    alias = neutral.alias
    mesh = avatar.mesh
    mesh[ALIAS] = alias
    mesh[FILE] = json.dumps(avatar.file | {"inputs": []})
    mesh[SOURCE] = blob_store.of_bytes("source", neutral.source.tobytes())
    blob_store.remove_unused()
    bpy.data.batch_remove([image for image in bpy.data.images if _is_file(image, choices.photo(avatar))])
    parts = {avatar.root: alias, mesh: alias, mesh[SOURCE]: f".{alias} source"}
    if avatar.skin and avatar.armature and rig.CHANNELS in avatar.armature:
        parts |= dict.fromkeys((avatar.skin, avatar.skin.data), f"{alias} Skin")
        parts |= dict.fromkeys((avatar.armature, avatar.armature.data), f"{alias} Armature")
        rig.rename_channels(avatar.armature, avatar.skin, neutral.bones, neutral.shapes, clips.actions(avatar.armature))
        clips.rename_all_but(avatar.armature, avatar.skin, neutral.clips)
    for part, name in parts.items():
        if not (part.library or part.name.startswith(name)):
            rename(part, name)


def replace_names(aliases: Sequence[tuple[OldNames, str]]) -> None:
    """Clears the paths of the photos and the originals, and puts each alias wherever its old names stand."""
    for root in bpy.data.objects:
        for name in _PATHS_OF_OBJECTS if root.is_editable else ():
            _clear(root, name)
    for scene in bpy.data.scenes:
        for name in _PATHS_OF_SETTINGS:
            _clear(scene.aegis, name)
        if any(old.may_be_in(scene.aegis.footage) for old, _ in aliases):
            _clear(scene.aegis, "footage")
    for space in (space for screen in bpy.data.screens for area in screen.areas for space in area.spaces):
        if space.type == "FILE_BROWSER" and space.params and space.browse_mode == "FILES":
            space.params.directory = b"//"
            space.params.filename = ""

    def replaced(text: str, is_name: bool) -> str:
        for old, alias in aliases:
            text = old.replaced(text, alias, is_name)
        return text

    texts.replace_everywhere(replaced)


def remarks_on_what_is_left(avatars: Sequence[Avatar], old_names: Sequence[OldNames]) -> list[str]:
    """What only the artist can judge or change."""
    remarks = []
    try:
        saved = texts.saved_texts()
    except RuntimeError as error:
        saved = set()
        remarks.append(f"The file could not be searched for the old names. {error} Press Discard again.")
    if found := sorted(text for text in saved if any(old.may_be_in(text) for old in old_names)):
        remarks.append(f"An old name may still stand in {_listed(found)}. Change that, and press Discard again.")
    pictures = [*(image for image in bpy.data.images if image.type == "IMAGE"), *bpy.data.movieclips, *bpy.data.sounds]
    if pictures:
        remarks.append(f"Make sure that the owner is not seen or heard in {_listed([it.name for it in pictures])}.")
    own_rigs = {avatar.armature for avatar in avatars}
    rigs = [
        found.name
        for found in bpy.data.objects
        if rig.CHANNELS in found and not found.library and found not in own_rigs
    ]
    if rigs:
        remarks.append(f"A rig without its avatar may have an owner's name and shape: {_listed(rigs)}.")
    return remarks


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(f'"{name[:100]}"' for name in names[:_MOST_LISTED]) + more


def _is_file(image: bpy.types.Image, path: str) -> bool:
    if image.library or not (path and image.filepath):
        return False
    return os.path.realpath(bpy.path.abspath(image.filepath)) == os.path.realpath(path)


def _clear(owner: bpy.types.bpy_struct, name: str) -> None:
    if owner.is_property_set(name):
        setattr(owner, name, "")  # which updates an override
        owner.property_unset(name)
