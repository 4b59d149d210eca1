"""What follows a verdict: going to the worst view, forgetting it, and making the file safe to hand on."""

import bpy
from bpy.props import BoolProperty, IntProperty

from ..errors import AddonError
from ..messages import report_error
from ..scene import discarding
from ..scene.avatar import original_colours, reshaping
from ..scene.avatar.avatar import Avatar
from ..scene.data import blob_store
from ..scene.verdicts import markers, recording, staleness
from ..scene.verdicts.verdict_data import headline
from . import jobs
from .editing import AvatarOperator


class ShowWorstView(AvatarOperator):
    """Go to the frame and camera in which the face comes closest to being recognised"""

    bl_idname = "aegis.show_worst_view"
    bl_label = "Show Worst View"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        verdict = staleness.leading_verdict(avatar)
        if verdict is None or verdict.worst is None or verdict.worst["frame"] is None:
            raise AddonError("Verify through a camera or an orbit first.")
        _go_to(context, verdict.worst["frame"], verdict.worst["camera"])


class ShowUnjudgedView(AvatarOperator):
    """Go to the next or previous shot in which no face was judged, and see for yourself that none shows"""

    bl_idname = "aegis.show_unjudged_view"
    bl_label = "Show Frame Without a Judged Face"

    backwards: BoolProperty(name="Backwards", options={"SKIP_SAVE"})

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        changes, scene = staleness.changes(avatar), context.scene
        unjudged = changes[headline(changes)][0].unjudged if changes else []
        shots = sorted(((frame, camera) for frame, camera in unjudged), reverse=self.backwards)
        if not shots:
            raise AddonError("The verdict has no frames without a judged face.")
        now = scene.frame_current, scene.camera.name if scene.camera else ""
        _go_to(context, *next((each for each in shots if (each < now if self.backwards else each > now)), shots[0]))


def _go_to(context: bpy.types.Context, frame: int, camera: str | None) -> None:
    scene = context.scene
    if camera and camera not in scene.objects:
        raise AddonError(f"The camera {camera} is no longer in the scene. Verify again.")
    scene.frame_set(frame)
    if camera:
        scene.camera = scene.objects[camera]
        if context.area and context.area.type == "VIEW_3D":
            context.area.spaces.active.region_3d.view_perspective = "CAMERA"


class ForgetVerdict(AvatarOperator):
    """Remove this outdated verdict, for shots that you will not publish"""

    bl_idname = "aegis.forget_verdict"
    bl_label = "Forget Verdict"

    verdict: IntProperty(name="Verdict", description="Its place among the stored ones, from 0", min=0)

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        changes = staleness.changes(avatar)
        if self.verdict >= len(changes) or not changes[self.verdict][1]:
            raise AddonError("Only a verdict that is out of date can be forgotten.")
        recording.forget(avatar, changes[self.verdict][0])
        markers.refresh(context.scene)


class DiscardOriginal(bpy.types.Operator):
    """Remove the unmasked colours, shape and kept versions of every avatar here, so that you can hand the .blend on"""

    bl_idname = "aegis.discard_original"
    bl_label = "Discard Original"
    bl_options = {"UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if jobs.running():
            cls.poll_message_set("Another AEGIS job is running")
            return False
        cls.poll_message_set("No avatar in this file has its original colours")
        is_packed = any(library.packed_file for library in bpy.data.libraries)
        return is_packed or any(block.users for block in original_colours.datablocks(bpy.data))

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        message = "Kept versions and retouching go too. To mask again, you will have to import the avatar anew."
        return context.window_manager.invoke_confirm(self, event, message=message, confirm_text="Discard")

    def execute(self, context: bpy.types.Context) -> set[str]:
        avatars, (used, unused) = original_colours.local_avatars(), original_colours.libraries()
        if obstacle := discarding.obstacle(avatars, used):
            report_error(self, f"Nothing was discarded. {obstacle}")
            return {"CANCELLED"}
        for name in unused:
            self.report({"WARNING"}, f"The library {name} holds original colours too, so do not hand it on as it is.")
        reshaping.discard_originals(avatars)
        for avatar in avatars:
            discarding.discard_original_colours(avatar)
            verdict = staleness.leading_verdict(avatar)
            if verdict is None or verdict.status != "protected":
                self.report({"WARNING"}, f"The masked colours of {avatar.root.name} are not shown to be protected.")
        blob_store.remove_unused()
        self.report({"WARNING"}, "Discarded. Save under a new name: earlier saves and .blend1 files still hold them.")
        return {"FINISHED"}


CLASSES = (ShowWorstView, ShowUnjudgedView, ForgetVerdict, DiscardOriginal)
