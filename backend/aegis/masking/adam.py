"""Adam as the default method uses it for colours and for shape. Torch's class would import its compiler, slowly."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

_OPTIONS: dict[str, Any] = {
    "beta1": 0.6,
    "beta2": 0.99,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}

_SHORTEST_STEP = 0.05  # as a share of a full one


class Adam:
    def __init__(self, like: Tensor, rate: float) -> None:
        self._rate = rate
        self._mean = torch.zeros_like(like)  # of the gradient
        self._mean_square = torch.zeros_like(like)
        self._steps_taken = like.new_zeros(())

    @torch.no_grad()
    def step(self, values: Tensor, gradient: Tensor, length: float) -> None:
        """Changes `values` in place. `length` is a share of the full rate."""
        rate = self._rate * length
        adam([values], [gradient], [self._mean], [self._mean_square], [], [self._steps_taken], lr=rate, **_OPTIONS)


def step_length(settling_left: float) -> float:
    """A step's share of the full rate, which falls linearly with the share of the settling steps that is left."""
    return min(1, _SHORTEST_STEP + settling_left)
