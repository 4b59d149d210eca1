"""Adapts the weights of the visibility losses, so that a mask reaches its margin with the least change."""

from dataclasses import dataclass

import numpy as np

from aegis.core.presets import ENOUGH_STEPS, Preset

_FIRST_WEIGHT = 1.1  # times the preset's weight of damage
_RISING_SHARE = 0.3  # of the steps; until then, a shortfall says nothing about the face
_RATE = 10.0  # over all steps
_EARLIER_RATE, _ALLOWANCE_RATE = 0.15, 0.25  # of running means, in each step
_WEIGHT_RANGE = (1.0, 1e6)
_LEAST_ALLOWANCE = 0.01
_DISCOUNT_SPEED = 2
_MARGIN_GAIN = 0.25  # for each standard deviation by which the margin is missed
HARD_FACE_SHORTFALL = 1.3  # standard deviations
_LEAST_DISCOUNT, _LEAST_DISCOUNT_OF_TINTS = 0.08, 0.3


@dataclass(frozen=True)
class Weights:
    squared_error: float
    tints: float
    damage: float
    flaws: float


class LossWeights:
    """A proportional-integral controller of the squared error's weight, which the others follow.

    On an easy face all rise, until the margin is just reached. On a harder one the error stops at the fidelity limit,
    tints and damage at the preset's weight, and faint flaws are free. Only where the margin then stays far off do
    tints and damage get cheaper, by bounded factors.
    """

    def __init__(self, preset: Preset, steps: int, has_start: bool = False) -> None:
        self._preset, self._limit = preset, 10 ** (-preset.psnr / 10)
        self._allowance = 1.0  # the share of the limit that the margin needs
        self._discount = 1.0
        # The margin is known some steps late, so a faster controller would oscillate. With fewer steps it starts lower.
        self._rate = _RATE / max(steps, ENOUGH_STEPS)
        share = 1 if has_start else min(steps / ENOUGH_STEPS, 1)
        self._log_weight = np.log(share * _FIRST_WEIGHT * preset.damage_weight)
        self._rising = round(_RISING_SHARE * steps)
        self._is_first = True
        self._used = 0.0  # a running mean of the error, as a share of the limit
        self._used_earlier = 0.0  # the same, as late as the margin is

    def update(self, error: float | None, margin: float) -> Weights:
        """Takes the squared error, if a step measured it, and the margin."""
        if self._is_first and error is not None:  # an earlier mask starts with some
            self._used = self._used_earlier = error / self._limit
            self._is_first = False
        reserve = margin - self._preset.margin
        is_rising, self._rising = self._rising > 0, self._rising - 1
        self._used_earlier += _EARLIER_RATE * (self._used - self._used_earlier)
        needed = self._used_earlier * np.exp(-_MARGIN_GAIN * reserve) if reserve > -HARD_FACE_SHORTFALL else 1
        self._allowance += _ALLOWANCE_RATE * (float(np.clip(needed, _LEAST_ALLOWANCE, 1)) - self._allowance)
        self._discount *= 1 if is_rising else self._growth(reserve + HARD_FACE_SHORTFALL) ** _DISCOUNT_SPEED
        self._discount = float(np.clip(self._discount, _LEAST_DISCOUNT, 1))
        if error is not None:
            self._used += 0.3 * (error / self._limit - self._used)
        excess = np.clip(self._used / self._allowance - 1, -0.4, 1)
        drift = max(excess, 0) if is_rising else excess
        self._log_weight = np.clip(self._log_weight + self._rate * drift, *np.log(_WEIGHT_RANGE))
        weight = float(np.exp(self._log_weight + 1.5 * excess))
        spare = max(weight - self._preset.damage_weight, 0)
        full = self._preset.damage_weight + spare
        tints = max(self._discount, _LEAST_DISCOUNT_OF_TINTS) * full
        return Weights(weight, tints, self._discount * full, self._discount * spare)

    def _growth(self, reserve: float) -> float:
        return float(np.exp(self._rate * np.clip(_MARGIN_GAIN * reserve, -0.3, 1)))
