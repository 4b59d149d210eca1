"""Decides which frames of a shot get a full search for faces.

A full search of a busy frame takes three times as long, so a long shot gets it at each cut and now and then.
"""

from aegis.core.types import Array
from aegis.recognition.detection.face_search import FULL_REACH, QUICK_REACH, Reach
from aegis.recognition.detection.pyramid import searched_pixels
from aegis.verification.scoring.frame_difference import shows_other_content

_ALWAYS_FULL_PIXELS = 350_000
_FIRST_BUDGET = 6  # full searches
_FRAMES_PER_FULL_SEARCH = 25  # the budget grows by one in so many


class SearchBudget:
    def __init__(self, frame_count: int) -> None:
        self._frames_left = frame_count
        self._budget = float(_FIRST_BUDGET)
        self._last_thumbnail: Array | None = None

    def next_reach(self, image: Array, thumbnail: Array) -> Reach:
        """Chooses the reach for the shot's next frame."""
        previous = self._last_thumbnail
        self._last_thumbnail = thumbnail
        self._frames_left -= 1
        self._budget += 1 / _FRAMES_PER_FULL_SEARCH
        if searched_pixels(image) <= _ALWAYS_FULL_PIXELS:
            return FULL_REACH
        is_cut = previous is None or shows_other_content(previous, thumbnail)
        # Searches are saved for cuts, unless the budget is full or the shot is about to end.
        has_spare = self._budget >= min(_FIRST_BUDGET, self._frames_left + 1)
        if self._budget >= 1 and (is_cut or has_spare):
            self._budget -= 1
            return FULL_REACH
        return QUICK_REACH
