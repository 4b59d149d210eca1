"""What every optimiser is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.core.settings import MaskSettings
from aegis.core.types import Array, Progress
from aegis.masking.face.frontal import FrontalFace, frontal_face
from aegis.recognition.detection.detectors import Detector
from aegis.recognition.detection.landmarker import Landmarker
from aegis.recognition.ensemble import Ensemble, Portrait
from aegis.recognition.recognizers import Recognizer
from aegis.render.devices import Device
from aegis.views.sampling import Subject, View

_STEPS_PER_PREVIEW = 5
_NOMINAL_THRESHOLD = 0.3


def optimiser_threshold(recognizer: Recognizer) -> float:
    """The recognizer's threshold, or a nominal one to scale its loss by. No verdict uses the nominal one."""
    return _NOMINAL_THRESHOLD if recognizer.spec.threshold is None else recognizer.spec.threshold


@dataclass(frozen=True)
class MaskInputs:
    settings: MaskSettings
    subject: Subject
    detector: Detector
    landmarker: Landmarker | None  # the paper's methods need none
    recognizers: Ensemble
    frontal: Portrait
    photos: Sequence[Portrait]
    allowed: Array  # (N,) bool, the Gaussians that may change
    epsilon: float  # the settings' own, except in studies
    steps: int  # likewise
    device: Device
    progress: Progress
    shots: Sequence[View] = ()  # the user's own views
    # Gets the colours so far every few steps, and the Gaussians' shifts (N, 3) if they move.
    preview: Callable[[Mask, Array | None], None] | None = None
    allow_bf16: bool = True
    kept: Mask | None = None  # an earlier mask, whose shape stays, and whose colours stay where nothing is allowed
    start: Mask | None = None  # an earlier mask of the default method, to go on from
    epsilon_shares: Array | None = None  # (N,) the share of epsilon that each Gaussian gets
    stand_in: int = 1  # the number of the stand-in that the default method starts from, from 1

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def references(self) -> Sequence[Portrait]:
        return [self.frontal, *self.photos]

    @cached_property
    def face(self) -> FrontalFace:
        """Only the default method has it."""
        assert self.landmarker
        return frontal_face(self.landmarker, self.frontal, self.subject.head.camera())

    @property
    def kept_shape(self) -> Reshaping | None:
        return self.kept.reshaping if self.kept else None

    @property
    def kept_change(self) -> Array:  # (N, 3) of the DC coefficients
        dc = self.subject.avatar.gaussians.dc
        return np.where(self.allowed[:, None], 0, self.kept.dc - dc) if self.kept else np.zeros_like(dc)

    @property
    def first_change(self) -> Array:  # (N, 3) likewise
        dc = self.subject.avatar.gaussians.dc
        return self.start.dc - dc if self.start else np.zeros_like(dc)

    @property
    def _shares_of_epsilon(self) -> Array:  # (N,)
        return self.allowed if self.epsilon_shares is None else self.allowed * self.epsilon_shares

    def mask_of(self, change: Array) -> Mask:  # (N, 3)
        """The colours with this change where that is allowed, and the kept ones elsewhere."""
        avatar = self.subject.avatar
        found = Mask.from_dc_change(avatar, change)
        if self.kept is None:
            return found
        return Mask.from_colours(avatar, np.where(self.allowed[:, None], found.colours, self.kept.colours))

    def within_limits(self, change: Array) -> Array:  # (N, 3) twice
        """Scales each Gaussian's change down to its epsilon. Cutting off one channel would tint it."""
        limits = self.epsilon * self._shares_of_epsilon
        return (change * np.minimum(limits / (np.abs(change).max(axis=1) + 1e-9), 1)[:, None]).astype(np.float32)

    def report_step(
        self,
        taken: int,
        planned: int,
        change: Tensor,
        shifts: Callable[[], Array] | None = None,
        stage: str = "Masking",
    ) -> None:
        if not change.isfinite().all():  # this waits for a GPU, so a step counts only once it is done
            raise FloatingPointError("a step of masking gave values that are not numbers")
        self.progress(stage, taken, planned)
        if self.preview and (taken % _STEPS_PER_PREVIEW == 0 or taken == planned):
            self.preview(self.mask_of(change.cpu().numpy()), shifts() if shifts else None)

    def tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device.torch_device)

    def bounds(self, low: float, high: float) -> tuple[Tensor, Tensor]:
        """The least and greatest change (N, 3) within epsilon that keep DC values in low..high and the file's range."""
        avatar = self.subject.avatar
        file_low, file_high = avatar.coding.dc_range()
        allowed = self.tensor(self._shares_of_epsilon[:, None])  # (N, 1)
        dc = self.tensor(avatar.gaussians.dc)  # (N, 3)
        return (
            allowed * (max(low, file_low) - dc).clamp(-self.epsilon, 0),
            allowed * (min(high, file_high) - dc).clamp(0, self.epsilon),
        )
