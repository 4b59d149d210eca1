"""Writes a performance as the files of a LAM avatar."""

import json
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from aegis.avatar.rig import Clip, Rig
from aegis.core.types import Array
from aegis.formats.flame.motion import motion_arrays
from aegis.formats.gltf.accessors import FLOAT
from aegis.formats.gltf.container import Json, binary_chunk, join_glb, split_binary_chunk, split_glb
from aegis.formats.lam.lam_rig import FLAME_FPS, PERFORMANCE, LamSkin

_DECIMALS = 6


def performance_files(
    performance: Clip, rig: Rig, clips: Sequence[Clip], skin: LamSkin, animation_glb: bytes | None
) -> dict[str, bytes]:
    """The files that must change, by name. None does where the avatar's own `clips` play just that."""
    moves_face = performance.shape_weights.any()
    is_new_face = moves_face and not any(map(performance.shapes_play_like, clips))
    is_new_body = performance.moves_joints and not any(map(performance.joints_play_like, clips))
    if not (is_new_face or is_new_body):
        return {}
    if rig.is_flame:
        return {"flame_params.json": _flame_params(performance, rig)}
    # Both are written, since an earlier performance may have left the other.
    files = {"bsData.json": _bs_data(performance, rig)}
    document, buffer = _without_performance(animation_glb)
    if performance.moves_joints:
        _add_animation(document, buffer, performance, skin)
    if performance.moves_joints or (animation_glb and document != split_glb(animation_glb)[0]):
        files["animation.glb"] = join_glb(document, binary_chunk(buffer))
    return files


def _flame_params(performance: Clip, rig: Rig) -> bytes:
    assert performance.fps
    step = performance.fps / FLAME_FPS
    resampled = performance.at_frames(step * np.arange(round((len(performance) - 1) / step) + 1))
    arrays = motion_arrays(resampled, rig)
    return json.dumps({key: values.round(_DECIMALS).tolist() for key, values in arrays.items()}).encode()


def _bs_data(performance: Clip, rig: Rig) -> bytes:
    assert performance.fps
    rows = performance.shape_weights.astype(np.float64).round(_DECIMALS).tolist()
    frames = [{"weights": row, "time": number / performance.fps, "rotation": []} for number, row in enumerate(rows)]
    metadata = {"fps": performance.fps, "frame_count": len(rows), "blendshape_names": rig.shape_names}
    return json.dumps({"names": rig.shape_names, "metadata": metadata, "frames": frames}).encode()


def _without_performance(animation_glb: bytes | None) -> tuple[Json, bytearray]:
    """The document and its buffer. Viewers find the other clips by their order, so those stay."""
    if animation_glb is None:
        return {"asset": {"version": "2.0"}}, bytearray()
    document, chunks = split_glb(animation_glb)
    others = [animation for animation in document.pop("animations", ()) if animation.get("name") != PERFORMANCE]
    if others:
        document["animations"] = others
    return document, bytearray(split_binary_chunk(chunks)[0])


def _add_animation(document: Json, buffer: bytearray, performance: Clip, skin: LamSkin) -> None:
    def add_accessor(values: Array, kind: str) -> int:  # (T, width)
        values = values.astype("<f4")
        buffer.extend(bytes(-len(buffer) % 4))
        views = document.setdefault("bufferViews", [])
        views.append({"buffer": 0, "byteOffset": len(buffer), "byteLength": values.nbytes})
        buffer.extend(values.tobytes())
        accessor = {"bufferView": len(views) - 1, "componentType": FLOAT, "type": kind, "count": len(values)}
        accessors = document.setdefault("accessors", [])
        accessors.append(accessor | {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()})
        return len(accessors) - 1

    assert performance.fps
    times = add_accessor(np.arange(len(performance))[:, None] / performance.fps, "SCALAR")
    nodes = document.setdefault("nodes", [])
    samplers: list[Json] = []
    channels = []
    for name, matrices in skin.local_matrices(performance).items():
        if all(node.get("name") != name for node in nodes):
            nodes.append({"name": name})
        node = [node.get("name") for node in nodes].index(name)
        axes = matrices[:, :3, :3]
        quats = Rotation.from_matrix(axes / np.linalg.norm(axes, axis=1, keepdims=True)).as_quat()
        for path, values, kind in (("rotation", quats, "VEC4"), ("translation", matrices[:, :3, 3], "VEC3")):
            channels.append({"sampler": len(samplers), "target": {"node": node, "path": path}})
            samplers.append({"input": times, "output": add_accessor(values, kind)})
    document.setdefault("animations", []).append({"name": PERFORMANCE, "samplers": samplers, "channels": channels})
    document["buffers"] = [{"byteLength": len(buffer)}]
