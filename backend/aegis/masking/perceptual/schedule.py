"""How many steps the default method takes, and how long they are."""

from aegis.core.presets import ENOUGH_STEPS
from aegis.masking.adam import step_length
from aegis.masking.perceptual.loss_weights import HARD_FACE_SHORTFALL

_FEWEST_FULL_STEPS = 25
_SETTLING_STEPS = 35
_WARM_START_SHARE = 0.4  # of these steps, which is enough when starting from an earlier mask or a stand-in
_WARM_START_RAMP_STEPS = 4  # Adam's first steps are mostly noise, which would spoil that start
_WARM_START_STEP = 0.75  # as a share of a full one; longer ones leave more noise than so few steps can settle


class Schedule:
    """Steps have their full length until the margin holds, and then settle: they shrink to nothing.

    A face that stays near the margin settles in time to end after the usual steps. Only a hard one takes `most`.
    """

    def __init__(self, most: int, is_fixed: bool, is_warm_start: bool = False) -> None:
        share = _WARM_START_SHARE if is_warm_start else 1
        self._is_end_decided = is_fixed or most <= ENOUGH_STEPS
        if self._is_end_decided:
            self.usual = most
            self._settling_steps = most / 2
        else:
            self.usual = round(share * ENOUGH_STEPS)
            self._settling_steps = round(share * _SETTLING_STEPS)
        self._fewest_full_steps = share * _FEWEST_FULL_STEPS
        self._most = most
        self._longest_step = _WARM_START_STEP if is_warm_start else 1
        self._ramp_steps = _WARM_START_RAMP_STEPS if is_warm_start else 1
        self.taken = 0
        self.planned = self.usual

    @property
    def step_scale(self) -> float:
        """The next step's length, as a share of a full one."""
        ramping_up = (self.taken + 1) / self._ramp_steps
        settling = step_length((self.planned - self.taken) / self._settling_steps)
        return self._longest_step * min(ramping_up, settling)

    def advance(self, reserve: float) -> None:
        """Counts a step, and plans the rest. `reserve` is how far the margin is exceeded after it."""
        self.taken += 1
        if self._is_end_decided or self.taken < self._fewest_full_steps:
            return
        earliest_end = self.taken + round(self._settling_steps)
        is_near_enough = earliest_end >= self.usual and reserve > -HARD_FACE_SHORTFALL
        self._is_end_decided = reserve >= 0 or is_near_enough or earliest_end >= self._most
        self.planned = earliest_end if self._is_end_decided else max(earliest_end + 1, self.usual)
