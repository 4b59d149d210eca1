"""When the rows of a take were recorded: faults of the clock, and even frames from uneven rows."""

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.types import Array
from aegis.files.limits import check_frames

DEFAULT_FPS = 30.0

_LONGEST_GAP = 60.0  # seconds; a longer step means that the clock was set
_SLOWEST_RATE = 2.0  # rows a second. Times that give less are frame numbers or milliseconds
_FASTEST_RATE = 500.0


def unclear_rate(name: str) -> InputError:
    cause = f"{name} does not tell how many of its frames make a second."
    return InputError(Code.UNCLEAR_RATE, cause, "Give the rate with ", Option("frame_rate"), ".")


def even_frames(
    name: str, times: Array | None, values: Array, frame_rate: float | None
) -> tuple[float, Array, list[str]]:
    """Resamples rows (N, C) at `times` (N,) evenly. A row of NaN is a lost face.

    Returns the rate, the frames (T, C) and warnings. `frame_rate` replaces the rate, and is needed where the times
    give none. Each row is then a frame.
    """
    fps = None if times is None else _rate(times)
    if times is None or fps is None:
        if frame_rate is None:
            raise unclear_rate(name)
        fps = frame_rate
        times = np.arange(len(values)) / fps
    kept, times, jumps = _mend_clock(times, fps)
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
        raise InputError(Code.EMPTY, f"In {name}, the face was never tracked.", "Record it again.")
    warnings += _gap_warnings(name, times, tracked, fps, count)
    even_times = np.arange(count) / fps
    channels = [np.interp(even_times, times[tracked], channel) for channel in values[tracked].T]
    return frame_rate or fps, np.column_stack(channels), warnings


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


def _mend_clock(times: Array, fps: float) -> tuple[Array, Array, Array]:
    """Drops times that repeat or are out of order, and closes the clock's jumps.

    Returns which rows to keep (N,), their rising times from 0, and the times at which the clock jumped.
    """
    before, own, after = times[:-2], times[1:-1], times[2:]
    is_out_of_order = (before < after) & ((own < before) | (own > after))
    kept = np.diff(times, prepend=-np.inf) != 0
    kept[1:-1] &= ~is_out_of_order
    steps = np.diff(times[kept])
    jumped = (steps <= 0) | (steps > _LONGEST_GAP)
    rising = np.concatenate([[0], np.cumsum(np.where(jumped, 1 / fps, steps))])
    return kept, rising, rising[1:][jumped]


def _rate(times: Array) -> float | None:  # (N,)
    """The usual rate of rows. Clocks drift and times are rounded, so it snaps to a nearby whole or NTSC rate."""
    if len(times) == 1:
        return DEFAULT_FPS
    steps = np.diff(times)
    forward = steps[(steps >= 1 / _FASTEST_RATE) & (steps <= 1 / _SLOWEST_RATE)]
    if len(forward) < len(steps) / 2:
        return None
    usual = np.quantile(forward, 0.5, method="lower")
    rate = float(1 / forward[np.abs(forward / usual - 1) < 0.5].mean())
    nearest = min(round(rate), round(rate) / 1.001, key=lambda standard: abs(standard - rate))
    return float(nearest) if abs(nearest / rate - 1) < 0.01 else rate


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
