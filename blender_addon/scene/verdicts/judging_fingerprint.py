"""Checksums of what a check is judged with: the owner's photo, the recognizers and their thresholds.

They follow the files' contents and not their places, so a pass holds on another computer with the same models.
"""

import os
import tomllib
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import bpy

from ... import preferences
from ...client.backend import addon_version, default_parent
from .digests import checksum

_SAMPLE_BYTES = 8 << 20  # of each end of a file; a model may have hundreds of megabytes


def of_footage(path: str) -> str:
    """Its files count by their sizes and times, since reading them whole would take too long."""
    footage = Path(bpy.path.abspath(path))
    with suppress(OSError):
        states = ((each.name, each.stat()) for each in (sorted(footage.rglob("*")) if footage.is_dir() else [footage]))
        return str(checksum([(name, each.st_size, each.st_mtime_ns) for name, each in states]))
    return "missing"


def of_photo(path: str) -> str:
    return path and str(_of_file(Path(path)))


def of_recognizers() -> str:
    settings = bpy.context.scene.aegis.check_settings()
    folder = preferences.location("models")
    # The version stands for the catalogue and the criteria.
    return str(
        checksum([_version(), sorted(settings["recognizers"]), sorted(settings["held_out"]), _of_models(folder)])
    )


def of_thresholds() -> str:
    """Of those that `aegis calibrate` has saved."""
    return str(checksum([(path.name, _of_file(path)) for path in sorted(saved_thresholds().glob("*.json"))]))


def saved_thresholds() -> Path:
    return Path(os.environ.get("AEGIS_CACHE") or default_parent() / "aegis") / "thresholds"


_version = lru_cache(addon_version)


def _of_models(folder: str) -> object:
    if not folder:
        return None
    path = Path(folder, "models.toml")
    models = _read_models(path, _of_file(path))
    with suppress(AttributeError, KeyError, TypeError):  # the backend names what is wrong with the list
        tables = (table for kind in ("detectors", "recognizers") for table in models.get(kind, {}).values())
        return models, [_of_file(Path(folder, table["file"])) for table in tables]
    return models


@lru_cache(maxsize=4)
def _read_models(path: Path, contents_checksum: int | None) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return {"unreadable": contents_checksum}


def _of_file(path: Path) -> int | None:
    try:
        status = path.stat()
        return _of_contents(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


@lru_cache(maxsize=256)
def _of_contents(path: Path, size: int, *times: int) -> int:
    with path.open("rb") as file:
        start = zlib.crc32(file.read(_SAMPLE_BYTES), size & 0xFFFFFFFF)
        file.seek(max(size - _SAMPLE_BYTES, _SAMPLE_BYTES))
        return zlib.crc32(file.read(), start)
