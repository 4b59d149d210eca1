"""An unmasked avatar that is ready to be masked and verified."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import Gaussians
from aegis.avatar.mask import Mask
from aegis.common import Array, Progress, no_progress
from aegis.errors import InputError, Message, Option
from aegis.known_masks import is_known_mask
from aegis.masking.selection import select_regions
from aegis.recognition.ensemble import Portrait
from aegis.recognition.models import Models, load_models
from aegis.settings import CheckSettings, MaskSettings
from aegis.verification.check import Reference
from aegis.verification.same_avatar import unmasked_counterpart
from aegis.verification.scoring import VERDICT_PROTOCOL, ScoringProtocol
from aegis.verification.verifier import Verifier
from aegis.verification.view_sets import ViewSet, orbit_views, standard_views
from aegis.verification.wording import MASKED_ORIGINAL
from aegis.views.head_search import find_head
from aegis.views.references import frontal_render, near_frontal_renders, read_photo
from aegis.views.sampling import Subject

if TYPE_CHECKING:
    from aegis.masking.inputs import MaskInputs

log = logging.getLogger(__name__)


class AvatarSession:
    """Holds the face models, the avatar with its head found, and the pictures of its owner."""

    def __init__(
        self,
        original: Avatar,
        settings: CheckSettings,
        progress: Progress = no_progress,
        *,
        models: Models | None = None,
        extra_poses: Sequence[Gaussians] = (),
    ) -> None:
        self.settings, self._progress = settings, progress
        self.models = models = models or load_models(settings, progress)
        self._photos = [read_photo(path, models.detector) for path in settings.references]
        progress("Finding the face", 0, 1)
        head = find_head(original.gaussians, models.detector, **settings.directions())
        self.subject = Subject(original, head, extra_poses)
        self._frontal = frontal_render(self.subject, models.detector)
        progress("Finding the face", 1, 1)
        reference: Reference = "photos" if self._photos else "render"
        if not self._photos and is_known_mask(original.gaussians.dc):
            reference = "masked_render"
            fix = "Start from the unmasked avatar, or name a photo of the owner with ", Option("references"), "."
            log.warning(Message(f"There will be no verdict: {MASKED_ORIGINAL}", *fix))
        self.verifier = Verifier(models, self._photos or self.reference_renders(VERDICT_PROTOCOL), reference, progress)

    def reference_renders(self, protocol: ScoringProtocol) -> list[Portrait]:
        """The pictures that stand for the owner where there are no photos."""
        if count := protocol.reference_renders:
            return near_frontal_renders(self.subject, self.models.detector, count, self.settings.seed)
        return [self._frontal]

    def mask_inputs(self, settings: MaskSettings, area: Array | None = None) -> "MaskInputs":
        """Chooses the device, and the Gaussians that may change: those in the regions and in `area` (N,) bool."""
        from aegis.masking.inputs import MaskInputs  # loads torch, which verifying does without
        from aegis.render.devices import choose_device

        if not self.models.optimised:
            raise InputError("Every recognizer is held out, so there is none to mask against.")
        allowed = select_regions(self.subject, settings.regions, settings.flame_masks)
        allowed = allowed if area is None else allowed & area
        if not allowed.any():
            raise InputError("The chosen regions and painted area hold no Gaussians, so there is nothing to mask.")
        device = choose_device(settings.device)
        log.info(f"Masking {allowed.sum():,} Gaussians on: {device.description}.")
        return MaskInputs(
            settings=settings,
            subject=self.subject,
            detector=self.models.detector,
            recognizers=self.models.optimised,
            frontal=self._frontal,
            photos=self._photos,
            allowed=allowed,
            epsilon=settings.chosen_epsilon,
            steps=settings.chosen_steps,
            device=device,
            progress=self._progress,
        )

    def views_of(self, masked: Avatar, orbit: bool = False) -> ViewSet:
        """The standard check's views of a masked copy of this avatar, or an orbit. Another avatar is refused."""
        subject, mask = replace(self.subject, avatar=unmasked_counterpart(self.subject.avatar, masked)), Mask.of(masked)
        return orbit_views(subject, mask) if orbit else standard_views(subject, mask, self.settings.seed)
