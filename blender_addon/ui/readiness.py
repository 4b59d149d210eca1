"""What is missing before AEGIS can work, with the buttons that get it."""

import bpy

from .. import preferences
from ..messages import excerpt, paragraph
from ..operators import jobs, models
from ..scene.avatar.avatar import Avatar

_PROBLEM_LINES = 5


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
        excerpt(box, context, status.problem, _PROBLEM_LINES, alert=True)
        row = box.row(align=True)
        _preferences_button(row, "Preferences")
        row.operator("aegis.fetch_models", text="Try Again", icon="FILE_REFRESH")
    elif status.missing:
        _draw_missing_models(layout.box(), context)
    elif avatar and avatar.file["binding"] == "triangle" and not preferences.location("flame"):
        box = layout.box()
        paragraph(box, context, "Protecting and checking this avatar need the FLAME model.")
        _preferences_button(box, "Choose the FLAME Model")


def _draw_missing_models(box: bpy.types.UILayout, context: bpy.types.Context) -> None:
    if bpy.app.online_access:
        paragraph(box, context, "The face models are not downloaded yet. Protect does that by itself.")
        box.operator("aegis.fetch_models", text="Download Now", icon="IMPORT")
        return
    paragraph(box, context, "The face models are not downloaded yet, and online access is off.")
    column = box.column(align=True)
    preferences.online_access_button(column)
    _preferences_button(column, "Use a Models Folder")


def _preferences_button(layout: bpy.types.UILayout, text: str) -> None:
    layout.operator("preferences.addon_show", text=text, icon="PREFERENCES").module = preferences.Preferences.bl_idname
