"""A rig as ordinary Blender data: an armature, and a skin mesh with shape keys."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import bpy
import numpy as np
from mathutils import Vector

from ...client.job import Array, Result
from ...client.steps import Steps
from ...errors import AddonError
from ..data import attributes, objects
from ..data.animation import all_curves
from ..data.renaming import rename
from ..nodes.pose_nodes import PROBE_LENGTH

CORRECTIVE_PREFIX = "corrective_"
CHANNELS = "aegis_channels"  # an ID property of the armature

_BONE_LENGTH = 0.12  # as a share of the rig's height
_WIDEST_RANGE = 10.0  # of a shape key
_WEIGHTS_PER_STEP = 5000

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


def build(data: Result, probes: bool) -> Steps[tuple[bpy.types.Object, bpy.types.Object]]:
    """The armature and the skin, in no scene yet. `probes` are the skin's loose vertices that vertex binding reads."""
    armature, bones = _build_armature(bpy.context, data)
    yield None
    vertices = data.arrays["vertices"]  # (V, 3)
    weights = data.arrays["weights"]  # (V, J)
    joints = data.arrays["joints"]  # (J, 3)
    if probes:
        steps = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]]) * PROBE_LENGTH
        vertices = np.concatenate([vertices, (joints[:, None] + steps).reshape(-1, 3)])
        weights = np.concatenate([weights, np.eye(len(joints)).repeat(3, axis=0)])

    mesh = bpy.data.meshes.new(f"{data.info['name']} Skin")
    _fill(mesh, vertices, data.arrays["triangles"])
    skin = bpy.data.objects.new(mesh.name, mesh)
    for bone, column in zip(bones, weights.T):
        group = skin.vertex_groups.new(name=bone)
        weighted = np.flatnonzero(column)
        for chunk in np.array_split(weighted, len(weighted) // _WEIGHTS_PER_STEP + 1):
            yield None
            for vertex, weight in zip(chunk.tolist(), column[chunk].tolist()):
                group.add([vertex], weight, "REPLACE")
    skin.modifiers.new("Armature", "ARMATURE").object = armature

    skin.shape_key_add(name="Basis")
    # FLAME's expressions are principal components; LAM's shapes run from 0 to 1.
    signed = bool(data.info["slider_names"])
    sliders = add_sliders(skin, data)
    yield None
    shapes = []
    for name, displacement in zip(data.info["shape_names"], data.arrays["shapes"]):
        shapes.append(_add_shape(skin, name, displacement, vertices, signed).name)
        yield None
    for number, displacement in enumerate(data.arrays["correctives"]):
        joint, entry = divmod(number, len(_CORRECTIVE_EXPRESSIONS))
        bone = bones[1 + joint]  # the root has no correctives
        key = _add_shape(skin, f"{CORRECTIVE_PREFIX}{bone}_{entry}", displacement, vertices, signed=True)
        _drive_by_bone(key, _CORRECTIVE_EXPRESSIONS[entry], armature, bone)
        yield None
    # Blender sorts bones by hierarchy and may shorten names, so later clips need the file's order.
    armature[CHANNELS] = {"bones": bones, "shapes": shapes, "sliders": sliders}
    return armature, skin


def add_sliders(skin: bpy.types.Object, data: Result) -> list[str]:
    """Adds a FLAME rig's named shapes, and returns their names."""
    vertices = attributes.read(skin.data, "position")
    shapes = zip(data.info["slider_names"], data.arrays["sliders"])
    return [_add_shape(skin, name, displacement, vertices, signed=False).name for name, displacement in shapes]


def is_flame(armature: bpy.types.Object) -> bool:
    """Whether the rig's own shapes are FLAME's expressions."""
    shapes = armature[CHANNELS]["shapes"] if CHANNELS in armature else ()
    return bool(len(shapes)) and all(re.fullmatch(r"expr(ession_)?\d+", name) for name in shapes)


def slider_names(armature: bpy.types.Object) -> list[str]:
    return list(armature[CHANNELS].get("sliders", ())) if CHANNELS in armature else []


def move(armature: bpy.types.Object, skin: bpy.types.Object, vertex_shifts: Array, joint_shifts: Array) -> None:
    """Moves the skin (V, 3) with all its shape keys, and the joints (J, 3), at rest."""
    mesh = skin.data
    bones = armature[CHANNELS]["bones"]
    if len(mesh.vertices) < len(vertex_shifts) or any(name not in armature.data.bones for name in bones):
        raise AddonError(f"{skin.name} has lost vertices, or bones were renamed or deleted. Import the avatar again.")
    shape_keys = mesh.shape_keys.key_blocks if mesh.shape_keys else ()
    for points in (mesh.vertices, *(key.points for key in shape_keys)):
        positions = np.empty((len(points), 3), np.float32)
        points.foreach_get("co", positions.ravel())
        positions[: len(vertex_shifts)] += vertex_shifts
        points.foreach_set("co", positions.ravel())
    mesh.update()
    if joint_shifts.any():
        proxy = bpy.data.objects.new(armature.name, armature.data)  # the artist may have hidden the real one
        with _editing(bpy.context, proxy):
            for name, shift in zip(bones, joint_shifts):
                bone = armature.data.edit_bones[name]
                bone.head = bone.head + Vector(shift)
                bone.tail = bone.tail + Vector(shift)
        bpy.data.objects.remove(proxy)


def rename_channels(
    armature: bpy.types.Object,
    skin: bpy.types.Object,
    bones: Sequence[str],
    shapes: Sequence[str],
    actions: Iterable[bpy.types.Action],
) -> None:
    """Gives the bones and the shape keys these names, in the file's order. Blender follows only in assigned actions."""
    channels = armature[CHANNELS].to_dict()
    keys = skin.data.shape_keys.key_blocks if skin.data.shape_keys else {}
    new_paths = {}
    for part, present, names, path in (
        ("bones", armature.data.bones, bones, "pose.bones"),
        ("shapes", keys, shapes, "key_blocks"),
    ):
        for number, (old, new) in enumerate(zip(channels[part], names)):
            if old != new and old in present:
                if part == "bones" and old in skin.vertex_groups:
                    rename(skin.vertex_groups[old], new)
                rename(present[old], new)
                channels[part][number] = new
                new_paths[f'{path}["{bpy.utils.escape_identifier(old)}"]'] = f'{path}["{new}"]'
    armature[CHANNELS] = channels
    for curve in (curve for action in actions for curve in all_curves(action)):
        owner, _, name = curve.data_path.rpartition(".")
        if owner in new_paths:
            curve.data_path = f"{new_paths[owner]}.{name}"


def _fill(mesh: bpy.types.Mesh, vertices: Array, triangles: Array) -> None:  # (V, 3), (F, 3)
    mesh.vertices.add(len(vertices))
    mesh.loops.add(triangles.size)
    mesh.polygons.add(len(triangles))
    attributes.write(mesh, "position", "FLOAT_VECTOR", vertices)
    attributes.write(mesh, ".corner_vert", "INT", triangles)
    mesh.polygons.foreach_set("loop_start", np.arange(0, triangles.size, 3, dtype=np.int32))
    mesh.update(calc_edges=True)


def _build_armature(context: bpy.types.Context, data: Result) -> tuple[bpy.types.Object, list[str]]:
    skeleton = bpy.data.armatures.new(f"{data.info['name']} Armature")
    armature = bpy.data.objects.new(skeleton.name, skeleton)
    armature.show_in_front = True
    length = _BONE_LENGTH * np.ptp(data.arrays["vertices"][:, 1])
    with _editing(context, armature):
        bones: list[bpy.types.EditBone] = []
        for name, joint, parent in zip(data.info["joint_names"], data.arrays["joints"], data.arrays["parents"]):
            bone = skeleton.edit_bones.new(name)
            # A bone along +Y has the file's own axes, so the file's rotations apply as they are.
            bone.head = joint
            bone.tail = joint + np.array([0, length, 0])
            bone.parent = bones[parent] if parent >= 0 else None
            bones.append(bone)
        return armature, [bone.name for bone in bones]


@contextmanager
def _editing(context: bpy.types.Context, armature: bpy.types.Object) -> Iterator[None]:
    """Bones can be made and moved only in Edit Mode, which needs the object in the scene for a moment."""
    objects.leave_mode()
    layer = context.view_layer.objects
    active = layer.active
    selected = list(layer.selected)
    objects.select(context, objects.link(context, armature))
    bpy.ops.object.mode_set(mode="EDIT")
    try:
        yield
    finally:
        bpy.ops.object.mode_set(mode="OBJECT")
        armature.users_collection[0].objects.unlink(armature)
        objects.select(context, active, *selected)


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
        variable.name = component
        variable.type = "TRANSFORMS"
        target = variable.targets[0]
        target.id = armature
        target.bone_target = bone
        target.transform_space = "LOCAL_SPACE"
        target.transform_type = f"ROT_{component.upper()}"
        target.rotation_mode = "QUATERNION"
    curve.driver.expression = expression
