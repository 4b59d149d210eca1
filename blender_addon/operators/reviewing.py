"""The operators that go to the views of a verdict, or forget it or its judges."""

import bpy
from bpy.props import BoolProperty, IntProperty

from ..client.job import Request, Result
from ..errors import AddonError
from ..messages import report_error
from ..scene.avatar.avatar import Avatar
from ..scene.drawing import face_previews
from ..scene.verdicts import judges, markers, recording, staleness
from ..scene.verdicts.verdict_data import headline
from .avatar_operator import AvatarOperator
from .verdict_job import VerdictJob


class ShowWorstView(VerdictJob):
    """Show the view in which the face comes closest to being recognised: its frame and camera, or its picture"""

    bl_idname = "aegis.show_worst_view"
    bl_label = "Show Worst View"

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            verdict = staleness.leading_verdict(self.take_avatar(context))
            if verdict is None or verdict.worst is None:
                raise AddonError("No view has been compared with the owner yet. Press Check.")
            self._plan = verdict.plan
            self._worst = verdict.worst
            self._place = verdict.worst_in_words
            if self._worst["frame"] is not None:
                _go_to(context, self._worst["frame"], self._worst["camera"])
        except AddonError as error:
            report_error(self, str(error))
            return {"CANCELLED"}
        return {"FINISHED"} if self._worst["camera"] else super().execute(context)

    def request(self, context: bpy.types.Context) -> Request:
        plan = self._plan
        if plan and plan.footage:
            return Request("worst_view", {"footage": plan.footage_path, "label": self._worst["label"]})
        request = self.avatar_request(context, self.same_avatar(), "worst_view")
        if plan and self._worst.get("yaw") is not None:
            request.options["angles"] = self._worst["yaw"], self._worst["pitch"]
        elif plan:
            raise AddonError("This verdict is of an earlier AEGIS, and has only the frame. Check again for the view.")
        return request

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        timecode = self._worst.get("timecode")
        title = f"{self._worst['label']} ({timecode})" if timecode and self._place == timecode else self._place
        face_previews.show_worst_view(result.arrays["picture"], f"Closest to a match: {title}")


class ShowUnjudgedView(AvatarOperator):
    """Go to the next or previous shot in which no face was judged, and see for yourself that none shows"""

    bl_idname = "aegis.show_unjudged_view"
    bl_label = "Show Frame Without a Judged Face"

    backwards: BoolProperty(name="Backwards", options={"SKIP_SAVE"})

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        changes = staleness.changes(avatar)
        unjudged = []
        if changes:
            verdict, _ = changes[headline(changes)]
            unjudged = verdict.unjudged
        if not unjudged:
            raise AddonError("The verdict has no frames without a judged face.")
        shots = sorted(((frame, camera) for frame, camera in unjudged), reverse=self.backwards)
        scene = context.scene
        present = (scene.frame_current, scene.camera.name if scene.camera else "")
        if self.backwards:
            ahead = [shot for shot in shots if shot < present]
        else:
            ahead = [shot for shot in shots if shot > present]
        frame, camera = (ahead or shots)[0]  # after the last, it starts again
        _go_to(context, frame, camera)


def _go_to(context: bpy.types.Context, frame: int, camera: str | None) -> None:
    scene = context.scene
    if camera and camera not in scene.objects:
        raise AddonError(f"The camera {camera} is no longer in the scene. Check again.")
    scene.frame_set(frame)
    if camera:
        scene.camera = scene.objects[camera]
        if context.area and context.area.type == "VIEW_3D":
            context.area.spaces.active.region_3d.view_perspective = "CAMERA"


class ForgetVerdict(AvatarOperator):
    """Remove this verdict, for shots or a file that you will not publish"""

    bl_idname = "aegis.forget_verdict"
    bl_label = "Forget Verdict"

    verdict: IntProperty(name="Verdict", description="Its place among the stored ones, from 0", min=0)

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        changes = staleness.changes(avatar)
        verdict, changed = changes[self.verdict] if self.verdict < len(changes) else (None, [])
        if verdict is None or not staleness.may_be_forgotten(verdict, changed):
            raise AddonError("Only a verdict that is out of date, or of another rendered file, can be forgotten.")
        recording.forget(avatar, verdict)
        markers.refresh(context.scene)


class ForgetJudges(AvatarOperator):
    """Let only the model list's recognizers and those named above judge this avatar. A leak that was found stays"""

    bl_idname = "aegis.forget_judges"
    bl_label = "Forget Earlier Judges"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        judges.forget(avatar)


CLASSES = (ShowWorstView, ShowUnjudgedView, ForgetVerdict, ForgetJudges)
