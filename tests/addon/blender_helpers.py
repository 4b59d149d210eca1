"""Steps that the add-on's tests and benchmark share."""

import importlib
import json
import os
import subprocess
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from tools import headless  # before bpy, whose user folder it sets

# isort: split
import bpy

__all__ = ["bpy", "headless"]


def addon() -> ModuleType:
    return importlib.import_module(headless.PACKAGE)


def active_avatar() -> Any:
    return addon().scene.avatar.Avatar.active(bpy.context)


def import_avatar(path: Path) -> Any:
    assert bpy.ops.aegis.import_avatar(filepath=str(path)) == {"FINISHED"}
    return active_avatar()


def posed(avatar: Any, frame: float | None = None) -> Any:
    if frame is not None:
        bpy.context.scene.frame_set(int(frame), subframe=frame % 1)
    return avatar.posed(bpy.context)


def shown_colours(avatar: Any) -> Any:
    mesh = avatar.root.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    return addon().scene.attributes.read(mesh, "aegis_rgb")


def recolour(avatar: Any, change: float = 0.3) -> None:
    """Stands in for a mask where a test needs only other colours."""
    avatar.set_masked_colours(avatar.colours()[0] + np.float32(change))


def reference(path: Path, **request: object) -> dict[str, Any]:
    text = json.dumps({"path": str(path), "flame": os.environ.get("AEGIS_FLAME"), **request})
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "reference.npz"
        script = Path(__file__).with_name("reference.py")
        subprocess.run([os.environ["AEGIS_PYTHON"], script, text, output], check=True)
        with np.load(output) as arrays:
            return dict(arrays)


def backend_camera(root: bpy.types.Object) -> dict[str, Any]:
    return addon().scene.cameras.described(bpy.context, bpy.context.scene.camera, root)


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
