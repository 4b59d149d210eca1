"""What the operators that use the backend share: scripts wait for the job, and clicks run it modally."""

import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, TypeVar

import bpy
import numpy as np
from bpy.props import BoolProperty

from .. import preferences
from ..client.job import Array, Job, Request, Result
from ..client.steps import WAITING, Steps, run
from ..errors import AddonError
from ..messages import redraw_sidebars, report_error
from ..scene.avatar.avatar import Avatar
from ..settings import name_option

_TICK_SECONDS = 0.03
_WORK_SECONDS = 0.015  # of each tick; a step that has begun by then still ends

_Outcome = TypeVar("_Outcome")

notices: list[tuple[str, str]] = []  # the level and text of what the panel repeats of the last job


def running() -> Job | None:
    job = JobOperator.latest
    return job if job and job.close.alive else None


def stop() -> None:
    if job := running():
        job.close()


class JobOperator(bpy.types.Operator):
    bl_options = {"UNDO"}
    latest: ClassVar[Job | None] = None

    in_background: BoolProperty(options={"HIDDEN", "SKIP_SAVE"})

    def request(self, context: bpy.types.Context) -> Request:
        raise NotImplementedError

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        raise NotImplementedError

    def finish_gradually(self, result: Result) -> Steps[None]:
        """For a job that takes long to finish, in place of `finish`."""
        yield from ()
        self.finish(bpy.context, result)

    def can_finish(self) -> bool:
        return True

    def follow_up(self) -> Steps[None]:
        """Runs once the scene has its result, and may call `run_job`. If it fails, that result stays."""
        yield from ()

    def preview(self, colours: Array | None) -> None:
        """Shows the job's colours so far, or with None the scene's own again."""

    def announce(self, level: str, text: str) -> None:
        """Reports what the panel shows too, since the status bar cuts a long text off and soon forgets it."""
        notices.append((level, text))
        if level == "ERROR":
            report_error(self, text)
        else:
            self.report({level}, text)

    def is_modal(self) -> bool:
        return self.in_background and not bpy.app.background

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Another AEGIS job is running")
        return running() is None

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        self.in_background = True
        return self.execute(context)

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            if running():  # started while this one's file browser was open
                raise AddonError("Another AEGIS job is running. Wait for it, or cancel it.")
            notices.clear()
            self._start(preferences.backend_python(), self.request(context))
        except AddonError as error:
            report_error(self, str(error))
            return {"CANCELLED"}
        self._shown, self._steps = "", self._work()
        if self.is_modal():
            self._timer = context.window_manager.event_timer_add(_TICK_SECONDS, window=context.window)
            context.window_manager.modal_handler_add(self)
            return {"RUNNING_MODAL"}
        try:
            return run(self._steps)
        finally:
            self._job.close()

    def _start(self, python: Path, request: Request) -> None:
        request = replace(request, settings=preferences.file_settings() | request.settings)
        self._job = JobOperator.latest = Job(python, request, name_option)

    def run_job(self, request: Request) -> Steps[Result]:
        self._job.close()
        self._start(preferences.backend_python(), request)
        return (yield from self._await_result())

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        try:
            return self._handle(context, event)
        except Exception:  # Blender then drops the operator without cancelling it
            self.cancel(context)
            raise

    def _handle(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        job = self._job
        if not job.close.alive:  # the add-on was disabled
            self.cancel(context)
            return {"CANCELLED"}
        if event.type == "ESC" and event.value == "PRESS" and not job.cancelled:
            job.cancelled = True
            return {"RUNNING_MODAL"}
        if event.type != "TIMER":
            return {"PASS_THROUGH"}
        if (colours := job.take_preview()) is not None and not job.cancelled:
            self.preview(colours)
        if _is_idle(context.window, self):
            deadline = time.monotonic() + _WORK_SECONDS
            try:
                while not next(self._steps) and time.monotonic() < deadline:
                    pass
            except StopIteration as end:
                self.cancel(context)
                return end.value
        elif not job.step:
            job.read_events()
        status = f"AEGIS: {job.stage}, {job.fraction:.0%}. Esc cancels."
        if status != self._shown:
            self._shown = status
            _show(context, status)
        return {"PASS_THROUGH"}

    def cancel(self, context: bpy.types.Context) -> None:
        """Blender also calls this when it loads another file, closes the window or quits."""
        if timer := getattr(self, "_timer", None):  # none while the file browser is open
            self._steps.close()
            self._job.close()
            self.preview(None)
            context.window_manager.event_timer_remove(timer)
            self._timer = None
            _show(context, None)

    def _work(self) -> Steps[set[str]]:
        try:
            result = yield from self._await_result()
            yield from self._unless_cancelled(self.finish_gradually(result))
        except AddonError as error:
            if self._job.cancelled:
                self.report({"WARNING"}, str(error))
            else:
                self.announce("ERROR", str(error))
            return {"CANCELLED"}
        yield from self.follow_up()
        return {"FINISHED"}

    def _await_result(self) -> Steps[Result]:
        """The job's folder is removed first, so that the scene's last change and the undo step share a call."""
        try:
            yield from self._unless_cancelled(self._await_worker())
            result = yield from self._unless_cancelled(self._job.read_result())
        except AddonError:
            yield from self._tidy()
            raise
        yield from self._tidy()
        while not (self._job.cancelled or self.can_finish()):
            yield WAITING
        return result

    def _tidy(self) -> Steps[None]:
        yield from self._job.clean_up()
        for level, texts in (("INFO", self._job.notes), ("WARNING", self._job.warnings)):
            for text in texts:
                self.report({level}, text)

    def _await_worker(self) -> Steps[None]:
        job = self._job
        while not job.poll():
            if not self.is_modal():
                status = f"AEGIS: {job.stage}, {int(job.fraction * 4) / 4:.0%}"
                if status != self._shown:
                    self._shown = status
                    print(status, file=sys.stderr, flush=True)
            yield job.step.waiting if job.step else WAITING
        job.stage, job.fraction = "Finishing", 1

    def _unless_cancelled(self, steps: Steps[_Outcome]) -> Steps[_Outcome]:
        with closing(steps):
            while not self._job.cancelled:
                try:
                    pause = next(steps)
                except StopIteration as end:
                    return end.value
                yield pause
        self._job.stage = "Cancelling"
        raise AddonError("Cancelled. The scene was not changed.")


class AvatarJobOperator(JobOperator):
    """A job on the active avatar, which may be renamed, edited, undone or deleted before the job ends."""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        avatar = Avatar.active(context)
        if why_disabled := cls.why_disabled(context, avatar) if avatar else "Select an avatar first":
            cls.poll_message_set(why_disabled)
            return False
        return super().poll(context)

    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        """Why the button is disabled, if it is."""
        return ""

    def take_avatar(self, context: bpy.types.Context) -> Avatar:
        avatar = Avatar.active(context)
        if avatar is None:
            raise AddonError("Select an avatar first.")
        avatar.check_intact()
        self._key, self._original, self._shape = avatar.key, avatar.colours()[0], avatar.shape
        return avatar

    def same_avatar(self) -> Avatar:
        avatar = self._find()
        if avatar:
            avatar.check_intact()
        if avatar is None or not np.array_equal(avatar.colours()[0], self._original):
            raise AddonError(
                "The avatar was deleted or replaced while AEGIS worked on it, so the scene was left alone."
            )
        if avatar.shape != self._shape:
            raise AddonError("The avatar's shape changed while AEGIS worked on it. Try again.")
        return avatar

    def can_finish(self) -> bool:
        avatar = self._find()
        if avatar and avatar.mesh.is_editmode:
            self._job.stage = "Leave Edit Mode to finish"
            return False
        return True

    def _find(self) -> Avatar | None:
        return Avatar.with_key(self._key)


class Cancel(bpy.types.Operator):
    """Stop the job and leave the scene as it was (Esc)"""

    bl_idname = "aegis.cancel"
    bl_label = "Cancel"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("No AEGIS job is running")
        return running() is not None

    def execute(self, context: bpy.types.Context) -> set[str]:
        if job := running():
            job.cancelled = True
        return {"FINISHED"}


class Dismiss(bpy.types.Operator):
    """Hide what the last job said"""

    bl_idname = "aegis.dismiss"
    bl_label = "Dismiss"
    bl_options = {"INTERNAL"}

    def execute(self, context: bpy.types.Context) -> set[str]:
        notices.clear()
        return {"FINISHED"}


def _is_idle(window: bpy.types.Window, job: JobOperator) -> bool:
    """Whether data may change now: not under a render, nor in the middle of a drag or a stroke."""
    newest = window.modal_operators[0] if len(window.modal_operators) else job
    return not bpy.app.is_job_running("RENDER") and not newest.bl_idname.startswith(("TRANSFORM_OT", "PAINT_OT"))


def _show(context: bpy.types.Context, status: str | None) -> None:
    if context.workspace:
        context.workspace.status_text_set(status)
    redraw_sidebars()
