"""The list of the scene's avatars, each with its status."""

import json
from dataclasses import dataclass
from math import inf

import bpy

from ..scene.avatar.avatar import Avatar
from . import avatar_status
from .avatar_status import State, Status

MOST_ROWS = 5  # with more avatars, the last row is a menu of them all

_COMPARING_SECONDS = 0.015  # at a time, for all the rows; a large scene takes several turns
_NAME_SHARE = 0.48  # of a row's width


@dataclass(frozen=True)
class Row:
    key: tuple[int, ...]
    name: str
    is_active: bool
    status: Status


@dataclass(frozen=True)
class Listing:
    """What the list shows. It refers to no data of Blender's, so it may be kept across events."""

    rows: list[Row]
    count: int  # of all the scene's avatars

    @classmethod
    def read(cls, context: bpy.types.Context) -> "Listing":
        """Finds the status only of the avatars that get a row. The active one always does."""
        avatars = _in_scene(context)
        shown = avatars if len(avatars) <= MOST_ROWS else _page_of_active(context, avatars)
        return cls(_rows(context, shown, _COMPARING_SECONDS), len(avatars))

    @property
    def active_status(self) -> Status | None:
        return next((row.status for row in self.rows if row.is_active), None)

    @property
    def is_comparing(self) -> bool:
        return any(row.status.state is State.COMPARING for row in self.rows)

    @property
    def has_verdicts(self) -> bool:
        return any(row.status.changes for row in self.rows)


class AvatarMenu(bpy.types.Menu):
    """List every avatar of the scene with its status"""

    bl_idname = "AEGIS_MT_avatars"
    bl_label = "Avatars"

    def draw(self, context: bpy.types.Context) -> None:
        for row in _rows(context, _in_scene(context), inf):  # a menu is drawn only once, so it cannot take turns
            _select_button(self.layout, row, f"{row.name}: {row.status.state.words}", icon=row.status.state.icon)


def draw(layout: bpy.types.UILayout, listing: Listing) -> None:
    column = layout.column(align=True)
    for row in listing.rows:
        split = column.split(factor=_NAME_SHARE, align=True)
        _select_button(split, row, row.name, depress=row.is_active)
        state = row.status.state
        cell = split.row(align=True)
        cell.alert = state.is_alarming
        cell.separator(factor=0.5)
        cell.label(text=state.words, icon=state.icon)
    if listing.count > len(listing.rows):
        column.menu(AvatarMenu.bl_idname, text=f"All {listing.count} Avatars")


def _select_button(layout: bpy.types.UILayout, row: Row, text: str, **look: object) -> None:
    layout.operator("aegis.select_avatar", text=text, translate=False, **look).key = json.dumps(row.key)


def _in_scene(context: bpy.types.Context) -> list[Avatar]:
    return sorted(Avatar.among(context.scene.objects), key=lambda avatar: avatar.name.casefold())


def _page_of_active(context: bpy.types.Context, avatars: list[Avatar]) -> list[Avatar]:
    """Whole pages, so that a click on a row leaves the rows where they are."""
    size = MOST_ROWS - 1
    active_key = _active_key(context)
    place = next((number for number, avatar in enumerate(avatars) if avatar.key == active_key), 0)
    start = place - place % size
    return avatars[start : start + size]


def _rows(context: bpy.types.Context, avatars: list[Avatar], seconds: float) -> list[Row]:
    active_key = _active_key(context)
    rows = []
    for avatar in avatars:
        is_active = avatar.key == active_key
        status = avatar_status.of_avatar(context, avatar, is_active, seconds / len(avatars))
        rows.append(Row(avatar.key, avatar.name, is_active, status))
    return rows


def _active_key(context: bpy.types.Context) -> tuple[int, ...] | None:
    active = Avatar.active(context)
    return active.key if active else None


CLASSES = (AvatarMenu,)
