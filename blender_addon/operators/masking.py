"""The Protect button, which masks the avatar and checks it."""

from contextlib import suppress
from typing import Any

import bpy
from bpy.props import BoolProperty

from ..client.job import Array, Request, Result
from ..client.steps import Steps
from ..errors import AddonError, CancelledError
from ..scene.avatar import chosen_face, harmonics, masks, reshaping
from ..scene.avatar.avatar import Avatar
from ..scene.data import blob_store
from ..scene.drawing import viewport
from ..scene.retouch import painting, retouching, versions
from ..scene.shots import planning
from ..scene.verdicts import staleness, verdict_store
from .next_step import NextStep
from .verdict_job import VerdictJob


class Mask(VerdictJob):
    """Mask the avatar, so that face recognition software no longer matches it to its owner. Then check that"""

    bl_idname = "aegis.mask"
    bl_label = "Protect"

    use_shots: BoolProperty(
        name="Use Shots", description="Also mask for the cameras and frames chosen under Check", options={"SKIP_SAVE"}
    )
    keep_rest: BoolProperty(
        name="Keep the Rest",
        description="Mask again only in the chosen regions and painted area, and not where the mask is erased",
        options={"SKIP_SAVE"},
    )
    next_step: BoolProperty(
        name="Next Step",
        description="First set the options that the failed verdict advises",
        options={"HIDDEN", "SKIP_SAVE"},
    )

    @classmethod
    def description(cls, context: bpy.types.Context, properties: Any) -> str:
        return "Set the options of this step, mask again and check" if properties.next_step else ""

    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        if not avatar.is_local:
            return avatar.why_not_local()
        if not avatar.has_original():
            return "The original colours were discarded. Import the avatar to protect it anew"
        return ""

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        settings = context.scene.aegis
        painting.check_done(avatar)
        step = self._take_next_step(context, avatar) if self.next_step else None
        self._replaces_retouch = bool(step and step.replaces_retouch)
        self._keeps_rest = (step.keeps_rest if step else self.keep_rest) and retouching.has_mask(avatar)
        if (settings.reshape or avatar.shape) and not self._keeps_rest:
            reshaping.check_rig(avatar)
        leaking = [label for verdict in verdict_store.read(avatar) for label in verdict.leaks]
        request = self.avatar_request(
            context, avatar, "mask", leaking=leaking, preview=self.is_modal(), keep_rest=self._keeps_rest
        )
        request.options["is_kept_version"] = versions.is_kept(avatar)
        request.options["has_earlier_masks"] = retouching.has_mask(avatar) or bool(versions.listed(avatar))
        request.settings.update(settings.mask_settings(), stand_in=chosen_face.number(avatar, context.scene))
        self._why_face_unused = chosen_face.why_unused(avatar, context.scene)
        if self._keeps_rest:
            request.settings["reshape"] = 0
            erased = retouching.erased(avatar)
            if erased is not None:
                request.arrays["epsilon_shares"] = 1 - erased
        area = None if step and step.masks_whole_head else painting.painted(avatar)
        if area is not None:
            request.arrays["painted"] = area
        is_partial = settings.regions or area is not None
        self._drops_rest = is_partial and avatar.is_masked() and not self._keeps_rest

        if not (self.use_shots or settings.mask_shots or (step and step.uses_shots)):
            return request
        repeated = self.repeated_plan(context, avatar) if self.repeat >= 0 else None
        plan = repeated or planning.from_settings(context)
        return self.with_shots(context, request, plan.for_masking())

    def _take_next_step(self, context: bpy.types.Context, avatar: Avatar) -> NextStep:
        """Sets the options of the step that the verdict `repeat` advises, or else the leading one."""
        history = verdict_store.read(avatar)
        verdict = history[self.repeat] if 0 <= self.repeat < len(history) else staleness.leading_verdict(avatar)
        step = NextStep.after(verdict, context, avatar, self.keep_rest) if verdict else None
        if verdict is None or step is None:
            raise AddonError(f"No verdict of {avatar.name} advises a next step.")
        self.repeat = history.index(verdict)
        step.set_options(context.scene, avatar)
        return step

    def preview(self, colours: Array | None) -> None:
        viewport.preview(self._key[-1], colours)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        avatar = self.unchanged_avatar() if self._keeps_rest else self.same_avatar()
        colours = result.arrays["colours"]
        if self._replaces_retouch:
            with suppress(AddonError):  # it is kept already, or there is no room and it becomes Previous
                versions.keep(avatar)
            self.announce("WARNING", "The retouched mask is replaced. It is kept as a version, under Retouch.")
        versions.keep_previous(avatar)
        if "folded_colours" in result.arrays:
            self._original = self._sent_original = result.arrays["folded_colours"]
            harmonics.fold(avatar, self._original, result.arrays["folded_source"])
        changes_shape = "source" in result.arrays
        if changes_shape:
            reshaping.set_shape(avatar, result.arrays)
            self._shape = avatar.shape
        self._unchecked_shots = self._shots if changes_shape else None
        if self._keeps_rest:
            retouching.add_to_mask(avatar, colours, result.arrays["area"], result.info["recipe"])
        else:
            masks.set_colours(avatar, colours, result.info["recipe"])
        blob_store.remove_unused()
        if self._why_face_unused:
            self.announce("WARNING", self._why_face_unused)
        if self._drops_rest:
            self.announce(
                "WARNING", "Outside the chosen area, the earlier mask is gone. It is kept as a version, under Retouch."
            )
        self.report_verdicts(result)
        self.store_verdicts(context, avatar, result, colours)

    def follow_up(self) -> Steps[None]:
        """Checks the shots of a mask that moved the rig, as Blender poses the new shape."""
        if self._unchecked_shots is None:
            return
        self.preview(None)
        try:
            request = self.avatar_request(bpy.context, self.same_avatar(), "verify")
            result = yield from self.run_job(self.with_shots(bpy.context, request, self._unchecked_shots.plan))
            self.store_verdicts(bpy.context, self.unchanged_avatar(), result, self._sent_colours)
            self.report_verdicts(result)
        except AddonError as error:
            cause = "" if isinstance(error, CancelledError) else f" {error}"
            self.announce("WARNING", f"The mask is kept, but its shots were not checked.{cause}")


CLASSES = (Mask,)
