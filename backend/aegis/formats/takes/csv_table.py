"""Parses the CSV of Live Link Face and of Audio2Face: a column of times, and one for each channel."""

import csv
import math
import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.limits import check_frames
from aegis.formats.takes.timecodes import TIMECODE, timecode_seconds

_ODD_NUMBER = re.compile(r"\W*\d[\d\W]*")  # such as 25% or (0.5), which is an error and not a note
_TIME_NAMES = ("timecode", "timestamp", "time")
_INDEX_NAMES = ("frame", "index")
_HEADER = re.compile(r'(^|[,;\t])[" ]*(timecode|timestamp|(blendshapes\.)?jawopen)[" ]*($|[,;\t])', re.IGNORECASE)
# Live Link Face writes its values in ARKit's order, left before right, under names in this order.
_SWAPPED_BY_LIVE_LINK = (("jawright", "jawleft"), ("mouthright", "mouthleft"))


@dataclass(frozen=True)
class CsvTable:
    names: list[str]  # of the channels
    times: Array | None  # (N,) seconds, if it has any
    values: Array  # (N, C), with NaN where the face was lost
    note_columns: list[str]  # the names of those that hold only text, and are left out


class _Header:
    """The columns' names, and what each column is for."""

    def __init__(self, file_name: str, cells: list[str]) -> None:
        self.names = [cell.strip() for cell in cells]
        keys = [name.casefold() for name in self.names]
        for name, key in zip(self.names, keys):
            if key and keys.count(key) > 1:
                raise not_a_take(file_name, f"it has two columns named {name}")
        self.time_column = next((keys.index(name) for name in _TIME_NAMES if name in keys), None)
        self.count_column = keys.index("blendshapecount") if "blendshapecount" in keys else None
        neighbours = list(pairwise(keys))
        if self.count_column is not None and all(pair in neighbours for pair in _SWAPPED_BY_LIVE_LINK):
            for right in map(neighbours.index, _SWAPPED_BY_LIVE_LINK):
                self.names[right : right + 2] = self.names[right + 1], self.names[right]
        # pandas names Audio2Face's index "Unnamed: 0" when it saves the file again.
        self.channel_columns = [
            column
            for column, key in enumerate(keys)
            if key not in ("", "blendshapecount", *_TIME_NAMES, *_INDEX_NAMES) and not key.startswith("unnamed")
        ]


class _Rows:
    """Collects the times and the numbers of the rows."""

    def __init__(self, header: _Header, line_count: int) -> None:
        self._header = header
        self._line_count = line_count
        self.stamps: dict[int, str] = {}  # the time as written, by line
        self.faults: dict[int, str] = {}  # about the first cell without a number, by column
        self.values = np.full((line_count, len(header.names)), np.nan)  # the first len(stamps) rows are filled

    def add(self, line: int, row: list[str]) -> None:
        header = self._header
        width = len(header.names)
        cells = [cell.strip().replace(",", ".") for cell in row]
        if any(cells[width:]):
            raise ValueError(f"line {line} has {len(cells)} cells for {width} columns")
        # An app that is stopped may leave half a line.
        is_cut_off = line == self._line_count and len(cells) <= max(header.channel_columns, default=0)
        cells += [""] * (width - len(cells))
        is_face_lost = header.count_column is not None and cells[header.count_column] == "0"
        if not any(cells) or (is_cut_off and not is_face_lost):
            return
        if not is_face_lost and any(cells[column] for column in header.channel_columns):
            self._read_numbers(line, cells)
        self.stamps[line] = "" if header.time_column is None else cells[header.time_column]

    def _read_numbers(self, line: int, cells: list[str]) -> None:
        for column in self._header.channel_columns:
            try:
                self.values[len(self.stamps), column] = _number(cells[column], self._header.names[column], line)
            except ValueError as fault:
                if _ODD_NUMBER.fullmatch(cells[column]):
                    raise
                self.faults.setdefault(column, str(fault))


def not_a_take(name: str, reason: str) -> InputError:
    cause = f"{name} is not a take from Live Link Face, Audio2Face or LAM: {reason}."
    return InputError(Code.INVALID_MOTION, cause, "Export it with ARKit's 52 shapes, such as jawOpen.")


def no_frames(name: str) -> InputError:
    return InputError(Code.EMPTY, f"{name} has no frames.", "Record or export it again.")


def read_csv_table(name: str, lines: list[str]) -> CsvTable:
    header_index = next((index for index, line in enumerate(lines) if _HEADER.search(line)), None)
    if header_index is None:
        raise not_a_take(name, "it has neither a Timecode column nor ARKit's shapes, or is not in UTF-8")
    check_frames(name, len(lines) - header_index - 1)
    delimiter = max(",;\t", key=lines[header_index].count)
    reader = csv.reader(lines[header_index:], delimiter=delimiter, skipinitialspace=True)
    header = _Header(name, next(reader))
    rows = _Rows(header, len(lines))
    for row in reader:
        rows.add(header_index + reader.line_num, row)
    if not rows.stamps:
        raise no_frames(name)

    note_columns = [column for column in rows.faults if np.isnan(rows.values[:, column]).all()]
    columns = [column for column in header.channel_columns if column not in note_columns]
    for column, fault in rows.faults.items():
        if column in columns or not columns:
            raise ValueError(fault)
    if not columns:
        raise not_a_take(name, "it has no weights")
    return CsvTable(
        names=[header.names[column] for column in columns],
        times=_seconds(rows.stamps) if any(rows.stamps.values()) else None,
        values=rows.values[: len(rows.stamps), columns],
        note_columns=[header.names[column] for column in note_columns],
    )


def _seconds(stamps: dict[int, str]) -> Array | None:  # by line -> (N,)
    """Live Link Face's times are timecodes, and Audio2Face's are seconds."""
    if not any(":" in stamp or ";" in stamp for stamp in stamps.values()):
        return np.array([_number(stamp, "the time", line) for line, stamp in stamps.items()])
    timecodes = []
    for line, stamp in stamps.items():
        match = TIMECODE.fullmatch(stamp)
        if not match:
            raise ValueError(f"in line {line}, the timecode {stamp!r} is not HH:MM:SS:FF")
        timecodes.append(match)
    return timecode_seconds(timecodes)


def _number(cell: str, column: str, line: int) -> float:
    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"in line {line}, {column} is {cell!r}, not a number")
    return value
