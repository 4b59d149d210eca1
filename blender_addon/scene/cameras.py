"""The frames and cameras that a check covers, and those cameras as the backend takes them."""

from typing import Any

import bpy
import numpy as np

from ..errors import AddonError

_TO_BACKEND = np.diag([1, -1, -1, 1])  # its cameras look along +z, with +y down


def frame_range(scene: bpy.types.Scene) -> range:
    return range(scene.frame_start, scene.frame_end + 1, scene.aegis.frame_step)


def selected(context: bpy.types.Context) -> list[str]:
    return sorted(each.name for each in context.view_layer.objects.selected if each.type == "CAMERA")


def described(context: bpy.types.Context, camera: bpy.types.Object | None, root: bpy.types.Object) -> dict[str, Any]:
    """The camera in the avatar's own space, so that view-dependent colours keep the file's axes."""
    if camera is None or camera.type != "CAMERA":
        raise AddonError(f"There is no camera at frame {context.scene.frame_current}. Add one, or choose other views.")
    depsgraph, render = context.evaluated_depsgraph_get(), context.scene.render
    camera = camera.evaluated_get(depsgraph)
    if camera.data.type not in ("PERSP", "ORTHO"):
        raise AddonError(f"{camera.name} is panoramic. Check its rendered frames with 'aegis verify' instead.")
    width, height = (
        max(1, side * render.resolution_percentage // 100) for side in (render.resolution_x, render.resolution_y)
    )
    aspect = {"scale_x": render.pixel_aspect_x, "scale_y": render.pixel_aspect_y}
    projection = np.array(camera.calc_matrix_camera(depsgraph, x=width, y=height, **aspect), float)
    orthographic = camera.data.type == "ORTHO"
    shift_x, shift_y = projection[:2, 3] if orthographic else -projection[:2, 2]
    to_world = np.array(root.evaluated_get(depsgraph).matrix_world)
    if np.linalg.matrix_rank(to_world[:3, :3]) < 3:
        raise AddonError(f"{root.name} is scaled to nothing at frame {context.scene.frame_current}.")
    return {
        "name": camera.name,
        "view": (_TO_BACKEND @ np.array(camera.matrix_world.normalized().inverted_safe()) @ to_world).tolist(),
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
