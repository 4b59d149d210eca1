"""Runs in a Blender of its own, without the add-on, and renders a job's shots from a copy of the open file.

The last argument is the job's renders.json, which stills.py writes.
"""

import json
import os
import sys
import zlib
from pathlib import Path
from typing import Any

import bpy
import numpy as np


def main(task_path: Path) -> None:
    task = json.loads(task_path.read_text(encoding="utf-8"))
    folder = task_path.parent
    bpy.ops.wm.open_mainfile(filepath=str(folder / task["file"]), load_ui=False, use_scripts=task["scripts"])
    scene = bpy.data.scenes[task["scene"]]
    _redirect_output(scene)
    if task["samples"]:
        _limit_samples(scene, task["samples"])
    objects = {candidate.name_full: candidate for candidate in bpy.data.objects}  # that name tells linked ones apart
    for avatar in task["avatars"].values():
        if _colours_checksum(objects.get(avatar["object"])) != avatar["colours"]:
            raise RuntimeError(f"The library of {avatar['object']} has changed on the disk. Reload it.")
    for shot in task["shots"]:
        scene.camera = scene.objects[shot["camera"]]
        scene.frame_set(shot["frame"])
        if bpy.app.autoexec_fail and not task["scripts_blocked"]:
            raise RuntimeError("This scene runs Python. Turn on Auto Run Python Scripts in Preferences > Save & Load.")
        _set_switches(task["avatars"], objects, shot["unmasked"])
        bpy.ops.render.render(scene=scene.name)
        if not task_path.exists():  # the Blender that asked has died, and its worker has removed the folder
            return
        result = next(image for image in bpy.data.images if image.type == "RENDER_RESULT")
        result.save_render(str(folder / shot["picture"]), scene=scene)


def _set_switches(avatars: dict[str, Any], objects: dict[str, bpy.types.Object], unmasked: str | None) -> None:
    """Shows one avatar's original, or none's, and the masks of the others."""
    # The unmasked one comes last, since instances share an object.
    for name in sorted(avatars, key=lambda name: name == unmasked):
        avatar = avatars[name]
        modifier = objects[avatar["object"]].modifiers[avatar["modifier"]]
        for key, value in avatar["ORIGINAL" if name == unmasked else "MASKED"].items():
            _set_input(modifier, key, value)


def _colours_checksum(root: bpy.types.Object | None) -> int | None:
    colours = root.data.attributes.get("aegis_colour") if root else None
    if colours is None:
        return None
    values = np.empty(3 * len(colours.data), np.float32)
    colours.data.foreach_get("vector", values)
    return zlib.crc32(values.data)


def _set_input(modifier: Any, key: str, value: bool) -> None:
    if hasattr(modifier, "properties"):  # Blender 5.2 and later
        getattr(modifier.properties.inputs, key).value = value
    else:
        modifier[key] = value
    modifier.id_data.update_tag()


def _limit_samples(scene: bpy.types.Scene, most: int) -> None:
    scene.eevee.taa_render_samples = min(scene.eevee.taa_render_samples, most)
    if hasattr(scene, "cycles"):
        scene.cycles.samples = min(scene.cycles.samples, most)
    for layer in scene.view_layers:
        layer.samples = min(layer.samples, most)


def _redirect_output(scene: bpy.types.Scene) -> None:
    """Sets up an output that only the job sees. File Output nodes would put the unmasked face among real frames."""
    compositors = [getattr(other, "node_tree", None) for other in bpy.data.scenes]
    for tree in filter(None, [*bpy.data.node_groups, *compositors]):
        for node in tree.nodes:
            if node.type == "OUTPUT_FILE":
                node.mute = True
    for marker in scene.timeline_markers:  # they would switch to another camera than the shot's
        marker.camera = None
    settings = scene.render.image_settings
    if hasattr(settings, "media_type"):  # Blender 5 and later
        settings.media_type = "IMAGE"
    settings.file_format = "TARGA_RAW"  # quick to write


if __name__ == "__main__":
    path = Path(sys.argv[-1])
    status = 0
    try:
        main(path)
    except Exception as error:
        status = 1
        path.with_name("render-error.txt").write_text(str(error), encoding="utf-8")
    finally:
        os._exit(status)  # bpy as a module may hang on its way out
