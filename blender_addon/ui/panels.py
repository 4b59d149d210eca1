"""The AEGIS tab of the 3D viewport's sidebar."""

import bpy

from ..messages import paragraph
from ..operators import jobs
from ..scene.avatar.avatar import Avatar
from ..scene.drawing import render_problems
from ..scene.retouch import retouching
from . import readiness
from .verdict import can_keep_rest, draw_verdict, keeps_rest


class SidebarPanel(bpy.types.Panel):
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "AEGIS"


class MainPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_main"
    bl_label = "Avatar"

    def draw(self, context: bpy.types.Context) -> None:
        layout, avatar = self.layout, Avatar.active(context)
        readiness.draw_missing(layout, context, avatar)
        readiness.draw_notices(layout, context)
        if job := jobs.running():
            row = layout.row(align=True)
            # An empty bar makes Blender 4.3 lose the sidebar's tabs.
            row.progress(factor=max(job.fraction, 0.03), text=job.stage)
            row.operator("aegis.cancel", text="", icon="X")
        row = layout.split(factor=0.62) if avatar else layout.row()
        if avatar:
            row.label(text=f"{avatar.name}: {len(avatar.mesh.vertices):,}", translate=False, icon="POINTCLOUD_DATA")
        row = row.row()
        row.enabled = readiness.has_backend()
        row.operator("aegis.import_avatar", text="Import", icon="IMPORT")
        if avatar is None:
            paragraph(layout, context, "Import an avatar, or click the box around one.")
            return
        if avatar.instancers and (count := len(Avatar.among(avatar.instancers[:1]))) > 1:
            layout.prop(context.scene.aegis, "member", text=f"Avatar, of {count} in this instance")
        for problem in render_problems.of_avatar(context.scene, avatar):
            paragraph(layout, context, problem, alert=True)
            if problem == render_problems.BLACKENED:
                layout.operator("aegis.set_up_render", icon="RENDER_STILL")


class MaskPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_mask"
    bl_label = "Mask"

    def draw(self, context: bpy.types.Context) -> None:
        layout, avatar = self.layout, Avatar.active(context)
        if avatar and not avatar.is_local:
            paragraph(layout, context, f"{avatar.why_not_local()}.")
            return
        if avatar and avatar.already_masked:
            paragraph(layout, context, f"{avatar.already_masked}. Masking again can undo that.", alert=True)
        layout.row().prop(context.scene.aegis, "preset", expand=True)
        column = layout.column(align=True)
        row = column.split(factor=0.6)
        row.prop(context.scene.aegis, "reshape")
        if context.scene.aegis.reshape:
            row.prop(context.scene.aegis, "reshape_limit")
        column.prop(context.scene.aegis, "mask_shots")
        row = layout.row()
        _main_button(row, "aegis.mask", "MOD_MASK").keep_rest = bool(avatar and keeps_rest(context, avatar))
        if avatar and can_keep_rest(context, avatar):
            row.prop(context.scene.aegis, "keep_rest")
        if avatar and retouching.has_mask(avatar):
            layout.row().prop(avatar.root, "aegis_show", expand=True)


class VerifyPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_verify"
    bl_label = "Verify"

    def draw(self, context: bpy.types.Context) -> None:
        layout, settings, avatar = self.layout, context.scene.aegis, Avatar.active(context)
        column = layout.column(align=True)
        column.prop(settings, "views", text="")
        is_footage = settings.views == "FOOTAGE"
        if is_footage:
            column.prop(settings, "footage", text="", placeholder="Video, picture or folder")
        if settings.compare_footage if is_footage else settings.views != "STANDARD":
            row = column.row(align=True)
            row.prop(settings, "frames", text="")
            if settings.frames == "RANGE" and not is_footage:
                row.prop(settings, "frame_step")
        if is_footage or settings.views in ("CAMERA", "SELECTED"):
            renders = "compare_footage" if is_footage else "use_renders"
            row = column.split(factor=0.78) if getattr(settings, renders) else column
            row.prop(settings, renders)
            if getattr(settings, renders):
                row.prop(settings, "render_samples", text="")
        if avatar and is_read_only(avatar.root):
            column = layout.column(align=True)
            column.prop(settings, "reference", text="", placeholder="Owner's photo (optional)")
            if avatar.already_masked or not avatar.has_original():
                column.prop(settings, "original_file", text="", placeholder="Original file")
        elif avatar:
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
        row = column.row(align=True)
        row.enabled = readiness.has_backend()
        row.operator("aegis.export_avatar", text="Export", icon="EXPORT")
        row.operator("aegis.save_report", text="Report", icon="FILE_TEXT")
        row.operator("aegis.save_comparison", text="Video", icon="FILE_MOVIE")
        column.operator("aegis.discard_original", icon="TRASH")


def is_read_only(root: bpy.types.Object) -> bool:
    return bool(root.library or (root.override_library and root.override_library.is_system_override))


def _main_button(layout: bpy.types.UILayout, operator: str, icon: str) -> bpy.types.OperatorProperties:
    row = layout.row()
    row.scale_y, row.enabled = 1.2, readiness.has_models()
    return row.operator(operator, icon=icon)


class AvatarPanel(SidebarPanel):
    bl_options = {"DEFAULT_CLOSED"}

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        raise NotImplementedError

    @staticmethod
    def applies_to(avatar: Avatar) -> bool:
        return True

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return (avatar := Avatar.active(context)) is not None and cls.applies_to(avatar)

    def draw(self, context: bpy.types.Context) -> None:
        if avatar := Avatar.active(context):
            self.draw_avatar(context, avatar)


CLASSES = (MainPanel, MaskPanel, VerifyPanel, SharePanel)
