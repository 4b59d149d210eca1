"""Describes a Blender camera as the backend takes it."""

from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ...errors import AddonError

_TO_BACKEND = np.diag([1, -1, -1, 1])  # its cameras look along +z, with +y down


def described(
    context: bpy.types.Context, camera: bpy.types.Object | None, root: bpy.types.Object, to_world: Matrix | None = None
) -> dict[str, Any]:
    """The camera in the avatar's own space, so that view-dependent colours keep the file's axes.

    `to_world` replaces the root's own transform, for an avatar that is instanced.
    """
    if camera is None or camera.type != "CAMERA":
        raise AddonError(f"There is no camera at frame {context.scene.frame_current}. Add one, or choose other views.")
    depsgraph = context.evaluated_depsgraph_get()
    render = context.scene.render
    camera = camera.evaluated_get(depsgraph)
    if camera.data.type not in ("PERSP", "ORTHO"):
        raise AddonError(
            f"{camera.name} is panoramic, so only its render can be checked. "
            "Check that file without Compare with the Scene."
        )
    width = max(1, render.resolution_x * render.resolution_percentage // 100)
    height = max(1, render.resolution_y * render.resolution_percentage // 100)
    aspect = {"scale_x": render.pixel_aspect_x, "scale_y": render.pixel_aspect_y}
    projection = np.array(camera.calc_matrix_camera(depsgraph, x=width, y=height, **aspect), float)
    orthographic = camera.data.type == "ORTHO"
    shift_x, shift_y = projection[:2, 3] if orthographic else -projection[:2, 2]
    avatar_to_world = np.array(to_world or root.evaluated_get(depsgraph).matrix_world)
    if np.linalg.matrix_rank(avatar_to_world[:3, :3]) < 3:
        raise AddonError(f"{root.name} is scaled to nothing at frame {context.scene.frame_current}.")
    world_to_camera = np.array(camera.matrix_world.normalized().inverted_safe())
    return {
        "name": camera.name,
        "view": (_TO_BACKEND @ world_to_camera @ avatar_to_world).tolist(),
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
