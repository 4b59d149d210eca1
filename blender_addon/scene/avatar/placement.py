"""Keeps an avatar in its place through Apply Transform and Set Origin.

Both move a mesh's positions, and know nothing of the attributes that hold the Gaussians in the file's axes. So each
mesh keeps a note of a few of its points. Once they have all moved alike, the avatar's trees are told where the file's
axes now lie. Its rig is turned back into those axes, which its bones' keys are in.
"""

from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...client.job import Array
from ..data import attributes
from ..data.handlers import Handlers
from ..nodes import lighting, modifiers, placement_nodes
from .avatar import Avatar, is_avatar

_NOTE = "aegis_placement"  # an ID property of the avatar's mesh, its skin's mesh and its armature's data
_NOTED_POINTS = 64
_ROUNDING = 1e-4  # as a share of the points' extent


def matrix(mesh: bpy.types.Mesh) -> Array:  # (4, 4)
    """From the file's axes to the object's."""
    note = mesh.get(_NOTE)
    return np.reshape(note["matrix"].to_list(), (4, 4)) if note else np.eye(4)


def blender_matrix(mesh: bpy.types.Mesh) -> Matrix:
    """The same, to multiply with Blender's own."""
    return Matrix(matrix(mesh).tolist())


def to_object(mesh: bpy.types.Mesh, points: Array) -> Array:  # (N, 3) twice
    return _moved(points, matrix(mesh))


def to_file(mesh: bpy.types.Mesh, points: Array) -> Array:  # (N, 3) twice
    return _moved(points, np.linalg.inv(matrix(mesh)))


def rest_centres(mesh: bpy.types.Mesh) -> Array:  # (points, 3)
    """In the file's axes."""
    if attributes.REST in mesh.attributes:
        return attributes.read(mesh, attributes.REST)
    return to_file(mesh, attributes.read(mesh, "position"))


def tell_trees(root: bpy.types.Object) -> None:
    """Gives each of the avatar's modifiers the place of the file's axes."""
    columns = matrix(root.data)[:3].T
    for role in (modifiers.POSE, modifiers.RENDER, modifiers.NATIVE):
        modifier = modifiers.find(root, role)
        for name, column in zip(placement_nodes.COLUMNS, columns):
            if modifier and name in modifier.node_group.interface.items_tree:
                modifiers.set_input(modifier, name, column.tolist())


def follow(avatar: Avatar) -> None:
    """Acts on whatever has moved the avatar's data since the last call."""
    mesh = avatar.mesh
    if not (mesh.is_editable and avatar.is_known_version()) or mesh.is_editmode or mesh.override_library:
        return
    move = _new_move(mesh)
    if move is not None:
        note(mesh, move @ matrix(mesh))
        for root in (candidate for candidate in bpy.data.objects if candidate.data == mesh and candidate.is_editable):
            Avatar(root).update_trees()
            lighting.scale_smoothing(root, abs(np.linalg.det(move)) ** (1 / 3))
            tell_trees(root)
    for part in (avatar.armature, avatar.skin):
        if part and part.parent == avatar.root and part.data.is_editable and not part.data.is_editmode:
            _turn_back(part, matrix(mesh))


def note(data: bpy.types.Mesh | bpy.types.Armature, file_to_object: Array | None = None) -> None:
    """Notes the data's points as they are now."""
    file_to_object = matrix(data) if file_to_object is None else file_to_object
    data[_NOTE] = {
        "matrix": file_to_object.ravel().tolist(),
        "order": _order(data),
        "corners": _corners(data),
        "points": _points(data).ravel().tolist(),
    }


def _new_move(mesh: bpy.types.Mesh) -> Array | None:  # (4, 4)
    """The transform that has taken the noted points to their present places, if they have moved and there is one."""
    change = _change(mesh)
    if change is None:
        return None
    move = _fitted(*change)
    if move is None:
        note(mesh)  # some points were edited
    return move


def _fitted(before: Array, after: Array) -> Array | None:  # (K, 3) twice -> (4, 4)
    centre = before.mean(axis=0)
    fit = np.linalg.lstsq(np.column_stack([before - centre, np.ones(len(before))]), after - before, rcond=None)[0]
    move = np.eye(4)
    move[:3, :3] += fit[:3].T
    move[:3, 3] = fit[3] - centre @ fit[:3]
    return move if _are_alike(_moved(before, move), after) and np.linalg.matrix_rank(move) == 4 else None


def _turn_back(part: bpy.types.Object, file_to_root: Array) -> None:
    """Undoes what was applied to an armature's or a skin's data, and leaves it where it is in the world."""
    data = part.data
    change = _change(data)
    if change is None:
        return
    before, after = change
    expected = np.linalg.pinv(np.array(part.matrix_parent_inverse @ part.matrix_basis)) @ file_to_root
    # Blender drops a child's shear, and Geometry to Origin moves each part by its own centre.
    applied = expected if _are_alike(_moved(before, expected), after) else _fitted(before, after)
    if applied is not None:
        back = Matrix(np.linalg.inv(applied).tolist())
        if part.type == "MESH":
            data.transform(back, shape_keys=True)
            if data[_NOTE]["corners"] != _corners(data):  # a mirror turns the faces over
                data.flip_normals()
        else:
            data.transform(back)
        part.matrix_parent_inverse = Matrix(file_to_root.tolist())
        part.matrix_basis = Matrix()
        for child in part.children:
            of_parent = Matrix.Scale(back.median_scale, 4) if child.parent_type == "BONE" else back
            child.matrix_parent_inverse = of_parent @ child.matrix_parent_inverse
        data.update_tag()
    note(data)


def _change(data: bpy.types.Mesh | bpy.types.Armature) -> tuple[Array, Array] | None:  # (K, 3) twice
    """The noted points before and after, if they have moved. Where they are no longer the same ones, it notes anew."""
    noted = data.get(_NOTE)
    if noted is None or noted["order"] != _order(data):
        note(data)
        return None
    before = np.reshape(list(noted["points"]), (-1, 3))
    after = _points(data)
    return None if np.array_equal(before, after) else (before, after)


def _samples(mesh: bpy.types.Mesh) -> list[int]:
    count = len(mesh.vertices)
    return np.linspace(0, count - 1, min(count, _NOTED_POINTS)).astype(int).tolist()


def _points(data: Any) -> Array:  # (K, 3)
    if isinstance(data, bpy.types.Armature):
        return np.reshape([end[:] for bone in data.bones for end in (bone.head_local, bone.tail_local)], (-1, 3))
    return np.reshape([data.vertices[index].co[:] for index in _samples(data)], (-1, 3))


def _order(data: Any) -> str:
    """Tells whether the noted points are still the same ones."""
    if isinstance(data, bpy.types.Armature):
        return str(len(data.bones))
    rows = data.attributes.get(attributes.ROW)
    return str([rows.data[index].value for index in _samples(data)] if rows else len(data.vertices))


def _corners(data: Any) -> str:
    return str(data.polygons[0].vertices[:]) if getattr(data, "polygons", None) else ""


def _moved(points: Array, transform: Array) -> Array:  # (N, 3), (4, 4) -> (N, 3)
    if np.array_equal(transform, np.eye(4)):
        return points
    return (points @ transform[:3, :3].T + transform[:3, 3]).astype(points.dtype)


def _are_alike(first: Array, second: Array) -> bool:
    return bool(np.abs(first - second).max() <= _ROUNDING * np.ptp(first, axis=0).max() + 1e-6 * np.abs(first).max())


@bpy.app.handlers.persistent
def _on_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    changed = [update.id.original for update in depsgraph.updates if update.is_updated_geometry]
    objects = [block for block in changed if isinstance(block, bpy.types.Object)]
    for root in dict.fromkeys(found if is_avatar(found) else found.parent for found in objects):
        if is_avatar(root):
            follow(Avatar(root))


@bpy.app.handlers.persistent
def _on_reload(*_: object) -> None:
    for root in filter(is_avatar, bpy.data.objects):
        follow(Avatar(root))


_HANDLERS = Handlers(_on_update, None, _on_reload)


def register() -> None:
    _HANDLERS.add()


def unregister() -> None:
    _HANDLERS.remove()
