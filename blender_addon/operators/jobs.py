"""What the operators that use the backend share: scripts wait for the job, and clicks run it modally."""

from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

import bpy
import numpy as np
from bpy.props import BoolProperty

from .. import preferences
from ..client.job import Array, Job, Request, Result
from ..client.steps import Step, Stepper, Steps
from ..errors import AddonError, CancelledError
from ..messages import redraw_sidebars, report_error, scroll_to_status
from ..scene.avatar.avatar import Avatar
from ..settings import name_option

_TICK_SECONDS = 0.03
_WORK_SECONDS = 0.015  # of each tick; a step that has begun by then still ends

notices: list[tuple[str, str]] = []  # the level and text of what the panel repeats of the last job


def running() -> Stepper[None] | None:
    """The work of the operator that is running, if one is."""
    work = JobOperator.latest
    return work if work and not work.has_ended else None


def stop() -> None:
    if work := running():
        work.abort()


class JobOperator(bpy.types.Operator):
    bl_options = {"UNDO"}
    latest: ClassVar[Stepper[None] | None] = None

    in_background: BoolProperty(options={"HIDDEN", "SKIP_SAVE"})

    def request(self, context: bpy.types.Context) -> Request:
        raise NotImplementedError

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        raise NotImplementedError

    def finish_gradually(self, result: Result) -> Steps[None]:
        """For a job that takes long to finish, in place of `finish`."""
        yield from ()
        self.finish(bpy.context, result)

    def fetch_result(self, request: Request) -> Steps[Result]:
        """For an operator that may need more than one job for its result."""
        return self.run_job(request)

    def obstacle_to_finishing(self) -> str:
        """What the artist must do before the result can be put into the scene, if anything."""
        return ""

    def follow_up(self) -> Steps[None]:
        """Runs once the scene has its result, and may call `run_job`. If it fails, that result stays."""
        yield from ()

    def preview(self, colours: Array | None) -> None:
        """Shows the job's colours so far, or with None the scene's own again."""

    def browse(self, context: bpy.types.Context) -> set[str]:
        self.in_background = True
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def announce(self, level: str, text: str) -> None:
        """Reports what the panel shows too, since the status bar cuts a long text off and soon forgets it."""
        notices.append((level, text))
        redraw_sidebars()
        if level == "ERROR":
            report_error(self, text)
        else:
            self.report({level}, text)

    @property
    def job(self) -> Job:
        """The job that gave the result."""
        assert self._job
        return self._job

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
        if running():  # started while this one's file browser was open
            report_error(self, "Another AEGIS job is running. Wait for it, or cancel it.")
            return {"CANCELLED"}
        notices.clear()
        try:
            self._python = preferences.backend_python()
            request = self.request(context)
        except AddonError as error:
            self.announce("ERROR", str(error))
            return {"CANCELLED"}
        self._job: Job | None = None  # the latest of this operator's
        self._work = JobOperator.latest = Stepper(self.work_steps(request))
        if not self.is_modal():
            with suppress(AddonError):  # it is reported next
                self._work.wait()
            return self._conclude()
        self._shown = ""
        self._timer = context.window_manager.event_timer_add(_TICK_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        scroll_to_status()
        return {"RUNNING_MODAL"}

    def run_job(self, request: Request) -> Steps[Result]:
        """The job's folder is emptied first, so that the scene's last change and the undo step share a call."""
        if self._job:
            self._job.close()
        settings = preferences.file_settings() | request.settings
        request = replace(request, settings=settings, offline=not bpy.app.online_access)
        self._job = Job(self._python, request, name_option)
        try:
            result = yield from self._job.run()
        except AddonError:
            self._report_messages(self._job)
            raise
        self._report_messages(self._job)
        while obstacle := self.obstacle_to_finishing():
            yield Step(obstacle, 1.0, waiting=True)
        return result

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        try:
            return self._handle(context, event)
        except Exception:  # Blender then drops the operator without cancelling it
            self.cancel(context)
            raise

    def cancel(self, context: bpy.types.Context) -> None:
        """Blender also calls this when it loads another file, closes the window or quits."""
        if getattr(self, "_timer", None):  # none while the file browser is open
            self._work.abort()
            self._end_modal(context)

    def _end_modal(self, context: bpy.types.Context) -> None:
        self.preview(None)
        context.window_manager.event_timer_remove(self._timer)
        self._timer = None
        _show(context, None)

    def work_steps(self, request: Request) -> Steps[None]:
        try:
            result = yield from self.fetch_result(request)
            yield from self.finish_gradually(result)
            yield from self.follow_up()
        finally:
            if self._job:
                self._job.close()

    def _report_messages(self, job: Job) -> None:
        for text in job.notes:
            self.report({"INFO"}, text)
        for text in job.warnings:
            self.report({"WARNING"}, text)

    def _conclude(self) -> set[str]:
        error = self._work.error
        if isinstance(error, CancelledError):
            self.report({"WARNING"}, str(error))
        elif error:
            self.announce("ERROR", str(error))
        return {"CANCELLED"} if error else {"FINISHED"}

    def _handle(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        work = self._work
        if work.has_ended:  # the add-on was disabled
            self.cancel(context)
            return {"CANCELLED"}
        if event.type == "ESC" and event.value == "PRESS" and not work.is_cancelled:
            work.cancel()
            return {"RUNNING_MODAL"}
        if event.type != "TIMER":
            return {"PASS_THROUGH"}
        colours = self._job.take_preview() if self._job else None
        if colours is not None and not work.is_cancelled:
            self.preview(colours)
        if _is_idle(context.window, self):
            if work.advance(_WORK_SECONDS):
                self._end_modal(context)
                outcome = self._conclude()
                if notices:
                    scroll_to_status()
                return outcome
        elif self._job:
            work.step = self._job.worker_progress() or work.step
        status = f"AEGIS: {work.step.stage}, {work.step.fraction:.0%}. Esc cancels."
        if status != self._shown:
            self._shown = status
            _show(context, status)
        return {"PASS_THROUGH"}


class AvatarJobOperator(JobOperator):
    """A job on the active avatar, which may be renamed, edited, undone or deleted before the job ends."""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        avatar = Avatar.active(context)
        why_disabled = cls.why_disabled(context, avatar) if avatar else "Select an avatar first"
        if why_disabled:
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
        self._key = avatar.key
        self._original = avatar.colours()[0]
        self._shape = avatar.shape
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

    def obstacle_to_finishing(self) -> str:
        avatar = self._find()
        return "Leave Edit Mode to finish" if avatar and avatar.mesh.is_editmode else ""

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
        if work := running():
            work.cancel()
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


@bpy.app.handlers.persistent
def _on_load(*_: object) -> None:
    notices.clear()  # they are about another file's avatars


def register() -> None:
    bpy.app.handlers.load_post.append(_on_load)


def unregister() -> None:
    bpy.app.handlers.load_post.remove(_on_load)
    stop()


def _show(context: bpy.types.Context, status: str | None) -> None:
    if context.workspace:
        context.workspace.status_text_set(status)
    redraw_sidebars()
