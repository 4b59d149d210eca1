"""Mask, Verify, Export, and the report and video that show the result."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.props import BoolProperty, IntProperty, StringProperty

from ..client.job import Array, Request, Result
from ..client.steps import Steps
from ..errors import AddonError
from ..scene import cameras, markers, painting, reshaping, viewport
from ..scene.avatar import Avatar, fingerprint
from ..scene.cameras import Plan
from ..scene.shots import Shots
from ..scene.verdicts import Verdict
from .avatar_inputs import avatar_inputs, other_avatars
from .files import AVATAR_SUFFIXES, FileJob
from .jobs import AvatarJobOperator


class VerdictJob(AvatarJobOperator):
    repeat: IntProperty(
        name="Repeat",
        description="Take the views of this stored verdict, from 0, and not those chosen under Verify",
        default=-1,
        min=-1,
        options={"HIDDEN", "SKIP_SAVE"},
    )

    def repeated_plan(self, context: bpy.types.Context, avatar: Avatar) -> Plan | None:
        history = avatar.history()
        if self.repeat >= len(history):
            raise AddonError(f"{avatar.root.name} has no verdict {self.repeat}.")
        plan = history[self.repeat].plan
        return plan and plan.renewed(context.scene)

    def avatar_request(self, context: bpy.types.Context, avatar: Avatar, kind: str, **options: Any) -> Request:
        self._sent = avatar.colours()
        self._fingerprints = avatar.common_fingerprints()
        self._shots: Shots | None = None
        options |= {"recipe": avatar.recipe, "offline": not bpy.app.online_access}
        arrays, settings = avatar_inputs(context, avatar, self.same_avatar, for_masking=kind == "mask")
        return Request(kind, options, arrays, settings=settings)

    def with_shots(self, context: bpy.types.Context, request: Request, plan: Plan) -> Request:
        avatar = self.same_avatar()
        if plan.cameras and avatar.has_animated_switch():
            raise AddonError(f"The Masked / Original switch of {avatar.root.name} is animated. Remove its keys.")
        others, arrays = other_avatars(context, avatar) if plan.cameras else ([], {})
        folders = {each["folder"]: each["name"] for each in others if "folder" in each}
        self._shots = Shots(plan, self.unchanged_avatar, folders)
        options = request.options | {"shots": True, "others": others}
        return replace(request, options=options, arrays=request.arrays | arrays, feed=self._shots.feed)

    def unchanged_avatar(self) -> Avatar:
        avatar = self.same_avatar()
        if not np.array_equal(avatar.colours()[1], self._sent[1]):
            raise AddonError("The avatar's colours changed while AEGIS worked on it. Try again.")
        return avatar

    def report_verdicts(self, result: Result, preface: str = "") -> None:
        for found in result.info["verifications"]:
            found["verdict"] = self._job.worded(found["message"])  # with the panel's controls in place of flags
            self.report({"INFO" if found["status"] == "protected" else "WARNING"}, preface + found["verdict"])

    def warn_of_earlier_leaks(self, avatar: Avatar) -> None:
        """Repeats the leaks of other checks, which an exported file or a report does not show."""
        present = avatar.on_present_colours()
        for earlier in avatar.history()[:-1]:
            if earlier.found_leak:
                finding = earlier.sentence if earlier in present else "They leaked with other colours. Verify again."
                self.report({"WARNING"}, f"In the {earlier.checked} checked earlier: {finding}")

    def store_verdicts(self, context: bpy.types.Context, avatar: Avatar, result: Result, colours: Array) -> None:
        """Stores each verdict with fingerprints of the colours that were judged and of the scene that was sent."""
        judged = fingerprint(self._sent[0], colours, shape=avatar.shape)
        for found in result.info["verifications"]:
            shots = None if found["scope"] == "standard" else self._shots
            fingerprints = self._fingerprints | (shots.fingerprints if shots else {})
            verdict = Verdict.from_backend(found, judged, shots.plan if shots else None, fingerprints)
            avatar.set_verdict(verdict, [view["label"] for view in found["view_results"]])
        markers.refresh(context.scene)


class Mask(VerdictJob):
    """Change the avatar's colours, and its shape if chosen, so that face recognizers no longer match it. Then verify"""

    bl_idname = "aegis.mask"
    bl_label = "Mask"

    use_shots: BoolProperty(
        name="Use Shots", description="Also mask for the cameras and frames chosen under Verify", options={"SKIP_SAVE"}
    )

    @classmethod
    def description(cls, context: bpy.types.Context, properties: Any) -> str:
        return "Mask again, with most care for the shots that leak, then check them" if properties.use_shots else ""

    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        return "" if avatar.has_original() else "The original colours were discarded. Import the avatar to mask it anew"

    def request(self, context: bpy.types.Context) -> Request:
        avatar, settings = self.take_avatar(context), context.scene.aegis
        if painting.shell_of(avatar):
            raise AddonError("Press Done Painting first.")
        if settings.reshape or avatar.shape:
            reshaping.check_rig(avatar)
        leaking = [label for verdict in avatar.history() for label in verdict.leaks]
        request = self.avatar_request(context, avatar, "mask", leaking=leaking, preview=self.is_modal())
        request.settings.update(settings.mask_settings())
        if (area := painting.painted(avatar)) is not None:
            request.arrays["allowed"] = area
        if not (self.use_shots or settings.mask_shots):
            return request
        plan = (self.repeated_plan(context, avatar) if self.repeat >= 0 else None) or cameras.plan(context)
        # Blender cannot render colours that do not exist yet.
        return self.with_shots(context, request, replace(plan, scope="cameras") if plan.scope == "frames" else plan)

    def preview(self, colours: Array | None) -> None:
        viewport.preview(self._root_uid, colours)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        avatar, colours = self.same_avatar(), result.arrays["colours"]
        if "source" in result.arrays:
            reshaping.set_shape(avatar, result)
            self._shape = avatar.shape
        self._unchecked_shots = self._shots if "source" in result.arrays else None
        avatar.set_masked_colours(colours, result.info["recipe"])
        self.report_verdicts(result)
        self.store_verdicts(context, avatar, result, colours)

    def follow_up(self) -> Steps[None]:
        """Checks the shots of a mask that moved the rig, as Blender poses it now."""
        if self._unchecked_shots is None:
            return
        self.preview(None)
        try:
            request = self.avatar_request(bpy.context, self.same_avatar(), "verify")
            result = yield from self.run_job(self.with_shots(bpy.context, request, self._unchecked_shots.plan))
            self.store_verdicts(bpy.context, self.unchanged_avatar(), result, self._sent[1])
            self.report_verdicts(result)
        except AddonError as error:
            cause = "" if self._job.cancelled else f" {error}"
            self.report({"WARNING"}, f"The mask is kept, but its shots were not checked.{cause}")


class Check(VerdictJob):
    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        if not (avatar.original_file or avatar.photo):
            if not avatar.has_original():
                return "The original colours were discarded. Choose the Original File or a Photo"
            if avatar.already_masked and not avatar.is_masked():
                return "This avatar was already masked when it was imported. Choose its Original File"
        return cls.why_views_disabled(context)

    @classmethod
    def why_views_disabled(cls, context: bpy.types.Context) -> str:
        views = context.scene.aegis.views
        if views == "CAMERA" and context.scene.camera is None:
            return "The scene has no camera"
        return "Shift-click the cameras to check" if views == "SELECTED" and not cameras.selected(context) else ""

    def request(self, context: bpy.types.Context) -> Request:
        return self.check_request(context)

    def check_request(self, context: bpy.types.Context, **options: Any) -> Request:
        avatar = self.take_avatar(context)
        if self.repeat >= 0:
            plan = self.repeated_plan(context, avatar)
        else:
            plan = None if context.scene.aegis.views == "STANDARD" else cameras.plan(context)
        if plan and plan.scope == "frames" and (unsaved := [each.name for each in bpy.data.images if each.is_dirty]):
            self.report({"WARNING"}, f"The renders will lack the unsaved changes to {', '.join(unsaved)}.")
        request = self.avatar_request(context, avatar, "verify", **options)
        return self.with_shots(context, request, plan) if plan else request

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        avatar = self.unchanged_avatar()
        self.report_verdicts(result)
        self.store_verdicts(context, avatar, result, self._sent[1])


class Verify(Check):
    """Check whether face recognizers still match the masked avatar in the chosen views"""

    bl_idname = "aegis.verify"
    bl_label = "Verify"


class VerifyAgain(Check):
    """Check the same views again, as the scene is now"""

    bl_idname = "aegis.verify_again"
    bl_label = "Verify Again"

    @classmethod
    def why_views_disabled(cls, context: bpy.types.Context) -> str:
        return ""  # the verdict names its cameras, whatever is selected now


class SaveJob(FileJob):
    check_existing: BoolProperty(default=True, options={"HIDDEN"})

    def name_ending(self, avatar: Avatar) -> str:
        raise NotImplementedError

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        avatar = Avatar.active(context)
        if avatar and not self.filepath:
            self.filepath = f"{bpy.path.clean_name(avatar.root.name)}_{self.name_ending(avatar)}"
        return self.browse(context)


class SaveReport(SaveJob, Check):
    """Verify the chosen views, and write the result as a web page with pictures and charts"""

    bl_idname = "aegis.save_report"
    bl_label = "Save Report"

    filter_glob: StringProperty(default="*.html", options={"HIDDEN"})
    unmasked_pictures: BoolProperty(
        name="Unmasked Pictures",
        description="Show the original beside the masked face. Turn it off for a report that others will see",
        default=True,
    )

    def name_ending(self, avatar: Avatar) -> str:
        return "report.html"

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        request = self.check_request(context, title=avatar.root.name, inputs=avatar.file["inputs"])
        request.settings.update(report=self.path(), no_unmasked_pictures=not self.unmasked_pictures)
        return request

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        self.report({"INFO"}, f"Wrote {Path(self.path()).name}.")
        super().finish(context, result)
        self.warn_of_earlier_leaks(self.same_avatar())


class SaveComparison(SaveJob, VerdictJob):
    """Write a video of the animation with the original, the masked avatar and their difference side by side"""

    bl_idname = "aegis.save_comparison"
    bl_label = "Save Comparison Video"

    filter_glob: StringProperty(default="*.mp4", options={"HIDDEN"})

    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        if not avatar.has_original():
            return "The original colours were discarded"
        return "" if avatar.is_masked() else "Mask the avatar first"

    def name_ending(self, avatar: Avatar) -> str:
        return "comparison.mp4"

    def request(self, context: bpy.types.Context) -> Request:
        scene, step = context.scene, context.scene.aegis.frame_step
        fps = scene.render.fps / scene.render.fps_base / step
        request = self.avatar_request(context, self.take_avatar(context), "compare", path=self.path(), fps=fps)
        return self.with_shots(context, request, Plan("cameras", cameras.frame_range(scene, step), [], step))

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        self.report({"WARNING"}, f"Wrote {Path(self.path()).name}. It shows the unmasked face, so keep it private.")


class ExportAvatar(SaveJob, VerdictJob):
    """Write the avatar in its own format with its mask, and verify the written file"""

    bl_idname = "aegis.export_avatar"
    bl_label = "Export Avatar"

    filter_glob: StringProperty(default=";".join(f"*{suffix}" for suffix in AVATAR_SUFFIXES), options={"HIDDEN"})
    no_mark: BoolProperty(
        name="Leave Out the Mark",
        description="Do not note in the file that it is masked. Others may then take it for an original",
    )

    def name_ending(self, avatar: Avatar) -> str:
        return ("masked" if avatar.is_masked() or avatar.already_masked else "unmasked") + avatar.file["suffix"]

    def draw(self, context: bpy.types.Context) -> None:
        avatar = Avatar.active(context)
        self.layout.prop(self, "no_mark")
        if avatar and not (avatar.is_masked() or avatar.already_masked):
            self.layout.alert = True
            self.layout.label(text="This avatar is not masked", icon="ERROR")

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        self._masked = avatar.is_masked() or bool(avatar.already_masked)
        options = {"path": self.path(), "inputs": avatar.file["inputs"], "no_mark": self.no_mark}
        return self.avatar_request(context, avatar, "export", **options)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        exported = f"Exported {Path(self.path()).name}"
        if not self._masked:
            self.report({"WARNING"}, f"{exported} unmasked: recognizers can match it. Press Mask and export again.")
        elif "verifications" not in result.info:
            self.report({"WARNING"}, f"{exported} without a check, since this file lacks the original colours.")
        else:
            self.report_verdicts(result, f"{exported}. ")
            with suppress(AddonError):  # the file is written, whatever became of the avatar
                avatar = self.unchanged_avatar()
                self.store_verdicts(context, avatar, result, self._sent[1])
                self.warn_of_earlier_leaks(avatar)


CLASSES = (Mask, Verify, VerifyAgain, SaveReport, SaveComparison, ExportAvatar)
