"""Randomly scales each channel of a recognizer, so that a mask transfers to other networks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from aegis.core.memory import Slot
from aegis.core.types import Array

Network = Callable[[Tensor], Tensor]

AGREEMENT = 0.8  # the mean cosine between a face's jittered and exact embeddings; at 0.4, masks stop working

_FIRST_NOISE = 0.1  # the gains' standard deviation
_MAX_NOISE = 0.3
_CALIBRATION_DRAWS = (2, 6)  # in a rough round, and in an exact one
_LINEAR_MAPS = (functional.linear, torch.matmul, Tensor.matmul, Tensor.__matmul__)
_COLOUR_CHANNELS = 3


class GainJitter:
    """Runs a network with a random gain on each channel of its convolutions and linear layers.

    Networks differ widely in how much noise they bear, so each gets the amount that gives AGREEMENT on `example`.
    """

    def __init__(self, network: Network, random: np.random.Generator, example: Tensor) -> None:
        self._network = network
        self._random = random
        with _LayerInterceptor() as layers:
            exact = network(example[:1])  # (1, D)
        self.widths = layers.widths
        self._gains = torch.ones(sum(self.widths), device=layers.device)
        self._deviations = np.zeros(len(self._gains))
        self._draws = 0
        rounds = [[self._draw() for _ in range(count)] for count in _CALIBRATION_DRAWS]
        calibration = Slot("gain noise", network, example.cpu().numpy(), rounds)
        self._noise = calibration.recall() or self._calibrate(example[:1], exact, rounds)
        calibration.keep(self._noise)
        self._set_gains(self._noise, self._deviations)

    def resample(self) -> None:
        self._set_gains(self._noise, self._draw())

    def __call__(self, crops: Tensor) -> Tensor:  # (B, 3, size, size) -> (B, D)
        with _LayerInterceptor(self._gains.split(self.widths)):
            return self._network(crops)

    def _draw(self) -> Array:  # (channels,)
        """Every second draw is the opposite of the last, so that much of their noise cancels."""
        self._draws += 1
        self._deviations = self._random.normal(size=len(self._gains)) if self._draws % 2 else -self._deviations
        return self._deviations

    def _set_gains(self, noise: float, deviations: Array) -> None:  # (channels,)
        self._gains.copy_(torch.from_numpy(1 + noise * deviations))

    def _calibrate(self, crop: Tensor, exact: Tensor, rounds: Sequence[Sequence[Array]]) -> float:
        """The noise that gives AGREEMENT. Each round measures how far its draws move an embedding, and scales it."""
        noise = _FIRST_NOISE
        for draws in rounds:
            distances = []
            for deviations in draws:
                self._set_gains(noise, deviations)
                distances.append(1 - float(functional.cosine_similarity(self(crop), exact)))
            distance = max(float(np.mean(distances)), 1e-6)
            # The distance grows with the square of the noise.
            noise = min(noise * ((1 - AGREEMENT) / distance) ** 0.5, _MAX_NOISE)
        return noise


class _LayerInterceptor(TorchFunctionMode):
    """Intercepts convolutions and linear layers to record their widths, and to scale their channels by `gains`."""

    def __init__(self, gains: Sequence[Tensor] = ()) -> None:
        super().__init__()
        self._gains = gains
        self.widths: list[int] = []
        self.device: torch.device | None = None

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.conv2d:
            x, weight, bias, *options = args
            gains = self._next_gains(len(weight), weight)
            if gains is not None:  # applied to the weights, which are smaller than the result
                weight = weight * gains[:, None, None, None]
                bias = None if bias is None else bias * gains
            return function(x, weight, bias, *options, **kwargs)
        result = function(*args, **kwargs)
        if function in _LINEAR_MAPS and _is_layer(args[0], args[1], result):
            gains = self._next_gains(result.shape[-1], result)
            return result if gains is None else result * gains
        return result

    def _next_gains(self, width: int, like: Tensor) -> Tensor | None:
        """Records a layer, and returns its gains (width,) if there are any."""
        number = len(self.widths)
        self.widths.append(width)
        self.device = like.device
        if not self._gains:
            return None
        # A network with a fixed batch of one runs once for each crop, so its layers come round again.
        return self._gains[number % len(self._gains)].to(like.dtype)


def _is_layer(x: Tensor, weight: Tensor, result: Tensor) -> bool:
    """False for attention's products of two activations, and for resizing a picture or mixing its colours."""
    is_picture = x.ndim == 4 and min(x.shape[1], result.shape[-1]) <= _COLOUR_CHANNELS
    return weight.ndim == 2 and not is_picture
