"""Runs other programs in steps, kills them, and locks files against them."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..errors import AddonError
from .steps import Step, Steps

NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)


@dataclass(frozen=True)
class Stage:
    """A part of the progress bar."""

    name: str
    start: float
    end: float


@dataclass(frozen=True)
class Ended:
    status: int
    output: str


@dataclass(frozen=True)
class Runner:
    log: Path  # programs write to a file, so reading never blocks
    variables: Mapping[str, str]
    lock: IO[bytes] | None = None

    def run(self, stage: Stage, command: Sequence[str | Path]) -> Steps[Ended]:
        with self.log.open("ab", buffering=0) as log, self.log.open("rb") as reader:
            log.write(f"\n> {subprocess.list2cmdline(command)}\n".encode(errors="replace"))
            reader.seek(0, os.SEEK_END)
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env={name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
                | dict(self.variables),
                creationflags=NO_WINDOW,
                start_new_session=True,
                # A program that outlives a crashed Blender keeps the next installation out until it ends.
                pass_fds=[self.lock.fileno()] if self.lock and sys.platform != "win32" else [],
            )
            try:
                output = b""
                while process.poll() is None:
                    output += reader.read()
                    yield pip_progress(stage, output.decode(errors="replace"))
                return Ended(process.returncode, (output + reader.read()).decode(errors="replace"))
            finally:
                kill_with_children(process)
                process.wait()


def pip_progress(stage: Stage, output: str) -> Step:
    """How far a stage is, from what pip has printed. Other programs stay at their stage's start."""
    words, part = stage.name, 0.0
    if "Installing collected packages" in output:
        words, part = f"{stage.name}: unpacking", 0.7
    elif collected := re.findall(r"^Collecting ([\w.-]+)", output, re.MULTILINE):
        downloads = re.findall(r"^Progress (\d+) of (\d+)\s", output, re.MULTILINE)
        done, total = map(int, downloads[-1]) if downloads else (0, 0)
        if done < total:
            words = f"{stage.name}: {done / 1e6:,.0f} of {total / 1e6:,.0f} MB"
        # With many packages their number is not known beforehand, so this only nears its end.
        alone = len(collected) == 1 and collected[0] == "torch"
        part = 0.7 * (done / max(total, 1) if alone else len(collected) / (len(collected) + 20))
    return Step(words, stage.start + part * (stage.end - stage.start), waiting=True)


def kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    """Kills a process that was started with `start_new_session`, and all that it started."""
    if process.poll() is None:
        if sys.platform == "win32":
            command = ["taskkill", "/T", "/F", "/PID", str(process.pid)]
            subprocess.run(command, capture_output=True, creationflags=NO_WINDOW)
        kill_group(process)
        process.kill()


def kill_group(process: "subprocess.Popen[bytes]") -> None:
    """Kills what such a process has started, even after its own end. Windows has no such groups."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for one that has just ended
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def locked(path: Path, refusal: str) -> Generator[IO[bytes], None, None]:
    """Holds a file lock, or raises `refusal`. The system releases it when its holder dies."""
    with path.open("ab") as file:
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError) as error:
            raise AddonError(refusal) from error
        yield file
