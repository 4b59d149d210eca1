"""An unmasked avatar that is ready to be masked and verified."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import Extra
from aegis.avatar.gaussians import Gaussians
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Message
from aegis.core.memory import remembered
from aegis.core.settings import MOST_RESHAPING, CheckSettings, MaskSettings, ViewSettings
from aegis.core.types import Array, Progress, no_progress
from aegis.masking.selection import select_regions
from aegis.pipeline.avatar_io import with_mark_of
from aegis.pipeline.known_masks import is_mask
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import load_listed_detector
from aegis.recognition.detection.landmarker import Landmarker, load_landmarker
from aegis.recognition.ensemble import Portrait
from aegis.recognition.models import Models, load_models
from aegis.recognition.thresholds import is_majority, matching
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.origin import Origin
from aegis.verification.owner import Owner
from aegis.verification.reporting.wording import MASKED_ORIGINAL
from aegis.verification.scoring.harmonics import harmonics_copy_colours, harmonics_show_owner
from aegis.verification.scoring.picture_scoring import ScoringProtocol
from aegis.verification.verifier import Verifier
from aegis.verification.view_sets import ViewSet, orbit_views, standard_views
from aegis.views.harmonics import folded
from aegis.views.head import Head
from aegis.views.head_search import DOUBTFUL_HEAD, find_head
from aegis.views.other_heads import rows_of_another_head
from aegis.views.references import frontal_render, near_frontal_renders, read_photo
from aegis.views.sampling import Subject

if TYPE_CHECKING:
    from aegis.masking.inputs import MaskInputs

log = logging.getLogger(__name__)

_MOST_MOVEMENT = 2 * MOST_RESHAPING  # a face may have been reshaped twice
_TELLING_HARMONICS = Extra.nameless(
    "the owner's face in its view-dependent colours", "unmasked", fix="A new mask of the original leaves those out."
)
# Anyone can make its Gaussians opaque again, and that face has not been seen.
_FADED_FACE = Extra.nameless("a face that the crop fades", "unchecked", fix="Keep the crop's soft edge off the face.")
_FACE_RADIUS = 0.3  # in head sizes
_MOST_FADED = 0.05  # of the face's Gaussians


def _fades_face(avatar: Avatar, head: Head) -> bool:
    if avatar.trim is None:
        return False
    distances = np.linalg.norm(avatar.gaussians.means - head.landmarks.mean(axis=0), axis=1)
    shares = avatar.trim[distances < _FACE_RADIUS * head.size]
    return bool(np.sum(shares < 1) > _MOST_FADED * len(shares))


def _origin_by(settings: CheckSettings) -> Origin:
    if isinstance(settings, MaskSettings):
        return Origin.of_new_mask(settings)
    return Origin.of_existing_mask(settings, None)


def head_of(gaussians: Gaussians, settings: ViewSettings) -> Head:
    """For work that needs no recognizer, and so no session."""
    store = ModelStore(settings.models, settings.offline)
    return remembered(find_head)(gaussians, load_listed_detector(store), **settings.directions())


class AvatarSession:
    """Holds the face models, the avatar with its head found, and the pictures of its owner. It belongs to one job."""

    def __init__(
        self,
        original: Avatar,
        settings: CheckSettings,
        progress: Progress = no_progress,
        *,
        models: Models | None = None,
        extra_poses: Sequence[Gaussians] = (),
        origin: Origin | None = None,
    ) -> None:
        """`origin` is that of the masks that it will verify. By default they are made with these settings."""
        self.settings = settings
        self.origin = origin or _origin_by(settings)
        self.progress = progress
        self.models = models or load_models(settings, progress)
        self._warnings: list[str] = []  # for the verdict
        self._photos = [read_photo(path, self.models.detector) for path in settings.references]
        progress("Finding the face", 0, 1)
        head = remembered(find_head)(original.gaussians, self.models.detector, **settings.directions())
        if head.is_doubtful:
            log.warning(DOUBTFUL_HEAD)
            self._warnings.append(DOUBTFUL_HEAD)
        self.subject = Subject(original, head, extra_poses)
        self.frontal = frontal_render(self.subject, self.models.detector)
        progress("Finding the face", 1, 1)
        self._owner = self._find_owner()

    def _find_owner(self) -> Owner:
        if not is_mask(self.subject.avatar):
            return Owner.of_avatar(self.frontal, self._photos, self.settings.references, self.models.recognizers)
        if self._photos:
            self._warnings.append("The avatar is itself a mask, so only the photos show who must be hidden.")
            return Owner("photos", self._photos)
        log.warning(Message(f"There will be no verdict: {MASKED_ORIGINAL}", "Start from the unmasked avatar."))
        return Owner("masked_render", [self.frontal])

    @cached_property
    def verifier(self) -> Verifier:
        """The first use searches for other heads, and reads the gallery."""
        self.progress("Looking for other heads", 0, 1)
        delivered = self.subject.avatar.without_cut_rows()
        rows = rows_of_another_head(delivered.gaussians, self.subject.head, self.models.detector)
        self.progress("Looking for other heads", 1, 1)
        extras = [Extra.nameless("a second head", "unmasked")] if rows.any() else []
        if _fades_face(delivered, self.subject.head):
            extras.append(_FADED_FACE)
        gallery = self.settings.gallery
        return Verifier(self.models, self._owner, self.progress, gallery, extras, self._warnings, self.origin)

    @cached_property
    def _landmarker(self) -> Landmarker:
        return load_landmarker(ModelStore(self.settings.models, self.settings.offline, self.progress))

    def is_owner(self, portrait: Portrait) -> bool:
        """Whether most recognizers match it to a picture of the owner."""
        recognizers = self.models.recognizers
        embeddings = recognizers.embed_unmasked([portrait, *self._owner.portraits])
        highest = {name: (rows[1:] @ rows[0]).max() for name, rows in embeddings.items()}
        return is_majority(matching(highest, recognizers.thresholds), recognizers.thresholds)

    def fold_harmonics(self) -> None:
        """Goes on with the avatar as it is masked once its harmonics are dropped. The owner's pictures stay."""
        subject = self.subject
        if subject.avatar.gaussians.has_harmonics:
            avatar = with_mark_of(subject.avatar, folded(subject.avatar, subject.head))
            self.subject = replace(subject.without_harmonics(), avatar=avatar)

    def harmonics_extras(self, unmasked: Avatar, masked: Avatar, reserve: float = 0.0) -> list[Extra]:
        """Reports harmonics that give the owner away by themselves. `unmasked` has the masked avatar's."""
        gaussians = unmasked.gaussians
        if not gaussians.has_harmonics:
            return []
        recognizers = self.models.recognizers
        owner = recognizers.embed_unmasked(self._owner.portraits)
        if harmonics_show_owner(gaussians, self.subject.head, recognizers, owner, reserve):
            return [_TELLING_HARMONICS]
        is_copy = harmonics_copy_colours(gaussians, Mask.of(unmasked).rgb, Mask.of(masked).rgb)
        return [_TELLING_HARMONICS] if is_copy else []

    def reference_renders(self, protocol: ScoringProtocol) -> list[Portrait]:
        """The pictures that stand for the owner where there are no photos."""
        if count := protocol.reference_renders:
            return near_frontal_renders(self.subject, self.models.detector, count, self.settings.seed)
        return [self.frontal]

    def mask_inputs(self, settings: MaskSettings, area: Array | None = None) -> "MaskInputs":
        """Chooses the device, and the Gaussians that may change: those in the regions and in `area` (N,) bool."""
        from aegis.masking.gpu.device_proof import choose_device  # these load torch, which verifying does without
        from aegis.masking.inputs import MaskInputs

        if not self.models.optimised:
            raise InputError(Code.RECOGNIZER_ROLES, "Every recognizer is held out, so there is none to mask against.")
        allowed = select_regions(self.subject, settings.regions, settings.flame_masks)
        if area is not None:
            allowed = allowed & area
        if not allowed.any():
            cause = "The chosen regions and painted area hold no Gaussians, so there is nothing to mask."
            raise InputError(Code.NOTHING_TO_MASK, cause)
        device = choose_device(settings.device, self.models.optimised, self.progress)
        return MaskInputs(
            settings=settings,
            subject=self.subject,
            detector=self.models.detector,
            landmarker=self._landmarker if settings.is_default_method else None,
            recognizers=self.models.optimised,
            frontal=self.frontal,
            photos=self._photos,
            allowed=allowed,
            epsilon=settings.chosen_epsilon,
            steps=settings.chosen_steps,
            device=device,
            progress=self.progress,
        )

    def views_of(self, masked: Avatar, orbit: bool = False) -> ViewSet:
        """The standard check's views of a masked copy of this avatar, or an orbit. Another avatar is refused."""
        return self.views_of_mask(*separate_mask(self.subject.avatar, masked), orbit)

    def views_of_mask(self, unmasked: Avatar, mask: Mask, orbit: bool = False) -> ViewSet:
        """The same, from what `separate_mask` gives."""
        make_views = orbit_views if orbit else standard_views
        views = make_views(self.subject.with_avatar(unmasked), mask, self.settings)
        if views.movement and views.movement.max_mm > _MOST_MOVEMENT:
            cause = f"The masked avatar's Gaussians lie up to {views.movement.max_mm:.0f} mm from the original's."
            fix = "No mask moves them so far, so name the file that it was masked from."
            raise InputError(Code.ANOTHER_AVATAR, cause, fix)
        return views
