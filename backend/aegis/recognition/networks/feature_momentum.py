"""Momentum on the gradient inside a network.

A recognizer's last layers are the most specific to it. Averaging the gradient that they pass to its middle layer over
many views and steps keeps the part that transfers to other recognizers.
"""

import torch
from torch import Tensor

MIDDLE_DEPTH = 0.7  # as a share of a network's layers with weights

_SHARE = 0.6
_DECAY = 0.93


class FeatureMomentum:
    """A forward hook for the middle layer."""

    def __init__(self) -> None:
        self._history: Tensor | None = None

    def __call__(self, module: torch.nn.Module, inputs: object, features: Tensor) -> None:
        if features.requires_grad:
            features.register_hook(self._smoothed)

    def _smoothed(self, gradient: Tensor) -> Tensor:  # any shape: a transformer's batch need not be its first axis
        latest = gradient.float()
        if self._history is None:
            self._history = torch.zeros_like(latest)
        history = self._history.mul_(_DECAY).add_(latest)
        average = history * (latest.norm() / history.norm().clamp(min=1e-20))
        return ((1 - _SHARE) * gradient + _SHARE * average).to(gradient.dtype)
