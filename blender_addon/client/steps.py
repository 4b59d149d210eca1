"""Long work as a generator of short steps, so that Blender can handle events between them.

Jobs, the installer and the building of an avatar are all written so, and a Stepper runs any of them.
"""

import sys
import time
import weakref
from collections.abc import Generator
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from ..errors import AddonError, CancelledError

_Outcome = TypeVar("_Outcome")

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.003, 0.05  # seconds; in between, 1% of the time so far


@dataclass(frozen=True)
class Step:
    """What the progress bar is to show."""

    stage: str
    fraction: float
    waiting: bool = False  # for another process, or for the next turn


# A step of None goes on at once, and leaves the progress bar as it is.
Steps = Generator[Step | None, None, _Outcome]


class Stepper(Generic[_Outcome]):
    """Runs steps: a few at a time from a timer, or to their end for a script."""

    def __init__(self, steps: Steps[_Outcome]) -> None:
        self.step = Step("Starting", 0.0)
        self.outcome: _Outcome | None = None
        self.error: AddonError | None = None
        self.is_cancelled = False
        self._cancellation: CancelledError | None = None  # until the steps are told
        self._steps = steps
        self._close = weakref.finalize(self, steps.close)  # also when Python exits

    @property
    def has_ended(self) -> bool:
        return not self._close.alive

    def advance(self, seconds: float = 0.0) -> bool:
        """Runs a step, and further ones until one waits or the time is up. Returns whether the work has ended."""
        deadline = time.monotonic() + seconds
        while not self.has_ended and not self._take_step() and time.monotonic() < deadline:
            pass
        return self.has_ended

    def wait(self) -> _Outcome:
        """Runs the work to its end, and prints its progress. Returns its outcome, or raises its error."""
        start = time.monotonic()
        printed = ""
        try:
            while not self.has_ended:
                is_waiting = self._take_step()
                status = f"AEGIS: {self.step.stage.partition(':')[0]}, {int(self.step.fraction * 10) / 10:.0%}"
                if status != printed:
                    print(status, file=sys.stderr, flush=True)
                    printed = status
                if is_waiting:
                    time.sleep(min(max((time.monotonic() - start) / 100, _SHORTEST_PAUSE), _LONGEST_PAUSE))
        finally:
            self._close()
        if self.error:
            raise self.error
        return cast(_Outcome, self.outcome)

    def cancel(self) -> None:
        """Raises CancelledError in the next step. The work may then take further steps, to clean up."""
        if not self.is_cancelled:
            self.is_cancelled = True
            self._cancellation = CancelledError("Cancelled. The scene was not changed.")

    def abort(self, reason: str = "Cancelled.") -> None:
        """Ends the work at once, if it is still running."""
        if not self.has_ended:
            self.error = CancelledError(reason)
            self._close()

    def _take_step(self) -> bool:
        """Returns whether the work is waiting."""
        cancellation, self._cancellation = self._cancellation, None
        try:
            step = self._steps.throw(cancellation) if cancellation else next(self._steps)
        except StopIteration as end:
            self.outcome = end.value
        except AddonError as error:
            # Without its traceback, whose frames would keep Blender's data and the original colours alive.
            self.error = type(error)(str(error), error.code)
        except OSError as error:
            self.error = AddonError(str(error))
        except BaseException:
            self._close()
            raise
        else:
            self.step = step or self.step
            return step is not None and step.waiting
        self._close()
        return False
