"""The frames and cameras that a check covers, and those cameras as the backend takes them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...errors import AddonError

_TO_BACKEND = np.diag([1, -1, -1, 1])  # its cameras look along +z, with +y down


@dataclass(frozen=True)
class Plan:
    scope: str  # "orbit", "cameras" or "frames", which are rendered
    frames: list[int]  # none where footage is checked by itself
    cameras: list[str | None]  # None is the scene's camera at each frame, which markers may switch
    step: int = 0  # through the scene's range; 0 for one chosen frame
    samples: int = 0  # the most to render with; 0 for the scene's own
    footage: str = ""  # a file or folder that holds the masked frames already

    @property
    def whole_range(self) -> bool:
        return self.step > 0

    def renewed(self, scene: bpy.types.Scene) -> "Plan":
        """The same check, of the scene's present range."""
        return replace(self, frames=frame_range(scene, self.step)) if self.whole_range else self

    def in_words(self) -> str:
        name = Path(bpy.path.abspath(self.footage)).name
        if not self.frames:
            return name
        first, last = self.frames[0], self.frames[-1]
        frames = f"frame {first}" if first == last else f"frames {first} to {last}"
        views = name if self.footage else ", ".join(each or "Active camera" for each in self.cameras) or "Orbit"
        samples = f", at {self.samples} samples" if self.samples and not self.footage else ""
        return f"{views}, {frames}" + (f" in steps of {self.step}" if self.step > 1 else "") + samples

    def for_masking(self) -> "Plan":
        """Blender cannot render colours that do not exist yet, so the backend draws these shots."""
        if not self.frames:
            return Plan("cameras", frame_range(bpy.context.scene, 1), [None], 1)
        return replace(self, scope="cameras", samples=0, footage="") if self.scope == "frames" else self


def plan(context: bpy.types.Context) -> Plan:
    """What the panel's settings ask for. Where they name no shots, that is the active camera."""
    scene, settings = context.scene, context.scene.aegis
    step = (scene.frame_step if settings.views == "FOOTAGE" else settings.frame_step) * (settings.frames == "RANGE")
    frames = frame_range(scene, step) if step else [scene.frame_current]
    if settings.views == "ORBIT":
        return Plan("orbit", frames, [], step)
    if settings.views == "FOOTAGE":
        if settings.compare_footage:
            return Plan("frames", frames, [None], step, settings.render_samples, settings.footage)
        return Plan("frames", [], [], footage=settings.footage)
    names: list[str | None] = [*selected(context)] if settings.views == "SELECTED" else [None]
    if not names:
        raise AddonError("No camera is selected. Shift-click the cameras to check.")
    if settings.use_renders:
        return Plan("frames", frames, names, step, settings.render_samples)
    return Plan("cameras", frames, names, step)


def frame_range(scene: bpy.types.Scene, step: int) -> list[int]:
    return list(range(scene.frame_start, scene.frame_end + 1, step))


def selected(context: bpy.types.Context) -> list[str]:
    return sorted(each.name for each in context.view_layer.objects.selected if each.type == "CAMERA")


def described(
    context: bpy.types.Context, camera: bpy.types.Object | None, root: bpy.types.Object, to_world: Matrix | None = None
) -> dict[str, Any]:
    """The camera in the avatar's own space, so that view-dependent colours keep the file's axes.

    `to_world` is the avatar's place, if an instance gives it another than its own.
    """
    if camera is None or camera.type != "CAMERA":
        raise AddonError(f"There is no camera at frame {context.scene.frame_current}. Add one, or choose other views.")
    depsgraph, render = context.evaluated_depsgraph_get(), context.scene.render
    camera = camera.evaluated_get(depsgraph)
    if camera.data.type not in ("PERSP", "ORTHO"):
        raise AddonError(f"{camera.name} is panoramic. Render it, and verify the Rendered File by itself.")
    width, height = (
        max(1, side * render.resolution_percentage // 100) for side in (render.resolution_x, render.resolution_y)
    )
    aspect = {"scale_x": render.pixel_aspect_x, "scale_y": render.pixel_aspect_y}
    projection = np.array(camera.calc_matrix_camera(depsgraph, x=width, y=height, **aspect), float)
    orthographic = camera.data.type == "ORTHO"
    shift_x, shift_y = projection[:2, 3] if orthographic else -projection[:2, 2]
    place = np.array(to_world or root.evaluated_get(depsgraph).matrix_world)
    if np.linalg.matrix_rank(place[:3, :3]) < 3:
        raise AddonError(f"{root.name} is scaled to nothing at frame {context.scene.frame_current}.")
    return {
        "name": camera.name,
        "view": (_TO_BACKEND @ np.array(camera.matrix_world.normalized().inverted_safe()) @ place).tolist(),
        "intrinsics": [
            [projection[0, 0] * width / 2, 0, (1 + shift_x) * width / 2],
            [0, projection[1, 1] * height / 2, (1 - shift_y) * height / 2],
            [0, 0, 1],
        ],
        "width": width,
        "height": height,
        "near": camera.data.clip_start,
        "orthographic": orthographic,
    }
