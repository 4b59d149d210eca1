"""The base of the operators that send an avatar and its shots to the backend, and store its verdicts."""

from dataclasses import replace
from typing import Any

import bpy
import numpy as np
from bpy.props import IntProperty

from ..client.job import Array, Request, Result, worded_fix
from ..errors import AddonError
from ..scene.avatar import masks
from ..scene.avatar.avatar import Avatar, fingerprint
from ..scene.shots.shots import Shots
from ..scene.verdicts import markers, recording, staleness, verdict_store, verdicts
from ..scene.verdicts.plan import Plan
from ..scene.verdicts.verdicts import Verdict
from ..settings import name_option
from . import latest_shots
from .avatar_inputs import OtherAvatars, avatar_inputs, other_avatars
from .jobs import AvatarJobOperator


class VerdictJob(AvatarJobOperator):
    repeat: IntProperty(
        name="Repeat",
        description="Take the views of this stored verdict, from 0, and not those chosen under Check",
        default=-1,
        min=-1,
        options={"HIDDEN", "SKIP_SAVE"},
    )

    def repeated_plan(self, context: bpy.types.Context, avatar: Avatar) -> Plan | None:
        history = verdict_store.read(avatar)
        if self.repeat >= len(history):
            raise AddonError(f"{avatar.root.name} has no verdict {self.repeat}.")
        plan = history[self.repeat].plan
        return plan.renewed(context.scene) if plan else None

    def avatar_request(self, context: bpy.types.Context, avatar: Avatar, kind: str, **options: Any) -> Request:
        self._sent_original, self._sent_colours = avatar.colours()
        self._fingerprints = staleness.common_fingerprints(avatar)
        self._shots: Shots | None = None
        options["recipe"] = masks.recipe(avatar)
        arrays, settings = avatar_inputs(context, avatar, self.same_avatar, for_masking=kind == "mask")
        return Request(kind, options, arrays, settings=settings)

    def with_shots(self, context: bpy.types.Context, request: Request, plan: Plan) -> Request:
        avatar = self.same_avatar()
        if plan.footage and not (avatar.is_masked() and avatar.has_original() and not avatar.already_masked):
            plan = plan.as_edit()  # Blender cannot render it without its mask
        if plan.cameras and masks.has_animated_switch(avatar):
            raise AddonError(f"The Masked / Original switch of {avatar.root.name} is animated. Remove its keys.")
        others = OtherAvatars()
        if plan.cameras or plan.footage:
            others = other_avatars(context, avatar, in_shots=bool(plan.cameras))
        self._shots = Shots(plan, self.unchanged_avatar, others.finders)
        options = request.options | {"shots": bool(plan.frames), "others": others.entries, "scene_id": self._shots.id}
        if plan.footage:
            options["footage"] = plan.footage_path
            options["frame_count"] = len(plan.frames)
        return replace(request, options=options, arrays=request.arrays | others.arrays, feed=self._shots.feed)

    def unchanged_avatar(self) -> Avatar:
        avatar = self.same_avatar()
        if not np.array_equal(avatar.colours()[1], self._sent_colours):
            raise AddonError("The avatar's colours changed while AEGIS worked on it. Try again.")
        return avatar

    def worded_verdicts(self, result: Result) -> list[tuple[str, str]]:
        """The level to report each one at, and its sentence."""
        worded = []
        for found in result.info["verifications"]:
            level = "INFO" if found["status"] == "protected" else "WARNING"
            worded.append((level, verdicts.sentence(found["status"], found["explanation"]["cause"], _advice(found))))
        return worded

    def report_verdicts(self, result: Result) -> None:
        for level, sentence in self.worded_verdicts(result):
            self.report({level}, sentence)

    def warn_of_earlier_leaks(self, avatar: Avatar, result: Result) -> None:
        """Repeats the leaks of other checks than the result's, which an exported file or a report does not show."""
        present = verdict_store.on_present_colours(avatar)
        history = verdict_store.read(avatar)
        earlier_count = len(history) - len(result.info["verifications"])
        for earlier in history[:earlier_count]:
            if earlier.found_leak:
                finding = earlier.sentence if earlier in present else "They leaked with other colours. Check again."
                self.announce("WARNING", f"In the {earlier.checked} checked earlier: {finding}")

    def store_verdicts(self, context: bpy.types.Context, avatar: Avatar, result: Result, colours: Array) -> None:
        """Stores each verdict with fingerprints of the colours that were judged and of the scene that was sent."""
        judged = fingerprint(self._sent_original, colours, shape=avatar.shape)
        judged_with = result.info["judged_with"]
        common = self._fingerprints | staleness.fingerprints_after_job(judged_with)
        for found in result.info["verifications"]:
            shots = None if found["scope"] == "standard" else self._shots
            fingerprints = (shots.fingerprints if shots else {}) | common
            plan = shots.plan if shots else None
            if plan and found["edit"]:
                plan = plan.as_edit()
            verdict = Verdict.from_backend(found, _advice(found), judged_with, judged, plan, fingerprints)
            recording.record(avatar, verdict, [view["label"] for view in found["view_results"]])
            if shots:
                latest_shots.note(avatar, shots, verdict)
        markers.refresh(context.scene)


def _advice(found: dict[str, Any]) -> str:
    """What will help, with the panel's controls in place of flags."""
    return worded_fix(found["explanation"]["fix"], name_option)
