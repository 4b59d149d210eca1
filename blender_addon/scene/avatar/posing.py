"""Evaluates an avatar's pose and its place in the world, in the current frame."""

import bpy
from mathutils import Matrix

from ...client.job import Array
from ...errors import AddonError
from ..data import attributes, instances
from ..nodes import native
from . import placement
from .avatar import Avatar

_POSED_ATTRIBUTES = {"means": "position", "quats": attributes.ROTATION, "scales": attributes.SCALE}


def gaussians(context: bpy.types.Context, avatar: Avatar) -> dict[str, Array]:
    """Means (N, 3), quats (N, 4) and scales (N, 3) as Blender evaluates them, in the file's axes."""
    with native.suspended(avatar.root):
        mesh = avatar.root.evaluated_get(context.evaluated_depsgraph_get()).data
        if attributes.RGB not in mesh.attributes or len(mesh.vertices) != len(avatar.mesh.vertices):
            raise AddonError(
                f"{avatar.root.name} does not evaluate to its Gaussians. Enable it and its AEGIS Pose modifier in "
                "the viewport, and turn off modifiers that add or remove points."
            )
        pose = {key: attributes.read(mesh, name) for key, name in _POSED_ATTRIBUTES.items()}
        pose["means"] = placement.to_file(avatar.mesh, pose["means"])
        pose = {key: avatar.by_row(values) for key, values in pose.items()}
        if attributes.SHOWS_ORIGINAL in mesh.attributes:
            pose["shows_original"] = attributes.read(mesh, attributes.SHOWS_ORIGINAL)[:1]
        return pose


def matrix_world(context: bpy.types.Context, avatar: Avatar) -> Matrix:
    """From the file's axes to the world, through the objects that instance the avatar."""
    depsgraph = context.evaluated_depsgraph_get()
    instancers = avatar.instancers
    # Blender may still evaluate what is disabled inside an instance, but does not promise to keep it current.
    is_disabled = bool(instancers) and any(part.hide_viewport for part in (*instancers, avatar.root))
    if is_disabled or not all(instancer.evaluated_get(depsgraph).is_evaluated for instancer in instancers):
        raise AddonError(f"{avatar.name} is disabled in the viewport, so it cannot be posed. Enable it.")
    to_world = instances.transform(instancers, depsgraph) @ avatar.root.evaluated_get(depsgraph).matrix_world
    return to_world @ placement.blender_matrix(avatar.mesh)
