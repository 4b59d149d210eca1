"""The AEGIS tab of the 3D viewport's sidebar."""

from typing import Any

import bpy

from .. import preferences
from ..operators import jobs
from ..scene import attributes, native, painting, render_settings
from ..scene.avatar import Avatar
from ..scene.rig import CORRECTIVE_PREFIX
from .text import paragraph
from .verdict import draw_verdict


class SidebarPanel(bpy.types.Panel):
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "AEGIS"


class MainPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_main"
    bl_label = "Avatar"

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        if preferences.backend_needs_attention():
            preferences.draw_backend(layout.box(), context)
        if job := jobs.running():
            row = layout.row(align=True)
            # An empty bar makes Blender 4.3 lose the sidebar's tabs.
            row.progress(factor=max(job.fraction, 0.03), text=job.stage)
            row.operator("aegis.cancel", text="", icon="X")
        layout.operator("aegis.import_avatar", text="Import", icon="IMPORT")
        avatar = Avatar.active(context)
        if avatar:
            layout.label(text=f"{avatar.root.name}: {len(avatar.mesh.vertices):,} Gaussians", translate=False)
        else:
            paragraph(layout, context, "Import an avatar, or click the box around one.")


class MaskPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_mask"
    bl_label = "Mask"

    def draw(self, context: bpy.types.Context) -> None:
        layout, avatar = self.layout, Avatar.active(context)
        if avatar and avatar.already_masked:
            paragraph(layout, context, f"{avatar.already_masked}. Masking again can undo that.", alert=True)
        layout.row().prop(context.scene.aegis, "preset", expand=True)
        row = layout.split(factor=0.6)
        row.prop(context.scene.aegis, "reshape")
        if context.scene.aegis.reshape:
            row.prop(context.scene.aegis, "reshape_limit")
        layout.prop(context.scene.aegis, "mask_shots")
        _main_button(layout, "aegis.mask", "MOD_MASK")
        if avatar and avatar.has_original() and avatar.is_masked():
            layout.row().prop(avatar.root, "aegis_show", expand=True)


class VerifyPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_verify"
    bl_label = "Verify"

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings, avatar = self.layout, context.scene.aegis, Avatar.active(context)
        column = layout.column(align=True)
        column.prop(settings, "views", text="")
        if settings.views != "STANDARD":
            row = column.row(align=True)
            row.prop(settings, "frames", text="")
            if settings.frames == "RANGE":
                row.prop(settings, "frame_step")
        if settings.views in ("CAMERA", "SELECTED"):
            layout.prop(settings, "use_renders")
        if avatar:
            photo, original = bpy.path.basename(settings.reference), bpy.path.basename(settings.original_file)
            layout.prop(avatar.root, "aegis_reference", text="", placeholder=photo or "Owner's photo (optional)")
            if avatar.already_masked or not avatar.has_original():
                layout.prop(avatar.root, "aegis_original_file", text="", placeholder=original or "Original file")
        _main_button(layout, "aegis.verify", "VIEWZOOM")
        if avatar:
            draw_verdict(layout.box(), context, avatar)


class SharePanel(SidebarPanel):
    bl_idname = "AEGIS_PT_share"
    bl_label = "Share"

    def draw(self, context: bpy.types.Context) -> None:
        column = self.layout.column(align=True)
        column.operator("aegis.export_avatar", icon="EXPORT")
        row = column.row(align=True)
        row.operator("aegis.save_report", text="Report", icon="FILE_TEXT")
        row.operator("aegis.save_comparison", text="Video", icon="FILE_MOVIE")
        column.operator("aegis.discard_original", icon="TRASH")


def _main_button(layout: bpy.types.UILayout, operator: str, icon: str) -> None:
    row = layout.row()
    row.scale_y = 1.4
    row.operator(operator, icon=icon)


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
    bl_parent_id = MaskPanel.bl_idname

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
    bl_parent_id = MainPanel.bl_idname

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


class FrontPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_front"
    bl_label = "Front of the Face"
    bl_parent_id = MainPanel.bl_idname

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        automatic = "Found automatically. If that fails, look straight at the face and press this."
        paragraph(self.layout, context, "Taken from your view." if avatar.front else automatic)
        row = self.layout.row(align=True)
        row.operator("aegis.set_front", icon="VIEW_CAMERA")
        if avatar.front:
            row.operator("aegis.clear_front", text="", icon="X")


class RenderPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_render"
    bl_label = "Render"
    bl_parent_id = MainPanel.bl_idname

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        # Native splats convert their own colours to linear light, so Raw would show them dark.
        views = ("Standard",) if native.is_used(avatar.root) else ("Raw", "Standard")
        if not render_settings.is_ready(context.scene, views):
            paragraph(self.layout, context, "With these render settings, splats come out dull or with black patches.")
        self.layout.operator("aegis.set_up_render", icon="RENDER_STILL").view_transform = views[0]
        if native.is_available() or native.is_used(avatar.root):
            self.layout.prop(avatar.root, "aegis_native")


class AdvancedPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_advanced"
    bl_label = "Advanced"
    bl_parent_id = MaskPanel.bl_idname

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        self.layout.use_property_split, self.layout.use_property_decorate = True, False
        for name in ("method", "epsilon", "steps", "recognizers", "held_out", "seed", "device"):
            self.layout.prop(context.scene.aegis, name)
        self.layout.label(text="For avatars without their own:")
        for name in ("reference", "original_file"):
            self.layout.prop(context.scene.aegis, name)


CLASSES = (
    MainPanel,
    ShapeList,
    PosePanel,
    FrontPanel,
    RenderPanel,
    MaskPanel,
    AreaPanel,
    AdvancedPanel,
    VerifyPanel,
    SharePanel,
)
