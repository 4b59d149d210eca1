"""Mask and Verify."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.props import BoolProperty, IntProperty

from ..client.job import Array, Request, Result
from ..client.steps import Steps
from ..errors import AddonError
from ..scene.avatar import choices, masks, reshaping
from ..scene.avatar.avatar import Avatar, fingerprint
from ..scene.data import blob_store
from ..scene.drawing import render_problems, viewport
from ..scene.retouch import painting, retouching, versions
from ..scene.shots import planning
from ..scene.shots.shots import Shots
from ..scene.verdicts import markers, recording, staleness, verdict_store
from ..scene.verdicts.plan import Plan
from ..scene.verdicts.verdicts import Verdict
from .avatar_inputs import avatar_inputs, other_avatars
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
        history = verdict_store.read(avatar)
        if self.repeat >= len(history):
            raise AddonError(f"{avatar.root.name} has no verdict {self.repeat}.")
        plan = history[self.repeat].plan
        return plan and plan.renewed(context.scene)

    def avatar_request(self, context: bpy.types.Context, avatar: Avatar, kind: str, **options: Any) -> Request:
        self._sent = avatar.colours()
        self._fingerprints = staleness.common_fingerprints(avatar)
        self._shots: Shots | None = None
        options |= {"recipe": masks.recipe(avatar), "offline": not bpy.app.online_access}
        arrays, settings = avatar_inputs(context, avatar, self.same_avatar, for_masking=kind == "mask")
        return Request(kind, options, arrays, settings=settings)

    def with_shots(self, context: bpy.types.Context, request: Request, plan: Plan) -> Request:
        avatar = self.same_avatar()
        if plan.cameras and masks.has_animated_switch(avatar):
            raise AddonError(f"The Masked / Original switch of {avatar.root.name} is animated. Remove its keys.")
        others, arrays, finders = other_avatars(context, avatar) if plan.cameras else ([], {}, {})
        self._shots = Shots(plan, self.unchanged_avatar, finders)
        options = request.options | {"shots": bool(plan.frames), "others": others}
        if plan.footage:
            options |= {
                "footage": str(Path(bpy.path.abspath(plan.footage)).absolute()),
                "frame_count": len(plan.frames),
            }
        return replace(request, options=options, arrays=request.arrays | arrays, feed=self._shots.feed)

    def unchanged_avatar(self) -> Avatar:
        avatar = self.same_avatar()
        if not np.array_equal(avatar.colours()[1], self._sent[1]):
            raise AddonError("The avatar's colours changed while AEGIS worked on it. Try again.")
        return avatar

    def worded_verdicts(self, result: Result) -> list[tuple[str, str]]:
        """The level to report each one at, and its sentence, with the panel's controls in place of flags."""
        for found in result.info["verifications"]:
            found["verdict"] = self._job.worded(found["message"])
        return [
            ("INFO" if each["status"] == "protected" else "WARNING", each["verdict"])
            for each in result.info["verifications"]
        ]

    def report_verdicts(self, result: Result) -> None:
        for level, sentence in self.worded_verdicts(result):
            self.report({level}, sentence)

    def warn_of_earlier_leaks(self, avatar: Avatar, result: Result) -> None:
        """Repeats the leaks of other checks than the result's, which an exported file or a report does not show."""
        present, history = verdict_store.on_present_colours(avatar), verdict_store.read(avatar)
        for earlier in history[: len(history) - len(result.info["verifications"])]:
            if earlier.found_leak:
                finding = earlier.sentence if earlier in present else "They leaked with other colours. Verify again."
                self.announce("WARNING", f"In the {earlier.checked} checked earlier: {finding}")

    def store_verdicts(self, context: bpy.types.Context, avatar: Avatar, result: Result, colours: Array) -> None:
        """Stores each verdict with fingerprints of the colours that were judged and of the scene that was sent."""
        judged = fingerprint(self._sent[0], colours, shape=avatar.shape)
        for found in result.info["verifications"]:
            shots = None if found["scope"] == "standard" else self._shots
            fingerprints = self._fingerprints | (shots.fingerprints if shots else {})
            verdict = Verdict.from_backend(found, judged, shots.plan if shots else None, fingerprints)
            recording.record(avatar, verdict, [view["label"] for view in found["view_results"]])
        markers.refresh(context.scene)


class Mask(VerdictJob):
    """Change the avatar's colours, and its shape if chosen, so that face recognizers no longer match it. Then verify"""

    bl_idname = "aegis.mask"
    bl_label = "Mask"

    use_shots: BoolProperty(
        name="Use Shots", description="Also mask for the cameras and frames chosen under Verify", options={"SKIP_SAVE"}
    )
    keep_rest: BoolProperty(
        name="Keep the Rest",
        description="Mask again only in the chosen regions and painted area, and not where the mask is erased",
        options={"SKIP_SAVE"},
    )

    @classmethod
    def description(cls, context: bpy.types.Context, properties: Any) -> str:
        return "Mask again, with most care for the shots that leak, then check them" if properties.use_shots else ""

    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        discarded = "The original colours were discarded. Import the avatar to mask it anew"
        return avatar.why_not_local() or ("" if avatar.has_original() else discarded)

    def request(self, context: bpy.types.Context) -> Request:
        avatar, settings = self.take_avatar(context), context.scene.aegis
        painting.check_done(avatar)
        self._keeps = self.keep_rest and retouching.has_mask(avatar)
        if (settings.reshape or avatar.shape) and not self._keeps:
            reshaping.check_rig(avatar)
        leaking = [label for verdict in verdict_store.read(avatar) for label in verdict.leaks]
        request = self.avatar_request(
            context, avatar, "mask", leaking=leaking, preview=self.is_modal(), keep_rest=self._keeps
        )
        request.settings.update(settings.mask_settings() | ({"reshape": 0} if self._keeps else {}))
        if self._keeps and (erased := retouching.erased(avatar)) is not None:
            request.arrays["limits"] = 1 - erased
        if (area := painting.painted(avatar)) is not None:
            request.arrays["allowed"] = area
        is_partial = settings.regions or area is not None
        self._drops_rest = is_partial and avatar.is_masked() and not self._keeps
        if not (self.use_shots or settings.mask_shots):
            return request
        plan = (self.repeated_plan(context, avatar) if self.repeat >= 0 else None) or planning.from_settings(context)
        return self.with_shots(context, request, plan.for_masking())

    def preview(self, colours: Array | None) -> None:
        viewport.preview(self._key[-1], colours)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        avatar, colours = self.unchanged_avatar() if self._keeps else self.same_avatar(), result.arrays["colours"]
        versions.keep_previous(avatar)
        if "source" in result.arrays:
            reshaping.set_shape(avatar, result.arrays)
            self._shape = avatar.shape
        self._unchecked_shots = self._shots if "source" in result.arrays else None
        if self._keeps:
            retouching.add_to_mask(avatar, colours, result.arrays["area"], result.info["recipe"])
        else:
            masks.set_colours(avatar, colours, result.info["recipe"])
        blob_store.remove_unused()
        if self._drops_rest:
            self.announce(
                "WARNING", "Outside the chosen area, the earlier mask is gone. It is kept as a version, under Retouch."
            )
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
        if not (choices.original_file(avatar) or choices.photo(avatar)):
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
        if views == "FOOTAGE" and not context.scene.aegis.footage:
            return "Choose the rendered video, picture or folder"
        return (
            "Shift-click the cameras to check" if views == "SELECTED" and not planning.selected_cameras(context) else ""
        )

    def request(self, context: bpy.types.Context) -> Request:
        return self.check_request(context)

    def check_request(self, context: bpy.types.Context, **options: Any) -> Request:
        avatar = self.take_avatar(context)
        if self.repeat >= 0:
            plan = self.repeated_plan(context, avatar)
        else:
            plan = None if context.scene.aegis.views == "STANDARD" else planning.from_settings(context)
        if plan and plan.scope == "frames" and (unsaved := [each.name for each in bpy.data.images if each.is_dirty]):
            self.report({"WARNING"}, f"The renders will lack the unsaved changes to {', '.join(unsaved)}.")
        for problem in (
            render_problems.of_avatar(context.scene, avatar) if plan and plan.scope == "frames" and plan.frames else ()
        ):
            self.announce("WARNING", problem)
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


CLASSES = (Mask, Verify, VerifyAgain)
