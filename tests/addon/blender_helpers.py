"""Steps that the add-on's tests and benchmark share."""

import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from tools import headless  # before bpy, whose user folder it sets

# isort: split
import bpy

__all__ = ["bpy", "headless"]

BACKEND_PYTHON = os.environ.get("AEGIS_PYTHON") or sys.executable  # tests put stand-ins in the variable


def addon() -> ModuleType:
    return importlib.import_module(headless.PACKAGE)


def active_avatar() -> Any:
    return addon().scene.avatar.avatar.Avatar.active(bpy.context)


def import_avatar(path: Path) -> Any:
    assert bpy.ops.aegis.import_avatar(filepath=str(path)) == {"FINISHED"}
    return active_avatar()


def worker() -> Any:
    return addon().client.worker.Worker._current


def on_event(monkeypatch: Any, is_awaited: Any, action: Any) -> None:
    """Calls `action` once, when the add-on reads the first of the backend's events that `is_awaited` accepts."""
    channel = addon().client.channel.Channel
    read, pending = channel.new_events, [action]

    def reading(self: Any) -> Any:
        events = read(self)
        if pending and any(map(is_awaited, events)):
            pending.pop()()
        return events

    monkeypatch.setattr(channel, "new_events", reading)


def posed(avatar: Any, frame: float | None = None) -> Any:
    if frame is not None:
        bpy.context.scene.frame_set(int(frame), subframe=frame % 1)
    return addon().scene.avatar.posing.gaussians(bpy.context, avatar)


def shown_colours(avatar: Any) -> Any:
    mesh = avatar.root.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    return addon().scene.data.attributes.read(mesh, "aegis_rgb")


def set_mask(avatar: Any, colours: Any, recipe: dict[str, Any] | None = None) -> None:
    addon().scene.avatar.masks.set_colours(avatar, colours, recipe)


def recipe_of(avatar: Any) -> Any:
    return addon().scene.avatar.masks.recipe(avatar)


def stored_verdicts(avatar: Any) -> Any:
    return addon().scene.verdicts.verdict_store.read(avatar)


def verdict_changes(avatar: Any) -> Any:
    return addon().scene.verdicts.staleness.changes(avatar)


def current_verdicts(avatar: Any) -> Any:
    return addon().scene.verdicts.staleness.current_verdicts(avatar)


def stale_verdicts(avatar: Any) -> Any:
    current = current_verdicts(avatar)
    return [verdict for verdict in stored_verdicts(avatar) if verdict not in current]


def leading_verdict(avatar: Any) -> Any:
    return addon().scene.verdicts.staleness.leading_verdict(avatar)


def recolour(avatar: Any, change: float = 0.3) -> None:
    """Stands in for a mask where a test needs only other colours."""
    set_mask(avatar, avatar.colours()[0] + np.float32(change))


def make_up_pass(avatar: Any) -> None:
    """Stores a pass on new angles in place of the avatar's other verdicts on those, for tests of what follows one."""
    stored = addon().scene.verdicts
    fingerprints = stored.staleness.common_fingerprints(avatar) | stored.staleness._file_fingerprints([], "")
    made_up = stored.verdicts.Verdict(
        *("protected", "Protected.", [], avatar.fingerprint(), "standard", "20 new views", {}, None, [], []),
        fingerprints=fingerprints,
        version=stored.verdicts.VERSION,
    )
    shots = [verdict for verdict in stored_verdicts(avatar) if verdict.scope != "standard" and not verdict.found_leak]
    stored.verdict_store.write(avatar, [made_up, *shots])


def discard() -> None:
    """Discard Original, after a made-up pass for each avatar."""
    for avatar in addon().scene.avatar.original_colours.avatars_to_protect():
        make_up_pass(avatar)
    assert bpy.ops.aegis.discard_original() == {"FINISHED"}


def export(path: Path, **options: object) -> Path:
    """Returns the name that the file has got, which depends on its verdict."""
    assert bpy.ops.aegis.export_avatar(filepath=str(path), **options) == {"FINISHED"}
    stem, _, ending = path.name.partition(".")
    labelled = [path.with_name(f"{stem}.{label}.{ending}".rstrip(".")) for label in ("unprotected", "unmasked")]
    (written,) = filter(Path.exists, [path, *labelled])
    return written


def paint(weight_at: Any) -> None:
    """Sets the weights of the shell that is being painted, by each vertex's place. None leaves one alone."""
    shell = bpy.context.active_object
    for vertex in shell.data.vertices:
        if (weight := weight_at(vertex.co)) is not None:
            shell.vertex_groups[0].add([vertex.index], weight, "REPLACE")


@cache
def _reference_process() -> subprocess.Popen[str]:
    """One for all requests, since loading the rasteriser takes far longer than using it. It ends with its input."""
    command = [BACKEND_PYTHON, str(Path(__file__).with_name("reference.py"))]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def reference(path: Path, **request: object) -> dict[str, Any]:
    process = _reference_process()
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "reference.npz"
        request |= {"path": str(path), "output": str(output), "flame": os.environ.get("AEGIS_FLAME")}
        print(json.dumps(request), file=process.stdin, flush=True)
        if not (process.stdout and process.stdout.readline()):
            _reference_process.cache_clear()
            raise RuntimeError("The backend's reference failed. Its traceback is with the first test that used it.")
        with np.load(output) as arrays:
            return dict(arrays)


def write_cloud(path: Path, count: int, sh_degree: int) -> None:
    """A PLY of random Gaussians, each a few pixels large where there are many."""
    script = (
        "import sys, dataclasses, synthetic; from aegis.formats.ply.ply_file import encode_ply;"
        f"cloud = synthetic.random_gaussians({count}, {sh_degree});"
        f"cloud = dataclasses.replace(cloud, scales=cloud.scales * {min(1, (50 / count) ** 0.5)});"
        "sys.stdout.buffer.write(encode_ply(cloud))"
    )
    path.write_bytes(subprocess.check_output([BACKEND_PYTHON, "-c", script], cwd=Path(__file__).parents[1]))


def write_scripted_python(folder: Path, python: str) -> Path:
    """A stand-in for the backend's Python that runs scripted_worker.py."""
    shutil.copy(Path(__file__).with_name("scripted_worker.py"), folder)
    program = folder / "scripted-python"
    program.write_text(f'#!/bin/sh\nexec "{python}" "${{0%/*}}/scripted_worker.py"\n')
    program.chmod(0o755)
    return program


def add_file_output(scene: bpy.types.Scene, folder: Path) -> bpy.types.Node:
    if bpy.app.version < (5, 0):
        scene.use_nodes = True
        tree = scene.node_tree
        writer = tree.nodes.new("CompositorNodeOutputFile")
        writer.base_path = str(folder)
    else:
        tree = scene.compositing_node_group = bpy.data.node_groups.new("Compositor", "CompositorNodeTree")
        writer = tree.nodes.new("CompositorNodeOutputFile")
        writer.directory = str(folder)
        writer.file_output_items.new("RGBA", "Image")
    tree.links.new(tree.nodes.new("CompositorNodeRLayers").outputs[0], writer.inputs[0])
    return writer


def backend_camera(root: bpy.types.Object) -> dict[str, Any]:
    return addon().scene.shots.cameras.described(bpy.context, bpy.context.scene.camera, root)


def psnr(first: Any, second: Any) -> float:
    return float(-10 * np.log10(np.mean((first - second) ** 2) + 1e-12))


def pose_error(avatar: Any, path: Path, frames: list[int], **request: object) -> float:
    """The largest distance from the backend's centres in metres, with rotations and scales checked on the way."""
    expected, worst = reference(path, frames=frames, **request), 0.0
    step = bpy.context.scene.render.fps / expected["fps"] if expected["fps"] else 1
    for number, frame in enumerate(frames):
        actual = posed(avatar, 1 + frame * step)
        worst = max(worst, np.linalg.norm(actual["means"] - expected["means"][number], axis=1).max())
        assert np.abs((actual["quats"] * expected["quats"][number]).sum(axis=1)).min() > 0.9999
        np.testing.assert_allclose(actual["scales"], expected["scales"][number], rtol=5e-3)
    return worst
