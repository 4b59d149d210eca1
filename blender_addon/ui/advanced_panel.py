"""The one closed panel with the method, its limits and the recognizers."""

import bpy

from .. import automatic
from ..messages import paragraph
from ..scene.avatar import choices
from ..scene.avatar.avatar import Avatar
from ..scene.verdicts import judges
from .panels import SidebarPanel, use_labels


class AdvancedPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_advanced"
    bl_label = "Advanced"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        settings = context.scene.aegis
        use_labels(layout)
        layout.prop(settings, "method")
        automatic.draw(layout, settings, "Colour Limit", "automatic_colour_limit", "colour_limit")
        automatic.draw(layout, settings, "Steps", "automatic_steps", "steps")
        for name in ("tries", "seed", "device"):
            layout.prop(settings, name)
        layout.separator()
        layout.prop(settings, "recognizers", placeholder="The default ones")
        layout.prop(settings, "held_out", placeholder="No further ones")
        layout.prop(settings, "allow_least_alike")
        if avatar := Avatar.active(context):
            self._draw_judges(context, avatar)
            layout.separator()
            self._draw_front(context, avatar)

    def _draw_judges(self, context: bpy.types.Context, avatar: Avatar) -> None:
        if earlier := judges.remembered(avatar):
            paragraph(self.layout, context, f"These have judged this avatar, and keep doing so: {', '.join(earlier)}.")
            self.layout.operator("aegis.forget_judges", icon="X")

    def _draw_front(self, context: bpy.types.Context, avatar: Avatar) -> None:
        is_chosen = bool(choices.front(avatar))
        found = "The face is found automatically. If that fails, look straight at it and press this."
        paragraph(self.layout, context, "The front of the face was taken from your view." if is_chosen else found)
        row = self.layout.row(align=True)
        row.operator("aegis.set_front", icon="VIEW_CAMERA")
        if is_chosen:
            row.operator("aegis.clear_front", text="", icon="X")


CLASSES = (AdvancedPanel,)
