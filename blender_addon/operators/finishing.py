"""Finishes a weakened mask as a new one. Beside the full mask, it would otherwise give the original back."""

from typing import Any

import bpy

from ..client.job import Request, Result
from ..errors import AddonError
from ..scene.avatar.avatar import Avatar
from ..scene.data import blob_store
from ..scene.retouch import painting, retouching, versions
from .verdict_job import VerdictJob


class FinishingJob(VerdictJob):
    """The base of the operators that may have to finish a mask."""

    def finishing_request(self, context: bpy.types.Context, avatar: Avatar) -> Request:
        if not avatar.is_local:
            raise AddonError(f"The mask of {avatar.name} is weakened. Press Finish, under Retouch, in its own file.")
        painting.check_done(avatar)
        options: dict[str, Any] = {"leaking": [], "preview": False, "keep_rest": True, "is_kept_version": True}
        request = self.avatar_request(context, avatar, "mask", **options)
        request.settings["device"] = context.scene.aegis.device
        request.arrays["full_mask"] = retouching.full_mask(avatar)
        erased = retouching.erased(avatar)
        if erased is not None:
            request.arrays["epsilon_shares"] = 1 - erased
        return request

    def take_finished_mask(self, context: bpy.types.Context, result: Result) -> None:
        avatar = self.unchanged_avatar()
        colours = result.arrays["colours"]
        versions.keep_previous(avatar)
        retouching.add_to_mask(avatar, colours, result.arrays["area"], result.info["recipe"])
        blob_store.remove_unused()
        self.store_verdicts(context, avatar, result, colours)
        self.announce("INFO", "The weakened mask is finished as a new one. Look at the face again.")


class FinishMask(FinishingJob):
    """Put another mask in place of what was taken out, so that two exports cannot be combined into the original"""

    bl_idname = "aegis.finish_mask"
    bl_label = "Finish"

    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        return "" if retouching.has_mask(avatar) else "Protect the avatar first"

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        if not retouching.needs_finishing(avatar):
            raise AddonError("Only a mask that is weakened all over needs finishing, and this one is not.")
        return self.finishing_request(context, avatar)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        self.take_finished_mask(context, result)
        self.report_verdicts(result)


CLASSES = (FinishMask,)
