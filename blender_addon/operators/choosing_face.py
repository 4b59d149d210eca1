"""The operators that preview an avatar's stand-ins, and choose one."""

from typing import Any

import bpy
from bpy.props import IntProperty

from ..client.job import Request, Result
from ..scene.avatar import chosen_face, masks
from ..scene.avatar.avatar import Avatar
from ..scene.drawing import face_previews
from ..scene.retouch import painting
from .avatar_inputs import avatar_inputs
from .avatar_operator import LocalOperator
from .jobs import AvatarJobOperator
from .masking import Mask


def previews_key(avatar: Avatar, scene: bpy.types.Scene) -> object:
    """Thumbnails are shown only while this stays the same."""
    return avatar.key, chosen_face.Series.of(scene)


class ChooseFace(AvatarJobOperator):
    """Preview the made-up faces that the mask can start from. They are not protected yet, and are not saved"""

    bl_idname = "aegis.choose_face"
    bl_label = "Choose Face"
    bl_options = set()

    count: IntProperty(name="Count", description="How many faces to preview", default=6, min=1, max=24)

    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        settings = context.scene.aegis
        if settings.method != "perceptual" or settings.preset == "subtle":
            return "Only Balanced and Strong, with the Perceptual method, give the avatar another face"
        return Mask.why_disabled(context, avatar)

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        painting.check_done(avatar)
        self._made_for = previews_key(avatar, context.scene)
        arrays, settings = avatar_inputs(context, avatar, self.same_avatar, for_masking=True)
        area = painting.painted(avatar)
        if area is not None:
            arrays["painted"] = area
        settings |= context.scene.aegis.mask_settings() | {"count": self.count}
        return Request("stand_ins", {"recipe": masks.recipe(avatar)}, arrays, settings=settings)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        self.same_avatar()
        face_previews.keep(result.arrays["close_ups"], self._made_for)


class UseFace(LocalOperator):
    """Mask with this face and no other"""

    bl_idname = "aegis.use_face"
    bl_label = "Use Face"

    number: IntProperty(name="Face", description="The stand-in's number, or 0 for automatic", min=0)

    @classmethod
    def description(cls, context: bpy.types.Context, properties: Any) -> str:
        return "" if properties.number else "Let Protect try one face after another until one passes"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        chosen_face.choose(avatar, context.scene, self.number)


class HideFaces(bpy.types.Operator):
    """Forget the previews. The choice stays"""

    bl_idname = "aegis.hide_faces"
    bl_label = "Hide Faces"
    bl_options = {"INTERNAL"}

    def execute(self, context: bpy.types.Context) -> set[str]:
        face_previews.forget()
        return {"FINISHED"}


CLASSES = (ChooseFace, UseFace, HideFaces)
