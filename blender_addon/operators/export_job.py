"""The base of the operators that write the avatar itself."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import bpy
from bpy.props import BoolProperty

from ..client.job import Request, Result
from ..client.steps import Steps
from ..errors import AddonError
from ..scene.avatar import clips, performance
from ..scene.avatar.avatar import Avatar
from ..scene.retouch import retouching
from ..scene.verdicts import passes
from .finishing import FinishingJob


class ExportJob(FinishingJob):
    """It finishes a weakened mask first, so that none leaves Blender."""

    with_performance: BoolProperty(
        name="Include Performance",
        description="Write what the rig plays into the avatar's own format, in place of the file's own facial clip",
        default=True,
        options={"SKIP_SAVE"},
    )

    def export_request(self, context: bpy.types.Context, avatar: Avatar) -> Request:
        raise NotImplementedError

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        request = self.export_request(context, avatar)  # which refuses bad options before the long part
        return self.finishing_request(context, avatar) if retouching.needs_finishing(avatar) else request

    def fetch_result(self, request: Request) -> Steps[Result]:
        if request.kind == "mask":
            finished = yield from self.run_job(request)
            self.take_finished_mask(bpy.context, finished)
            request = self.export_request(bpy.context, self.same_avatar())
        self._performance = None
        if self.with_performance and request.options.get("pose", "RIG") == "RIG":
            try:
                self._performance = yield from performance.sample(self.same_avatar)
            except clips.RigChangedError as error:
                self.announce("WARNING", f"The performance is not written. {error}")
        if self._performance:
            request.options["performance_fps"] = self._performance.fps
            request.arrays.update(self._performance.arrays)
        return (yield from self.run_job(request))

    def announce_performance(self, result: Result) -> None:
        """Says which of the rig's motion is in the file, and which is not."""
        if result.info.get("converted") or not result.info["paths"]:
            return
        if self._performance and result.info["has_performance"]:
            frames = f"{self._performance.first_frame:.0f} to {self._performance.last_frame:.0f}"
            self.announce("INFO", f"The file has the performance of frames {frames}, at {self._performance.fps:g} fps.")
        with suppress(AddonError):  # the file is written, whatever became of the avatar
            avatar = self.same_avatar()
            if self.with_performance and avatar.armature and avatar.skin:
                unused = clips.unused(avatar.armature, avatar.skin)
                if left_out := [name for name in unused if name not in result.info["own_clips"]]:
                    self.announce("WARNING", f"Only what plays is written, so the file lacks {', '.join(left_out)}.")

    def writing_request(self, context: bpy.types.Context, avatar: Avatar, kind: str, **options: Any) -> Request:
        standing = passes.standing_pass(avatar)
        options["earlier"] = {
            "found_owner": passes.was_recognised(avatar),
            "standing_pass": standing.for_certificate() if standing else None,
        }
        return self.avatar_request(context, avatar, kind, inputs=avatar.file["inputs"], **options)

    def keep_verdicts(self, context: bpy.types.Context, result: Result) -> None:
        if result.info.get("converted"):  # its pass is about one pose in another format, but its leak is the mask's
            leaks = [found for found in result.info["verifications"] if found["status"] == "not_protected"]
            result = replace(result, info=result.info | {"verifications": leaks})
        with suppress(AddonError):  # the file is written, whatever became of the avatar
            avatar = self.unchanged_avatar()
            self.store_verdicts(context, avatar, result, self._sent_colours)
            self.warn_of_earlier_leaks(avatar, result)
