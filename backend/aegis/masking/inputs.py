"""What every optimiser is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from aegis.avatar.mask import Mask
from aegis.common import Array, Progress
from aegis.recognition.detectors import Detector
from aegis.recognition.ensemble import Ensemble, Portrait
from aegis.recognition.recognizers import Recognizer
from aegis.render.devices import Device
from aegis.settings import MaskSettings
from aegis.views.sampling import Subject, View

MAX_SHOTS = 32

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
    recognizers: Ensemble
    frontal: Portrait
    photos: Sequence[Portrait]
    allowed: Array  # (N,) bool, the Gaussians that may change
    epsilon: float  # the settings' own, except in studies
    steps: int  # likewise
    device: Device
    progress: Progress
    shots: Sequence[View] = ()  # the user's own views, at most MAX_SHOTS
    # Gets the colours so far every few steps, and the Gaussians' shifts (N, 3) if they move.
    preview: Callable[[Mask, Array | None], None] | None = None
    allow_bf16: bool = True

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def references(self) -> Sequence[Portrait]:
        return [self.frontal, *self.photos]

    def report_step(self, step: int, change: Tensor, shifts: Callable[[], Array] | None = None) -> None:
        self.progress("Masking", step + 1, self.steps)
        if self.preview and step % _STEPS_PER_PREVIEW == 0:
            self.preview(Mask.from_dc_change(self.subject.avatar, change.cpu().numpy()), shifts() if shifts else None)

    def tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device.torch_device)

    def bounds(self, low: float, high: float) -> tuple[Tensor, Tensor]:
        """The least and greatest change (N, 3) within epsilon that keep DC values in low..high and the file's range."""
        avatar = self.subject.avatar
        file_low, file_high = avatar.coding.dc_range()
        dc, allowed = self.tensor(avatar.gaussians.dc), self.tensor(self.allowed[:, None])
        return (
            allowed * (max(low, file_low) - dc).clamp(-self.epsilon, 0),
            allowed * (min(high, file_high) - dc).clamp(0, self.epsilon),
        )
