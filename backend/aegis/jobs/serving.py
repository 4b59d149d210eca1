"""The life of a worker process: it runs one job after another, and ends when it is idle or its parent is gone."""

import json
import logging
import os
import queue
import shutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, NoReturn

import aegis
from aegis.core import parallel
from aegis.core.errors import AegisError, InputError, Message, explaining_system_errors
from aegis.core.types import Progress
from aegis.jobs.protocol import EVENTS, REQUEST, Cancelled, Request, Result, is_cancelled

IDLE_SECONDS = 600.0

_POLL_SECONDS = 0.2

Run = Callable[[Request, Progress], Result]


def serve(run: Run, idle_seconds: float = IDLE_SECONDS) -> NoReturn:
    """Takes job folders from standard input. An error that AEGIS cannot explain ends the process, with its traceback.

    A job that arrives as the worker ends gets no "started" event, and its parent gives it to a new worker.
    """
    inbox = _Inbox()
    installed = _installation()
    logging.getLogger("aegis").setLevel(logging.INFO)
    # After a fault, only a new process can use the GPU again.
    while folder := inbox.next_job(0 if parallel.GPU_HAS_FAILED.is_set() else idle_seconds):
        if parallel.GPU_HAS_FAILED.is_set() or _installation() != installed:
            break
        _run_job(run, folder)
    sys.stdout.flush()
    os._exit(0)  # an orderly exit could wait for a GPU that has stalled


def _installation() -> object:
    """Changes when the backend is updated. A worker that went on would mix old modules with new ones."""
    with suppress(OSError):
        status = Path(aegis.__file__).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _run_job(run: Run, folder: Path) -> None:
    try:
        stream = (folder / EVENTS).open("a", encoding="utf-8")
    except FileNotFoundError:  # it was withdrawn while it waited
        return
    events = _Events(stream, folder)
    logger = logging.getLogger("aegis")
    logger.addHandler(events)
    try:
        events.send("started")
        with suppress(Cancelled), explaining_system_errors():
            run(Request.read(folder), events.progress).write(folder)
    except AegisError as error:
        events.send("error", code=error.code, is_input=isinstance(error, InputError), **error.message.to_json())
    finally:
        logger.removeHandler(events)
    with stream:
        events.send("ended")


class _Events(logging.Handler):
    """Writes one job's progress and log records as JSON lines."""

    def __init__(self, stream: IO[str], folder: Path) -> None:
        super().__init__(logging.INFO)
        self._stream = stream
        self._folder = folder

    def send(self, event: str, **fields: object) -> None:
        self._stream.write(json.dumps({"event": event, **fields}) + "\n")
        self._stream.flush()

    def progress(self, stage: str, done: int, total: int) -> None:
        """This is also where a cancelled job stops."""
        if is_cancelled(self._folder):
            raise Cancelled
        self.send("progress", stage=stage, done=int(done), total=int(total))

    def emit(self, record: logging.LogRecord) -> None:
        self.send("warning" if record.levelno >= logging.WARNING else "note", **Message.of(record.msg).to_json())


class _Inbox:
    """Reads standard input on a thread. Its end means that the parent has died, and ends this process at once."""

    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[Path] = queue.SimpleQueue()
        self._jobs: list[Path] = []
        self._stagings: list[Path] = []  # for the jobs' outputs
        # Programs that a job starts must not inherit the pipe. On Windows, a pending read of standard input also
        # blocks the loading of some libraries.
        lines = os.fdopen(os.dup(0), "rb")
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        threading.Thread(target=self._read, args=(lines,), name="aegis-inbox", daemon=True).start()

    def next_job(self, idle_seconds: float) -> Path | None:
        """None once the worker is idle. It is not while the parent has yet to fetch a result, and may die first."""
        deadline = time.monotonic() + idle_seconds
        while True:
            with suppress(queue.Empty):
                return self._waiting.get(timeout=_POLL_SECONDS)
            if time.monotonic() > deadline and all(map(is_cancelled, self._jobs)) and not _existing(self._stagings):
                _remove(self._jobs)  # what the parent could not, as when a virus scanner held a file
                return None

    def _read(self, lines: IO[bytes]) -> None:
        try:
            for line in lines:
                self._receive(Path(json.loads(line)))
            kill_children(os.getpid())
        finally:
            _remove([*self._stagings, *self._jobs])
            os._exit(AegisError.exit_status)

    def _receive(self, folder: Path) -> None:
        # Only a job's folder is ever removed, whatever a line names.
        with suppress(OSError):
            staging = json.loads((folder / REQUEST).read_bytes()).get("staging")
            self._jobs = [*_existing(self._jobs), folder]
            if staging:
                self._stagings = [*_existing(self._stagings), Path(staging)]
        self._waiting.put(folder)


def _existing(folders: list[Path]) -> list[Path]:
    return [folder for folder in folders if folder.exists()]


def _remove(folders: list[Path]) -> None:
    """They may hold the original colours. Each is renamed first, since a running job may still write into it."""
    for folder in _existing(folders):
        with suppress(OSError):  # Windows renames no folder that has an open file
            shutil.rmtree(folder.rename(folder.with_name(f"{folder.name}-abandoned")))
        shutil.rmtree(folder, ignore_errors=True)


def kill_children(pid: int) -> None:
    """gsplat's compilers would go on for minutes."""
    import psutil  # which a worker needs only at its end

    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
