"""Registers handlers for the events that outdate what was read from a scene."""

from collections.abc import Callable

import bpy

Handler = Callable[..., None]


class Handlers:
    def __init__(self, on_update: Handler, on_frame: Handler | None, on_reload: Handler) -> None:
        """`on_reload` follows undo, redo and loading, which replace all data."""
        by_event = {
            "depsgraph_update_post": on_update,
            "frame_change_post": on_frame,
            "undo_post": on_reload,
            "redo_post": on_reload,
            "load_post": on_reload,
        }
        self._by_event = {event: handler for event, handler in by_event.items() if handler}

    def add(self) -> None:
        for event, handler in self._by_event.items():
            getattr(bpy.app.handlers, event).append(handler)

    def remove(self) -> None:
        for event, handler in self._by_event.items():
            getattr(bpy.app.handlers, event).remove(handler)
