"""The operator that shows the whole of a text which the sidebar has cut short."""

import bpy
from bpy.props import StringProperty

from ..messages import POPUP_WIDTH, popup_paragraph


class ReadAll(bpy.types.Operator):
    """Show the whole text"""

    bl_idname = "aegis.read_all"
    bl_label = "Read All"
    bl_options = {"INTERNAL"}

    text: StringProperty(description="A paragraph on each line", options={"HIDDEN", "SKIP_SAVE"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return context.window_manager.invoke_popup(self, width=POPUP_WIDTH)

    def draw(self, context: bpy.types.Context) -> None:
        for text in self.text.splitlines():
            popup_paragraph(self.layout, text)

    def execute(self, context: bpy.types.Context) -> set[str]:
        return {"FINISHED"}


CLASSES = (ReadAll,)
