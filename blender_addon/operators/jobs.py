"""What the operators that use the backend share: scripts wait for the job, and clicks run it modally."""

import sys
import time
from dataclasses import replace
from typing import ClassVar

import bpy
from bpy.props import BoolProperty

from .. import preferences
from ..client.backend import find_python
from ..client.job import Array, Job, Request, Result
from ..errors import AddonError
from ..scene.avatar import Avatar, fingerprint, is_avatar

_POLL_SECONDS = 0.1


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

    def can_finish(self) -> bool:
        return True

    def preview(self, colours: Array | None) -> None:
        """Shows the job's colours so far, or with None the scene's own again."""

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
            python, request = find_python(preferences.location("python")), self.request(context)
            request = replace(request, options=preferences.file_options() | request.options)
            self._job = JobOperator.latest = Job(python, request)
        except AddonError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        if self.is_modal():
            self._timer = context.window_manager.event_timer_add(_POLL_SECONDS, window=context.window)
            self._shown = ""
            context.window_manager.modal_handler_add(self)
            return {"RUNNING_MODAL"}
        try:
            _wait(self._job)
            return self._conclude(context)
        finally:
            self._job.close()

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        try:
            return self._handle(context, event)
        except Exception:  # Blender then drops the operator without cancelling it
            self.cancel(context)
            raise

    def _handle(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if (event.type == "ESC" and event.value == "PRESS") or not self._job.close.alive:
            self.cancel(context)
            self.report({"WARNING"}, "Cancelled. Nothing was changed.")
            return {"CANCELLED"}
        rendering = self._job.step is not None and self._job.step.rendering
        if event.type != "TIMER":
            # An edit or a save would now keep the render's temporary settings, such as the original colours.
            return {"RUNNING_MODAL" if rendering else "PASS_THROUGH"}
        if self._job.step and not rendering and not _is_idle(context.window, self):
            return {"PASS_THROUGH"}
        if (colours := self._job.take_preview()) is not None:
            self.preview(colours)
        if self._job.poll() and _is_idle(context.window, self) and self.can_finish():
            try:
                return self._conclude(context)
            finally:
                self.cancel(context)
        status = f"AEGIS: {self._job.stage}, {self._job.fraction:.0%}. Esc cancels."
        if status != self._shown:
            self._shown = status
            _show(context, status)
        return {"PASS_THROUGH"}

    def cancel(self, context: bpy.types.Context) -> None:
        """Blender also calls this when it loads another file, closes the window or quits."""
        if timer := getattr(self, "_timer", None):  # none while the file browser is open
            self._job.close()
            self.preview(None)
            context.window_manager.event_timer_remove(timer)
            self._timer = None
            _show(context, None)

    def _conclude(self, context: bpy.types.Context) -> set[str]:
        for level, texts in (("INFO", self._job.notes), ("WARNING", self._job.warnings)):
            for text in texts:
                self.report({level}, text)
        try:
            self.finish(context, self._job.result())
        except AddonError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}


class AvatarJobOperator(JobOperator):
    """A job on the active avatar, which may be renamed, edited, undone or deleted before the job ends."""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        avatar = Avatar.active(context)
        if obstacle := cls.obstacle(context, avatar) if avatar else "Select an avatar first":
            cls.poll_message_set(obstacle)
            return False
        return super().poll(context)

    @classmethod
    def obstacle(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        """Why the button is disabled, if it is."""
        return ""

    def take_avatar(self, context: bpy.types.Context) -> Avatar:
        avatar = Avatar.active(context)
        if avatar is None:
            raise AddonError("Select an avatar first.")
        avatar.check_intact()
        self._root_uid, self._original = avatar.root.session_uid, fingerprint(avatar.colours()[0])
        return avatar

    def same_avatar(self) -> Avatar:
        avatar = self._find()
        if avatar:
            avatar.check_intact()
        if avatar is None or fingerprint(avatar.colours()[0]) != self._original:
            raise AddonError(
                "The avatar was deleted or replaced while AEGIS worked on it, so the scene was left alone."
            )
        return avatar

    def can_finish(self) -> bool:
        avatar = self._find()
        if avatar and avatar.mesh.is_editmode:
            self._job.stage = "Leave Edit Mode to finish"
            return False
        return True

    def _find(self) -> Avatar | None:
        roots = (root for root in bpy.data.objects if root.session_uid == self._root_uid and root.users)
        return next((Avatar(root) for root in roots if is_avatar(root)), None)


class Cancel(bpy.types.Operator):
    """Stop the job and leave the scene as it was (Esc)"""

    bl_idname = "aegis.cancel"
    bl_label = "Cancel"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("No AEGIS job is running")
        return running() is not None

    def execute(self, context: bpy.types.Context) -> set[str]:
        stop()
        return {"FINISHED"}


def _wait(job: Job) -> None:
    printed = ""
    while not job.poll():
        status = f"AEGIS: {job.stage}, {int(job.fraction * 4) / 4:.0%}"
        if status != printed:
            print(printed := status, file=sys.stderr, flush=True)
        time.sleep(0 if job.step else _POLL_SECONDS)


def _is_idle(window: bpy.types.Window, job: JobOperator) -> bool:
    """Whether data may change now: not under a render, nor in the middle of a drag or a stroke."""
    newest = window.modal_operators[0] if len(window.modal_operators) else job
    return not bpy.app.is_job_running("RENDER") and not newest.bl_idname.startswith(("TRANSFORM_OT", "PAINT_OT"))


def _show(context: bpy.types.Context, status: str | None) -> None:
    if context.workspace:
        context.workspace.status_text_set(status)
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if area.type == "VIEW_3D" and region.type == "UI":
                    region.tag_redraw()
