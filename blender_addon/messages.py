"""Shows messages to the artist: wrapped in panels and in error popups, and kept current in the sidebar."""

import textwrap

import bpy

# In pixels, at an interface scale of 1.
_CHARACTER_WIDTH = 6.2
_MARGINS = 60

POPUP_COLUMNS = 80


def paragraph(layout: bpy.types.UILayout, context: bpy.types.Context, text: str, alert: bool = False) -> None:
    """Draws text as several labels, since a label does not wrap."""
    pixels = context.region.width / (context.preferences.system.ui_scale or 1) - _MARGINS
    characters = max(int(pixels / _CHARACTER_WIDTH), 12)
    column = layout.column(align=True)
    column.alert = alert
    column.scale_y = 0.8
    for line in textwrap.wrap(text, characters):
        column.label(text=line, translate=False)


def report_error(operator: bpy.types.Operator, text: str) -> None:
    """Reports an error: wrapped after a click, since Blender's popup does not wrap, and as it is to a script."""
    is_clicked = not bpy.app.background and (operator.options.is_invoke or getattr(operator, "in_background", False))
    operator.report({"ERROR"}, textwrap.fill(text, POPUP_COLUMNS, break_on_hyphens=False) if is_clicked else text)


def redraw_sidebars() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if area.type == "VIEW_3D" and region.type == "UI":
                    region.tag_redraw()
