"""Finds out in the background whether the face models are there, and downloads them."""

from dataclasses import dataclass, field
from typing import Any

import bpy

from .. import preferences
from ..client.job import Job, Request, Result
from ..errors import AddonError
from ..messages import redraw_sidebars
from ..settings import name_option
from .jobs import JobOperator

_POLL_SECONDS = 0.2


@dataclass
class Status:
    asked: object  # the backend and the settings that it is about
    missing: list[str] = field(default_factory=list)
    problem: str = ""  # with the backend or the models folder
    job: Job | None = None  # until the answer is there


_latest: list[Status] = []


def _request(fetch: bool) -> Request:
    chosen = bpy.context.scene.aegis.check_settings()
    settings: dict[str, Any] = {name: chosen[name] for name in ("recognizers", "held_out")}
    options = {"fetch": fetch, "offline": not bpy.app.online_access}
    return Request("models", options, settings=settings | {"models": preferences.location("models") or None})


def status() -> Status:
    """What is known so far. It asks the backend again when the settings have changed, or after a job that may help."""
    request, before = _request(fetch=False), _latest[0] if _latest else Status(None)
    asked = preferences.location("python"), request.settings, id(JobOperator.latest), id(preferences.Setup.latest)
    is_settled = (
        not (before.missing or before.problem) and isinstance(before.asked, tuple) and before.asked[:2] == asked[:2]
    )
    if before.asked == asked or is_settled:
        return before
    stop()
    _latest.append(now := Status(asked))
    try:
        now.job = Job(preferences.backend_python(), request, name_option)
        bpy.app.timers.register(_poll, persistent=True)
    except AddonError as error:
        now.problem = str(error)
    return now


def _poll() -> float | None:
    (now,) = _latest
    assert now.job
    if not now.job.poll():
        return _POLL_SECONDS
    try:
        now.missing = now.job.result().info["missing"]
    except AddonError as error:
        now.problem = str(error)
    now.job.close()
    now.job = None
    redraw_sidebars()
    return None


def stop() -> None:
    if bpy.app.timers.is_registered(_poll):
        bpy.app.timers.unregister(_poll)
    if _latest and (job := _latest.pop().job):
        job.close()


class FetchModels(JobOperator):
    """Download the face detector and the recognizers that masking needs, or look for them again"""

    bl_idname = "aegis.fetch_models"
    bl_label = "Download Models"
    bl_options = set()

    def request(self, context: bpy.types.Context) -> Request:
        return _request(fetch=True)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        self.report({"INFO"}, "The face models are ready.")


CLASSES = (FetchModels,)
