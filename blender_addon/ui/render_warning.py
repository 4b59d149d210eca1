"""Warns when a render starts that will show an avatar unmasked or spoilt."""

import sys
import textwrap

import bpy

from ..messages import POPUP_COLUMNS
from ..scene.drawing import render_problems

_POLL_SECONDS = 0.5

# Render handlers run in the render's thread, which must not open a window.
_waiting: list[str] = []


@bpy.app.handlers.persistent
def _on_render(scene: bpy.types.Scene, *_: object) -> None:
    problems = render_problems.of_scene(scene)
    _waiting[:] = problems
    for problem in problems:
        print(f"AEGIS warning: {problem}", file=sys.stderr, flush=True)


def _show() -> float:
    """A timer that opens a popup with the problems that the render's thread has left."""
    windows = bpy.context.window_manager.windows
    if _waiting and windows:
        problems = list(_waiting)
        _waiting.clear()

        def draw(menu: bpy.types.UIPopupMenu, context: bpy.types.Context) -> None:
            for problem in problems:
                for line in textwrap.wrap(problem, POPUP_COLUMNS):
                    menu.layout.label(text=line, translate=False)
            if render_problems.BLACKENED in problems:
                menu.layout.operator("aegis.set_up_render", icon="RENDER_STILL")

        with bpy.context.temp_override(window=windows[-1]):
            bpy.context.window_manager.popup_menu(draw, title="AEGIS", icon="ERROR")
    return _POLL_SECONDS


def register() -> None:
    bpy.app.handlers.render_init.append(_on_render)
    if not bpy.app.background:
        bpy.app.timers.register(_show, persistent=True)


def unregister() -> None:
    bpy.app.handlers.render_init.remove(_on_render)
    if bpy.app.timers.is_registered(_show):
        bpy.app.timers.unregister(_show)
