"""Decides which frames of a shot get a full search for faces.

A full search of a busy frame takes three times as long, so a long shot gets it at each cut and now and then.
"""

from aegis.core.types import Array
from aegis.recognition.detection.face_search import FULL_REACH, QUICK_REACH, Reach
from aegis.recognition.detection.pyramid import searched_pixels

_ALWAYS_FULL_PIXELS = 350_000
_FIRST_BUDGET = 6  # full searches
_FRAMES_PER_FULL_SEARCH = 25  # the budget grows by one in so many


class SearchBudget:
    def __init__(self, frame_count: int) -> None:
        self._frames_left = frame_count
        self._budget = float(_FIRST_BUDGET)

    def next_reach(self, image: Array, is_cut: bool) -> Reach:
        """Chooses the reach for the shot's next frame."""
        self._frames_left -= 1
        self._budget += 1 / _FRAMES_PER_FULL_SEARCH
        if searched_pixels(image) <= _ALWAYS_FULL_PIXELS:
            return FULL_REACH
        # Searches are saved for cuts, unless the budget is full or the shot is about to end.
        has_spare = self._budget >= min(_FIRST_BUDGET, self._frames_left + 1)
        if self._budget >= 1 and (is_cut or has_spare):
            self._budget -= 1
            return FULL_REACH
        return QUICK_REACH
