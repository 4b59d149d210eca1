"""A job folder and the events on standard output. The add-on's client/job.py is the other end."""

import json
import logging
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from aegis import __version__
from aegis.common import Array
from aegis.errors import InputError
from aegis.files.access import parsing
from aegis.formats.avatar_file import FlameFiles
from aegis.worker.wording import in_panel_words

VERSION = 2

_POLL_SECONDS = 0.02

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    folder: Path
    kind: str
    options: dict[str, Any]
    arrays: dict[str, Array]

    def path(self, option: str) -> Path | None:
        value = self.options.get(option)
        return Path(value) if value else None

    @property
    def flame(self) -> FlameFiles:
        return FlameFiles(model=self.path("flame"), masks=self.path("flame_masks"))


@dataclass(frozen=True)
class Result:
    info: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)


def read_request(folder: Path, watch: Callable[[int], None]) -> Request:
    """`watch` gets the parent's process id before the wait for its arrays."""
    with parsing(folder, "a job folder"):
        job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
        if job["version"] != VERSION:
            raise InputError(
                f"The add-on speaks version {job['version']} of the job protocol, and the backend ({__version__}) "
                f"version {VERSION}. Install both from the same release."
            )
        if job.get("addon", __version__) != __version__:
            log.warning(f"The add-on is version {job['addon']}, and its backend {__version__}. Install both anew.")
        watch(job["parent"])
        names = job.get("arrays", ())
        arrays = {name: np.load(awaited(folder / f"job-{name}.npy"), allow_pickle=False) for name in names}
        return Request(folder, job["kind"], job["options"], arrays)


def awaited(path: Path) -> Path:
    """Blender adds its files between events, and ends this process if it cannot."""
    while not path.exists():
        time.sleep(_POLL_SECONDS)
    return path


def write_result(folder: Path, result: Result) -> None:
    # A file each, so that Blender can read them between events, and without an archive's checksums.
    for name, values in result.arrays.items():
        np.save(folder / f"result-{name}.npy", values)
    (folder / "result.json").write_text(json.dumps(result.info), encoding="utf-8")


def write_preview(folder: Path, number: int, rgb: Array) -> None:  # (N, 3)
    """Each gets a name of its own, since Windows cannot replace a file that Blender is reading."""
    draft = folder / "draft-preview.npy"
    np.save(draft, rgb.astype(np.float32))
    draft.replace(folder / f"preview-{number:06}.npy")


class Events(logging.Handler):
    """Takes standard output for JSON lines. Whatever libraries print goes to standard error instead."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._stream = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(self, event: str, **fields: object) -> None:
        print(json.dumps({"event": event, **fields}), file=self._stream, flush=True)

    def progress(self, stage: str, done: int, total: int) -> None:
        self.send("progress", stage=stage, done=int(done), total=int(total))

    def emit(self, record: logging.LogRecord) -> None:
        self.send("warning" if record.levelno >= logging.WARNING else "note", text=in_panel_words(record.getMessage()))
