"""Makes an avatar's trim final, so that what was cut is not in the .blend."""

import json

import bmesh
import bpy
import numpy as np

from ...client.job import Array
from ..avatar import placement
from ..avatar.avatar import FILE, Avatar
from ..data import attributes
from ..nodes import modifiers


def make_final(avatar: Avatar, is_kept: Array, opacities: Array) -> None:  # (N,) bool, (kept,)
    """Takes the rows and the opacities of a source that the backend has trimmed."""
    mesh = avatar.mesh
    cut = np.flatnonzero(~is_kept[avatar.rows()]).tolist()
    editable = bmesh.new()
    editable.from_mesh(mesh)
    editable.verts.ensure_lookup_table()
    bmesh.ops.delete(editable, geom=[editable.verts[index] for index in cut], context="VERTS")
    editable.to_mesh(mesh)
    editable.free()
    attributes.write(mesh, attributes.ROW, "INT", (np.cumsum(is_kept) - 1)[avatar.rows()])
    mesh[FILE] = json.dumps(avatar.file | {"count": len(opacities)})
    avatar.write(attributes.OPACITY, "FLOAT", opacities)
    attributes.remove(mesh, attributes.REST)
    placement.note(mesh)
    for root in (candidate for candidate in bpy.data.objects if candidate.data == mesh):
        if modifier := modifiers.find(root, modifiers.CROP):
            root.modifiers.remove(modifier)
