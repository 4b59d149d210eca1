"""Removes what could name an avatar's owner from a .blend: paths, and the names that came from them."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath, PureWindowsPath

import bpy

from ...client.job import Array
from ..avatar import choices, clips, rig
from ..avatar.avatar import ALIAS, FILE, SOURCE, Avatar
from ..data import blob_store
from ..data.renaming import name_of, rename

# The datablocks that artists name after what they hold.
_KINDS = (
    *("objects", "meshes", "armatures", "actions", "shape_keys", "collections", "scenes", "texts", "cameras"),
    *("lights", "curves", "materials", "node_groups", "images", "sounds", "movieclips", "worlds"),
)
# Files are often called so, and other datablocks too.
_COMMON_NAME = re.compile(
    r"(avatar|head|face|scan|splats?|masked|offset|point.?cloud|camera|scene|aegis|.{,2})\d*", re.I
)
_PATHS_OF_SETTINGS = ("reference", "original_file")
_PATHS_OF_OBJECTS = ("aegis_reference", "aegis_original_file")


@dataclass(frozen=True)
class NeutralAvatar:
    """What the backend gives an avatar in place of its names."""

    alias: str
    source: Array  # (bytes,) uint8
    # Of a rig that comes with the file, in the file's order.
    bones: Sequence[str]
    shapes: Sequence[str]
    clips: Sequence[str]


class OldNames:
    """The words by which the file knows an avatar. They are found in any spelling, as in JaneDoe or jane_doe."""

    def __init__(self, avatar: Avatar) -> None:
        self._photo = choices.photo(avatar)
        files = [*avatar.file["inputs"][:1], self._photo]
        names = [avatar.root.name, avatar.mesh.name, *(PureWindowsPath(path).name for path in files if path)]
        spellings = set()
        for name in (name.partition(".")[0] for name in names):
            words = re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]", name)
            if words and not _COMMON_NAME.fullmatch(name):
                spellings.add(r"[\W_]*".join(map(re.escape, words)))
        either = "|".join(sorted(spellings, key=len, reverse=True)) or "(?!)"
        self._pattern = re.compile(rf"(?<![a-z])(?i:{either})(?![a-z])")

    def are_in(self, text: str) -> bool:
        return bool(self._pattern.search(text))

    def replaced(self, text: str, alias: str) -> str:
        return self._pattern.sub(alias, text)

    def is_photo(self, image: bpy.types.Image) -> bool:
        return bool(self._photo) and PurePath(bpy.path.abspath(image.filepath)) == PurePath(self._photo)


def has_paths(avatar: Avatar) -> bool:
    return bool(avatar.file["inputs"]) or any(getattr(avatar.root, name) for name in _PATHS_OF_OBJECTS)


def remove_names(avatar: Avatar, old: OldNames, neutral: NeutralAvatar) -> None:
    """Gives the avatar's alias to all its parts, and to whatever the artist has named after it."""
    alias = neutral.alias
    mesh = avatar.mesh
    mesh[ALIAS] = alias
    mesh[FILE] = json.dumps(avatar.file | {"inputs": []})
    mesh[SOURCE] = blob_store.of_bytes("source", neutral.source.tobytes())
    blob_store.remove_unused()
    bpy.data.batch_remove([image for image in bpy.data.images if not image.library and old.is_photo(image)])
    parts = {avatar.root: alias, mesh: alias, mesh[SOURCE]: f".{alias} source"}
    if avatar.skin and avatar.armature and rig.CHANNELS in avatar.armature:
        parts |= dict.fromkeys((avatar.skin, avatar.skin.data), f"{alias} Skin")
        parts |= dict.fromkeys((avatar.armature, avatar.armature.data), f"{alias} Armature")
        rig.rename_channels(avatar.armature, avatar.skin, neutral.bones, neutral.shapes, clips.actions(avatar.armature))
        clips.rename_all_but(avatar.armature, avatar.skin, neutral.clips)
    for named in _named_by_artists():
        if named not in parts and old.are_in(name_of(named)):
            rename(named, old.replaced(name_of(named), alias))
    for part, name in parts.items():
        if not (part.library or part.name.startswith(name)):
            rename(part, name)


def remove_paths(old_names: Sequence[OldNames]) -> None:
    """Of the photos and the originals, and those that Blender remembers of its dialogs."""
    for root in bpy.data.objects:
        for name in _PATHS_OF_OBJECTS if root.is_editable else ():
            _clear(root, name)
    for scene in bpy.data.scenes:
        for name in _PATHS_OF_SETTINGS:
            _clear(scene.aegis, name)
        if any(old.are_in(scene.aegis.footage) for old in old_names):
            _clear(scene.aegis, "footage")
    for screen in bpy.data.screens:
        for space in (space for area in screen.areas for space in area.spaces):
            if space.type == "FILE_BROWSER" and space.params and space.browse_mode == "FILES":
                space.params.directory = b"//"
                space.params.filename = ""


def paths_that_remain(old: OldNames) -> list[str]:
    """Those that hold the name, and that the scene needs."""
    paths = [*bpy.utils.blend_paths(), *(scene.render.filepath for scene in bpy.data.scenes)]
    return [path for path in dict.fromkeys(paths) if old.are_in(path)]


def _clear(owner: bpy.types.bpy_struct, name: str) -> None:
    if owner.is_property_set(name):
        setattr(owner, name, "")  # which updates an override
        owner.property_unset(name)


def _named_by_artists() -> Iterator[bpy.types.bpy_struct]:
    for kind in _KINDS:
        yield from [block for block in getattr(bpy.data, kind) if not block.library]
    for action in bpy.data.actions:
        yield from () if action.library else getattr(action, "slots", ())
    for scene in bpy.data.scenes:
        yield from () if scene.library else (*scene.timeline_markers, *scene.view_layers)
