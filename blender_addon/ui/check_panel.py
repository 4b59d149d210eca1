"""The Check panel: which views to check, and what to know the owner by."""

import bpy

from .. import automatic
from ..scene.avatar.avatar import Avatar
from ..settings import Settings
from . import readiness
from .panels import SidebarPanel, is_read_only, main_button, use_labels


class CheckPanel(SidebarPanel):
    bl_idname = "AEGIS_PT_check"
    bl_label = "Check"

    def draw(self, context: bpy.types.Context) -> None:
        settings = context.scene.aegis
        main_button(self.layout, "aegis.verify", "VIEWZOOM", readiness.has_models())
        avatar = Avatar.active(context)
        if avatar is None:
            return
        column = self.layout.column()
        use_labels(column)
        _draw_views(column, settings)
        _draw_owner_file(column, settings, avatar.root, "reference", "Optional")
        if avatar.already_masked or not avatar.has_original():
            _draw_owner_file(column, settings, avatar.root, "original_file", "The unmasked avatar")


def _draw_views(layout: bpy.types.UILayout, settings: Settings) -> None:
    layout.prop(settings, "views")
    is_footage = settings.views == "FOOTAGE"
    if is_footage:
        layout.prop(settings, "footage", text="File", placeholder="Video or frames")
    elif settings.views != "STANDARD":
        layout.prop(settings, "frames")
        if settings.frames == "RANGE":
            layout.prop(settings, "frame_step")
    if is_footage or settings.views in ("CAMERA", "SELECTED"):
        render_switch = "compare_footage" if is_footage else "use_renders"
        row = layout.row()
        row.use_property_split = False  # its label needs the whole width
        row.prop(settings, render_switch)
        if getattr(settings, render_switch):
            automatic.draw(layout, settings, "Samples", "scene_samples", "render_samples")


def _draw_owner_file(
    layout: bpy.types.UILayout, settings: Settings, root: bpy.types.Object, name: str, placeholder: str
) -> None:
    """One field: the avatar's own, or the scene's where the avatar has no file and cannot be given one."""
    has_own = bool(getattr(root, f"aegis_{name}"))
    if is_read_only(root) and not has_own:
        layout.prop(settings, name, placeholder=placeholder)
        return
    of_scene = "" if has_own else getattr(settings, name)
    layout.prop(root, f"aegis_{name}", placeholder="The scene's" if of_scene else placeholder)
    if of_scene:
        row = layout.row()
        row.label(text=f"The scene's: {bpy.path.basename(of_scene)}", translate=False)
        row.operator("aegis.clear_scene_file", text="", icon="X", emboss=False).setting = name


CLASSES = (CheckPanel,)
