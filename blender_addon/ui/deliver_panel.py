"""The Deliver panel: the ways in which an avatar leaves Blender."""

import bpy

from . import readiness
from .panels import SidebarPanel, main_button


class DeliverPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_deliver"
    bl_label = "Deliver"

    def draw(self, context: bpy.types.Context) -> None:
        main_button(self.layout, "aegis.deliver", "PACKAGE", readiness.has_backend())


class OtherOutputsPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_other_outputs"
    bl_label = "Other Ways to Share"
    bl_parent_id = DeliverPanel.bl_idname
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        column = self.layout.column(align=True)
        column.enabled = readiness.has_backend()
        column.operator("aegis.export_avatar", text="Export", icon="EXPORT")
        column.operator("aegis.save_previews", text="Previews", icon="IMAGE_DATA")
        column.operator("aegis.save_report", text="Report", icon="FILE_TEXT")
        column.operator("aegis.save_comparison", text="Comparison Video", icon="FILE_MOVIE")
        column.separator()
        column.operator("aegis.discard_original", icon="TRASH")


CLASSES = (DeliverPanel, OtherOutputsPanel)
