"""Warns when a render starts while an avatar's switch shows what the mask hides."""

import sys

import bpy

from ..scene import modifiers
from ..scene.avatar import is_avatar
from ..scene.rendered_avatars import rendered

_POLL_SECONDS = 0.5

# Render handlers run in the render's thread, which must not open a window.
_waiting: list[str] = []


@bpy.app.handlers.persistent
def _on_render(scene: bpy.types.Scene, *_: object) -> None:
    roots = (each.root for each in rendered(scene) if is_avatar(each.root))
    if names := [root.name for root in roots if modifiers.shown(root) != "MASKED"]:
        _waiting[:] = [f"This render does not show the mask of {', '.join(names)}. Switch it back to Masked."]
        print(f"AEGIS warning: {_waiting[0]}", file=sys.stderr, flush=True)


def _show() -> float:
    if _waiting and (windows := bpy.context.window_manager.windows):
        text = _waiting.pop()
        with bpy.context.temp_override(window=windows[-1]):
            bpy.context.window_manager.popup_menu(
                lambda menu, _: menu.layout.label(text=text, translate=False), title="Not protected", icon="ERROR"
            )
    return _POLL_SECONDS


def register() -> None:
    bpy.app.handlers.render_init.append(_on_render)
    if not bpy.app.background:
        bpy.app.timers.register(_show, persistent=True)


def unregister() -> None:
    bpy.app.handlers.render_init.remove(_on_render)
    if bpy.app.timers.is_registered(_show):
        bpy.app.timers.unregister(_show)
