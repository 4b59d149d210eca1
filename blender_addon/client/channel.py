"""Hands a job's folder to a worker, and reads the events that the worker writes there."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from .worker import Worker


class Channel:
    def __init__(self, python: Path, folder: Path) -> None:
        self.has_started = False
        self.has_ended = False
        self._python = python
        self._folder = folder
        self._unfinished_line = b""
        (folder / "events.jsonl").touch()
        self._send()
        self._events = (folder / "events.jsonl").open("rb")

    def _send(self) -> None:
        self.worker = Worker.for_python(self._python)
        self._is_first_job = self.worker.job_count == 0
        self.worker.send(self._folder)

    def send_again(self) -> bool:
        """A worker that has ended before this job's turn, as an idle one does, is replaced. Returns whether it was."""
        if self.has_started or self._is_first_job:
            return False
        self._send()
        return True

    def new_events(self) -> list[dict[str, Any]]:
        if self._events.closed:
            return []
        *lines, self._unfinished_line = (self._unfinished_line + self._events.read()).split(b"\n")
        events = [json.loads(line) for line in lines]
        kinds = {event["event"] for event in events}
        self.has_started |= "started" in kinds
        self.has_ended |= "ended" in kinds
        return events

    def withdraw(self) -> None:
        """A worker stops at its next report of progress, and never starts a job that is still waiting."""
        with suppress(OSError):  # Windows refuses while the worker reads it; `close` then kills that
            (self._folder / "job.json").unlink()

    def is_busy(self) -> bool:
        """Whether the worker may still be at this job."""
        self.new_events()
        return not self.has_ended and self.worker.is_alive and (self.has_started or self.worker.is_next(self._folder))

    def close(self) -> None:
        if not self._events.closed:
            self.withdraw()
            if self.is_busy():
                self.worker.kill()
            self.worker.drop(self._folder)
            self._events.close()
