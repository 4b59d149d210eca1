"""A rig as ordinary Blender data: an armature, and a skin mesh with shape keys."""

import bpy
import numpy as np

from ..client.job import Array, Result
from . import objects
from .pose_nodes import PROBE_LENGTH

CORRECTIVE_PREFIX = "corrective_"
CHANNELS = "aegis_channels"  # an ID property of the armature

_BONE_LENGTH = 0.12  # as a share of the rig's height
_WIDEST_RANGE = 10.0  # of a shape key

# The entries of (R - I), row by row, from a unit quaternion.
_CORRECTIVE_EXPRESSIONS = (
    "-2*(y*y + z*z)",
    "2*(x*y - w*z)",
    "2*(x*z + w*y)",
    "2*(x*y + w*z)",
    "-2*(x*x + z*z)",
    "2*(y*z - w*x)",
    "2*(x*z - w*y)",
    "2*(y*z + w*x)",
    "-2*(x*x + y*y)",
)


def add(context: bpy.types.Context, data: Result, probes: bool) -> tuple[bpy.types.Object, bpy.types.Object]:
    """The armature and the skin. With `probes`, the skin gets the loose vertices that vertex binding reads."""
    armature, bones = _add_armature(context, data)
    vertices, weights, joints = data.arrays["vertices"], data.arrays["weights"], data.arrays["joints"]
    if probes:
        steps = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]]) * PROBE_LENGTH
        vertices = np.concatenate([vertices, (joints[:, None] + steps).reshape(-1, 3)])
        weights = np.concatenate([weights, np.eye(len(joints)).repeat(3, axis=0)])

    mesh = bpy.data.meshes.new(f"{data.info['name']} Skin")
    mesh.from_pydata(vertices.tolist(), [], data.arrays["triangles"].tolist())
    skin = objects.add(context, mesh.name, mesh)
    for bone, column in zip(bones, weights.T):
        group = skin.vertex_groups.new(name=bone)
        for vertex in np.flatnonzero(column).tolist():
            group.add([vertex], column[vertex], "REPLACE")
    skin.modifiers.new("Armature", "ARMATURE").object = armature

    skin.shape_key_add(name="Basis")
    # FLAME's expressions are principal components; LAM's shapes run from 0 to 1.
    signed = len(data.arrays["correctives"]) > 0
    shapes = [
        _add_shape(skin, *named, vertices, signed) for named in zip(data.info["shape_names"], data.arrays["shapes"])
    ]
    for number, displacement in enumerate(data.arrays["correctives"]):
        bone, entry = bones[1 + number // 9], number % 9
        key = _add_shape(skin, f"{CORRECTIVE_PREFIX}{bone}_{entry}", displacement, vertices, signed=True)
        _drive_by_bone(key, _CORRECTIVE_EXPRESSIONS[entry], armature, bone)
    # Blender sorts bones by hierarchy and may shorten names, so later clips need the file's order.
    armature[CHANNELS] = {"bones": bones, "shapes": [key.name for key in shapes]}
    return armature, skin


def _add_armature(context: bpy.types.Context, data: Result) -> tuple[bpy.types.Object, list[str]]:
    skeleton = bpy.data.armatures.new(f"{data.info['name']} Armature")
    armature = objects.add(context, skeleton.name, skeleton)
    armature.show_in_front = True
    length = _BONE_LENGTH * np.ptp(data.arrays["vertices"][:, 1])
    objects.select(context, armature)
    bpy.ops.object.mode_set(mode="EDIT")
    try:
        bones: list[bpy.types.EditBone] = []
        for name, joint, parent in zip(data.info["joint_names"], data.arrays["joints"], data.arrays["parents"]):
            bone = skeleton.edit_bones.new(name)
            # A bone along +Y has the file's own axes, so the file's rotations apply as they are.
            bone.head, bone.tail = joint, joint + np.array([0, length, 0])
            bone.parent = bones[parent] if parent >= 0 else None
            bones.append(bone)
        return armature, [bone.name for bone in bones]
    finally:
        bpy.ops.object.mode_set(mode="OBJECT")


def _add_shape(
    skin: bpy.types.Object, name: str, displacement: Array, vertices: Array, signed: bool
) -> bpy.types.ShapeKey:
    key = skin.shape_key_add(name=name, from_mix=False)
    moved = vertices.astype(np.float32)
    moved[: len(displacement)] += displacement
    key.points.foreach_set("co", moved.ravel())
    key.value = 0
    if signed:
        key.slider_min, key.slider_max = -_WIDEST_RANGE, _WIDEST_RANGE
    return key


def _drive_by_bone(key: bpy.types.ShapeKey, expression: str, armature: bpy.types.Object, bone: str) -> None:
    curve = key.driver_add("value")
    curve.keyframe_points.clear()  # the default keys would snap values near 0 and 1
    for component in "wxyz":
        variable = curve.driver.variables.new()
        variable.name, variable.type = component, "TRANSFORMS"
        target = variable.targets[0]
        target.id, target.bone_target, target.transform_space = armature, bone, "LOCAL_SPACE"
        target.transform_type, target.rotation_mode = f"ROT_{component.upper()}", "QUATERNION"
    curve.driver.expression = expression
