"""Shows messages to the artist: wrapped in panels and in error popups, and kept current and in sight in the sidebar."""

import textwrap
from collections.abc import Iterator

import bpy

# In pixels, at an interface scale of 1.
_CHARACTER_WIDTH = 6.2
_MARGINS = 60

POPUP_COLUMNS = 80
POPUP_WIDTH = 500  # px, which hold that many characters
SIDEBAR_TAB = "AEGIS"


def paragraph(
    layout: bpy.types.UILayout,
    context: bpy.types.Context,
    text: str,
    alert: bool = False,
    most_lines: int | None = None,
) -> bool:
    """Draws text as several labels, since a label does not wrap. Returns whether it had to be cut short."""
    pixels = context.region.width / (context.preferences.system.ui_scale or 1) - _MARGINS
    characters = max(int(pixels / _CHARACTER_WIDTH), 12)
    lines = textwrap.wrap(text, characters, max_lines=most_lines, placeholder=" ...")
    _draw_lines(layout, lines, alert)
    return lines != textwrap.wrap(text, characters)


def excerpt(
    layout: bpy.types.UILayout, context: bpy.types.Context, text: str, most_lines: int, alert: bool = False
) -> None:
    """Draws the start of a text that may be of any length, and a button for the rest."""
    if paragraph(layout, context, text, alert, most_lines):
        read_all_button(layout, [text])


def read_all_button(layout: bpy.types.UILayout, paragraphs: list[str]) -> None:
    layout.operator("aegis.read_all", icon="TEXT").text = "\n".join(paragraphs)


def popup_paragraph(layout: bpy.types.UILayout, text: str) -> None:
    _draw_lines(layout, textwrap.wrap(text, POPUP_COLUMNS), alert=False)


def _draw_lines(layout: bpy.types.UILayout, lines: list[str], alert: bool) -> None:
    column = layout.column(align=True)
    column.alert = alert
    column.scale_y = 0.8
    for line in lines:
        column.label(text=line, translate=False)


def report_error(operator: bpy.types.Operator, text: str) -> None:
    """Reports an error: wrapped after a click, since Blender's popup does not wrap, and as it is to a script."""
    is_clicked = not bpy.app.background and (operator.options.is_invoke or getattr(operator, "in_background", False))
    operator.report({"ERROR"}, textwrap.fill(text, POPUP_COLUMNS, break_on_hyphens=False) if is_clicked else text)


def redraw_sidebars() -> None:
    for _, _, region in _sidebars():
        region.tag_redraw()


def scroll_to_status() -> None:
    """Scrolls each sidebar that shows AEGIS to its top, where the progress, the errors and the verdict are."""
    for window, area, region in _sidebars():
        if area.spaces.active.show_region_ui and region.active_panel_category == SIDEBAR_TAB:
            with bpy.context.temp_override(window=window, area=area, region=region):
                if bpy.ops.view2d.pan.poll():
                    bpy.ops.view2d.pan(deltay=100_000)  # it stops at the top


def _sidebars() -> Iterator[tuple[bpy.types.Window, bpy.types.Area, bpy.types.Region]]:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if area.type == "VIEW_3D" and region.type == "UI":
                    yield window, area, region
