"""How many steps the default method takes, and how long they are."""

from aegis.core.presets import ENOUGH_STEPS
from aegis.masking.perceptual.loss_weights import HARD_FACE_SHORTFALL

_FEWEST_FULL_STEPS = 25
_SETTLING_STEPS = 35
_AFTER_A_START = 0.55  # the share of these steps that it takes to go on from an earlier mask
_RISING_STEPS_AFTER_A_START = 5  # Adam's first steps are mostly noise, which would spoil that mask


class Schedule:
    """Steps have their full length until the margin holds, and then settle: they shrink to nothing.

    A face that stays near the margin settles so as to end after the usual steps. Only a hard one takes `most`.
    """

    def __init__(self, most: int, is_fixed: bool, has_start: bool = False) -> None:
        share = _AFTER_A_START if has_start else 1
        is_fixed = is_fixed or most <= ENOUGH_STEPS
        self.usual = most if is_fixed else round(share * ENOUGH_STEPS)
        self._settling = most / 2 if is_fixed else round(share * _SETTLING_STEPS)
        self._fewest, self._most, self._is_settled = share * _FEWEST_FULL_STEPS, most, is_fixed
        self._rising = _RISING_STEPS_AFTER_A_START if has_start else 1
        self.taken, self.planned = 0, self.usual

    @property
    def length(self) -> float:
        """Of the next step, as a share of a full one."""
        return min((self.taken + 1) / self._rising, step_length((self.planned - self.taken) / self._settling))

    def advance(self, reserve: float) -> None:
        """Counts a step, after which the margin is exceeded by `reserve`."""
        self.taken += 1
        if self._is_settled or self.taken < self._fewest:
            return
        end = self.taken + round(self._settling)
        is_near = end >= self.usual and reserve > -HARD_FACE_SHORTFALL
        self._is_settled = reserve >= 0 or is_near or end >= self._most
        self.planned = end if self._is_settled else max(end + 1, self.usual)


def step_length(settling_left: float) -> float:
    """From the share of the settling steps that is still to come."""
    return min(1, 0.05 + settling_left)
