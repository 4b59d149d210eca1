"""The part of the Look panel in which the artist chooses the face."""

import bpy

from ..messages import paragraph
from ..operators.choosing_face import previews_key
from ..scene.avatar import chosen_face, masks
from ..scene.avatar.avatar import Avatar
from ..scene.drawing import face_previews
from . import readiness

# At an interface scale of 1.
_ICON_UNIT = 20  # px
_MARGINS = 70
_LEAST_THUMBNAIL = 100
_MOST_COLUMNS = 3


def draw_face_choice(layout: bpy.types.UILayout, context: bpy.types.Context, avatar: Avatar) -> None:
    chosen = chosen_face.number(avatar, context.scene)
    why_unused = chosen_face.why_unused(avatar, context.scene)
    thumbnails = face_previews.thumbnails(previews_key(avatar, context.scene))
    row = layout.row(align=True)
    button = row.row(align=True)
    button.enabled = readiness.has_models()
    button.operator("aegis.choose_face", text=f"Face {chosen} Chosen" if chosen else "Choose Face", icon="USER")
    if chosen or why_unused or thumbnails:
        row.operator("aegis.use_face", text="Automatic", depress=not (chosen or why_unused)).number = 0
    if thumbnails:
        row.operator("aegis.hide_faces", text="", icon="X")
        _draw_thumbnails(layout.box(), context, thumbnails, chosen)
    if why_unused:
        paragraph(layout, context, why_unused, alert=True)


def draw_tries(layout: bpy.types.UILayout, avatar: Avatar) -> None:
    """Which face the present mask has, and how many tries it took."""
    made_with = masks.recipe_settings(avatar)
    if "stand_in" in made_with:
        tries = made_with["tries"]
        layout.label(text=f"Masked with face {made_with['stand_in']}, in {tries} {'try' if tries == 1 else 'tries'}")


def _draw_thumbnails(
    box: bpy.types.UILayout, context: bpy.types.Context, thumbnails: list[bpy.types.ImagePreview], chosen: int | None
) -> None:
    width = max(context.region.width / (context.preferences.system.ui_scale or 1) - _MARGINS, _LEAST_THUMBNAIL)
    columns = min(int(width / _LEAST_THUMBNAIL), _MOST_COLUMNS)
    grid = box.grid_flow(row_major=True, columns=columns, even_columns=True)
    for number, thumbnail in enumerate(thumbnails, 1):
        cell = grid.column(align=True)
        cell.template_icon(thumbnail.icon_id, scale=width / columns / _ICON_UNIT)
        cell.operator("aegis.use_face", text=f"Face {number}", depress=number == chosen).number = number
    paragraph(box, context, "Previews are not protected yet. Choose one, and press Protect.")
