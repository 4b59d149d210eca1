"""A recognizer as a stand-in for others that it resembles."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from aegis.faces.differentiable import DifferentiableRecognizer

_LATE_DEPTH = 0.84  # as a share of a network's convolutions
_GAIN_NOISE = 0.08
# Noise adds up over layers, so a deeper network than this gets less in each.
_NOISY_DEPTH = 50


class Ghost:
    """Gives every channel of every convolution a slightly different gain on each pass, so that a mask cannot lean on
    one network's exact weights. It also shows the features of a late layer."""

    def __init__(self, network: DifferentiableRecognizer, random: np.random.Generator, example: Tensor) -> None:
        self.network, self._random = network, random
        with _Convolutions(random, noise=0) as seen:
            network(example[:1])
        count = len(seen.inputs)
        self._noise = _GAIN_NOISE * min(1, (_NOISY_DEPTH / max(count, 1)) ** 0.5)
        self._count = count
        self._late = min(seen.spatial, key=lambda number: abs(number + 1 - _LATE_DEPTH * count), default=None)

    def __call__(self, crops: Tensor, noisy: bool = True) -> tuple[Tensor, Tensor]:
        """From crops (B, 3, size, size), unit embeddings (B, D) and features (B, F)."""
        with _Convolutions(self._random, self._noise * noisy) as seen:
            embeddings = self.network(crops)
        if self._late is None:
            return embeddings, embeddings
        # A network with a fixed batch of one has run once for each crop.
        return embeddings, torch.cat(seen.inputs[self._late :: self._count]).float().flatten(1)


class _Convolutions(TorchFunctionMode):
    def __init__(self, random: np.random.Generator, noise: float) -> None:
        super().__init__()
        self._random, self._noise = random, noise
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
        self.inputs.append(x)
        if self._noise:
            gains = weight.new_tensor(self._random.normal(1, self._noise, len(weight)))
            weight, bias = weight * gains[:, None, None, None], None if bias is None else bias * gains
        return function(x, weight, bias, *options, **kwargs or {})
