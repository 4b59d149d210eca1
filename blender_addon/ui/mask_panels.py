"""The panels under Mask."""

import bpy

from ..messages import paragraph
from ..scene.avatar import choices
from ..scene.avatar.avatar import RETOUCHING, Avatar
from ..scene.data import attributes
from ..scene.retouch import painting, retouching, versions
from ..scene.verdicts import judges
from .panels import AvatarPanel, MaskPanel

_LAST_CHECK = {"protected": "passed", "not_protected": "leaked", "no_verdict": "no verdict"}


class RetouchPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_retouch"
    bl_label = "Retouch"
    bl_parent_id = MaskPanel.bl_idname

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
    bl_parent_id = MaskPanel.bl_idname

    @staticmethod
    def applies_to(avatar: Avatar) -> bool:
        return avatar.is_local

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
        self.layout.label(text="Regions (Shift for several):")
        self.layout.grid_flow(columns=2, align=True).prop(context.scene.aegis, "regions", expand=True)


class AdvancedPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_advanced"
    bl_label = "Advanced"
    bl_parent_id = MaskPanel.bl_idname

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        self.layout.use_property_split = True
        self.layout.use_property_decorate = False
        masking = ("method", "epsilon", "steps", "tries", "recognizers", "held_out", "seed", "device")
        for name in (*masking, "allow_least_alike"):
            self.layout.prop(context.scene.aegis, name)
        if earlier := judges.remembered(avatar):
            paragraph(self.layout, context, f"These have judged this avatar, and keep doing so: {', '.join(earlier)}.")
            self.layout.operator("aegis.forget_judges", icon="X")
        self.layout.label(text="For avatars without their own:")
        for name in ("reference", "original_file"):
            self.layout.prop(context.scene.aegis, name)


class FrontPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_front"
    bl_label = "Front of the Face"
    bl_parent_id = AdvancedPanel.bl_idname

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        is_chosen = bool(choices.front(avatar))
        automatic = "Found automatically. If that fails, look straight at the face and press this."
        paragraph(self.layout, context, "Taken from your view." if is_chosen else automatic)
        row = self.layout.row(align=True)
        row.operator("aegis.set_front", icon="VIEW_CAMERA")
        if is_chosen:
            row.operator("aegis.clear_front", text="", icon="X")


CLASSES = (RetouchPanel, AreaPanel, AdvancedPanel, FrontPanel)
