"""The base of the operators that write the avatar itself."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import bpy

from ..client.job import Request, Result
from ..client.steps import Steps
from ..errors import AddonError
from ..scene.avatar.avatar import Avatar
from ..scene.retouch import retouching
from ..scene.verdicts import passes
from .finishing import FinishingJob


class ExportJob(FinishingJob):
    """It finishes a weakened mask first, so that none leaves Blender."""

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
        return (yield from self.run_job(request))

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
