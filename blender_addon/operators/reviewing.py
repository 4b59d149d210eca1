"""What follows a verdict: going to the worst view, forgetting it, and making the file safe to hand on."""

import bpy
from bpy.props import IntProperty

from ..errors import AddonError
from ..scene import attributes, markers
from ..scene.avatar import FILE, Avatar, is_avatar
from . import jobs
from .editing import AvatarOperator


class ShowWorstView(AvatarOperator):
    """Go to the frame and camera in which the face comes closest to being recognised"""

    bl_idname = "aegis.show_worst_view"
    bl_label = "Show Worst View"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        verdict, scene = avatar.verdict, context.scene
        if verdict is None or verdict.worst is None or verdict.worst["frame"] is None:
            raise AddonError("Verify through a camera or an orbit first.")
        name = verdict.worst["camera"]
        if name and name not in scene.objects:
            raise AddonError(f"The camera {name} is no longer in the scene. Verify again.")
        scene.frame_set(verdict.worst["frame"])
        if name:
            scene.camera = scene.objects[name]
            if context.area and context.area.type == "VIEW_3D":
                context.area.spaces.active.region_3d.view_perspective = "CAMERA"


class ForgetVerdict(AvatarOperator):
    """Remove this outdated verdict, for shots that you will not publish"""

    bl_idname = "aegis.forget_verdict"
    bl_label = "Forget Verdict"

    verdict: IntProperty(name="Verdict", description="Its place among the stored ones, from 0", min=0)

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        changes = avatar.changes()
        if self.verdict >= len(changes) or not changes[self.verdict][1]:
            raise AddonError("Only a verdict that is out of date can be forgotten.")
        avatar.forget(changes[self.verdict][0])
        markers.refresh(context.scene)


class DiscardOriginal(bpy.types.Operator):
    """Remove the unmasked colours of every avatar in this file, so that you can hand the .blend on"""

    bl_idname = "aegis.discard_original"
    bl_label = "Discard Original Colours"
    bl_options = {"UNDO"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if jobs.running():
            cls.poll_message_set("Another AEGIS job is running")
            return False
        cls.poll_message_set("No avatar in this file has its original colours")
        return any(avatar.has_original() for avatar in _avatars())

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        message = "To mask again, you will have to import the avatar anew."
        return context.window_manager.invoke_confirm(self, event, message=message, confirm_text="Discard")

    def execute(self, context: bpy.types.Context) -> set[str]:
        avatars = _avatars()
        if unsafe := _other_holders(avatars) + [avatar.root.name for avatar in avatars if not avatar.is_masked()]:
            names = ", ".join(unsafe)
            self.report({"ERROR"}, f"Nothing was discarded. Leave Edit Mode, and mask or delete these first: {names}.")
            return {"CANCELLED"}
        for avatar in avatars:
            avatar.discard_original()
            if not ((verdict := avatar.verdict) and verdict.status == "protected"):
                self.report({"WARNING"}, f"The masked colours of {avatar.root.name} are not shown to be protected.")
        self.report({"WARNING"}, "Discarded. Save under a new name: earlier saves and .blend1 files still hold them.")
        return {"FINISHED"}


def _avatars() -> list[Avatar]:
    """The avatars whose colours this file stores, in any scene."""
    return [Avatar(root) for root in bpy.data.objects if is_avatar(root) and not root.data.library]


def _other_holders(avatars: list[Avatar]) -> list[str]:
    """The names of other datablocks that hold original colours, such as joined or converted copies."""
    used = {avatar.mesh for avatar in avatars}
    return [
        block.name
        for block in (*bpy.data.meshes, *bpy.data.pointclouds, *bpy.data.hair_curves)
        if block.users and not block.library and block not in used
        if FILE in block or attributes.ORIGINAL in block.attributes
    ]


CLASSES = (ShowWorstView, ForgetVerdict, DiscardOriginal)
