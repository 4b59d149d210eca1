"""The AEGIS tab of the 3D viewport's sidebar."""

import textwrap
from typing import Any

import bpy

from .. import preferences
from ..client.backend import HOW_TO_INSTALL
from ..operators import jobs
from ..scene import attributes, native, painting, render_settings
from ..scene.avatar import Avatar
from ..scene.rig import CORRECTIVE_PREFIX

_HEADINGS = {
    "protected": ("Protected", "CHECKMARK"),
    "not_protected": ("Not protected", "ERROR"),
    "no_verdict": ("No verdict", "QUESTION"),
}
_CHARACTER_WIDTH, _MARGINS = 6.2, 60  # in pixels, at an interface scale of 1


def _paragraph(layout: bpy.types.UILayout, context: bpy.types.Context, text: str, alert: bool = False) -> None:
    """Labels do not wrap by themselves."""
    width = (context.region.width / (context.preferences.system.ui_scale or 1) - _MARGINS) / _CHARACTER_WIDTH
    column = layout.column(align=True)
    column.alert, column.scale_y = alert, 0.8
    for line in textwrap.wrap(text, max(int(width), 12)):
        column.label(text=line, translate=False)


class SidebarPanel(bpy.types.Panel):
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "AEGIS"


class MainPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_main"
    bl_label = "AEGIS"

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        if not preferences.location("python"):
            box = layout.box()
            box.label(text="No backend yet", icon="ERROR")
            _paragraph(box, context, HOW_TO_INSTALL)
            box.operator("preferences.addon_show", text="Preferences").module = preferences.Preferences.bl_idname
        if job := jobs.running():
            row = layout.row(align=True)
            # An empty bar makes Blender 4.3 lose the sidebar's tabs.
            row.progress(factor=max(job.fraction, 0.03), text=job.stage)
            row.operator("aegis.cancel", text="", icon="X")
        layout.operator("aegis.import_avatar", text="Import", icon="IMPORT")
        avatar = Avatar.active(context)
        if avatar:
            layout.label(text=f"{avatar.root.name}: {len(avatar.mesh.vertices):,} Gaussians", translate=False)
        layout.row().prop(context.scene.aegis, "preset", expand=True)
        row = layout.row(align=True)
        row.scale_y = 1.4
        row.operator("aegis.mask", icon="MOD_MASK")
        row.operator("aegis.verify", icon="VIEWZOOM")
        if avatar:
            self._draw_state(context, avatar)
        layout.operator("aegis.export_avatar", text="Export", icon="EXPORT")

    def _draw_state(self, context: bpy.types.Context, avatar: Avatar) -> None:
        masked, verdict = avatar.is_masked(), avatar.verdict
        if masked:
            self.layout.row().prop(avatar.root, "aegis_show", expand=True)
        box = self.layout.box()
        if masked and avatar.root.aegis_show == "ORIGINAL":
            _paragraph(box, context, "The viewport and renders show the original, which is not protected.", alert=True)
        elif verdict:
            heading, icon = _HEADINGS[verdict.status]
            row = box.row()
            row.alert = verdict.status != "protected"
            row.label(text=heading, icon=icon)
            _paragraph(box, context, verdict.sentence)
            header, figures = box.panel("aegis_figures", default_closed=True)
            header.label(text="Figures")
            for line in verdict.lines if figures else ():
                _paragraph(figures, context, " ".join(line.split()))
        elif avatar.mesh.is_editmode:
            box.label(text="No verdict in Edit Mode", icon="QUESTION")
        elif masked or avatar.has_verdict():
            _paragraph(box, context, "The colours have changed since the last check. Press Verify.", alert=True)
        else:
            box.label(text="Not masked yet", icon="INFO")


class AvatarPanel(SidebarPanel):
    bl_options = {"DEFAULT_CLOSED"}

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return Avatar.active(context) is not None

    def draw(self, context: bpy.types.Context) -> None:
        if avatar := Avatar.active(context):
            self.draw_avatar(context, avatar)


class AreaPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_area"
    bl_label = "Where to Mask"

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        row = self.layout.row(align=True)
        if painting.shell_of(avatar):
            row.operator("aegis.paint_area", text="Done Painting", icon="CHECKMARK", depress=True)
        elif attributes.PAINTED in avatar.mesh.attributes:
            row.operator("aegis.paint_area", text="Edit Painted Area", icon="BRUSH_DATA")
            row.operator("aegis.clear_area", text="", icon="X")
        else:
            row.operator("aegis.paint_area", icon="BRUSH_DATA")
        self.layout.label(text="Regions (Shift for several):")
        self.layout.grid_flow(columns=2, align=True).prop(context.scene.aegis, "regions", expand=True)


class ShapeList(bpy.types.UIList):
    bl_idname = "AEGIS_UL_shapes"

    def draw_item(
        self,
        context: bpy.types.Context,
        layout: bpy.types.UILayout,
        keys: Any,
        shape: Any,
        icon: int,
        active: Any,
        active_name: str,
    ) -> None:
        layout.prop(shape, "value", text=shape.name, translate=False, slider=True)

    def filter_items(self, context: bpy.types.Context, keys: Any, name: str) -> tuple[list[int], list[int]]:
        wanted = [
            shape != keys.reference_key
            and not shape.name.startswith(CORRECTIVE_PREFIX)
            and self.filter_name.lower() in shape.name.lower()
            for shape in getattr(keys, name)
        ]
        return [self.bitflag_filter_item * shown for shown in wanted], []


class PosePanel(AvatarPanel):
    bl_idname = "AEGIS_PT_pose"
    bl_label = "Pose"

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        layout, skin, armature = self.layout, avatar.skin, avatar.armature
        if skin is None or armature is None:
            layout.label(text="This avatar has no rig")
            return
        row = layout.row(align=True)
        row.menu("AEGIS_MT_clips")
        row.operator("aegis.pose_bones", depress=armature.mode == "POSE")
        if keys := skin.data.shape_keys:
            layout.template_list("AEGIS_UL_shapes", "", keys, "key_blocks", skin, "active_shape_key_index", rows=6)
        layout.operator("aegis.duplicate_avatar", icon="DUPLICATE")


class RenderPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_render"
    bl_label = "Render"

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        # Native splats convert their own colours to linear light, so Raw would show them dark.
        views = ("Standard",) if native.is_used(avatar.root) else ("Raw", "Standard")
        if not render_settings.is_ready(context.scene, views):
            _paragraph(self.layout, context, "With these render settings, splats come out dull or with black patches.")
        self.layout.operator("aegis.set_up_render", icon="RENDER_STILL").view_transform = views[0]
        if native.is_available() or native.is_used(avatar.root):
            self.layout.prop(avatar.root, "aegis_native")


class AdvancedPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_advanced"
    bl_label = "Advanced"

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        self.layout.use_property_split, self.layout.use_property_decorate = True, False
        for name in ("method", "epsilon", "steps", "recognizers", "held_out", "reference", "seed", "device"):
            self.layout.prop(context.scene.aegis, name)


CLASSES = (MainPanel, AreaPanel, ShapeList, PosePanel, RenderPanel, AdvancedPanel)
