"""Makes Blender objects from what the backend read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from math import pi

import bpy
import numpy as np

from ..client.job import Result
from . import attributes, avatar, clips, modifiers, objects, rig
from .pose_nodes import pose_tree
from .render_nodes import render_tree

# The object's rotation for each up axis of a file. A head that faces +Z with +Y up then faces Blender's front view.
UPRIGHT = {"Y": (pi / 2, 0, 0), "-Y": (-pi / 2, 0, 0), "Z": (0, 0, 0)}

_SOURCE_NOTE = (
    "AEGIS keeps an avatar's file here, without its colours, to mask and export it. Do not delete this text.\n"
)


def add_avatar(context: bpy.types.Context, data: Result, up: str = "Y") -> bpy.types.Object:
    with _all_or_nothing():
        root = objects.add(context, data.info["name"], _gaussian_mesh(data))
        root.location, root.rotation_euler = context.scene.cursor.location, UPRIGHT[up]
        root.display_type = "BOUNDS"  # the viewport's splats are drawn by a shader
        pose = modifiers.add(root, pose_tree(data.info["binding"]))
        modifiers.set_input(pose, "Colour Gain", data.info["gain"])
        modifiers.set_input(pose, "Colour Bias", data.info["bias"])
        quads = modifiers.add(root, render_tree(data.arrays["sh_rest"].shape[1]))
        quads.show_viewport, quads.use_pin_to_last = False, True
        if data.info["binding"] != "none":
            modifiers.set_input(pose, "Rig", _add_hidden_rig(context, root, data))
        objects.select(context, root, *root.children)
    return root


def add_flame(context: bpy.types.Context, data: Result) -> bpy.types.Object:
    with _all_or_nothing():
        armature, skin = rig.add(context, data, probes=False)
        armature.location, armature.rotation_euler = context.scene.cursor.location, UPRIGHT["Y"]
        skin.parent = armature
        skin.data.shade_smooth()
        objects.select(context, armature, skin)
    return armature


def _add_hidden_rig(context: bpy.types.Context, root: bpy.types.Object, data: Result) -> bpy.types.Object:
    armature, skin = rig.add(context, data, probes=data.info["binding"] == "vertex")
    # A box and not hidden, because Blender leaves hidden objects out of a duplicate.
    skin.display_type, skin.hide_render = "BOUNDS", True
    for part in (armature, skin):
        part.parent = root
        part.lock_location = part.lock_rotation = part.lock_scale = (True, True, True)
    clips.add(context.scene, armature, skin, data)
    if data.info["clips"]:
        clips.play(armature, skin, 0)
    return skin


def _gaussian_mesh(data: Result) -> bpy.types.Mesh:
    arrays, count = data.arrays, len(data.arrays["means"])
    mesh = bpy.data.meshes.new(data.info["name"])
    mesh.vertices.add(count)
    columns = [
        ("position", "FLOAT_VECTOR", arrays["means"]),
        (attributes.OFFSET, "FLOAT_VECTOR", arrays["offsets"]),
        (attributes.ROTATION, "QUATERNION", arrays["quats"]),
        (attributes.SCALE, "FLOAT_VECTOR", arrays["scales"]),
        (attributes.OPACITY, "FLOAT", arrays["opacities"]),
        (attributes.COLOUR, "FLOAT_VECTOR", arrays["colours"]),
        (attributes.ORIGINAL, "FLOAT_VECTOR", arrays["colours"]),
        (attributes.ROW, "INT", np.arange(count)),
    ]
    for number in range(arrays["sh_rest"].shape[1]):
        columns.append((attributes.sh(number), "FLOAT_VECTOR", arrays["sh_rest"][:, number]))
    if data.info["binding"] != "none":
        columns.append((attributes.ANCHOR, "INT", arrays["index"]))
    if data.info["binding"] == "vertex":
        weights = arrays["weights"][arrays["index"]]  # (N, J)
        for influence, joints in enumerate(np.argsort(-weights, axis=1).T[: attributes.INFLUENCES]):
            columns.append((attributes.probe(influence), "INT", len(arrays["vertices"]) + 3 * joints))
            columns.append((attributes.weight(influence), "FLOAT", weights[np.arange(count), joints]))
    for name, data_type, values in columns:
        attributes.write(mesh, name, data_type, values)

    file = {key: data.info[key] for key in ("kind", "suffix", "inputs", "binding")}
    mesh[avatar.FILE] = json.dumps({"version": avatar.VERSION, "count": count, **file})
    # In a datablock of its own, so that copies and evaluations of the mesh share it.
    mesh[avatar.SOURCE] = holder = bpy.data.texts.new(f".{data.info['name']} source")
    holder.use_fake_user = False
    holder.write(_SOURCE_NOTE)
    holder[avatar.SOURCE] = arrays["source"].tobytes()
    return mesh


@contextmanager
def _all_or_nothing() -> Iterator[None]:
    def datablocks() -> set[bpy.types.ID]:
        kinds = ("objects", "meshes", "armatures", "actions", "texts", "node_groups", "materials")
        return {block for kind in kinds for block in getattr(bpy.data, kind)}

    objects.leave_mode()
    before = datablocks()
    try:
        yield
    except BaseException:
        bpy.data.batch_remove(datablocks() - before)
        raise
