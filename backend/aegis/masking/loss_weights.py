"""Adapts the weights of the visibility losses, so that a mask reaches its margin with the least change."""

import numpy as np

from aegis.presets import Preset

_FIRST_WEIGHT = 200.0
_WEIGHT_RANGE = (1.0, 1e6)
_LEAST_ALLOWANCE = 0.01
_MARGIN_GAIN = 0.25  # for each standard deviation by which the margin is missed


class LossWeights:
    """A proportional-integral controller of the squared error's weight."""

    def __init__(self, preset: Preset, steps: int) -> None:
        self._preset, self._limit = preset, 10 ** (-preset.psnr / 10)
        self._allowance = 1.0  # the share of the limit that the margin needs
        self._rate = min(18 / steps, 0.3)
        self._log_weight = np.log(_FIRST_WEIGHT)
        self._used = 0.0  # a running mean of the error, as a share of the limit

    def update(self, error: float | None, margin: float) -> tuple[float, float]:
        """Takes the squared error, if a step measured it, and the margin. Gives the weights of error and damage."""
        reserve = np.clip(_MARGIN_GAIN * (margin - self._preset.margin), -0.3, 1)
        self._allowance = float(np.clip(self._allowance * np.exp(-self._rate * reserve), _LEAST_ALLOWANCE, 1))
        if error is not None:
            self._used += 0.3 * (error / self._limit - self._used)
        excess = np.clip(self._used / self._allowance - 1, -0.4, 1)
        self._log_weight = np.clip(self._log_weight + self._rate * excess, *np.log(_WEIGHT_RANGE))
        weight = float(np.exp(self._log_weight + 1.5 * excess))
        # On a hard face the change may grow, but damage gets no cheaper.
        return weight, max(weight, self._preset.damage_weight)
