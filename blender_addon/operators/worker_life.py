"""Ends the backend's worker when what it remembers must go, or when its files are to be replaced."""

import bpy

from ..client.worker import Worker
from . import models


def end_worker() -> None:
    models.withdraw_question()
    Worker.end_current()


@bpy.app.handlers.persistent
def _on_load(*_: object) -> None:
    end_worker()


def register() -> None:
    bpy.app.handlers.load_post.append(_on_load)


def unregister() -> None:
    bpy.app.handlers.load_post.remove(_on_load)
    end_worker()
