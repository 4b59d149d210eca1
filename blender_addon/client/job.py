"""One run of the backend's worker. aegis/worker/protocol.py is the other end."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import weakref
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import AddonError
from .backend import HOW_TO_INSTALL

PROTOCOL_VERSION = 1

_FEEDING_SECONDS = 0.03  # of each poll

Array = NDArray[Any]


@dataclass(frozen=True)
class Step:
    stage: str
    fraction: float
    rendering: bool = False  # the scene has temporary settings, and nothing more can be done for now


Feed = Generator[Step, None, None]


@dataclass(frozen=True)
class Request:
    kind: str
    options: dict[str, Any]
    arrays: dict[str, Array] = field(default_factory=dict)
    feed: Callable[[Path], Feed] | None = None  # adds files to the job's folder, a step at a time


@dataclass(frozen=True)
class Result:
    info: dict[str, Any]
    arrays: dict[str, Array]


class Job:
    """The worker writes to files, not pipes, so that polling never blocks and needs no thread."""

    def __init__(self, python: Path, request: Request) -> None:
        self.stage = "Starting"
        self.fraction = 0.0
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.step: Step | None = None  # while the feed runs
        self._feed: Feed | None = None
        self._python = python
        self._error = ""
        self._unfinished_line = b""
        cleanup = ExitStack()
        # Also runs when Python exits: the folder holds the original colours.
        self.close = weakref.finalize(self, cleanup.close)
        try:
            self._start(request, cleanup)
        except OSError as error:
            self.close()
            raise AddonError(f"Cannot start the backend with {python}: {error.strerror or error}.") from error

    def _start(self, request: Request, cleanup: ExitStack) -> None:
        self._folder = folder = Path(tempfile.mkdtemp(prefix="aegis-job-"))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        job = {"version": PROTOCOL_VERSION, "kind": request.kind, "parent": os.getpid(), "options": request.options}
        (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
        arrays: dict[str, Any] = request.arrays
        np.savez(folder / "job.npz", **arrays)
        with (folder / "events.jsonl").open("wb") as events, (folder / "log.txt").open("wb") as log:
            # -E and -P keep Blender's Python paths and the working folder out of the backend's imports.
            self._process = subprocess.Popen(
                [self._python, "-E", "-P", "-m", "aegis.worker", folder],
                stdin=subprocess.DEVNULL,
                stdout=events,
                stderr=log,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        cleanup.callback(self._process.wait)
        cleanup.callback(self._process.kill)
        self._events = cleanup.enter_context((folder / "events.jsonl").open("rb"))
        if request.feed:
            self._feed = request.feed(folder)
            self.step = Step(self.stage, 0.0)
            cleanup.callback(self._feed.close)

    def poll(self) -> bool:
        """Takes in the worker's news, and says whether it has ended."""
        ended = self._process.poll() is not None
        *lines, self._unfinished_line = (self._unfinished_line + self._events.read()).split(b"\n")
        for line in lines:
            # A wrapper script or a sitecustomize may print before the worker takes the stream.
            with suppress(ValueError, KeyError, TypeError):
                self._take(json.loads(line))
        if self._feed and not ended:
            self._advance(self._feed)
        return ended

    def _advance(self, feed: Feed) -> None:
        deadline = time.monotonic() + _FEEDING_SECONDS
        try:
            for step in feed:
                self.step, self.stage, self.fraction = step, step.stage, step.fraction
                if step.rendering or time.monotonic() > deadline:
                    return
            self.stage, self.fraction = "Starting", 0.0
        except (AddonError, OSError) as error:
            self._error = str(error)
            self._process.kill()
        self._feed = self.step = None

    def take_preview(self) -> Array | None:  # (N, 3) RGB
        """The newest colours of a mask in progress, if there are any since the last call."""
        paths = sorted(self._folder.glob("preview-*.npy"))
        colours = np.load(paths[-1], allow_pickle=False) if paths else None
        for path in paths:
            path.unlink()
        return colours

    def _take(self, event: dict[str, Any]) -> None:
        if event["event"] == "progress":
            self.stage, self.fraction = event["stage"], event["done"] / max(event["total"], 1)
        elif event["event"] == "error":
            self._error = event["text"]
        else:
            texts = self.warnings if event["event"] == "warning" else self.notes
            if event["text"] not in texts:
                texts.append(event["text"])

    def result(self) -> Result:
        """What an ended job gave."""
        if self._process.returncode != 0 or not (self._folder / "result.json").exists():
            raise AddonError(self._error or self._cause_of_death())
        with np.load(self._folder / "result.npz", allow_pickle=False) as arrays:
            return Result(json.loads((self._folder / "result.json").read_text(encoding="utf-8")), dict(arrays))

    def _cause_of_death(self) -> str:
        log = (self._folder / "log.txt").read_text(encoding="utf-8", errors="replace").strip()
        if "No module named 'aegis" in log or "Unknown option: -P" in log:
            return f"{self._python} is not a Python 3.11 or later with the AEGIS backend. {HOW_TO_INSTALL}"
        status = self._process.returncode
        if status < 0:
            return f"The backend was killed (signal {-status}), perhaps for lack of memory. Nothing was changed."
        print(log)
        last_words = f" Its last words: {log.splitlines()[-1]}" if log else ""
        return f"The backend stopped unexpectedly (exit status {status}). Nothing was changed.{last_words}"
