"""Gives an avatar the shape that a mask has found, and keeps the original one beside it until that is discarded."""

import io
import json
import zipfile

import bpy
import numpy as np

from ...client.job import Array
from ...errors import AddonError
from ..data import attributes, blob_store
from ..nodes import modifiers
from ..nodes.pose_nodes import pose_tree
from . import placement, rig
from .avatar import FILE, ORIGINAL_SOURCE, RESHAPED_VERSION, SOURCE, VERSION, Avatar, fingerprint, is_avatar
from .building import geometry_columns

_EARLIER_MESHES = "earlier_meshes"  # in FILE: the vertex count and a fingerprint of the mesh and its skin as imported


def check_rig(avatar: Avatar) -> None:
    """Refuses an avatar whose rig cannot move with it alone."""
    name = avatar.root.name
    skin, armature = avatar.skin, avatar.armature
    if modifiers.find(avatar.root, modifiers.POSE) is None:
        raise AddonError(f"{name} has lost its AEGIS Pose modifier. Import it again.")
    if avatar.file["binding"] == "none":
        return
    if skin is None or armature is None or not (skin.data.is_editable and armature.data.is_editable):
        raise AddonError(f"Reshaping moves the rig of {name}, which was deleted or is linked. Import the avatar again.")
    if skin.data.is_editmode or armature.data.is_editmode:
        raise AddonError(f"The rig of {name} is in Edit Mode. Leave it first.")
    for other in (Avatar(root) for root in bpy.data.objects if is_avatar(root) and root.users):
        shares_mesh = other.mesh == avatar.mesh
        shares_skin = bool(other.skin and other.skin.data == skin.data)
        shares_armature = bool(other.armature and other.armature.data == armature.data)
        if not (shares_mesh == shares_skin == shares_armature):
            raise AddonError(
                f"Reshaping moves the rig of {name}, and {other.root.name} shares a part of its data. "
                "Delete that copy, or make it anew with Duplicate with Rig."
            )


def set_shape(avatar: Avatar, arrays: dict[str, Array], shape: str = "") -> None:
    """Gives the avatar the shape of a mask's result or of a snapshot, which may also be the original one again.

    `shape` is the fingerprint that a snapshot had.
    """
    check_rig(avatar)
    mesh = avatar.mesh
    is_reshaped = "movement" in arrays
    meshes = [mesh, avatar.skin.data] if avatar.skin else [mesh]
    earlier_meshes = avatar.file.get(_EARLIER_MESHES) or [_signature(part) for part in meshes]
    original_source = mesh.get(ORIGINAL_SOURCE, mesh[SOURCE])
    if avatar.file["binding"] != "none":
        rig.move(avatar.armature, avatar.skin, arrays["vertex_shifts"], arrays["joint_shifts"])
        for part in filter(None, (avatar.armature, avatar.skin)):
            placement.note(part.data)
    _forget_original(avatar)
    for name, data_type, values in geometry_columns(arrays | {"means": placement.to_object(mesh, arrays["means"])}):
        avatar.write(name, data_type, values)
    if attributes.REST in mesh.attributes:  # or it would keep the owner's shape
        avatar.write(attributes.REST, "FLOAT_VECTOR", arrays["means"])
    placement.note(mesh)

    file = avatar.file | {"version": VERSION}
    file.pop("shape", None)
    if is_reshaped:
        for name, data_type, key in attributes.SHAPE:
            avatar.write(attributes.ORIGINAL_SHAPE[name], data_type, arrays[f"original_{key}"])
        avatar.write(attributes.MOVEMENT, "FLOAT", arrays["movement"])
        mesh[ORIGINAL_SOURCE] = original_source
        mesh[SOURCE] = blob_store.of_bytes(f"{mesh.name} source", arrays["source"].tobytes())
        file |= {
            "version": RESHAPED_VERSION,
            "shape": shape or fingerprint(arrays["means"]),
            _EARLIER_MESHES: earlier_meshes,
        }
    else:
        mesh[SOURCE] = original_source
    mesh[FILE] = json.dumps(file)
    _use_tree(avatar, is_reshaped)
    blob_store.remove_unused()


def snapshot(avatar: Avatar) -> dict[str, Array]:
    """The present shape, for `from_snapshot`."""
    names = {key: name for name, _, key in attributes.SHAPE}
    if avatar.shape:
        names |= {f"original_{key}": attributes.ORIGINAL_SHAPE[name] for name, _, key in attributes.SHAPE}
        names["movement"] = attributes.MOVEMENT
    arrays = {key: avatar.read(name) for key, name in names.items()}
    return arrays | {"means": avatar.by_row(placement.rest_centres(avatar.mesh))} | _rig_at_rest(avatar)


def from_snapshot(avatar: Avatar, earlier: dict[str, Array], source: Array) -> dict[str, Array]:
    """What `set_shape` takes to go back to that shape."""
    check_rig(avatar)
    present = _rig_at_rest(avatar)
    if any(name not in earlier or earlier[name].shape != values.shape for name, values in present.items()):
        raise AddonError(f"The rig of {avatar.name} was edited after that version was kept, so it no longer fits.")
    shifts = {f"{name}_shifts": earlier[name] - values for name, values in present.items()}
    return earlier | shifts | {"source": source}


def _rig_at_rest(avatar: Avatar) -> dict[str, Array]:  # (V, 3) and (J, 3)
    if avatar.skin is None or avatar.armature is None or rig.CHANNELS not in avatar.armature:
        return {}
    bones = avatar.armature.data.bones
    names = avatar.armature[rig.CHANNELS]["bones"]
    joints = np.array([bones[name].head_local for name in names if name in bones])
    return {"vertex": attributes.read(avatar.skin.data, "position"), "joint": joints}


def copies_of_originals(avatars: list[Avatar]) -> list[bpy.types.Mesh]:
    """The meshes that are as one of these avatars or its skin was before reshaping, such as a second import."""
    signatures = [signature for avatar in avatars for signature in avatar.file.get(_EARLIER_MESHES, ())]
    counts = {count for count, _ in signatures}
    # Another avatar may have the same stock skin, and one with the same face is found by its Gaussians.
    skins = {avatar.skin.data for avatar in avatars if avatar.skin}
    meshes = (mesh for mesh in bpy.data.meshes if len(mesh.vertices) in counts and mesh not in skins)
    copies = [mesh for mesh in meshes if _signature(mesh) in signatures]
    # Trimming or an applied transform changes the points, but not the stored file.
    sources = [_contents(avatar.mesh[ORIGINAL_SOURCE]) for avatar in avatars if avatar.mesh.get(ORIGINAL_SOURCE)]
    unreshaped = (mesh for mesh in bpy.data.meshes if sources and mesh.get(SOURCE) and mesh not in copies)
    return copies + [mesh for mesh in unreshaped if _contents(mesh[SOURCE]) in sources]


def _contents(source: bpy.types.Text) -> list[int]:
    """The checksums of a stored source's files."""
    with zipfile.ZipFile(io.BytesIO(blob_store.read_bytes(source).tobytes())) as archive:
        return [member.CRC for member in archive.infolist()]


def discard_originals(avatars: list[Avatar]) -> None:
    """Removes the original shapes, and the unused meshes whose source and shape keys Blender would still save."""
    meshes = {*copies_of_originals(avatars), *(mesh for mesh in bpy.data.meshes if FILE in mesh)}
    bpy.data.batch_remove([mesh for mesh in meshes if not mesh.users])
    for avatar in avatars:
        _forget_original(avatar)


def _signature(mesh: bpy.types.Mesh) -> list[int | str]:
    """The vertex count and a fingerprint of the positions."""
    return [len(mesh.vertices), fingerprint(attributes.read(mesh, "position"))]


def _forget_original(avatar: Avatar) -> None:
    mesh = avatar.mesh
    attributes.remove(mesh, *attributes.ORIGINAL_SHAPE.values(), attributes.MOVEMENT)
    if ORIGINAL_SOURCE in mesh:
        del mesh[ORIGINAL_SOURCE]
        mesh[FILE] = json.dumps({key: value for key, value in avatar.file.items() if key != _EARLIER_MESHES})


def _use_tree(avatar: Avatar, is_reshaped: bool) -> None:
    """Swaps the Pose tree of each object of this mesh. The plain tree would pass the original shape on to exporters."""
    tree = pose_tree(avatar.file["binding"], is_reshaped)
    for root in bpy.data.objects:
        pose = modifiers.find(root, modifiers.POSE) if root.data == avatar.mesh else None
        if pose:
            modifiers.replace_tree(pose, tree)
