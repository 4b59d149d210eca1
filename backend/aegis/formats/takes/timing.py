"""When the rows of a take were recorded: timecodes, faults of the clock, and even frames from uneven rows."""

import re

import numpy as np

from aegis.core.types import Array
from aegis.files.limits import check_frames

DEFAULT_FPS = 30.0
TIMECODE = re.compile(r"(\d{1,2})[:;](\d\d?)[:;](\d\d?)[:;](\d{1,3}(?:\.\d*)?)")

_LONGEST_GAP = 60.0  # seconds; a longer step means that the clock was set
_TIMEBASES = (60, 30, 25, 24, 50, 48, 100, 120)  # Live Link Face counts to 60 at any rate; other tools to their own


def timecode_seconds(fields: Array, drop_frame: bool) -> Array:  # (N, 4) hours, minutes, seconds, frames -> (N,)
    hours, minutes, seconds, frames = fields.T
    midnights = np.cumsum(np.diff(hours, prepend=hours[0]) == -23)
    minutes = 60 * (hours + 24 * midnights) + minutes
    seconds = 60 * minutes + seconds

    def frame_numbers(base: int) -> Array:
        # Drop-frame timecode skips 2 in 30 numbers at the start of each minute but the tenth.
        return base * seconds + frames - drop_frame * (base // 15) * (minutes - minutes // 10)

    def fits(base: int) -> bool:
        """Whether rows are as far apart across the turn of a second as within one."""
        steps = np.diff(frame_numbers(base))
        within = steps[np.diff(seconds) == 0]
        across = steps[np.diff(seconds) == 1]
        return bool(len(within) and len(across) and abs(np.median(across) - np.median(within)) < 0.5)

    base = next(filter(fits, _TIMEBASES), _TIMEBASES[0])
    return frame_numbers(base) / base * (1.001 if drop_frame else 1)


def even_frames(name: str, times: Array, values: Array) -> tuple[float, Array, list[str]]:
    """Resamples rows (N, C) at `times` (N,) evenly. A row of NaN is a lost face.

    Returns the rate, the frames (T, C) and warnings.
    """
    fps, kept, times, jumps = _mend_clock(times)
    warnings = []
    if not kept.all():
        warnings.append(f"{name}: left out {_count((~kept).sum(), 'row')} whose time repeats or is out of order.")
    if len(jumps):
        where = f"{_count(len(jumps), 'place')}, first at {jumps[0]:.1f} s"
        warnings.append(f"{name}: the clock jumps in {where}. The take runs on there, so check its sync.")
    count = round(times[-1] * fps) + 1
    check_frames(name, count)

    values = values[kept]
    tracked = np.asarray(~np.isnan(values).any(axis=1))
    if not tracked.any():
        raise ValueError("the face was never tracked")
    warnings += _gap_warnings(name, times, tracked, fps, count)
    even_times = np.arange(count) / fps
    channels = [np.interp(even_times, times[tracked], channel) for channel in values[tracked].T]
    return fps, np.column_stack(channels), warnings


def _gap_warnings(name: str, times: Array, tracked: Array, fps: float, count: int) -> list[str]:  # (N,), (N,) bool
    """Says how many of `count` frames have no row or no face, and where the longest gap is."""
    causes = []
    lost = (~tracked).sum()
    if lost:
        causes.append(f"the face was lost in {_count(lost, 'frame')}")
    dropped = int((np.round(np.diff(times) * fps) - 1).clip(0).sum())
    if dropped:
        causes.append(f"rows are missing for {_count(dropped, 'frame')}")
    if not causes:
        return []
    edges = np.concatenate([[-1], times[tracked] * fps, [count]])  # in frames
    longest = np.diff(edges).argmax()
    start = (edges[longest] + 1) / fps
    length = (edges[longest + 1] - edges[longest] - 1) / fps
    return [
        f"{name}: of {count:,} frames, {', and '.join(causes)}. "
        f"The gaps are bridged; the longest lasts {length:.2f} s from {start:.1f} s."
    ]


def _mend_clock(times: Array) -> tuple[float, Array, Array, Array]:
    """Drops times that repeat or are out of order, and closes the clock's jumps.

    Returns the rate, which rows to keep (N,), their rising times from 0, and the times at which the clock jumped.
    """
    before, own, after = times[:-2], times[1:-1], times[2:]
    is_out_of_order = (before < after) & ((own < before) | (own > after))
    kept = np.diff(times, prepend=-np.inf) != 0
    kept[1:-1] &= ~is_out_of_order
    steps = np.diff(times[kept])
    jumped = (steps <= 0) | (steps > _LONGEST_GAP)
    fps = _rate(np.diff(times)) if len(times) > 1 else DEFAULT_FPS
    rising = np.concatenate([[0], np.cumsum(np.where(jumped, 1 / fps, steps))])
    return fps, kept, rising, rising[1:][jumped]


def _rate(steps: Array) -> float:
    """The usual rate of rows. Clocks drift and times are rounded, so it snaps to a nearby whole or NTSC rate."""
    forward = steps[(steps > 0) & (steps <= 1)]
    if not len(forward):
        raise ValueError("its times do not advance in seconds, by at most 1 a row")
    usual = np.quantile(forward, 0.5, method="lower")
    rate = float(1 / forward[np.abs(forward / usual - 1) < 0.5].mean())
    nearest = min(round(rate), round(rate) / 1.001, key=lambda standard: abs(standard - rate))
    return float(nearest) if abs(nearest / rate - 1) < 0.01 else rate


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
