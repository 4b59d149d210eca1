"""Reads facial performances: Live Link Face CSV, Audio2Face JSON and CSV, and LAM's JSON."""

import csv
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from aegis.core.types import Array
from aegis.files.access import parsing, read_stream
from aegis.files.limits import check_frames
from aegis.formats.takes.timing import DEFAULT_FPS, TIMECODE, even_frames, timecode_seconds

_SUFFIXES = (".csv", ".tsv", ".txt", ".json")
_EXPECTED = "a take from Live Link Face, Audio2Face or LAM"
_ODD_NUMBER = re.compile(r"\W*\d[\d\W]*")  # such as 25% or (0.5), which is no note to be left out
_HEADER = re.compile(r'(^|[,;\t])[" ]*timecode[" ]*($|[,;\t])', re.IGNORECASE)


@dataclass(frozen=True)
class Take:
    """A performance in even frames."""

    name: str
    fps: float
    channels: dict[str, Array]  # (T,) by the file's names: weights, and angles in radians
    head_pose: Array | None = None  # (T, 3) axis-angle, which LAM's files have in place of angles
    warnings: tuple[str, ...] = ()


def is_take(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def read_take(path: Path) -> Take:
    with parsing(path, _EXPECTED, "Mend it, or export it again."), path.open("rb") as stream:
        contents = read_stream(path, stream)
        if path.suffix.lower() == ".json":
            return _json_take(path.name, json.loads(contents))
        return _csv_take(path.name, contents.decode("utf-8-sig", "replace").splitlines())


def lam_frames(name: str, document: dict[str, Any]) -> Take:
    """The weights of LAM's JSON, a row for each frame, without their times or the head's pose."""
    rows = [frame["weights"] for frame in document["frames"]]
    return _table(name, document["names"], rows, document.get("metadata", {}).get("fps", DEFAULT_FPS))


def _table(name: str, names: Sequence[str], rows: Sequence[Sequence[float]], fps: float) -> Take:
    if not rows:
        raise ValueError("it has no frames")
    check_frames(name, len(rows))
    for number, row in enumerate(rows):
        if len(row) != len(names):
            raise ValueError(f"frame {number} has {len(row)} weights for {len(names)} names")
    if not 0 < float(fps) < np.inf:
        raise ValueError(f"its frame rate is {fps}")
    return Take(name, float(fps), dict(zip(names, _finite(rows, "a weight").T)))


def _finite(numbers: object, what: str) -> Array:
    values = np.array(numbers, dtype=np.float64)
    if not np.isfinite(values).all():
        raise ValueError(f"{what} is not a finite number")
    return values


def _json_take(name: str, document: Any) -> Take:
    if isinstance(document, dict) and "weightMat" in document:
        return _table(name, document["facsNames"], document["weightMat"], document["exportFps"])
    if not (isinstance(document, dict) and "frames" in document and "names" in document):
        raise ValueError("it has neither facsNames and weightMat, nor names and frames")
    take, frames = lam_frames(name, document), document["frames"]
    head = _finite(document.get("head_pose") or np.zeros((len(frames), 3)), "a value of head_pose")
    if head.shape != (len(frames), 3) or np.abs(head).max() > np.pi:
        raise ValueError(f"head_pose is not 3 angles in radians for each of its {len(frames)} frames")
    if len(frames) == 1 or not any("time" in frame for frame in frames):
        return replace(take, head_pose=head)
    times = _finite([frame["time"] for frame in frames], "a time")
    fps, values, warnings = even_frames(name, times, np.column_stack([*take.channels.values(), head]))
    return Take(name, fps, dict(zip(take.channels, values.T)), values[:, -3:], tuple(warnings))


def _csv_take(name: str, lines: list[str]) -> Take:
    """Both kinds have a column of times. Live Link Face's are timecodes, and Audio2Face's are seconds."""
    top = next((number for number, line in enumerate(lines) if _HEADER.search(line)), None)
    if top is None:
        raise ValueError("it has no Timecode column, or is not in UTF-8")
    check_frames(name, len(lines) - top - 1)
    reader = csv.reader(lines[top:], delimiter=max(",;\t", key=lines[top].count), skipinitialspace=True)
    header = [cell.strip() for cell in next(reader)]
    keys = [cell.casefold() for cell in header]
    if twice := next((cell for cell, key in zip(header, keys) if key and keys.count(key) > 1), None):
        raise ValueError(f"it has two columns named {twice}")
    clock = keys.index("timecode")
    count = keys.index("blendshapecount") if "blendshapecount" in keys else None
    # pandas names Audio2Face's index "Unnamed: 0" when it saves the file again.
    columns = [at for at, key in enumerate(keys) if key and at not in (clock, count) and not key.startswith("unnamed")]

    stamps: dict[int, str] = {}
    faults: dict[int, str] = {}  # the first of each column
    values = np.full((len(lines), len(header)), np.nan)
    for row in reader:
        line, cells = top + reader.line_num, [cell.strip().replace(",", ".") for cell in row]
        if any(cells[len(header) :]):
            raise ValueError(f"line {line} has {len(cells)} cells for {len(header)} columns")
        is_cut_off = line == len(lines) and len(cells) <= max(columns, default=0)  # as when the app was stopped
        cells += [""] * (len(header) - len(cells))
        is_lost = count is not None and cells[count] == "0"
        if not any(cells) or (is_cut_off and not is_lost):
            continue
        for at in columns if not is_lost and any(cells[at] for at in columns) else ():
            try:
                values[len(stamps), at] = _number(cells[at], header[at], line)
            except ValueError as fault:
                if _ODD_NUMBER.fullmatch(cells[at]):
                    raise
                faults.setdefault(at, str(fault))
        stamps[line] = cells[clock]
    if not stamps:
        raise ValueError("it has no frames")
    notes = [at for at in faults if np.isnan(values[:, at]).all()]
    columns = [at for at in columns if at not in notes]
    if fault_text := next((text for at, text in faults.items() if at in columns or not columns), None):
        raise ValueError(fault_text)
    if not columns:
        raise ValueError("it has no weights")
    fps, frames, warnings = even_frames(name, _seconds(stamps), values[: len(stamps), columns])
    if notes:
        warnings.append(f"{name}: left out what holds no numbers: {', '.join(header[at] for at in notes)}.")
    return Take(name, fps, {header[at]: each for at, each in zip(columns, frames.T)}, warnings=tuple(warnings))


def _seconds(stamps: dict[int, str]) -> Array:  # by line -> (N,)
    matches = {line: TIMECODE.fullmatch(stamp) for line, stamp in stamps.items()}
    if not any(":" in stamp or ";" in stamp for stamp in stamps.values()):
        return np.array([_number(stamp, "the time", line) for line, stamp in stamps.items()])
    if line := next((line for line, match in matches.items() if not match), None):
        raise ValueError(f"in line {line}, the timecode {stamps[line]!r} is not HH:MM:SS:FF")
    fields = np.array([match.groups() for match in matches.values() if match], dtype=np.float64)
    return timecode_seconds(fields, drop_frame=any(";" in stamp for stamp in stamps.values()))


def _number(cell: str, column: str, line: int) -> float:
    try:
        if math.isfinite(value := float(cell)):
            return value
    except ValueError:
        pass
    raise ValueError(f"in line {line}, {column} is {cell!r}, not a number")
