"""A tick box for a number that is stored, and given by scripts, as 0 where AEGIS is to choose it."""

import bpy
from bpy.props import BoolProperty


def switch(number: str, first_value: float, name: str, description: str, *options: str) -> object:
    """A property that is on while the property `number` beside it is 0. Turning it off sets that to `first_value`."""

    def set_automatic(owner: bpy.types.bpy_struct, is_automatic: bool) -> None:
        setattr(owner, number, 0 if is_automatic else getattr(owner, number) or first_value)

    return BoolProperty(
        name=name,
        description=description,
        default=True,
        options=set(options),
        get=lambda owner: not getattr(owner, number),
        set=set_automatic,
    )


def draw(layout: bpy.types.UILayout, owner: bpy.types.bpy_struct, heading: str, switch: str, number: str) -> None:
    """Draws the tick box, and the number only while it counts."""
    column = layout.column(align=True, heading=heading)
    column.prop(owner, switch)
    if not getattr(owner, switch):
        column.prop(owner, number)
