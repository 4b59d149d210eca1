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


class Adam:
    def __init__(self, like: Tensor, rate: float) -> None:
        self._rate = rate
        self._moments, self._taken = [[torch.zeros_like(like)] for _ in range(2)], [like.new_zeros(())]

    @torch.no_grad()
    def step(self, values: Tensor, gradient: Tensor, length: float) -> None:
        """Changes `values` in place. `length` is a share of the full rate."""
        rate = self._rate * length
        adam([values], [gradient], self._moments[0], self._moments[1], [], self._taken, lr=rate, **_OPTIONS)
