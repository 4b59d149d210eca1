"""One avatar with its models loaded and its face found, ready to be masked and verified."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import Gaussians
from aegis.common import Array, Progress, no_progress
from aegis.errors import InputError
from aegis.jobs.counterpart import unmasked_counterpart
from aegis.jobs.models import load_models
from aegis.jobs.settings import CheckSettings, MaskSettings
from aegis.known_masks import is_known_mask, remember_mask
from aegis.masking.selection import select_regions
from aegis.verification.verdict import Verification
from aegis.verification.verification import standard_check
from aegis.views.head_search import find_head
from aegis.views.references import view_portrait
from aegis.views.sampling import Subject, View

if TYPE_CHECKING:
    from aegis.masking.inputs import MaskInputs

log = logging.getLogger(__name__)

_ALREADY_MASKED = (
    "the avatar taken for the original is itself a mask, so it does not show who must be hidden. "
    "Start from the unmasked avatar, or name a photo of the owner."
)


class AvatarSession:
    def __init__(
        self,
        original: Avatar,
        settings: CheckSettings,
        progress: Progress = no_progress,
        extra_poses: Sequence[Gaussians] = (),
    ) -> None:
        self._seed, self._progress = settings.seed, progress
        self.models = load_models(settings, progress)
        self._detector, self._optimised = self.models.detector, self.models.optimised
        self._photos = self.models.photos(settings)
        progress("Finding the face", 0, 1)
        head = find_head(original.gaussians, self._detector, settings.front, settings.up)
        self.subject = Subject(original, head, extra_poses)
        frontal = view_portrait(self.subject.frontal(), self._detector)
        if frontal is None:
            raise InputError("The detector does not find this avatar's face from the front, so it cannot be judged.")
        self._frontal = frontal
        progress("Finding the face", 1, 1)
        self.examiner = self.models.examiner(self._photos, frontal, progress)
        if is_known_mask(original.gaussians.dc) and not self._photos:
            log.warning(f"There will be no verdict: {_ALREADY_MASKED}")
            self.examiner = replace(self.examiner, doubt=_ALREADY_MASKED)
        self.judge = self.examiner.judge

    def mask_inputs(
        self, settings: MaskSettings, flame_masks: Path | None = None, allowed: Array | None = None
    ) -> "MaskInputs":
        from aegis.masking.inputs import MaskInputs
        from aegis.render.devices import choose_device

        if not self._optimised:
            raise InputError("Every recognizer is held out, so there is none to mask against.")
        selected = select_regions(self.subject, settings.regions, flame_masks)
        selected = selected if allowed is None else selected & allowed
        if not selected.any():
            raise InputError("The chosen regions and painted area hold no Gaussians, so there is nothing to mask.")
        device = choose_device(settings.device)
        log.info(f"Masking {selected.sum():,} Gaussians on: {device.description}.")
        return MaskInputs(
            subject=self.subject,
            detector=self._detector,
            recognizers=self._optimised,
            frontal=self._frontal,
            photos=self._photos,
            allowed=selected,
            epsilon=settings.chosen_epsilon,
            steps=settings.chosen_steps,
            seed=self._seed,
            device=device,
            progress=self._progress,
        )

    def mask(
        self,
        settings: MaskSettings,
        flame_masks: Path | None = None,
        allowed: Array | None = None,
        shots: Sequence[View] = (),
        preview: Callable[[Array], None] | None = None,
    ) -> Array:
        """The masked colours (N, 3) as the file will hold them. Only Gaussians in the regions and `allowed` change.

        `shots` join the views that the mask is made on, and `preview` gets the colours so far every few steps.
        """
        from aegis.masking.methods import find_change  # imports torch, which verifying does not need

        problem = self.mask_inputs(settings, flame_masks, allowed)
        problem = replace(
            problem, shots=shots, preview=(lambda change: preview(self._shifted(change))) if preview else None
        )
        change = find_change(problem, settings.method, settings.preset)
        # Epsilon in float32 may be a hair above the one asked for.
        colours = self._shifted(change.astype(float).clip(-problem.epsilon, problem.epsilon))
        masked_dc = self.subject.avatar.coding.to_dc(colours)
        if not np.array_equal(masked_dc, self.subject.avatar.gaussians.dc):
            remember_mask(masked_dc)
        return colours

    def _shifted(self, change: Array) -> Array:  # (N, 3) of DC -> (N, 3) as stored
        return self.subject.avatar.coding.shift(self.subject.avatar.colours, change)

    def subject_of(self, masked: Avatar) -> Subject:
        """The masked avatar without its mask."""
        return replace(self.subject, avatar=unmasked_counterpart(self.subject.avatar, masked))

    def verify(self, masked: Avatar) -> Verification:
        return standard_check(self.subject_of(masked), masked.gaussians.dc, self.examiner, self._seed)
