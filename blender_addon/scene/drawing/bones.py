"""Draws the bones in Pose Mode. Blender draws its own before the splats, which then cover them."""

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

# An octahedron along Y, in bone lengths: its head, its waist and its tail.
_CORNERS = np.array([(0, 0, 0), (0.1, 0.1, 0.1), (-0.1, 0.1, 0.1), (-0.1, 0.1, -0.1), (0.1, 0.1, -0.1), (0, 1, 0)])
_WAIST = [(1, 2), (2, 3), (3, 4), (4, 1)]
_EDGES = [*_WAIST, *((end, corner) for end in (0, 5) for corner in range(1, 5))]
_FACES = [(end, *edge) for end in (0, 5) for edge in _WAIST]
_FILL = 0.35  # the opacity of each face


def draw(armature: bpy.types.Object) -> None:
    theme = bpy.context.preferences.themes[0].view_3d
    shader = gpu.shader.from_builtin("UNIFORM_COLOR")
    gpu.state.blend_set("ALPHA")
    for posed in armature.pose.bones:
        if posed.bone.hide or getattr(posed, "hide", False):
            continue
        is_selected = posed.select if hasattr(posed, "select") else posed.bone.select  # before Blender 5
        colour = theme.bone_pose if is_selected else theme.bone_solid
        to_world = np.array(armature.matrix_world @ posed.matrix)
        corners = (posed.bone.length * _CORNERS @ to_world[:3, :3].T + to_world[:3, 3]).tolist()
        for kind, indices, opacity in (("TRIS", _FACES, _FILL), ("LINES", _EDGES, 1)):
            shader.uniform_float("color", (*colour[:3], opacity))
            batch_for_shader(shader, kind, {"pos": corners}, indices=indices).draw(shader)
    gpu.state.blend_set("NONE")
