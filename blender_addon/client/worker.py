"""The backend's worker process, which stays alive between jobs. aegis/jobs/serving.py is the other end.

It takes job folders on its standard input. When that closes, as it does if Blender crashes, it removes them and ends.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, ClassVar

from ..errors import AddonError
from .backend import HOW_TO_INSTALL
from .commands import NO_WINDOW, kill_group, kill_with_children


class Worker:
    _current: ClassVar["Worker | None"] = None

    def __init__(self, python: Path) -> None:
        self._python = python
        self._surroundings = _surroundings(python)
        self._jobs: list[Path] = []  # the folders that it has been sent and may still work on, in order
        self.job_count = 0
        # A file without a name, so that nothing of it can stay on disk.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed with this object)
        self._log_start = 0  # of the latest job's output
        # The environment is never activated, and torch seeks its ninja on the path.
        path = os.pathsep.join([str(python.parent), *os.get_exec_path()])
        try:
            # -E and -P keep Blender's Python paths and the working folder out of the backend's imports.
            self.process = subprocess.Popen(
                [python, "-E", "-P", "-X", "utf8", "-m", "aegis.jobs.worker"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                env=os.environ | {"PATH": path},
                creationflags=NO_WINDOW,
                start_new_session=True,  # it may be a wrapper script, or start a compiler
            )
        except OSError as error:
            self._log.close()
            raise AddonError(f"Cannot start the backend with {python}: {error.strerror or error}.") from error
        threading.Thread(target=_clear_up_after, args=(self.process,), name="aegis-worker", daemon=True).start()
        weakref.finalize(self, _release, self.process, self._log)  # also when Python exits

    @classmethod
    def for_python(cls, python: Path) -> "Worker":
        """The running worker, if a new one would be just like it, or else a new one."""
        worker = cls._current
        if worker is None or not worker.is_alive or worker._surroundings != _surroundings(python):
            cls.end_current()
            worker = cls._current = cls(python)
        return worker

    @classmethod
    def end_current(cls) -> None:
        """With it goes all that it remembers of any avatar. The next job starts another."""
        if cls._current:
            cls._current.kill()
        cls._current = None

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    def send(self, folder: Path) -> None:
        if self.job_count and not self._jobs:
            self._log_start = os.fstat(self._log.fileno()).st_size
        self._jobs.append(folder)
        self.job_count += 1
        assert self.process.stdin
        with suppress(OSError):  # it has just ended, which the job will notice
            self.process.stdin.write(json.dumps(str(folder)).encode() + b"\n")

    def is_next(self, folder: Path) -> bool:
        """Whether no other job is ahead of this one."""
        return self._jobs[:1] == [folder]

    def drop(self, folder: Path) -> None:
        """Notes that a job has ended or is withdrawn."""
        self._jobs = [other for other in self._jobs if other != folder]

    def kill(self) -> None:
        _kill(self.process)

    def explain_exit(self) -> str:
        """Why it has ended in the middle of a job."""
        self._log.seek(self._log_start)
        log = self._log.read().decode(errors="replace").strip()
        if "No module named 'aegis" in log or "Unknown option: -P" in log:
            return (
                f"{self._python} is not a Python 3.11 or later with the AEGIS backend of this release. {HOW_TO_INSTALL}"
            )
        status = self.process.returncode
        if status < 0:
            return f"The backend was killed (signal {-status}), perhaps for lack of memory. Nothing was changed."
        print(log, file=sys.stderr)  # which escapes what its encoding lacks
        last_words = f" Its last output: {log.splitlines()[-1]}" if log else ""
        return f"The backend stopped unexpectedly (exit status {status}). Nothing was changed.{last_words}"


def _surroundings(python: Path) -> object:
    """What a process takes from its parent as it starts."""
    folder = None
    with suppress(OSError):  # it may have been deleted
        folder = Path.cwd()
    return python, dict(os.environ), folder


def _clear_up_after(process: "subprocess.Popen[bytes]") -> None:
    """A worker that ends by itself, when idle or by a crash, leaves neither a zombie nor a program that it started."""
    process.wait()
    kill_group(process)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    kill_with_children(process)
    process.wait()
    assert process.stdin
    process.stdin.close()


def _release(process: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
    _kill(process)
    log.close()
