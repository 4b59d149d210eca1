"""One run of the backend's worker. aegis/job_process.py is the other end."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import AddonError
from .backend import HOW_TO_INSTALL, addon_version
from .commands import NO_WINDOW, kill_with_children
from .steps import WAITING, Steps, run

PROTOCOL_VERSION = 5

_REMOVAL_SECONDS = 1
# Mapping a result saves a copy, but Windows could then not remove its file.
_MAPPING: Literal["c"] | None = None if os.name == "nt" else "c"

Array = NDArray[Any]


@dataclass(frozen=True)
class Step:
    stage: str
    fraction: float
    waiting: bool = False  # for another process, or for the next turn


Feed = Generator[Step, None, None]


@dataclass(frozen=True)
class Request:
    kind: str
    options: dict[str, Any]
    arrays: dict[str, Array | Callable[[], Array]] = field(default_factory=dict)  # a large one is fetched in its turn
    feed: Callable[[Path], Feed] | None = None  # adds files to the job's folder, a step at a time
    settings: dict[str, Any] = field(default_factory=dict)  # options of the backend's settings.py
    staging_near: Path | None = None  # a folder on whose disk the job gets another, for outputs that then only move


@dataclass(frozen=True)
class Result:
    info: dict[str, Any]
    arrays: dict[str, Array]


class Job:
    """The worker writes to files, not pipes, so that polling never blocks and needs no thread."""

    def __init__(self, python: Path, request: Request, name_option: Callable[[str, str | None], str]) -> None:
        """`name_option` gives the panel's words for an option, and perhaps a value, that a message refers to."""
        self.stage = "Starting"
        self.fraction = 0.0
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.step: Step | None = None  # while the feed runs
        self.cancelled = False
        self._feed: Feed | None = None
        self._python, self._name_option = python, name_option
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
        cleanup.callback(_remove, folder)
        job = {"version": PROTOCOL_VERSION, "kind": request.kind, "parent": os.getpid(), "options": request.options}
        if request.staging_near:
            existing = next(each for each in (request.staging_near, *request.staging_near.parents) if each.is_dir())
            try:
                self.staging = Path(tempfile.mkdtemp(prefix=".aegis-", dir=existing))
            except OSError as error:
                cleanup.close()
                raise AddonError(f"Cannot write to {existing}: {error.strerror}. Choose another place.") from error
            cleanup.callback(_remove, self.staging)
            job["staging"] = str(self.staging)
        job |= {"addon": addon_version(), "settings": request.settings, "arrays": list(request.arrays)}
        (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
        # The environment is never activated, and torch seeks its ninja on the path.
        path = os.pathsep.join([str(self._python.parent), *os.get_exec_path()])
        with (folder / "events.jsonl").open("wb") as events, (folder / "log.txt").open("wb") as log:
            # -E and -P keep Blender's Python paths and the working folder out of the backend's imports.
            self._process = subprocess.Popen(
                [self._python, "-E", "-P", "-X", "utf8", "-m", "aegis.jobs.worker", folder],
                stdin=subprocess.DEVNULL,
                stdout=events,
                stderr=log,
                env=os.environ | {"PATH": path},
                creationflags=NO_WINDOW,
                start_new_session=True,  # it may be a wrapper script, or have started a compiler
            )
        cleanup.callback(self._process.wait)
        cleanup.callback(kill_with_children, self._process)
        self._events = cleanup.enter_context((folder / "events.jsonl").open("rb"))
        self._feed, self.step = _feed(request, folder), Step(self.stage, 0.0)
        cleanup.callback(self._feed.close)

    def read_events(self) -> bool:
        """Reads the events that the worker has printed. Returns whether it has ended."""
        ended = self._process.poll() is not None
        *lines, self._unfinished_line = (self._unfinished_line + self._events.read()).split(b"\n")
        for line in lines:
            # A wrapper script or a sitecustomize may print before the worker takes the stream.
            with suppress(ValueError, KeyError, TypeError):
                self._handle_event(json.loads(line))
        return ended

    def poll(self) -> bool:
        """Reads new events, and runs one step of the feed. Returns whether the worker has ended."""
        ended = self.read_events()
        if self._feed and not ended:
            self._advance(self._feed)
        return ended

    def _advance(self, feed: Feed) -> None:
        try:
            self.step = next(feed, None)
        except (AddonError, OSError) as error:
            self.step, self._error = None, str(error)
            kill_with_children(self._process)
        self.stage, self.fraction = (self.step.stage, self.step.fraction) if self.step else ("Starting", 0.0)
        if self.step is None:
            self._feed = None

    def clean_up(self) -> Steps[None]:
        """Does most of `close` in steps, since ending a large process and deleting many renders take a while."""
        kill_with_children(self._process)
        if self._feed:
            self._feed.close()
        while self._process.poll() is None:
            yield WAITING
        for path in list(self._folder.iterdir()):
            with suppress(OSError):  # a folder, or on Windows an open file
                path.unlink()
            yield None

    def take_preview(self) -> Array | None:  # (N, 3) RGB, or (N, 6) with the Gaussians' shifts
        """The newest state of a mask in progress, if there is one since the last call."""
        paths = sorted(self._folder.glob("preview-*.npy"))
        colours = np.load(paths[-1], allow_pickle=False) if paths else None
        for path in paths:
            path.unlink()
        return colours

    def _handle_event(self, event: dict[str, Any]) -> None:
        if event["event"] == "progress":
            self.stage, self.fraction = event["stage"], event["done"] / max(event["total"], 1)
        elif event["event"] == "error":
            self._error = self.worded(event)
        else:
            texts = self.warnings if event["event"] == "warning" else self.notes
            if (text := self.worded(event)) not in texts:
                texts.append(text)

    def worded(self, event: dict[str, Any]) -> str:
        """A message's cause and fix. Parts of the fix that are for a shell are left out."""
        if "fix" not in event:  # from a backend of an earlier protocol, which says so
            return event["text"]
        parts = (part for part in event["fix"] if isinstance(part, str) or "shell" not in part)
        fix = "".join(
            part if isinstance(part, str) else self._name_option(part["name"], part["value"]) for part in parts
        )
        return f"{event['cause']} {fix.strip()}".rstrip()

    def result(self) -> Result:
        """The result of a job that has ended. Raises its error if it failed."""
        return run(self.read_result())

    def read_result(self) -> Steps[Result]:
        if self._process.returncode != 0 or not (self._folder / "result.json").exists():
            raise AddonError(self._error or self._explain_exit())
        result = Result(json.loads((self._folder / "result.json").read_text(encoding="utf-8")), {})
        for path in list(self._folder.glob("result-*.npy")):
            result.arrays[path.stem.removeprefix("result-")] = np.load(path, _MAPPING, allow_pickle=False)
            yield None
        return result

    def _explain_exit(self) -> str:
        log = (self._folder / "log.txt").read_text(encoding="utf-8", errors="replace").strip()
        if "No module named 'aegis" in log or "Unknown option: -P" in log:
            return f"{self._python} is not a Python 3.11 or later with the AEGIS backend. {HOW_TO_INSTALL}"
        status = self._process.returncode
        if status < 0:
            return f"The backend was killed (signal {-status}), perhaps for lack of memory. Nothing was changed."
        print(log, file=sys.stderr)  # which escapes what its encoding lacks
        last_words = f" Its last output: {log.splitlines()[-1]}" if log else ""
        return f"The backend stopped unexpectedly (exit status {status}). Nothing was changed.{last_words}"


def _feed(request: Request, folder: Path) -> Feed:
    """Writes the request's arrays and files in steps. The worker starts meanwhile, and waits for each."""
    for name, values in request.arrays.items():
        if callable(values):
            values = values()
            yield Step("Starting", 0.0)
        np.save(folder / "draft.npy", values)
        (folder / "draft.npy").replace(folder / f"job-{name}.npy")
        yield Step("Starting", 0.0)
    if request.feed:
        yield from request.feed(folder)


def _remove(folder: Path) -> None:
    """On Windows an environment's python.exe is a launcher, and the worker holds its files a moment longer."""
    deadline = time.monotonic() + _REMOVAL_SECONDS
    shutil.rmtree(folder, ignore_errors=True)
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
        shutil.rmtree(folder, ignore_errors=True)
