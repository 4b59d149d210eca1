"""Makes Blender objects from what the backend read, in short steps."""

import json
from collections.abc import Callable
from math import pi

import bpy
import numpy as np

from ...client.job import Array, Result
from ...client.steps import Steps
from ..data import attributes, blob_store, objects
from ..nodes import lighting, modifiers
from ..nodes.pose_nodes import pose_parts, pose_tree
from ..nodes.render_nodes import render_parts, render_tree
from . import avatar, clips, rig

# The object's rotation for each up axis of a file. A head that faces +Z with +Y up then faces Blender's front view.
UPRIGHT = {"Y": (pi / 2, 0, 0), "-Y": (-pi / 2, 0, 0), "Z": (0, 0, 0)}
_USUAL_HARMONICS = 15


def add_avatar(data: Result, up: str = "Y") -> Steps[bpy.types.Object]:
    return all_or_nothing(lambda: _avatar(data, up))


def with_render_parts(steps: Steps[set[str]]) -> Steps[set[str]]:
    """Builds the shared node groups first, while the backend still reads, and at the end removes the unused ones."""
    made = set[int]()
    try:
        for build in render_parts(_USUAL_HARMONICS):
            before = _datablocks()
            build()
            made |= _datablocks().keys() - before.keys()
            yield None
        return (yield from steps)
    finally:
        while unused := {uid for uid, block in _datablocks().items() if uid in made and not block.users}:
            _remove(unused)


def add_flame(data: Result) -> Steps[bpy.types.Object]:
    return all_or_nothing(lambda: _flame(data))


def _avatar(data: Result, up: str) -> Steps[bpy.types.Object]:
    binding, sh_count = data.info["binding"], len(data.arrays["harmonics"])
    for build in (*pose_parts(binding), *render_parts(sh_count)):
        build()
        yield None
    root = bpy.data.objects.new(data.info["name"], (yield from _gaussian_mesh(data)))
    root.display_type = "BOUNDS"  # the viewport's splats are drawn by a shader
    yield None
    pose = modifiers.add(root, pose_tree(binding))
    modifiers.set_input(pose, "Colour Gain", data.info["gain"])
    modifiers.set_input(pose, "Colour Bias", data.info["bias"])
    yield None
    quads = modifiers.add(root, render_tree(sh_count))
    quads.show_viewport, quads.use_pin_to_last = False, True
    lighting.set_smoothing(root, quads)
    if binding != "none":
        yield None
        modifiers.set_input(pose, "Rig", (yield from _hidden_rig(root, data)))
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
    top.location, top.rotation_euler = context.scene.cursor.location, UPRIGHT[up]
    objects.select(context, *(objects.link(context, each) for each in (top, *top.children)))
    return top


def _hidden_rig(root: bpy.types.Object, data: Result) -> Steps[bpy.types.Object]:
    armature, skin = yield from rig.build(data, probes=data.info["binding"] == "vertex")
    # A box and not hidden, because Blender leaves hidden objects out of a duplicate.
    skin.display_type, skin.hide_render = "BOUNDS", True
    lighting.hide_from_rays(skin)
    for part in (armature, skin):
        part.parent = root
        part.lock_location = part.lock_rotation = part.lock_scale = (True, True, True)
    clips.add(armature, skin, (yield from clips.make(bpy.context.scene, armature, data)))
    if data.info["clips"]:
        clips.play(armature, skin, 0)
    return skin


def _gaussian_mesh(data: Result) -> Steps[bpy.types.Mesh]:
    arrays, count = data.arrays, len(data.arrays["means"])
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
        for influence, joints in enumerate(np.argsort(-weights, axis=1).T[: attributes.INFLUENCES]):
            columns.append((attributes.probe(influence), "INT", len(arrays["vertices"]) + 3 * joints))
            columns.append((attributes.weight(influence), "FLOAT", weights[np.arange(count), joints]))
    for name, data_type, values in columns:
        attributes.write(mesh, name, data_type, values)
        yield None

    file = {key: data.info[key] for key in ("kind", "suffix", "inputs", "binding", "already_masked", "extras")}
    mesh[avatar.FILE] = json.dumps({"version": avatar.VERSION, "count": count, **file})
    contents = arrays["source"].tobytes()
    yield None
    mesh[avatar.SOURCE] = blob_store.of_bytes(f"{data.info['name']} source", contents)
    return mesh


def geometry_columns(arrays: dict[str, Array]) -> list[tuple[str, str, Array]]:
    """The name, type and values of the attributes that hold the shape."""
    columns = [("position", "FLOAT_VECTOR", "means"), *attributes.SHAPE]
    return [(name, data_type, arrays[key]) for name, data_type, key in columns]


def all_or_nothing(start: Callable[[], Steps[bpy.types.Object]]) -> Steps[bpy.types.Object]:
    """Runs the steps, and removes what they made if they do not finish. After an undo, they start again."""
    undone: list[bool] = []

    def note_undo(*_: object) -> None:
        undone.append(True)

    events = (bpy.app.handlers.undo_post, bpy.app.handlers.redo_post)
    for handlers in events:
        handlers.append(note_undo)
    steps, made = start(), set[int]()
    try:
        while True:
            before = _datablocks()
            try:
                next(steps)
            except StopIteration as end:
                made.clear()
                before = _datablocks()
                return end.value
            finally:
                made |= _datablocks().keys() - before.keys()
            yield None
            if undone:
                undone.clear()
                _remove(made)
                steps = start()
    finally:
        _remove(made)
        for handlers in events:
            if note_undo in handlers:  # loading a file clears them
                handlers.remove(note_undo)


def _datablocks() -> dict[int, bpy.types.ID]:
    kinds = ("objects", "meshes", "armatures", "actions", "texts", "node_groups", "materials")
    return {block.session_uid: block for kind in kinds for block in getattr(bpy.data, kind)}


def _remove(uids: set[int]) -> None:
    if uids:
        bpy.data.batch_remove([block for uid, block in _datablocks().items() if uid in uids])
