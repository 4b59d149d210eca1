"""Redraws the sidebar when a light, a marker, a setting or a file changes a status. Blender does not."""

import time

import bpy

from ..messages import redraw_sidebars
from .avatar_list import Listing

_TURN_SECONDS = 0.015  # between the turns of a comparison
_WATCH_SECONDS = 0.25
_WATCH_SHARE = 0.05  # the most of the time that watching may take

# What the panel last showed, by the window's pointer, since each window may have a scene of its own.
watched: dict[int, Listing] = {}


def start(window: bpy.types.Window, listing: Listing) -> None:
    """Call it with what the panel has just drawn."""
    if not (listing.is_comparing or listing.has_verdicts):
        watched.pop(window.as_pointer(), None)
        return
    watched[window.as_pointer()] = listing
    if not bpy.app.timers.is_registered(_watch):
        bpy.app.timers.register(_watch)


def stop() -> None:
    watched.clear()
    if bpy.app.timers.is_registered(_watch):
        bpy.app.timers.unregister(_watch)


def _watch() -> float | None:
    started = time.monotonic()
    windows = {window.as_pointer(): window for window in bpy.context.window_manager.windows}
    for pointer, drawn in list(watched.items()):
        if pointer not in windows or _read(windows[pointer]) != drawn:
            del watched[pointer]  # drawing puts it back, so the watch rests while the panel is hidden
            redraw_sidebars()
    if not watched:
        return None
    if any(listing.is_comparing for listing in watched.values()):
        return _TURN_SECONDS
    return max(_WATCH_SECONDS, (time.monotonic() - started) / _WATCH_SHARE)


def _read(window: bpy.types.Window) -> Listing:
    with bpy.context.temp_override(window=window):
        return Listing.read(bpy.context)
