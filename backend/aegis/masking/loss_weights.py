"""Sets the price of visible change, so that a mask spends the least that reaches its margin, and never too much."""

import numpy as np

from aegis.common import Array
from aegis.presets import Preset

_FIRST_PRICE = 0.15
_PRICE_RANGE = (1e-3, 1e2)
_LEAST_ALLOWANCE = 0.02
_LEAST_SSIM_PRICE = 0.5  # of the squared error's; without it, bright faces turn grainy


class LossWeights:
    """A proportional-integral controller of two prices: one for 1 - SSIM, and one for the squared error."""

    def __init__(self, preset: Preset, steps: int) -> None:
        self.limits = np.array([1 - preset.ssim, 10 ** (-preset.psnr / 10)])
        self.allowance = 1.0  # the share of the limits that the margin needs
        self._margin = preset.margin
        self._rate = min(18 / steps, 0.3)
        self._log_prices = np.full(2, np.log(_FIRST_PRICE))
        self._spent = np.zeros(2)

    def prices(self, spent: tuple[float, float], worst_score: float) -> Array:  # (2,) per unit of the limits
        reserve = -self._margin - worst_score
        self.allowance = float(np.clip(self.allowance * np.exp(-self._rate * reserve), _LEAST_ALLOWANCE, 1))
        self._spent += 0.4 * (np.divide(spent, self.limits) - self._spent)
        excess = np.clip(self._spent / self.allowance - 1, -0.4, 1)
        self._log_prices = np.clip(self._log_prices + self._rate * excess, *np.log(_PRICE_RANGE))
        prices = np.exp(self._log_prices + 2 * excess)
        return np.maximum(prices, [_LEAST_SSIM_PRICE * prices[1], 0])
