"""What the one button after a failure does: the backend's next step, as it applies to the avatar and the scene."""

from dataclasses import dataclass
from typing import Any

import bpy

from ..scene.avatar import chosen_face, masks
from ..scene.avatar.avatar import RETOUCHING, Avatar
from ..scene.data import attributes
from ..scene.verdicts.verdicts import Verdict


@dataclass(frozen=True)
class NextStep:
    label: str
    side_effects: list[str]  # all that the artist might not expect
    options: dict[str, Any]
    uses_shots: bool
    keeps_rest: bool
    masks_whole_head: bool  # whatever regions are chosen, and whatever is painted
    replaces_retouch: bool

    @classmethod
    def after(
        cls, verdict: Verdict, context: bpy.types.Context, avatar: Avatar, wants_rest_kept: bool
    ) -> "NextStep | None":
        step = verdict.figures.get("next_step")
        if step is None:
            return None
        settings = context.scene.aegis
        is_for_shots = step["name"] == "shots"
        keeps_rest = is_for_shots and wants_rest_kept
        # An area that was chosen since, or only to add to the mask, would take the rest of the mask away.
        keeps_area = is_for_shots or (masks.is_partial(avatar) and step["name"] != "whole_head")
        has_area = settings.regions or attributes.PAINTED in avatar.mesh.attributes
        replaces_retouch = RETOUCHING in avatar.mesh and not keeps_rest

        side_effects = []
        if (settings.reshape or avatar.shape) and not keeps_rest and "reshape" not in step["options"]:
            side_effects.append("changes the shape")
        if replaces_retouch:
            side_effects.append("replaces the retouch")
        if has_area and not keeps_area and step["name"] != "whole_head":
            side_effects.append("masks the whole head")
        return cls(
            label=step["label"],
            side_effects=side_effects,
            options=step["options"] | ({} if keeps_area else {"regions": []}),
            uses_shots=verdict.plan is not None,
            keeps_rest=keeps_rest,
            masks_whole_head=not keeps_area,
            replaces_retouch=replaces_retouch,
        )

    def set_options(self, scene: bpy.types.Scene, avatar: Avatar) -> None:
        options = dict(self.options)
        if "stand_in" in options:  # the one choice that belongs to the avatar
            chosen_face.choose(avatar, scene, options.pop("stand_in") or 0)
        scene.aegis.set_options(options)
