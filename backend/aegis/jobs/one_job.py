"""Runs one job in a worker process of its own, as a batch does for each avatar."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError, Message
from aegis.core.types import Progress
from aegis.jobs.protocol import EVENTS, RESULT, Request, is_cancelled
from aegis.jobs.serving import kill_children

_POLL_SECONDS = 0.02


def run_process(
    command: Sequence[str], request: Request, progress: Progress, warn: Callable[[Message], object]
) -> dict[str, Any]:
    """Returns the result's info, or raises the job's error. Removing job.json cancels it, also from another machine."""
    request.write()
    (request.folder / EVENTS).touch()
    variables = os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace"}
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log,
        subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=log, stderr=log, env=variables) as process,
    ):
        try:
            has_ended = _follow(process, request.folder, progress, warn)
            status = process.poll()
        finally:
            kill_children(process.pid)
            process.kill()
            process.wait()
        log.seek(0)
        last_line = log.read().strip().rpartition("\n")[2]
    if is_cancelled(request.folder):
        shutil.rmtree(request.folder, ignore_errors=True)
        raise AegisError(Code.CANCELLED, "It was cancelled.")
    if has_ended:
        return json.loads((request.folder / RESULT).read_bytes())
    if status and status < 0:
        raise AegisError(Code.PROCESS_DIED, f"Its process was killed (signal {-status}), perhaps for lack of memory.")
    raise AegisError(Code.PROCESS_DIED, f"Its process stopped with exit status {status}. {last_line}".strip())


def _follow(
    process: "subprocess.Popen[bytes]", folder: Path, progress: Progress, warn: Callable[[Message], object]
) -> bool:
    """Hands the job over and passes on its events. Returns whether it has ended, as against died or been cancelled."""
    assert process.stdin
    with suppress(OSError):  # it has died already
        process.stdin.write(json.dumps(str(folder)).encode() + b"\n")
    for event in _events(process, folder):
        match event:
            case {"event": "progress", "stage": stage, "done": done, "total": total}:
                progress(stage, done, total)
            case {"event": "warning", "cause": cause, "fix": fix}:
                warn(Message.from_json(cause, fix))
            case {"event": "error", "code": code, "is_input": is_input, "cause": cause, "fix": fix}:
                raise (InputError if is_input else AegisError)(Code(code), cause, *Message.from_json(cause, fix).fix)
            case {"event": "ended"}:
                return True
    return False


def _events(process: "subprocess.Popen[bytes]", folder: Path) -> Iterator[dict[str, Any]]:
    unfinished_line = b""
    with (folder / EVENTS).open("rb") as stream:
        while not is_cancelled(folder):
            has_died = process.poll() is not None
            *lines, unfinished_line = (unfinished_line + stream.read()).split(b"\n")
            yield from map(json.loads, lines)
            if has_died:
                return
            time.sleep(_POLL_SECONDS)
