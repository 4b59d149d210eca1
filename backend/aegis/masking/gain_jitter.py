"""Randomly scales each channel of a recognizer, so that a mask transfers to other networks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from aegis.recognition.differentiable import DifferentiableRecognizer

_LATE_DEPTH = 0.84  # as a share of a network's convolutions
_GAIN_NOISE = 0.08
# Noise adds up over layers, so a deeper network than this gets less in each.
_FULL_NOISE_DEPTH = 50


class GainJitter:
    """Runs a recognizer with a random gain on each convolution's channels, and also returns a late layer's features."""

    def __init__(self, network: DifferentiableRecognizer, random: np.random.Generator, example: Tensor) -> None:
        self.network, self._random = network, random
        with _Convolutions() as seen:
            network(example[:1])
        count = len(seen.inputs)
        self._noise = _GAIN_NOISE * min(1, (_FULL_NOISE_DEPTH / max(count, 1)) ** 0.5)
        self._count = count
        self._late = min(seen.spatial, key=lambda number: abs(number + 1 - _LATE_DEPTH * count), default=None)
        self._widths = seen.widths
        self._gains = torch.ones(sum(seen.widths), device=seen.inputs[0].device if count else None)

    def resample(self) -> None:
        """Draws new gains."""
        self._gains.copy_(torch.from_numpy(self._random.normal(1, self._noise, len(self._gains))))

    def __call__(self, crops: Tensor, jittered: bool = True) -> tuple[Tensor, Tensor]:
        """From crops (B, 3, size, size), unit embeddings (B, D) and features (B, F)."""
        with _Convolutions(self._gains.split(self._widths) if jittered else ()) as seen:
            embeddings = self.network(crops)
        if self._late is None:
            return embeddings, embeddings
        # A network with a fixed batch of one has run once for each crop.
        return embeddings, torch.cat(seen.inputs[self._late :: self._count]).float().flatten(1).to(crops.device)


class _Convolutions(TorchFunctionMode):
    """Intercepts torch.conv2d to record its inputs, and to scale its channels by `gains`."""

    def __init__(self, gains: Sequence[Tensor] = ()) -> None:
        super().__init__()
        self._gains = gains
        self.widths: list[int] = []
        self.inputs: list[Tensor] = []
        self.spatial: list[int] = []  # which of them go into a kernel wider than one pixel

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function is not torch.conv2d:
            return function(*args, **kwargs or {})
        x, weight, bias, *options = args
        if weight.shape[-1] > 1:
            self.spatial.append(len(self.inputs))
        if self._gains:
            gains = self._gains[len(self.inputs) % len(self._gains)].to(weight.dtype)
            weight, bias = weight * gains[:, None, None, None], None if bias is None else bias * gains
        self.inputs.append(x)
        self.widths.append(len(weight))
        return function(x, weight, bias, *options, **kwargs or {})
