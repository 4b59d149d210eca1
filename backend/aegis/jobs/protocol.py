"""The protocol of a job that runs in a process of its own. Blender's worker and batches both use it.

The parent makes a folder with job.json, and starts the process with that folder as its argument. The process prints
events as JSON lines, and writes result.json. The add-on's client/job.py is the parent's end in Blender.
"""

import gc
import io
import json
import logging
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from aegis import __version__
from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError, Message, explaining_system_errors
from aegis.core.options import Options
from aegis.core.types import Array, Progress
from aegis.files.access import parsing

VERSION = 5

_REQUEST, _RESULT, _LOG = "job.json", "result.json", "log.txt"
_FILE_POLL_SECONDS, _PARENT_POLL_SECONDS = 0.02, 0.5
_SAME_RELEASE = "Install both from the same release."

_Settings = TypeVar("_Settings", bound=Options)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    folder: Path
    kind: str
    settings: dict[str, Any]  # options of settings.py
    options: dict[str, Any]  # particular to this kind of job
    arrays: dict[str, Array] = field(default_factory=dict)
    staging: Path | None = None  # the parent's folder for outputs that it will move into place

    def settings_as(self, kind: type[_Settings]) -> _Settings:
        if unknown := self.settings.keys() - {spec.name for spec in kind.specs()}:
            raise InputError(
                Code.WRONG_VERSION, f"This backend has no option {min(unknown)!r}, which the job sets.", _SAME_RELEASE
            )
        return kind(**self.settings)


@dataclass(frozen=True)
class Result:
    info: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)


def serve(run: Callable[[Request, Progress], Result]) -> NoReturn:
    """The whole life of a job's process. `run` should import slow libraries itself, so that the parent is watched."""
    gc.set_threshold(50_000)  # or it goes through the libraries' objects again and again as they load
    events = _Events()
    logger = logging.getLogger("aegis")
    logger.setLevel(logging.INFO)
    logger.addHandler(events)
    status = 0
    try:
        with explaining_system_errors():
            if len(sys.argv) != 2:
                raise InputError(Code.WRONG_VERSION, "This program takes one argument: a job's folder.")
            request = _read_request(Path(sys.argv[1]))
            _write_result(request.folder, run(request, events.progress))
    except AegisError as error:
        # An add-on of an earlier protocol reads only `text`.
        events.send("error", code=error.code, text=str(error), **error.message.to_json())
        status = error.exit_status
    sys.stderr.flush()
    os._exit(status)  # the parent is waiting, and unloading the libraries takes up to a second


def run_process(
    command: Sequence[str], request: Request, progress: Progress, warn: Callable[[Message], object]
) -> dict[str, Any]:
    """The parent's end, for a job without arrays. Returns the result's info, or raises the job's error."""
    job = {"version": VERSION, "parent": os.getpid(), "kind": request.kind}
    job |= {"settings": request.settings, "options": request.options}
    (request.folder / _REQUEST).write_text(json.dumps(job), encoding="utf-8")
    failure = None
    with (
        (request.folder / _LOG).open("w+", encoding="utf-8", errors="replace") as output,
        subprocess.Popen(
            [*command, request.folder], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=output
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                match _parse_event(line):
                    case {"event": "progress", "stage": stage, "done": done, "total": total}:
                        progress(stage, done, total)
                    case {"event": "warning", "cause": cause, "fix": fix}:
                        warn(Message.from_json(cause, fix))
                    case {"event": "error", "code": code, "cause": cause, "fix": fix}:
                        failure = Message.from_json(cause, fix)
        except BaseException:
            process.kill()
            raise
        status = process.wait()
        output.seek(0)
        last_line = output.read().strip().rpartition("\n")[2]
    if failure:
        raise (InputError if status == InputError.exit_status else AegisError)(Code(code), failure.cause, *failure.fix)
    if status < 0:
        raise AegisError(Code.PROCESS_DIED, f"Its process was killed (signal {-status}), perhaps for lack of memory.")
    if status or not (request.folder / _RESULT).exists():
        raise AegisError(Code.PROCESS_DIED, f"Its process stopped with exit status {status}. {last_line}".strip())
    return json.loads((request.folder / _RESULT).read_bytes())


def wait_for_file(path: Path) -> Path:
    """Blender adds its files a few at a time, and ends this process if it cannot."""
    while not path.exists():
        time.sleep(_FILE_POLL_SECONDS)
    return path


def _parse_event(line: bytes) -> object:
    try:
        return json.loads(line)
    except ValueError:  # a wrapper script or a sitecustomize may print too
        return None


def _read_request(folder: Path) -> Request:
    with parsing(folder, "a job folder"):
        job = json.loads((folder / _REQUEST).read_text(encoding="utf-8"))
        if job["version"] != VERSION:
            raise InputError(
                Code.WRONG_VERSION,
                f"The add-on speaks version {job['version']} of the job protocol, and the backend ({__version__}) "
                f"version {VERSION}.",
                _SAME_RELEASE,
            )
        if job.get("addon", __version__) != __version__:
            log.warning(Message(f"The add-on is version {job['addon']}, and its backend {__version__}.", _SAME_RELEASE))
        staging = Path(job["staging"]) if job.get("staging") else None
        threading.Thread(target=_exit_when_abandoned, args=(job["parent"], folder, staging), daemon=True).start()
        names = job.get("arrays", ())
        arrays = {name: np.load(wait_for_file(folder / f"job-{name}.npy"), allow_pickle=False) for name in names}
        return Request(folder, job["kind"], job["settings"], job["options"], arrays, staging)


def _write_result(folder: Path, result: Result) -> None:
    # A file each, so that Blender can read them between events, and without an archive's checksums.
    for name, values in result.arrays.items():
        np.save(folder / f"result-{name}.npy", values)
    (folder / _RESULT).write_text(json.dumps(result.info), encoding="utf-8")


class _Events(logging.Handler):
    """Takes over standard output for JSON lines. Whatever libraries print goes to standard error instead."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._stream = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        # Both now go to the log, which the parent reads as UTF-8.
        for stream in (sys.stdout, sys.stderr):
            cast(io.TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="backslashreplace")

    def send(self, event: str, **fields: object) -> None:
        print(json.dumps({"event": event, **fields}), file=self._stream, flush=True)

    def progress(self, stage: str, done: int, total: int) -> None:
        self.send("progress", stage=stage, done=int(done), total=int(total))

    def emit(self, record: logging.LogRecord) -> None:
        self.send("warning" if record.levelno >= logging.WARNING else "note", **Message.of(record.msg).to_json())


def _exit_when_abandoned(parent: int, folder: Path, staging: Path | None) -> None:
    """Ends this process once its parent dies or its job.json is removed, which also reaches another machine."""
    time.sleep(_PARENT_POLL_SECONDS)
    import psutil  # a short job is over before this is needed

    def parent_is_alive() -> bool:
        try:
            return psutil.Process(parent).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return os.name == "posix" and os.getppid() == parent  # a sandbox without /proc hides every process

    try:
        while parent_is_alive() and (folder / _REQUEST).exists():
            time.sleep(_PARENT_POLL_SECONDS)
        # The folder may hold the original colours, and nobody else is left to remove it.
        for each in filter(None, (staging, folder)):
            shutil.rmtree(each, ignore_errors=True)
        for child in psutil.Process().children(recursive=True):  # gsplat's compilers would go on for minutes
            with suppress(psutil.Error):
                child.kill()
    finally:
        os._exit(AegisError.exit_status)
