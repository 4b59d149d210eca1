"""Turns timecodes into seconds. Writers differ in how many frames they count, and in what follows the dot."""

import re

import numpy as np

from aegis.core.types import Array

# HH:MM:SS, then perhaps a frame, then perhaps digits after a dot.
TIMECODE = re.compile(r"(\d{1,2})[:;](\d\d?)[:;](\d\d?)(?:[:;](\d{1,3}))?(\.\d*)?")

# Live Link Face counts to 60 at any rate, other tools to their own, and some count milliseconds.
_TIMEBASES = (60, 30, 25, 24, 50, 48, 100, 120, 1000)


def timecode_seconds(timecodes: list[re.Match[str]]) -> Array | None:  # (N,)
    """None where they do not tell how long a frame lasts."""
    hours, minutes, seconds, frames = np.array([match.groups("0")[:4] for match in timecodes], np.float64).T
    fractions = np.array([float("0" + (match[5] or "")) for match in timecodes])
    midnights = np.cumsum(np.diff(hours, prepend=hours[0]) == -23)
    minutes = 60 * (hours + 24 * midnights) + minutes
    seconds = 60 * minutes + seconds
    if not any(match[4] for match in timecodes) or _are_parts_of_seconds(fractions, frames):
        return seconds + fractions

    base = _timebase(minutes, seconds, frames)
    if base is None or (len(frames) > 1 and not np.ptp(seconds + frames / base + fractions)):
        return None
    numbers = base * seconds + frames
    has_semicolons = any(";" in match[0] for match in timecodes)
    if has_semicolons or _skips_like_drop_frame(minutes, numbers, base):
        # Drop-frame timecode skips 2 in 30 numbers at the start of each minute but the tenth.
        numbers -= base // 15 * (minutes - minutes // 10)
        return 1.001 * (numbers + _parts_of_frames(fractions, numbers, base)) / base
    return (numbers + _parts_of_frames(fractions, numbers, base)) / base


def _are_parts_of_seconds(fractions: Array, frames: Array) -> bool:  # (N,) each
    """Whether the digits after the dot are the second's milliseconds, so that the frame only repeats them."""
    if len(frames) < 2 or np.median(np.diff(fractions)) < 0.004:
        return False
    return any(np.abs(frames + 0.5 - base * fractions).max() <= 1 for base in _TIMEBASES)


def _timebase(minutes: Array, seconds: Array, frames: Array) -> int | None:  # (N,) each
    """The one with which rows are as far apart across the turn of a second as within one."""
    steps = np.diff(frames)
    within = steps[(np.diff(seconds) == 0) & (steps != 0)]
    across = steps[(np.diff(seconds) == 1) & (np.diff(minutes) == 0)]  # drop-frame skips numbers at a minute's turn
    candidates = [base for base in _TIMEBASES if base > np.median(frames)]
    if not len(within):
        return candidates[0] if not len(across) or np.median(across) < 0 else None
    step = np.median(within)
    if not len(across):
        across = steps[np.diff(seconds) == 1]
        skipping = [base for base in (60, 30) if len(across) and np.median(across) + base - base // 15 == step]
        candidates = skipping + candidates
        if skipping or not len(across):
            return candidates[0]
    own = int(frames.max()) + 1
    fitting = [base for base in (*candidates, own) if abs(np.median(across) + base - step) < max(0.5, step / 10)]
    if fitting:
        return fitting[0]
    return candidates[0] if len(across) == 1 else None  # one turn may have a gap


def _skips_like_drop_frame(minutes: Array, numbers: Array, base: int) -> bool:  # (N,) each
    """Whether each minute but the tenth starts with exactly the gap of drop-frame timecode."""
    steps = np.diff(numbers)
    turns = (np.diff(minutes) == 1) & (minutes[1:] % 10 != 0)
    usual = steps[~turns & (steps > 0)]
    if base not in (30, 60) or not turns.any() or not len(usual):
        return False
    skipped = base // 15
    return bool((steps[turns] == np.median(usual) + skipped).all() and (numbers[1:][turns] % base >= skipped).all())


def _parts_of_frames(fractions: Array, numbers: Array, base: int) -> Array:  # (N,) each
    """How far into its frame each row lies."""
    steps = np.diff(numbers)
    counts = np.rint(1000 * np.diff(fractions))
    wraps = counts < 0
    # A part of a frame that grows so evenly would carry into the frames when it wraps.
    if len(steps) > 1 and (counts % 1000 == 1).all() and (steps[wraps] <= np.median(steps)).all():
        return np.zeros(len(numbers))  # a running count of the rows
    if np.sum(steps == 0) <= max(1, len(steps) / 4):
        return fractions
    # Several rows share a frame. The digits may be parts of it, or milliseconds, or say nothing.
    starts = np.flatnonzero(np.diff(numbers, prepend=-1))
    sizes = np.diff(starts, append=len(numbers))
    evenly = (np.arange(len(numbers)) - starts.repeat(sizes)) / sizes.repeat(sizes)
    return min((evenly, fractions, base * fractions), key=lambda parts: _unevenness(numbers + parts))


def _unevenness(times: Array) -> float:  # (N,)
    steps = np.diff(times)
    return float(np.abs(steps - np.median(steps)).mean())
