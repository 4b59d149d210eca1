"""The top of the panel: what is missing before AEGIS can work, and what the last job had to say."""

import bpy

from .. import preferences
from ..messages import paragraph
from ..operators import jobs, models
from ..scene.avatar.avatar import Avatar


def has_backend() -> bool:
    return not preferences.backend_needs_attention()


def has_models() -> bool:
    """Whether the face models are there, or a job can download them."""
    if not has_backend():
        return False
    if jobs.running():
        return True
    status = models.status()
    return not status.problem and (bpy.app.online_access or not status.missing)


def draw_missing(layout: bpy.types.UILayout, context: bpy.types.Context, avatar: Avatar | None) -> None:
    if not has_backend():
        preferences.draw_backend(layout.box(), context)
        return
    if jobs.running():
        return
    status = models.status()
    if status.problem:
        box = layout.box()
        paragraph(box, context, status.problem, alert=True)
        row = box.row(align=True)
        _preferences_button(row, "Preferences")
        row.operator("aegis.fetch_models", text="Try Again", icon="FILE_REFRESH")
    elif status.missing:
        offline = "" if bpy.app.online_access else ", and online access is off"
        box = layout.box()
        paragraph(box, context, f"The face models are not downloaded yet{offline}.")
        column = box.column(align=True)
        if offline:
            preferences.online_access_button(column)
        else:
            column.operator("aegis.fetch_models", icon="IMPORT")
        _preferences_button(column, "Use a Models Folder")
    elif avatar and avatar.file["binding"] == "triangle" and not preferences.location("flame"):
        box = layout.box()
        paragraph(box, context, "Masking and verifying this avatar need the FLAME model.")
        _preferences_button(box, "Choose the FLAME Model")


def draw_notices(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    if jobs.notices:
        box = layout.box()
        for level, text in jobs.notices:
            paragraph(box, context, text, alert=level != "INFO")
        box.operator("aegis.dismiss", icon="X")


def _preferences_button(layout: bpy.types.UILayout, text: str) -> None:
    layout.operator("preferences.addon_show", text=text, icon="PREFERENCES").module = preferences.Preferences.bl_idname
