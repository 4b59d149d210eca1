"""The files that show a result: the report, the comparison video and the playblast."""

from dataclasses import replace
from pathlib import Path

import bpy
from bpy.props import BoolProperty, StringProperty

from ..client.job import Request, Result
from ..client.steps import Steps
from ..errors import AddonError
from ..scene.avatar.avatar import ALIAS, Avatar
from ..scene.drawing.playblast import Playblast
from ..scene.verdicts.plan import Plan
from . import latest_shots
from .files import FileJob
from .verdict_job import VerdictJob
from .verifying import Check


class SaveJob(FileJob):
    check_existing: BoolProperty(default=True, options={"HIDDEN"})

    def name_ending(self, avatar: Avatar | None) -> str:
        raise NotImplementedError

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        avatar = Avatar.active(context)
        if not self.filepath:
            name = avatar.mesh.get(ALIAS, "avatar") if avatar else "scene"  # an object's name may be its owner's
            self.filepath = f"{bpy.path.clean_name(name)}_{self.name_ending(avatar)}"
        return self.browse(context)


class SaveReport(SaveJob, Check):
    """Write the check of the chosen views as a web page with pictures and charts. It checks them if need be"""

    bl_idname = "aegis.save_report"
    bl_label = "Save Report"

    filter_glob: StringProperty(default="*.html", options={"HIDDEN"})
    unmasked_pictures: BoolProperty(
        name="Unmasked Pictures",
        description="Show the owner's face beside the masked one. Leave it off for a report that others will see",
        options={"SKIP_SAVE"},
    )

    def name_ending(self, avatar: Avatar | None) -> str:
        return "report.html"

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        request = self.check_request(context, inputs=avatar.file["inputs"])
        request.settings.update(report=self.path(), unmasked_pictures=self.unmasked_pictures)
        return replace(request, kind="report")

    def fetch_result(self, request: Request) -> Steps[Result]:
        """Shots that were just checked are not read or rendered again, if the worker still has that check."""
        shots = self._shots
        checked = latest_shots.if_unchanged(self.same_avatar(), shots.requested) if shots else None
        if shots and checked:
            options = request.options | {"scene_id": checked.scene_id, "reuse_only": True}
            try:
                result = yield from self.run_job(replace(request, options=options, feed=None))
            except AddonError as error:
                if error.code != "check_forgotten":
                    raise
            else:
                shots.id = checked.scene_id
                shots.plan = checked.plan
                shots.fingerprints = checked.fingerprints
                shots.external_files = checked.files
                return result
        return (yield from self.run_job(request))

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        self.report({"INFO"}, f"Wrote {Path(self.path()).name}.")
        super().finish(context, result)
        self.warn_of_earlier_leaks(self.same_avatar(), result)


class SaveComparison(SaveJob, VerdictJob):
    """Write a private video with the owner's face, the masked avatar and their difference side by side"""

    bl_idname = "aegis.save_comparison"
    bl_label = "Save Comparison Video"

    filter_glob: StringProperty(default="*.mp4", options={"HIDDEN"})

    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        if not avatar.has_original():
            return "The original colours were discarded"
        return "" if avatar.is_masked() else "Protect the avatar first"

    def name_ending(self, avatar: Avatar | None) -> str:
        return "private_comparison.mp4"

    def request(self, context: bpy.types.Context) -> Request:
        scene = context.scene
        step = scene.aegis.frame_step
        fps = scene.render.fps / scene.render.fps_base / step
        request = self.avatar_request(context, self.take_avatar(context), "compare", path=self.path(), fps=fps)
        return self.with_shots(context, request, Plan.of_range(scene, "cameras", [], step))

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        self.report({"WARNING"}, f"Wrote {Path(self.path()).name}. It shows the unmasked face, so keep it private.")


class SavePlayblast(SaveJob):
    """Write the animation as this viewport shows it through the camera, with the avatars and the sound, as a video"""

    bl_idname = "aegis.save_playblast"
    bl_label = "Playblast"
    bl_options = set()

    filter_glob: StringProperty(default="*.mp4", options={"HIDDEN"})

    def name_ending(self, avatar: Avatar | None) -> str:
        return "playblast.mp4"

    def request(self, context: bpy.types.Context) -> Request:
        if not self.path().lower().endswith(".mp4"):
            raise AddonError("A playblast is an MP4 video, so its name must end in .mp4.")
        scene = context.scene
        playblast = Playblast(context)
        fps = scene.render.fps / scene.render.fps_base / scene.frame_step
        options = {"path": self.path(), "count": len(playblast.frames), "fps": fps, "has_sound": playblast.has_sound}
        self._unmasked = playblast.unmasked
        return Request("playblast", options, feed=playblast.feed)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        wrote = f"Wrote {Path(self.path()).name}."
        if self._unmasked:
            self.announce("WARNING", f"{wrote} It shows {', '.join(self._unmasked)} unmasked, so keep it private.")
        else:
            self.report({"INFO"}, f"{wrote} It is not checked.")


CLASSES = (SaveReport, SaveComparison, SavePlayblast)
