"""Checksums of what a check is judged with: the owner's photo, the recognizers and their thresholds.

They follow the files' contents and not their places, so a pass holds on another computer with the same models. The
backend says which files count, and a verdict keeps their names.
"""

import os.path
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import bpy

from ... import preferences
from .digests import checksum

_SAMPLE_BYTES = 8 << 20  # of each end of a file; a model may have hundreds of megabytes

_thresholds_folder = ""


def of_footage(path: str) -> str:
    """Its files count by their sizes and times, since reading them whole would take too long."""
    footage = Path(bpy.path.abspath(path))
    with suppress(OSError):
        files = sorted(footage.rglob("*")) if footage.is_dir() else [footage]
        statuses = [(file.name, file.stat()) for file in files]
        return str(checksum([(name, status.st_size, status.st_mtime_ns) for name, status in statuses]))
    return "missing"


def of_photo(path: str) -> str:
    return path and str(_of_file(Path(path)))


def of_chosen_recognizers() -> str:
    settings = bpy.context.scene.aegis.check_settings()
    has_folder = bool(preferences.location("models"))
    return str(checksum([sorted(settings["recognizers"]), sorted(settings["held_out"]), has_folder]))


def of_model_files(names: Sequence[str]) -> str:
    """Of these files in the models folder."""
    folder = preferences.location("models")
    return str(checksum([_of_file(Path(folder, name)) for name in names]))


def note_thresholds_folder(folder: str) -> None:
    """Takes the backend's word for where it keeps them on this computer."""
    global _thresholds_folder
    _thresholds_folder = folder


def of_thresholds(stored_folder: str) -> str:
    """Of those that `aegis calibrate` has saved. Until the backend has named their folder, a verdict's own counts."""
    folder = os.path.expanduser(_thresholds_folder or stored_folder)  # noqa: PTH111 (pathlib's raises without a home)
    files = sorted(Path(folder).glob("*.json"))
    return str(checksum([(file.name, _of_file(file)) for file in files]))


def are_untouched(judged_with: Mapping[str, Any]) -> bool:
    """Whether the models folder is still the job's, and each file has the size and time that the backend saw."""
    if Path(preferences.location("models")) != Path(judged_with["models"]):
        return False
    for path, stamp in judged_with["stamps"].items():
        present = None
        with suppress(OSError):
            status = Path(path).stat()
            present = [status.st_size, status.st_mtime_ns]
        if present != stamp:
            return False
    return True


def _of_file(path: Path) -> int | None:
    try:
        status = path.stat()
        return _of_contents(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


@lru_cache(maxsize=256)
def _of_contents(path: Path, size: int, *times: int) -> int:
    if path.suffix == ".toml":  # an editor or git may change its line endings, and a comment changes no result
        lines = (line.strip() for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines())
        return checksum([line for line in lines if line and not line.startswith("#")])
    with path.open("rb") as file:
        start = zlib.crc32(file.read(_SAMPLE_BYTES), size & 0xFFFFFFFF)
        file.seek(max(size - _SAMPLE_BYTES, _SAMPLE_BYTES))
        return zlib.crc32(file.read(), start)
