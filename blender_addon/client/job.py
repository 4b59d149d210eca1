"""One job for the backend's worker, in a folder of its own. aegis/jobs/protocol.py describes the files in it."""

import json
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import AddonError
from .backend import addon_version
from .channel import Channel
from .steps import Step, Steps

PROTOCOL_VERSION = 6

_CANCELLING_SECONDS = 2  # a worker that has not stopped by then is killed
_REMOVAL_SECONDS = 1
# Mapping a result saves a copy, but Windows could then not remove its file.
_MAPPING: Literal["c"] | None = None if os.name == "nt" else "c"

Array = NDArray[Any]
# Gives the panel's words for an option of the backend, and perhaps for one of its values.
NameOption = Callable[[str, str | None], str]


@dataclass(frozen=True)
class Request:
    kind: str
    options: dict[str, Any]
    arrays: dict[str, Array | Callable[[], Array]] = field(default_factory=dict)  # a large one is fetched in its turn
    feed: Callable[[Path], Steps[None]] | None = None  # adds files to the job's folder while the worker runs
    settings: dict[str, Any] = field(default_factory=dict)  # options of the backend's settings.py
    staging_near: Path | None = None  # a folder on whose disk the job gets another, for outputs that then only move
    offline: bool = False


@dataclass(frozen=True)
class Result:
    info: dict[str, Any]
    arrays: dict[str, Array]


def worded_fix(fix: list[Any], name_option: NameOption) -> str:
    """A message's advice, with the panel's controls for the options. Parts that are for a shell are left out."""
    words = []
    for part in fix:
        if isinstance(part, str):
            words.append(part)
        elif "shell" not in part:
            words.append(name_option(part["name"], part["value"]))
    return "".join(words).strip()


def worded(message: dict[str, Any], name_option: NameOption) -> str:
    """A message's cause and fix as one text."""
    return f"{message['cause']} {worded_fix(message['fix'], name_option)}".rstrip()


class Job:
    """The worker writes to files, not pipes, so that polling never blocks. Call `close` when done with the result."""

    def __init__(self, python: Path, request: Request, name_option: NameOption) -> None:
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._python = python
        self._request = request
        self._name_option = name_option
        self._progress = Step("Starting", 0.0, waiting=True)
        self._is_fed = False
        self._error: AddonError | None = None
        cleanup = ExitStack()
        # Also runs when Python exits: the folder holds the original colours.
        self.close = weakref.finalize(self, cleanup.close)
        try:
            self._start(cleanup)
        except BaseException:
            self.close()
            raise

    def run(self) -> Steps[Result]:
        """Gives the job's result, or raises its error. Either way, its folder is empty by then."""
        try:
            yield from self._await_worker()
            result = yield from self._read_result()
        except AddonError:
            yield from self._clean_up()
            raise
        except OSError as error:  # such as a full disk
            yield from self._clean_up()
            raise AddonError(str(error)) from error
        yield from self._clean_up()
        return result

    def worker_progress(self) -> Step | None:
        """For a time in which no step may run. None while the worker waits for its inputs."""
        self._read_events()
        return self._progress if self._is_fed else None

    def take_preview(self) -> Array | None:  # (N, 3) RGB, or (N, 6) with the Gaussians' shifts
        """The newest state of a mask in progress, if there is one since the last call."""
        paths = sorted(self._folder.glob("preview-*.npy"))
        colours = np.load(paths[-1], allow_pickle=False) if paths else None
        for path in paths:
            path.unlink()
        return colours

    def _start(self, cleanup: ExitStack) -> None:
        request = self._request
        self._folder = _temporary_folder("aegis-job-", Path(tempfile.gettempdir()), cleanup)
        job = {
            "version": PROTOCOL_VERSION,
            "addon": addon_version(),
            "kind": request.kind,
            "settings": request.settings,
            "options": request.options,
            "arrays": list(request.arrays),
            "offline": request.offline,
        }
        if request.staging_near:
            nearest = next(place for place in (request.staging_near, *request.staging_near.parents) if place.is_dir())
            self.staging = _temporary_folder(".aegis-", nearest, cleanup)
            job["staging"] = str(self.staging)
        try:
            (self._folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
            self._channel = Channel(self._python, self._folder)
        except OSError as error:
            raise AddonError(f"Cannot write to {self._folder}: {error.strerror or error}.") from error
        cleanup.callback(self._channel.close)

    def _await_worker(self) -> Steps[None]:
        with closing(self._feed()) as feed:
            for step in feed:
                self._check_worker()
                yield step
        self._is_fed = True
        while not self._check_worker():
            yield self._progress

    def _feed(self) -> Steps[None]:
        """Writes the request's arrays and files. The worker waits for each."""
        for name, values in self._request.arrays.items():
            if callable(values):
                values = values()
                yield None
            np.save(self._folder / "draft.npy", values)
            (self._folder / "draft.npy").replace(self._folder / f"job-{name}.npy")
            yield None
        if self._request.feed:
            yield from self._request.feed(self._folder)

    def _check_worker(self) -> bool:
        """Returns whether the job has ended, and raises its error if it has failed."""
        channel = self._channel
        was_alive = channel.worker.is_alive  # asked first, so that its last events are read
        self._read_events()
        if self._error:
            raise self._error
        if not (channel.has_ended or was_alive or channel.send_again()):
            raise AddonError(channel.worker.explain_exit(), "process_died")
        return channel.has_ended

    def _read_events(self) -> None:
        for event in self._channel.new_events():
            if event["event"] == "progress":
                self._progress = Step(event["stage"], event["done"] / max(event["total"], 1), waiting=True)
            elif event["event"] == "error":
                self._error = AddonError(worded(event, self._name_option), event["code"])
            elif event["event"] in ("note", "warning"):
                texts = self.warnings if event["event"] == "warning" else self.notes
                text = worded(event, self._name_option)
                if text not in texts:
                    texts.append(text)

    def _read_result(self) -> Steps[Result]:
        yield Step("Finishing", 1.0)
        result = Result(json.loads((self._folder / "result.json").read_bytes()), {})
        for path in list(self._folder.glob("result-*.npy")):
            result.arrays[path.stem.removeprefix("result-")] = np.load(path, _MAPPING, allow_pickle=False)
            yield None
        return result

    def _clean_up(self) -> Steps[None]:
        """Does most of `close` in steps. It gives the worker time to stop, so that it need not be killed."""
        self._channel.withdraw()
        deadline = time.monotonic() + _CANCELLING_SECONDS
        while self._channel.is_busy() and time.monotonic() < deadline:
            yield Step("Stopping", 0.0, waiting=True)
        self._channel.close()
        for path in list(self._folder.iterdir()):  # there may be many renders
            with suppress(OSError):  # a folder, or on Windows an open file
                path.unlink()
            yield None


def _temporary_folder(prefix: str, parent: Path, cleanup: ExitStack) -> Path:
    try:
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    except OSError as error:
        raise AddonError(f"Cannot write to {parent}: {error.strerror}. Choose another place.") from error
    cleanup.callback(_remove, folder)
    return folder


def _remove(folder: Path) -> None:
    """On Windows an environment's python.exe is a launcher, and the worker holds its files a moment longer."""
    deadline = time.monotonic() + _REMOVAL_SECONDS
    shutil.rmtree(folder, ignore_errors=True)
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
        shutil.rmtree(folder, ignore_errors=True)
