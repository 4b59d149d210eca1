"""What every optimiser is given."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice

import torch
from torch import Tensor

from aegis.common import Array, Progress
from aegis.errors import InputError
from aegis.recognition.detectors import DETECTION_BATCH, Detector
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.recognition.recognizers import Recognizer
from aegis.render.crops import CropRenderer
from aegis.render.devices import Device
from aegis.render.raster import render_image
from aegis.render.warp import Warp
from aegis.views.references import Portrait
from aegis.views.sampling import Subject, View

MAX_SHOTS = 32

_STEPS_PER_PREVIEW = 5
_RENDERS_AT_ONCE = 3  # projecting and sorting use one core each


@dataclass(frozen=True)
class MaskInputs:
    subject: Subject
    detector: Detector
    recognizers: Sequence[Recognizer]
    frontal: Portrait
    photos: Sequence[Portrait]
    allowed: Array  # (N,) bool, the Gaussians that may change
    epsilon: float
    steps: int
    seed: int
    device: Device
    progress: Progress
    shots: Sequence[View] = ()  # the user's own views, at most MAX_SHOTS, which join every pool
    preview: Callable[[Array], None] | None = None  # gets the change (N, 3) so far

    def report_step(self, step: int, change: Tensor) -> None:
        self.progress("Masking", step + 1, self.steps)
        if self.preview and step % _STEPS_PER_PREVIEW == 0:
            self.preview(change.cpu().numpy())

    def with_shots(self, views: Iterator[View], size: int) -> tuple[Iterator[View], int]:
        """A pool's views and size once the shots have joined it."""
        return chain(self.shots, views), size + len(self.shots)

    def network(self, recognizer: Recognizer) -> DifferentiableRecognizer:
        return DifferentiableRecognizer(recognizer, self.device.recognizer_device, allow_bf16=True)

    def tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device.torch_device)

    def bounds(self, low: float, high: float) -> tuple[Tensor, Tensor]:
        """The least and greatest change (N, 3) that keep epsilon, the file's range and DC values in low..high."""
        avatar = self.subject.avatar
        file_low, file_high = avatar.coding.dc_range()
        dc, allowed = self.tensor(avatar.gaussians.dc), self.tensor(self.allowed[:, None])
        return (
            allowed * (max(low, file_low) - dc).clamp(-self.epsilon, 0),
            allowed * (min(high, file_high) - dc).clamp(0, self.epsilon),
        )

    def fill_pool(
        self,
        renderer: CropRenderer,
        views: Iterator[View],
        size: int,
        warps: Callable[[Portrait], Mapping[Hashable, Warp]],
        stage: str = "Preparing views",
    ) -> list[Portrait]:
        """Adds `size` views in which the unmasked face is detected, or as many as there are in three times as many."""
        portraits: list[Portrait] = []
        views = islice(views, 3 * size)
        while batch := list(islice(views, min(DETECTION_BATCH, size - len(portraits)))):
            with ThreadPoolExecutor(_RENDERS_AT_ONCE) as threads:
                images = list(threads.map(lambda view: render_image(view.gaussians, view.camera), batch))
            for view, image, face in zip(batch, images, self.detector.detect_batch(images)):
                if face:
                    portraits.append(Portrait(image, face))
                    renderer.add_view(view.gaussians, view.camera, warps(portraits[-1]))
                    self.progress(stage, len(portraits), size)
        if not portraits:
            raise InputError("The detector finds this avatar's face only from straight ahead, so it cannot be masked.")
        return portraits
