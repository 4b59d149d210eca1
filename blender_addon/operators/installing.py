"""Install, check and remove the backend. Scripts wait for these; after a click, a timer polls them."""

import sys
from pathlib import Path

import bpy
from bpy.props import BoolProperty

from .. import preferences
from ..client import installer
from ..client.steps import Stepper, Steps
from ..errors import AddonError
from ..messages import redraw_sidebars, report_error
from . import jobs, worker_life

_POLL_SECONDS = 0.2
_OFFLINE = "Installing downloads packages, and online access is off. Allow it in Preferences > System > Network"


class SetupOperator(bpy.types.Operator):
    needs_network = False

    in_background: BoolProperty(options={"HIDDEN", "SKIP_SAVE"})

    def steps(self) -> Steps[str]:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if cls.needs_network and not bpy.app.online_access:
            cls.poll_message_set(_OFFLINE)
            return False
        cls.poll_message_set("Another AEGIS job is running")
        return not (preferences.Setup.running() or jobs.running())

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        self.in_background = True
        return self.execute(context)

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            work = Stepper(self.steps())
        except AddonError as error:
            report_error(self, str(error))
            return {"CANCELLED"}
        preferences.Setup.latest = work
        preferences.Setup.needs_network = self.needs_network
        if self.in_background and not bpy.app.background:
            # Not modal: that would end when the Preferences window is closed, or another file is loaded.
            if not bpy.app.timers.is_registered(_tick):
                bpy.app.timers.register(_tick, persistent=True)
            return {"FINISHED"}
        try:
            self.report({"INFO"}, work.wait())
        except AddonError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}


class Install(SetupOperator):
    """Download PyTorch and the other libraries into a private folder, and try them. You can keep working"""

    bl_idname = "aegis.install_backend"
    bl_label = "Install Backend"
    needs_network = True

    def steps(self) -> Steps[str]:
        worker_life.end_worker()
        return installer.install(preferences.private_backend(), Path(sys.executable), preferences.torch_variant())


class Check(SetupOperator):
    """Compare the backend's version with the add-on's, and make a trial render. Nothing is downloaded"""

    bl_idname = "aegis.check_backend"
    bl_label = "Check Backend"

    def steps(self) -> Steps[str]:
        return installer.check(preferences.backend_python())


class Remove(SetupOperator):
    """Delete what Install Backend made. Face models and your own files stay"""

    bl_idname = "aegis.remove_backend"
    bl_label = "Remove Backend"

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        self.in_background = True
        return context.window_manager.invoke_confirm(self, event)

    def steps(self) -> Steps[str]:
        worker_life.end_worker()
        return installer.remove(preferences.private_backend(), Path(sys.executable))


class Cancel(bpy.types.Operator):
    """Stop. Finished downloads are kept for the next try"""

    bl_idname = "aegis.cancel_install"
    bl_label = "Cancel"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return preferences.Setup.running() is not None

    def execute(self, context: bpy.types.Context) -> set[str]:
        stop()
        _redraw()
        return {"FINISHED"}


def stop() -> None:
    if work := preferences.Setup.running():
        work.abort()
    if bpy.app.timers.is_registered(_tick):
        bpy.app.timers.unregister(_tick)


def _tick() -> float | None:
    work = preferences.Setup.running()
    if work and preferences.Setup.needs_network and not bpy.app.online_access:
        work.abort(f"{_OFFLINE}.")
    if not jobs.running():
        worker_life.end_worker()  # one that a job has started meanwhile; Windows cannot replace files in use
    has_ended = work is None or work.advance()
    _redraw()
    return None if has_ended else _POLL_SECONDS


def _redraw() -> None:
    redraw_sidebars()
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type == "PREFERENCES":
                area.tag_redraw()


CLASSES = (Install, Check, Remove, Cancel)
