"""The bases of the operators that act on the active avatar at once, without the backend."""

import bpy

from ..errors import AddonError
from ..messages import report_error
from ..scene.avatar.avatar import Avatar


class AvatarOperator(bpy.types.Operator):
    bl_options = {"UNDO"}

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Select an avatar, outside Edit Mode")
        avatar = Avatar.active(context)
        return avatar is not None and not avatar.mesh.is_editmode

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            if avatar := Avatar.active(context):
                self.act(context, avatar)
        except AddonError as error:
            report_error(self, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}


class LocalOperator(AvatarOperator):
    """Changes the avatar's mesh, which must be this file's own."""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        avatar = Avatar.active(context)
        if avatar and not avatar.is_local:
            cls.poll_message_set(avatar.why_not_local())
            return False
        return super().poll(context)
