"""The Deliver operator."""

from contextlib import suppress
from pathlib import Path

import bpy
from bpy.props import BoolProperty, StringProperty

from ..client.job import Request, Result
from ..errors import AddonError
from ..preferences import RELATIVE_PATHS
from ..scene.avatar import masks
from ..scene.avatar.avatar import ALIAS, Avatar
from .export_job import ExportJob


class Deliver(ExportJob):
    """Check the avatar, and if it passes, write a folder to hand on: the avatar under an alias, and a certificate"""

    bl_idname = "aegis.deliver"
    bl_label = "Deliver"

    directory: StringProperty(subtype="DIR_PATH", options={"HIDDEN", "SKIP_SAVE", *RELATIVE_PATHS})
    filter_folder: BoolProperty(default=True, options={"HIDDEN"})

    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        return "" if masks.carries_mask(avatar) else "Protect the avatar first"

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return self.browse(context)

    def export_request(self, context: bpy.types.Context, avatar: Avatar) -> Request:
        if not self.directory:
            raise AddonError("Choose the folder in which to make the delivery's own.")
        directory = Path(bpy.path.abspath(self.directory)).absolute()
        options = {"directory": str(directory), "alias": avatar.mesh.get(ALIAS), "name": avatar.root.name}
        return self.writing_request(context, avatar, "deliver", **options)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        self.keep_verdicts(context, result)
        if not result.info["paths"]:
            self.announce("ERROR", f"Nothing was delivered. {self._why_no_pass(result)}")
            return
        with suppress(AddonError):  # the folder is written, whatever became of the avatar
            avatar = self.same_avatar()
            if avatar.mesh.is_editable:
                avatar.mesh[ALIAS] = result.info["alias"]
        self.announce_performance(result)
        (folder,) = result.info["paths"]
        self.announce("INFO", f"Delivered to {folder}. Your private key to the aliases is {result.info['key']}.")

    def _why_no_pass(self, result: Result) -> str:
        for level, sentence in self.worded_verdicts(result):
            if level != "INFO":
                return sentence
        if result.info["verifications"]:
            return "An earlier check found the owner in other views."
        return "The original is not in this file, and no pass still holds. Choose the Original File, under Check."


CLASSES = (Deliver,)
