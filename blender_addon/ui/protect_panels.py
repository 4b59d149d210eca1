"""The Protect panel, and those under it."""

import bpy

from ..messages import paragraph
from ..scene.avatar import masks
from ..scene.avatar.avatar import RETOUCHING, Avatar
from ..scene.data import attributes
from ..scene.retouch import painting, retouching, versions
from . import keep_rest, readiness
from .face_choice import draw_face_choice, draw_tries
from .panels import AvatarPanel, SidebarPanel, main_button

_LAST_CHECK = {"protected": "passed", "not_protected": "leaked", "no_verdict": "no verdict"}


class ProtectPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_protect"
    bl_label = "Protect"

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        main_button(layout, "aegis.mask", "MOD_MASK", readiness.has_models()).keep_rest = keep_rest.is_wanted(context)
        avatar = Avatar.active(context)
        if avatar is None:
            return
        if not avatar.is_local:
            paragraph(layout, context, f"{avatar.why_not_local()}.")
        elif avatar.already_masked:
            paragraph(layout, context, f"{avatar.already_masked}. Masking again can undo that.", alert=True)
        if keep_rest.is_possible(context, avatar):
            layout.prop(context.scene.aegis, "keep_rest")
        if retouching.has_mask(avatar):
            layout.row().prop(avatar.root, "aegis_show", expand=True)
        has_company = len(Avatar.among(context.scene.objects)) > 1
        if (avatar.root.aegis_consenting or has_company) and not masks.carries_mask(avatar):
            layout.prop(avatar.root, "aegis_consenting", text="Consenting: needs no mask")


class LookPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_look"
    bl_label = "Look"
    bl_parent_id = ProtectPanel.bl_idname

    @staticmethod
    def applies_to(avatar: Avatar) -> bool:
        return avatar.is_local and avatar.has_original()

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        layout = self.layout
        settings = context.scene.aegis
        column = layout.column(align=True)
        column.active = settings.method == "perceptual"  # the others have no presets
        column.label(text="Strength")
        column.row(align=True).prop(settings, "preset", expand=True)
        draw_face_choice(layout, context, avatar)
        draw_tries(layout, avatar)
        layout.prop(settings, "reshape")
        if settings.reshape:
            layout.prop(settings, "reshape_limit")


class RetouchPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_retouch"
    bl_label = "Retouch"
    bl_parent_id = ProtectPanel.bl_idname

    @staticmethod
    def applies_to(avatar: Avatar) -> bool:
        return retouching.has_mask(avatar)

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        column = self.layout.column(align=True)
        row = column.row(align=True)
        row.prop(avatar.root, "aegis_amount")
        if RETOUCHING in avatar.mesh:
            row.operator("aegis.finish_mask")
        row = column.row(align=True)
        if painting.brush_of(painting.shell_of(avatar)):
            row.operator("aegis.retouch", text="Done Painting", icon="CHECKMARK", depress=True)
        else:
            for brush in ("ERASE", "SOFTEN"):
                row.operator("aegis.retouch", text=brush.title()).brush = brush
            if RETOUCHING in avatar.mesh:
                row.operator("aegis.clear_retouching", text="", icon="X")
        column = self.layout.column(align=True)
        for name, is_used, verdict in versions.listed(avatar):
            last_check = _LAST_CHECK[verdict.status] if verdict else "unchecked"
            if verdict and verdict.hangs_on_waiver:
                last_check = "least alike"
            text = f"{name} ({last_check})"
            row = column.row(align=True)
            row.operator("aegis.use_version", text=text, translate=False, depress=is_used).name = name
            row.operator("aegis.remove_version", text="", icon="X").name = name
        column.operator("aegis.keep_version", icon="ADD")


class AreaPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_area"
    bl_label = "Where to Mask"
    bl_parent_id = ProtectPanel.bl_idname

    @staticmethod
    def applies_to(avatar: Avatar) -> bool:
        return avatar.is_local and avatar.has_original()

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        row = self.layout.row(align=True)
        shell = painting.shell_of(avatar)
        if shell and not painting.brush_of(shell):
            row.operator("aegis.paint_area", text="Done Painting", icon="CHECKMARK", depress=True)
        elif attributes.PAINTED in avatar.mesh.attributes:
            row.operator("aegis.paint_area", text="Edit Painted Area", icon="BRUSH_DATA")
            row.operator("aegis.clear_area", text="", icon="X")
        else:
            row.operator("aegis.paint_area", icon="BRUSH_DATA")
        settings = context.scene.aegis
        regions = (
            "Only these regions (Shift adds or removes):" if settings.regions else "All regions, unless you choose:"
        )
        paragraph(self.layout, context, regions)
        self.layout.grid_flow(columns=2, align=True).prop(settings, "regions", expand=True)
        self.layout.prop(settings, "mask_shots")


CLASSES = (ProtectPanel, LookPanel, AreaPanel, RetouchPanel)
