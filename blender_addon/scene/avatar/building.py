"""Makes Blender objects from what the backend read, in short steps."""

import json
from math import pi
from typing import Any

import bpy
import numpy as np

from ...client.job import Array, Result
from ...client.steps import Steps
from ..data import attributes, blob_store, objects, transactions
from ..nodes import lighting, modifiers
from ..nodes.pose_nodes import pose_parts, pose_tree
from ..nodes.render_nodes import render_parts, render_tree
from . import avatar, clips, placement, rig

# The object's rotation for each up axis of a file. A head that faces +Z with +Y up then faces Blender's front view.
UPRIGHT = {"Y": (pi / 2, 0, 0), "-Y": (-pi / 2, 0, 0), "Z": (0, 0, 0)}
_USUAL_HARMONICS = 15


def add_avatar(data: Result, up: str = "Y") -> Steps[bpy.types.Object]:
    return transactions.all_or_nothing(lambda: _avatar(data, up))


def with_render_parts(steps: Steps[None]) -> Steps[None]:
    """Builds the shared node groups during an import, while the backend still reads the file."""
    return transactions.with_prebuilt(render_parts(_USUAL_HARMONICS), steps)


def add_flame(data: Result) -> Steps[bpy.types.Object]:
    return transactions.all_or_nothing(lambda: _flame(data))


def _avatar(data: Result, up: str) -> Steps[bpy.types.Object]:
    binding = data.info["binding"]
    sh_count = len(data.arrays["harmonics"])
    for build in (*pose_parts(binding), *render_parts(sh_count)):
        build()
        yield None
    mesh = yield from _gaussian_mesh(data)
    root = bpy.data.objects.new(data.info["name"], mesh)
    root.display_type = "BOUNDS"  # the viewport's splats are drawn by a shader
    yield None
    pose = modifiers.add(root, pose_tree(binding))
    modifiers.set_input(pose, "Colour Gain", data.info["gain"])
    modifiers.set_input(pose, "Colour Bias", data.info["bias"])
    yield None
    quads = modifiers.add(root, render_tree(sh_count))
    quads.show_viewport = False
    quads.use_pin_to_last = True
    lighting.set_smoothing(root, quads)
    if binding != "none":
        yield None
        skin = yield from _hidden_rig(root, data)
        modifiers.set_input(pose, "Rig", skin)
    placement.follow(avatar.Avatar(root))
    yield None
    return _place(root, up)


def _flame(data: Result) -> Steps[bpy.types.Object]:
    armature, skin = yield from rig.build(data, probes=False)
    skin.parent = armature
    skin.data.shade_smooth()
    return _place(armature, "Y")


def _place(top: bpy.types.Object, up: str) -> bpy.types.Object:
    """Links the objects into the scene. It comes last, so that the artist never sees or saves half an avatar."""
    context = bpy.context
    objects.leave_mode()
    top.location = context.scene.cursor.location
    top.rotation_euler = UPRIGHT[up]
    parts = (top, *top.children)
    for part in parts:
        objects.link(context, part)
    objects.select(context, *parts)
    return top


def _hidden_rig(root: bpy.types.Object, data: Result) -> Steps[bpy.types.Object]:
    armature, skin = yield from rig.build(data, probes=data.info["binding"] == "vertex")
    # A box and not hidden, because Blender leaves hidden objects out of a duplicate.
    skin.display_type = "BOUNDS"
    skin.hide_render = True
    lighting.hide_from_rays(skin)
    for part in (armature, skin):
        part.parent = root
        part.lock_location = part.lock_rotation = part.lock_scale = (True, True, True)
    new_clips = yield from clips.make(bpy.context.scene, armature, data)
    clips.add(armature, skin, new_clips)
    if data.info["clips"]:
        clips.play(armature, skin, 0)
    return skin


def _gaussian_mesh(data: Result) -> Steps[bpy.types.Mesh]:
    arrays = data.arrays
    count = len(arrays["means"])
    mesh = bpy.data.meshes.new(data.info["name"])
    mesh.vertices.add(count)
    columns = [
        *geometry_columns(arrays),
        (attributes.OPACITY, "FLOAT", arrays["opacities"]),
        (attributes.COLOUR, "FLOAT_VECTOR", arrays["colours"]),
        (attributes.ORIGINAL, "FLOAT_VECTOR", arrays["colours"]),
        (attributes.ROW, "INT", np.arange(count)),
    ]
    for number, values in enumerate(arrays["harmonics"]):
        columns.append((attributes.sh(number), "FLOAT_VECTOR", values))
    if data.info["binding"] != "none":
        columns.append((attributes.ANCHOR, "INT", arrays["index"]))
    if data.info["binding"] == "vertex":
        weights = arrays["weights"][arrays["index"]]  # (N, J)
        strongest = np.argsort(-weights, axis=1)[:, : attributes.INFLUENCES]  # (N, INFLUENCES)
        for influence, joints in enumerate(strongest.T):
            columns.append((attributes.probe(influence), "INT", len(arrays["vertices"]) + 3 * joints))
            columns.append((attributes.weight(influence), "FLOAT", weights[np.arange(count), joints]))
    for name, data_type, values in columns:
        attributes.write(mesh, name, data_type, values)
        yield None

    file = {key: data.info[key] for key in ("kind", "suffix", "inputs", "binding", "extras")}
    file["already_masked"] = _describe_mark(data.info["mark"])
    mesh[avatar.FILE] = json.dumps({"version": avatar.VERSION, "count": count, **file})
    contents = arrays["source"].tobytes()
    yield None
    mesh[avatar.SOURCE] = blob_store.of_bytes(f"{data.info['name']} source", contents)
    return mesh


def geometry_columns(arrays: dict[str, Array]) -> list[tuple[str, str, Array]]:
    """The name, type and values of the attributes that hold the shape."""
    columns = [("position", "FLOAT_VECTOR", "means"), *attributes.SHAPE]
    return [(name, data_type, arrays[key]) for name, data_type, key in columns]


def _describe_mark(mark: dict[str, Any] | None) -> str:
    """Empty for a file that is no mask."""
    if mark is None:
        return ""
    against = f", against {', '.join(mark['recognizers'])}" if mark["recognizers"] else ""
    return f"This avatar is already masked{against}"
