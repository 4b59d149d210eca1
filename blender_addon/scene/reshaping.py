"""Gives an avatar the shape that a mask has found, and keeps the original one beside it until that is discarded."""

import json

import bpy
import numpy as np

from ..client.job import Result
from ..errors import AddonError
from . import attributes, modifiers, rig
from .avatar import FILE, ORIGINAL_SOURCE, RESHAPED_VERSION, SOURCE, VERSION, Avatar, fingerprint, is_avatar
from .building import geometry_columns, source_holder
from .pose_nodes import pose_tree


def check_rig(avatar: Avatar) -> None:
    """Refuses an avatar whose rig cannot move with it alone."""
    name, skin, armature = avatar.root.name, avatar.skin, avatar.armature
    if modifiers.find(avatar.root, modifiers.POSE) is None:
        raise AddonError(f"{name} has lost its AEGIS Pose modifier. Import it again.")
    if avatar.file["binding"] == "none":
        return
    if skin is None or armature is None or not (skin.data.is_editable and armature.data.is_editable):
        raise AddonError(f"Reshaping moves the rig of {name}, which was deleted or is linked. Import the avatar again.")
    if skin.data.is_editmode or armature.data.is_editmode:
        raise AddonError(f"The rig of {name} is in Edit Mode. Leave it first.")
    for other in (Avatar(root) for root in bpy.data.objects if is_avatar(root) and root.users):
        parts = ((other.skin, skin), (other.armature, armature))
        if {bool(theirs and theirs.data == own.data) for theirs, own in parts} != {other.mesh == avatar.mesh}:
            raise AddonError(
                f"Reshaping moves the rig of {name}, and {other.root.name} shares a part of its data. "
                "Delete that copy, or make it anew with Duplicate with Rig."
            )


def set_shape(avatar: Avatar, result: Result) -> None:
    """From a mask's result, whose shape may also be the original one again."""
    check_rig(avatar)
    mesh, arrays, is_reshaped = avatar.mesh, result.arrays, "movement" in result.arrays
    if avatar.file["binding"] != "none":
        rig.move(avatar.armature, avatar.skin, arrays["vertex_shifts"], arrays["joint_shifts"])
    columns = geometry_columns(arrays)
    earlier, original = mesh[SOURCE], mesh.get(ORIGINAL_SOURCE, mesh[SOURCE])
    file = {key: value for key, value in avatar.file.items() if key != "shape"} | {"version": VERSION}
    _forget_original(avatar)
    if is_reshaped:
        columns += [
            (attributes.ORIGINAL_SHAPE[name], kind, arrays[f"original_{key}"]) for name, kind, key in attributes.SHAPE
        ]
        columns.append((attributes.MOVEMENT, "FLOAT", arrays["movement"]))
        mesh[ORIGINAL_SOURCE] = original
        file |= {"version": RESHAPED_VERSION, "shape": fingerprint(arrays["means"])}
    for column in columns:
        attributes.write(mesh, *column)
    mesh[SOURCE] = source_holder(mesh.name, arrays["source"].tobytes()) if is_reshaped else original
    mesh[FILE] = json.dumps(file)
    _use_tree(avatar, is_reshaped)
    _remove_if_unused(earlier)


def discard_original(avatar: Avatar) -> None:
    if original := avatar.mesh.get(ORIGINAL_SOURCE):
        _forget_original(avatar)
        _use_tree(avatar, has_original_shape=False)
        _remove_if_unused(original)


def in_original_shape(avatars: list[Avatar]) -> list[str]:
    """The names of those that still have a shape which another of them hides."""
    hidden = [each.source(ORIGINAL_SOURCE) for each in avatars if each.mesh.get(ORIGINAL_SOURCE)]
    sources = ((each.root.name, each.source()) for each in avatars if hidden and each.mesh.get(SOURCE))
    return [name for name, source in sources if any(np.array_equal(source, each) for each in hidden)]


def _forget_original(avatar: Avatar) -> None:
    mesh = avatar.mesh
    for name in (*attributes.ORIGINAL_SHAPE.values(), attributes.MOVEMENT):
        if name in mesh.attributes:
            mesh.attributes.remove(mesh.attributes[name])
    if ORIGINAL_SOURCE in mesh:
        del mesh[ORIGINAL_SOURCE]


def _use_tree(avatar: Avatar, has_original_shape: bool) -> None:
    """For every object of this mesh. The plain tree would pass the original shape on to exporters."""
    tree = pose_tree(avatar.file["binding"], has_original_shape)
    for root in bpy.data.objects:
        if root.data == avatar.mesh and (pose := modifiers.find(root, modifiers.POSE)):
            modifiers.replace_tree(pose, tree)


def _remove_if_unused(holder: bpy.types.Text) -> None:
    """A text that an editor has shown counts as used, and would be saved."""
    if not any(mesh.get(key) == holder for mesh in bpy.data.meshes if mesh.users for key in (SOURCE, ORIGINAL_SOURCE)):
        bpy.data.texts.remove(holder)
