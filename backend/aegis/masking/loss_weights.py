"""Adapts the weight of the visibility loss, so that a mask reaches its margin with the least change."""

import numpy as np

from aegis.common import Array
from aegis.presets import Preset

_FIRST_WEIGHT = 0.15
_WEIGHT_RANGE = (1e-3, 1e2)
_LEAST_ALLOWANCE = 0.02
_LEAST_SSIM_WEIGHT = 0.5  # of the squared error's; without it, bright faces turn grainy


class LossWeights:
    """A proportional-integral controller of two weights: one for 1 - SSIM, and one for the squared error."""

    def __init__(self, preset: Preset, steps: int) -> None:
        self.limits = np.array([1 - preset.ssim, 10 ** (-preset.psnr / 10)])
        self.allowance = 1.0  # the share of the limits that the margin needs
        self._margin = preset.margin
        self._rate = min(18 / steps, 0.3)
        self._log_weights = np.full(2, np.log(_FIRST_WEIGHT))
        self._used = np.zeros(2)  # running means of the errors, as shares of the limits

    def update(self, errors: tuple[float, float], worst_margin: float) -> Array:
        """Takes a step's two errors, and returns their weights (2,), per unit of the preset's limits."""
        reserve = -self._margin - worst_margin
        self.allowance = float(np.clip(self.allowance * np.exp(-self._rate * reserve), _LEAST_ALLOWANCE, 1))
        self._used += 0.4 * (np.divide(errors, self.limits) - self._used)
        excess = np.clip(self._used / self.allowance - 1, -0.4, 1)
        self._log_weights = np.clip(self._log_weights + self._rate * excess, *np.log(_WEIGHT_RANGE))
        weights = np.exp(self._log_weights + 2 * excess)
        return np.maximum(weights, [_LEAST_SSIM_WEIGHT * weights[1], 0])
