"""The operator that takes back a photo or an original file that the scene holds for all its avatars."""

import bpy
from bpy.props import EnumProperty


class ClearSceneFile(bpy.types.Operator):
    """Stop using this file for the scene's avatars that have none of their own"""

    bl_idname = "aegis.clear_scene_file"
    bl_label = "Clear the Scene's File"
    bl_options = {"UNDO", "INTERNAL"}

    setting: EnumProperty(
        items=[("reference", "Owner's Photo", ""), ("original_file", "Original File", "")],
        options={"HIDDEN", "SKIP_SAVE"},
    )

    def execute(self, context: bpy.types.Context) -> set[str]:
        context.scene.aegis.property_unset(self.setting)
        return {"FINISHED"}


CLASSES = (ClearSceneFile,)
