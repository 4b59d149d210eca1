"""Finds out in the background whether the face models are there, and downloads them."""

from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import bpy

from .. import preferences
from ..client.job import Job, Request, Result
from ..client.steps import Stepper, Steps
from ..errors import AddonError
from ..messages import redraw_sidebars
from ..scene.verdicts import judging_fingerprint
from ..settings import name_option
from .jobs import JobOperator

_POLL_SECONDS = 0.2
_WORK_SECONDS = 0.01


@dataclass
class Status:
    python: str  # the backend that it is about
    settings: dict[str, Any]
    after: tuple[object, object]  # the latest job and the latest installation when it was asked for
    missing: list[str] = field(default_factory=list)
    problem: str = ""  # with the backend or the models folder
    question: Stepper[None] | None = None  # until the answer is there


_latest: Status | None = None


def _request(fetch: bool) -> Request:
    chosen = bpy.context.scene.aegis.check_settings()
    settings: dict[str, Any] = {name: chosen[name] for name in ("recognizers", "held_out")}
    settings["method"] = bpy.context.scene.aegis.method  # only the default one needs the landmarker
    settings["models"] = preferences.location("models") or None
    return Request("models", {"fetch": fetch}, settings=settings, offline=not bpy.app.online_access)


def status() -> Status:
    """What is known so far. It asks the backend again when the settings have changed, or after a job that may help."""
    global _latest
    request = _request(fetch=False)
    new = Status(preferences.location("python"), request.settings, (JobOperator.latest, preferences.Setup.latest))
    if _latest and (_latest.python, _latest.settings) == (new.python, new.settings):
        needs_help = _latest.missing or _latest.problem
        if not needs_help or _latest.after == new.after:
            return _latest
    stop()
    _latest = new
    new.question = Stepper(_ask(request, new))
    bpy.app.timers.register(_poll, persistent=True)
    return new


def _ask(request: Request, answer: Status) -> Steps[None]:
    try:
        with closing(Job(preferences.backend_python(), request, name_option)) as job:
            result = yield from job.run()
        answer.missing = result.info["missing"]
        judging_fingerprint.note_thresholds_folder(result.info["thresholds"])
    except AddonError as error:
        answer.problem = str(error)


def _poll() -> float | None:
    assert _latest and _latest.question
    if not _latest.question.advance(_WORK_SECONDS):
        return _POLL_SECONDS
    _latest.question = None
    redraw_sidebars()
    return None


def withdraw_question() -> None:
    """One that is still open is asked again when the panel is next drawn."""
    if _latest and _latest.question:
        stop()


def stop() -> None:
    global _latest
    if bpy.app.timers.is_registered(_poll):
        bpy.app.timers.unregister(_poll)
    if _latest and _latest.question:
        _latest.question.abort()
    _latest = None


class FetchModels(JobOperator):
    """Download the face detector, the landmarker and the recognizers that masking needs, or look for them again"""

    bl_idname = "aegis.fetch_models"
    bl_label = "Download Models"
    bl_options = set()

    def request(self, context: bpy.types.Context) -> Request:
        return _request(fetch=True)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        self.report({"INFO"}, "The face models are ready.")


CLASSES = (FetchModels,)
