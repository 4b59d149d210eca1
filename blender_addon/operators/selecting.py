"""The operator behind a row of the list of avatars."""

import json
from typing import Any

import bpy
from bpy.props import StringProperty

from ..messages import report_error
from ..scene.avatar.avatar import Avatar
from ..scene.data import objects
from ..scene.retouch import painting


class SelectAvatar(bpy.types.Operator):
    """Select this avatar, to see its verdict and to work on it"""

    bl_idname = "aegis.select_avatar"
    bl_label = "Select Avatar"
    bl_options = {"UNDO", "INTERNAL"}

    key: StringProperty(description="The avatar's key, as JSON", options={"HIDDEN", "SKIP_SAVE"})

    @classmethod
    def description(cls, context: bpy.types.Context, properties: Any) -> str:
        avatar = _find(properties.key)  # the row may have cut its name short
        return f"Select {avatar.name}, to see its verdict and to work on it" if avatar else ""

    def execute(self, context: bpy.types.Context) -> set[str]:
        avatar = _find(self.key)
        if avatar is None:
            return {"CANCELLED"}
        outermost = avatar.instancers[0] if avatar.instancers else avatar.root
        active = Avatar.active(context)
        if active and painting.shell_of(active):
            report_error(self, "Press Done Painting first.")
            return {"CANCELLED"}
        if outermost not in context.view_layer.objects.values():
            report_error(self, f"{outermost.name} is in an excluded collection. Tick that in the Outliner first.")
            return {"CANCELLED"}
        objects.leave_mode()
        objects.select(context, outermost)
        context.scene.aegis.member = [member.key for member in Avatar.among([outermost])].index(avatar.key) + 1
        return {"FINISHED"}


def _find(key: str) -> Avatar | None:
    return Avatar.with_key(tuple(json.loads(key))) if key else None


CLASSES = (SelectAvatar,)
