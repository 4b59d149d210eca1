"""Reads facial performances: Live Link Face CSV, Audio2Face JSON and CSV, and LAM's JSON."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from aegis.core.types import Array
from aegis.files.access import parsing, read_stream
from aegis.files.limits import check_frames
from aegis.formats.takes.csv_table import no_frames, not_a_take, read_csv_table
from aegis.formats.takes.timing import DEFAULT_FPS, even_frames, unclear_rate

TAKE_SUFFIXES = (".csv", ".tsv", ".txt", ".json")
_EXPECTED = "a take from Live Link Face, Audio2Face or LAM"


@dataclass(frozen=True)
class Take:
    """A performance in even frames."""

    name: str
    fps: float
    channels: dict[str, Array]  # (T,) by the file's names: weights, and angles in radians
    head_pose: Array | None = None  # (T, 3) axis-angle, which LAM's files have in place of angles
    warnings: tuple[str, ...] = ()


def read_take(path: Path, frame_rate: float | None = None) -> Take:
    """`frame_rate` replaces the file's own."""
    with parsing(path, _EXPECTED, "Mend it, or export it again."), path.open("rb") as stream:
        contents = read_stream(path, stream)
        if path.suffix.lower() == ".json":
            return _json_take(path.name, json.loads(contents), frame_rate)
        return _csv_take(path.name, contents.decode("utf-8-sig", "replace").splitlines(), frame_rate)


def lam_frames(name: str, document: dict[str, Any]) -> Take:
    """The weights of LAM's JSON, a row for each frame, without their times or the head's pose."""
    rows = [frame["weights"] for frame in document["frames"]]
    fps = document.get("metadata", {}).get("fps", DEFAULT_FPS)
    return _take_of_rows(name, document["names"], rows, fps)


def _take_of_rows(name: str, names: Sequence[str], rows: Sequence[Sequence[float]], fps: float) -> Take:
    if not rows:
        raise no_frames(name)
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


def _json_take(name: str, document: Any, frame_rate: float | None) -> Take:
    if isinstance(document, dict) and "weightMat" in document:
        own = _take_of_rows(name, document["facsNames"], document["weightMat"], document.get("exportFps", DEFAULT_FPS))
        if "exportFps" not in document and frame_rate is None:
            raise unclear_rate(name)
        return replace(own, fps=frame_rate or own.fps)
    if not (isinstance(document, dict) and "frames" in document and "names" in document):
        raise not_a_take(name, "it has neither facsNames and weightMat, nor names and frames")
    return _lam_take(name, document, frame_rate)


def _lam_take(name: str, document: dict[str, Any], frame_rate: float | None) -> Take:
    take = lam_frames(name, document)
    frames = document["frames"]
    head = _finite(document.get("head_pose") or np.zeros((len(frames), 3)), "a value of head_pose")
    if head.shape != (len(frames), 3) or np.abs(head).max() > np.pi:
        raise not_a_take(name, f"head_pose is not 3 angles in radians for each of its {len(frames)} frames")
    if len(frames) == 1 or not any("time" in frame for frame in frames):
        return replace(take, fps=frame_rate or take.fps, head_pose=head)
    times = _finite([frame["time"] for frame in frames], "a time")
    fps, values, warnings = even_frames(name, times, np.column_stack([*take.channels.values(), head]), frame_rate)
    return Take(name, fps, dict(zip(take.channels, values.T)), values[:, -3:], tuple(warnings))


def _csv_take(name: str, lines: list[str], frame_rate: float | None) -> Take:
    table = read_csv_table(name, lines)
    fps, frames, warnings = even_frames(name, table.times, table.values, frame_rate)
    if table.note_columns:
        warnings.append(f"{name}: left out what holds no numbers: {', '.join(table.note_columns)}.")
    return Take(name, fps, dict(zip(table.names, frames.T)), warnings=tuple(warnings))
