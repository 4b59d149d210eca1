"""SMPTE timecode, as an editor shows it."""

import re
from dataclasses import dataclass

_TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.])(\d+)")


@dataclass(frozen=True)
class Clock:
    rate: float  # frames a second
    first_frame: int = 0  # counted from midnight
    dropped: int = 0  # numbers that drop-frame timecode skips in nine minutes of ten

    @classmethod
    def starting_at(cls, timecode: str | None, rate: float) -> "Clock":
        found = _TIMECODE.fullmatch(timecode or "")
        if not found:
            return cls(rate)
        hours, minutes, seconds, frames = (int(found[group]) for group in (1, 2, 3, 5))
        dropped = 0 if found[4] == ":" else round(rate) // 30 * 2
        minutes += 60 * hours
        first_frame = (60 * minutes + seconds) * round(rate) + frames - dropped * (minutes - minutes // 10)
        return cls(rate, first_frame, dropped)

    def timecode(self, seconds: float) -> str:
        """Of the frame that is shown so long after the first."""
        base = max(round(self.rate), 1)
        number = self.first_frame + round(seconds * self.rate)
        if self.dropped:
            tens, rest = divmod(number, 600 * base - 9 * self.dropped)
            further_minutes = max(rest - self.dropped, 0) // (60 * base - self.dropped)
            number += self.dropped * (9 * tens + further_minutes)
        whole_seconds, frames = divmod(number, base)
        minutes, seconds = divmod(whole_seconds, 60)
        hours, minutes = divmod(minutes, 60)
        return f"{hours % 24:02}:{minutes:02}:{seconds:02}{';' if self.dropped else ':'}{frames:02}"
