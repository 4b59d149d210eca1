"""Runs the job in a folder, for as long as the process that asked for it lives."""

import logging
import os
import shutil
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from aegis.common import Progress
from aegis.errors import AegisError, InputError
from aegis.worker import import_jobs
from aegis.worker.protocol import Events, Request, Result, read_request, write_result
from aegis.worker.wording import in_panel_words

_PARENT_POLL_SECONDS = 0.5


def main(arguments: list[str]) -> int:
    if len(arguments) != 1:
        print("usage: python -m aegis.worker JOB_DIR", file=sys.stderr)
        return InputError.exit_status
    events = Events()
    log = logging.getLogger("aegis")
    log.setLevel(logging.INFO)
    log.addHandler(events)
    folder = Path(arguments[0])

    def watch(parent: int) -> None:
        threading.Thread(target=_exit_with_parent, args=(parent, folder), daemon=True).start()

    try:
        request = read_request(folder, watch)
        write_result(request.folder, _run(request, events.progress))
    except AegisError as error:
        events.send("error", text=in_panel_words(str(error)))
        return error.exit_status
    except OSError as error:
        events.send("error", text=f"The backend cannot read or write a file: {error}.")
        return AegisError.exit_status
    except MemoryError:
        events.send("error", text="The backend ran out of memory. Close other programs and try again.")
        return AegisError.exit_status
    return 0


def _run(request: Request, progress: Progress) -> Result:
    if request.kind in import_jobs.JOBS:
        progress("Reading", 0, 1)
        return import_jobs.JOBS[request.kind](request)
    progress("Loading the backend", 0, 1)
    from aegis.worker import avatar_jobs  # loads torch, which importing does without

    if request.kind not in avatar_jobs.JOBS:
        raise InputError(f"This backend has no job {request.kind!r}. Install it from the add-on's release.")
    return avatar_jobs.JOBS[request.kind](request, progress)


def _exit_with_parent(parent: int, folder: Path) -> None:
    time.sleep(_PARENT_POLL_SECONDS)
    while _is_alive(parent):
        time.sleep(_PARENT_POLL_SECONDS)
    # The folder holds the original colours, and nobody else is left to remove it.
    shutil.rmtree(folder, ignore_errors=True)
    _kill_children()
    os._exit(AegisError.exit_status)


def _kill_children() -> None:
    """The compilers of gsplat's kernels would go on for minutes."""
    import psutil

    with suppress(psutil.Error):
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def _is_alive(parent: int) -> bool:
    import psutil  # an import is over before this is needed

    try:
        return psutil.Process(parent).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return os.name == "posix" and os.getppid() == parent  # a sandbox without /proc hides every process
