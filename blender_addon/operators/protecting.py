"""Mask, Verify and Export."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.props import BoolProperty, StringProperty

from ..client.job import Array, Request, Result
from ..errors import AddonError
from ..scene import painting
from ..scene.avatar import Avatar, Verdict, fingerprint
from .files import FileJob
from .jobs import AvatarJobOperator


class VerdictJob(AvatarJobOperator):
    def avatar_request(self, context: bpy.types.Context, avatar: Avatar, kind: str, **options: Any) -> Request:
        self._sent = original, colours = avatar.colours()
        arrays = {"source": avatar.source(), "original": original, "colours": colours, **avatar.posed(context)}
        return Request(kind, {"check": context.scene.aegis.check_options(), **options}, arrays)

    def announce(self, result: Result, colours: Array, preface: str = "") -> Verdict:
        """Reports the verdict, and ties it to the colours that the backend judged."""
        found = result.info["verification"]
        self.report({"INFO" if found["status"] == "protected" else "WARNING"}, preface + found["verdict"])
        return Verdict(found["status"], found["verdict"], result.info["lines"], fingerprint(self._sent[0], colours))


class Mask(VerdictJob):
    """Change the avatar's base colours so that face recognizers no longer match it, then verify the result"""

    bl_idname = "aegis.mask"
    bl_label = "Mask"

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        if painting.shell_of(avatar):
            raise AddonError("Press Done Painting first.")
        request = self.avatar_request(context, avatar, "mask", mask=context.scene.aegis.mask_options())
        if (area := painting.painted(avatar)) is not None:
            request.arrays["allowed"] = area
        return request

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        avatar, colours = self.same_avatar(), result.arrays["colours"]
        avatar.set_masked_colours(colours)
        avatar.set_verdict(self.announce(result, colours))


class Verify(VerdictJob):
    """Check whether face recognizers match the masked avatar, from new angles and in its current pose"""

    bl_idname = "aegis.verify"
    bl_label = "Verify"

    def request(self, context: bpy.types.Context) -> Request:
        return self.avatar_request(context, self.take_avatar(context), "verify")

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        avatar = self.same_avatar()
        if not np.array_equal(avatar.colours()[1], self._sent[1]):
            raise AddonError("The avatar's colours changed while it was verified. Verify it again.")
        avatar.set_verdict(self.announce(result, self._sent[1]))


class ExportAvatar(FileJob, VerdictJob):
    """Write the avatar in its own format with the masked colours, and verify the written file"""

    bl_idname = "aegis.export_avatar"
    bl_label = "Export Avatar"

    filter_glob: StringProperty(default="*.ply;*.zip", options={"HIDDEN"})
    check_existing: BoolProperty(default=True, options={"HIDDEN"})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        avatar = Avatar.active(context)
        if avatar and not self.filepath:
            state = "masked" if avatar.is_masked() else "unmasked"
            self.filepath = f"{bpy.path.clean_name(avatar.root.name)}_{state}{avatar.file['suffix']}"
        return self.browse(context)

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        return self.avatar_request(context, avatar, "export", path=self.path(), inputs=avatar.file["inputs"])

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        name = Path(self.path()).name
        if "verification" not in result.info:
            self.report(
                {"WARNING"}, f"Exported {name} unmasked: recognizers can match it. Press Mask and export again."
            )
            return
        verdict = self.announce(result, self._sent[1], f"Exported {name}. ")
        with suppress(AddonError):  # the file is written, whatever became of the avatar
            self.same_avatar().set_verdict(verdict)


CLASSES = (Mask, Verify, ExportAvatar)
