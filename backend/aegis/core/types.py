"""Types that every layer shares."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

# Called with a stage's name, the units done and the units in all.
Progress = Callable[[str, int, int], object]


def no_progress(stage: str, done: int, total: int) -> None:
    """The progress hook of a caller that shows none."""
