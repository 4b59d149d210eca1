"""Adapts the weights of the visibility losses, so that a mask reaches its margin with the least change."""

from dataclasses import dataclass

import numpy as np

from aegis.core.presets import ENOUGH_STEPS, Preset

HARD_FACE_SHORTFALL = 1.3  # standard deviations by which a hard face misses the margin

_FIRST_WEIGHT = 1.1  # times the preset's weight of damage
_WEIGHT_RANGE = (1.0, 1e6)
_WARM_UP_SHARE = 0.3  # of the steps; until then, a shortfall says nothing about the face
_INTEGRAL_GAIN = 10.0  # over all steps
_PROPORTIONAL_GAIN = 1.5
_EXCESS_RANGE = (-0.4, 1)
_MARGIN_GAIN = 0.25  # for each standard deviation by which the margin is missed

# The rates of running means, in each step.
_USED_RATE = 0.3
_LAGGED_RATE = 0.15
_ALLOWANCE_RATE = 0.25
_LEAST_ALLOWANCE = 0.01

_DISCOUNT_SPEED = 2
_DISCOUNT_DRIVE_RANGE = (-0.3, 1)
_LEAST_DISCOUNT = 0.08
_LEAST_DISCOUNT_OF_TINTS = 0.3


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

    def __init__(self, preset: Preset, margin: float, steps: int, is_warm_start: bool = False) -> None:
        self._preset = preset
        self._margin = margin
        self._limit = 10 ** (-preset.psnr / 10)  # the squared error at the fidelity limit
        self._allowance = 1.0  # the share of the limit that the margin needs
        self._discount = 1.0
        # The margin is known some steps late, so a faster controller would oscillate. With fewer steps it starts lower.
        self._gain_per_step = _INTEGRAL_GAIN / max(steps, ENOUGH_STEPS)
        share = 1 if is_warm_start else min(steps / ENOUGH_STEPS, 1)
        self._log_weight = np.log(share * _FIRST_WEIGHT * preset.damage_weight)
        self._warm_up_left = round(_WARM_UP_SHARE * steps)
        self._has_measured = False
        self._used = 0.0  # a running mean of the error, as a share of the limit
        self._used_lagged = 0.0  # the same, as late as the margin is

    def update(self, error: float | None, margin: float) -> Weights:
        """Takes the squared error, if a step measured it, and the margin. Returns the weights for this step."""
        if error is not None and not self._has_measured:  # a warm start begins with some error
            self._used = self._used_lagged = error / self._limit
            self._has_measured = True
        is_warming_up = self._warm_up_left > 0
        self._warm_up_left -= 1

        reserve = margin - self._margin
        self._update_allowance(reserve)
        if not is_warming_up:
            self._update_discount(reserve)
        if error is not None:
            self._used += _USED_RATE * (error / self._limit - self._used)

        excess = np.clip(self._used / self._allowance - 1, *_EXCESS_RANGE)
        drift = max(excess, 0) if is_warming_up else excess
        self._log_weight = np.clip(self._log_weight + self._gain_per_step * drift, *np.log(_WEIGHT_RANGE))
        return self._weights_for(float(np.exp(self._log_weight + _PROPORTIONAL_GAIN * excess)))

    def _update_allowance(self, reserve: float) -> None:
        """Estimates how much of the limit would just reach the margin. A hard face gets all of it."""
        self._used_lagged += _LAGGED_RATE * (self._used - self._used_lagged)
        needed = self._used_lagged * np.exp(-_MARGIN_GAIN * reserve) if reserve > -HARD_FACE_SHORTFALL else 1
        self._allowance += _ALLOWANCE_RATE * (float(np.clip(needed, _LEAST_ALLOWANCE, 1)) - self._allowance)

    def _update_discount(self, reserve: float) -> None:
        """Makes tints and damage cheaper while the face is a hard one, and dearer again otherwise."""
        drive = np.clip(_MARGIN_GAIN * (reserve + HARD_FACE_SHORTFALL), *_DISCOUNT_DRIVE_RANGE)
        growth = float(np.exp(self._gain_per_step * drive)) ** _DISCOUNT_SPEED
        self._discount = float(np.clip(self._discount * growth, _LEAST_DISCOUNT, 1))

    def _weights_for(self, error_weight: float) -> Weights:
        above_preset = max(error_weight - self._preset.damage_weight, 0)
        undiscounted = self._preset.damage_weight + above_preset
        return Weights(
            squared_error=error_weight,
            tints=max(self._discount, _LEAST_DISCOUNT_OF_TINTS) * undiscounted,
            damage=self._discount * undiscounted,
            flaws=self._discount * above_preset,
        )
