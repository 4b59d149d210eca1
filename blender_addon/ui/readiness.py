"""The top of the panel: what is missing before AEGIS can work, and what the last job had to say."""

import bpy

from .. import preferences
from ..messages import paragraph
from ..operators import jobs, models
from ..scene.avatar.avatar import Avatar


def has_backend() -> bool:
    return not preferences.backend_needs_attention()


def has_models() -> bool:
    """Or can get them, as a job does by itself."""
    if not has_backend() or jobs.running():
        return has_backend()
    status = models.status()
    return not status.problem and (bpy.app.online_access or not status.missing)


def draw_missing(layout: bpy.types.UILayout, context: bpy.types.Context, avatar: Avatar | None) -> None:
    if not has_backend():
        preferences.draw_backend(layout.box(), context)
    elif jobs.running():
        return
    elif (status := models.status()).problem:
        paragraph(box := layout.box(), context, status.problem, alert=True)
        _preferences_button(row := box.row(align=True), "Preferences")
        row.operator("aegis.fetch_models", text="Try Again", icon="FILE_REFRESH")
    elif status.missing:
        offline = "" if bpy.app.online_access else ", and online access is off"
        paragraph(box := layout.box(), context, f"The face models are not downloaded yet{offline}.")
        column = box.column(align=True)
        if offline:
            preferences.online_access_button(column)
        else:
            column.operator("aegis.fetch_models", icon="IMPORT")
        _preferences_button(column, "Use a Models Folder")
    elif avatar and avatar.file["binding"] == "triangle" and not preferences.location("flame"):
        paragraph(box := layout.box(), context, "Masking and verifying this avatar need the FLAME model.")
        _preferences_button(box, "Choose the FLAME Model")


def draw_notices(layout: bpy.types.UILayout, context: bpy.types.Context) -> None:
    if jobs.notices:
        box = layout.box()
        for level, text in jobs.notices:
            paragraph(box, context, text, alert=level != "INFO")
        box.operator("aegis.dismiss", icon="X")


def _preferences_button(layout: bpy.types.UILayout, text: str) -> None:
    layout.operator("preferences.addon_show", text=text, icon="PREFERENCES").module = preferences.Preferences.bl_idname
