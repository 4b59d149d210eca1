"""The AEGIS tab of the 3D viewport's sidebar."""

import bpy

from ..messages import paragraph
from ..operators import jobs
from ..scene.avatar import masks
from ..scene.avatar.avatar import Avatar
from ..scene.drawing import render_problems
from ..scene.retouch import retouching
from ..settings import Settings
from . import keep_rest, readiness
from .face_choice import draw_face_choice, draw_tries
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
        avatar = Avatar.active(context)
        readiness.draw_missing(layout, context, avatar)
        readiness.draw_notices(layout, context)
        if job := jobs.running():
            row = layout.row(align=True)
            # An empty bar makes Blender 4.3 lose the sidebar's tabs.
            row.progress(factor=max(job.step.fraction, 0.03), text=job.step.stage)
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
        member_count = len(Avatar.among(avatar.instancers[:1]))
        if member_count > 1:
            layout.prop(context.scene.aegis, "member", text=f"Avatar, of {member_count} in this instance")
        for problem in render_problems.of_avatar(context.scene, avatar):
            paragraph(layout, context, problem, alert=True)
            if problem == render_problems.BLACKENED:
                layout.operator("aegis.set_up_render", icon="RENDER_STILL")


class MaskPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_mask"
    bl_label = "Mask"

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        avatar = Avatar.active(context)
        if avatar and not masks.carries_mask(avatar) and (avatar.root.aegis_consenting or _has_company(context)):
            layout.prop(avatar.root, "aegis_consenting", text="Consenting: needs no mask")
        if avatar and not avatar.is_local:
            paragraph(layout, context, f"{avatar.why_not_local()}.")
            return
        if avatar and avatar.already_masked:
            paragraph(layout, context, f"{avatar.already_masked}. Masking again can undo that.", alert=True)
        layout.row().prop(context.scene.aegis, "preset", expand=True)
        if avatar and avatar.has_original():
            draw_face_choice(layout, context, avatar)
        column = layout.column(align=True)
        row = column.split(factor=0.6)
        row.prop(context.scene.aegis, "reshape")
        if context.scene.aegis.reshape:
            row.prop(context.scene.aegis, "reshape_limit")
        column.prop(context.scene.aegis, "mask_shots")
        row = layout.row()
        _main_button(row, "aegis.mask", "MOD_MASK").keep_rest = keep_rest.is_wanted(context)
        if avatar and keep_rest.is_possible(context, avatar):
            row.prop(context.scene.aegis, "keep_rest")
        if avatar and retouching.has_mask(avatar):
            row = layout.row()
            row.row().prop(avatar.root, "aegis_show", expand=True)
            row.operator("aegis.save_comparison", text="", icon="FILE_MOVIE")
            draw_tries(layout, avatar)


class VerifyPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_verify"
    bl_label = "Verify"

    def draw(self, context: bpy.types.Context) -> None:
        settings = context.scene.aegis
        avatar = Avatar.active(context)
        self._draw_views(settings)
        if avatar:
            self._draw_owner_files(settings, avatar)
        _main_button(self.layout, "aegis.verify", "VIEWZOOM")
        if avatar:
            draw_verdict(self.layout.box(), context, avatar)

    def _draw_views(self, settings: Settings) -> None:
        column = self.layout.column(align=True)
        column.prop(settings, "views", text="")
        is_footage = settings.views == "FOOTAGE"
        if is_footage:
            column.prop(settings, "footage", text="", placeholder="Video, picture or folder")
        elif settings.views != "STANDARD":
            row = column.row(align=True)
            row.prop(settings, "frames", text="")
            if settings.frames == "RANGE":
                row.prop(settings, "frame_step")
        if is_footage or settings.views in ("CAMERA", "SELECTED"):
            render_switch = "compare_footage" if is_footage else "use_renders"
            if getattr(settings, render_switch):
                row = column.split(factor=0.78)
                row.prop(settings, render_switch)
                row.prop(settings, "render_samples", text="")
            else:
                column.prop(settings, render_switch)

    def _draw_owner_files(self, settings: Settings, avatar: Avatar) -> None:
        """The photo and the original file: the avatar's own, or the scene's where its own cannot be edited."""
        layout = self.layout
        needs_original = avatar.already_masked or not avatar.has_original()
        if is_read_only(avatar.root):
            column = layout.column(align=True)
            column.prop(settings, "reference", text="", placeholder="Owner's photo (optional)")
            if needs_original:
                column.prop(settings, "original_file", text="", placeholder="Original file")
        else:
            photo = bpy.path.basename(settings.reference) or "Owner's photo (optional)"
            layout.prop(avatar.root, "aegis_reference", text="", placeholder=photo)
            if needs_original:
                original = bpy.path.basename(settings.original_file) or "Original file"
                layout.prop(avatar.root, "aegis_original_file", text="", placeholder=original)


class SharePanel(SidebarPanel):
    bl_idname = "AEGIS_PT_share"
    bl_label = "Share"

    def draw(self, context: bpy.types.Context) -> None:
        column = self.layout.column(align=True)
        column.enabled = readiness.has_backend()
        row = column.row(align=True)
        row.operator("aegis.deliver", icon="PACKAGE")
        row.operator("aegis.export_avatar", text="Export", icon="EXPORT")
        row.operator("aegis.save_report", text="Report", icon="FILE_TEXT")
        row = column.row(align=True)
        row.operator("aegis.save_previews", text="Previews", icon="IMAGE_DATA")
        row.operator("aegis.discard_original", icon="TRASH")


def _has_company(context: bpy.types.Context) -> bool:
    return len(Avatar.among(context.scene.objects)) > 1


def is_read_only(root: bpy.types.Object) -> bool:
    return bool(root.library or (root.override_library and root.override_library.is_system_override))


def _main_button(layout: bpy.types.UILayout, operator: str, icon: str) -> bpy.types.OperatorProperties:
    row = layout.row()
    row.scale_y = 1.2
    row.enabled = readiness.has_models()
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
        avatar = Avatar.active(context)
        return avatar is not None and cls.applies_to(avatar)

    def draw(self, context: bpy.types.Context) -> None:
        if avatar := Avatar.active(context):
            self.draw_avatar(context, avatar)


CLASSES = (MainPanel, MaskPanel, VerifyPanel, SharePanel)
