"""What the artist has chosen for an avatar: the owner's photo, the original file and the front of the face."""

import json

import bpy

from .avatar import FRONT, Avatar


def photo(avatar: Avatar) -> str:
    """The path of the owner's photo: the avatar's own, or else the scene's. Empty if there is none."""
    return own_photo(avatar.root) or _absolute(bpy.context.scene.aegis.reference)


def own_photo(root: bpy.types.Object) -> str:
    return _path_on_object(root, "aegis_reference")


def original_file(avatar: Avatar) -> str:
    """The path of the unmasked avatar: its own, or else the scene's. Empty while the .blend has the original."""
    if avatar.has_original() and not avatar.already_masked:
        return ""
    return _path_on_object(avatar.root, "aegis_original_file") or _absolute(bpy.context.scene.aegis.original_file)


def front(avatar: Avatar) -> dict[str, list[float]]:
    """The chosen "front" and "up", in the file's axes. Empty where the backend seeks the face."""
    return json.loads(avatar.mesh.get(FRONT, "{}"))


def set_front(avatar: Avatar, directions: dict[str, list[float]]) -> None:
    avatar.mesh[FRONT] = json.dumps(directions)


def _path_on_object(root: bpy.types.Object, name: str) -> str:
    """The path in one of the object's properties. A relative one starts at the .blend in which it was set."""
    path = getattr(root, name)
    linked = root.override_library.reference if root.override_library else None
    if linked is not None and getattr(linked, name) == path:
        return _absolute(path, linked.library)
    return _absolute(path, root.library)


def _absolute(path: str, library: bpy.types.Library | None = None) -> str:
    return bpy.path.abspath(path, library=library) if path else ""
