"""Runs a job in a process of its own, so that a crash costs one avatar and the GPU's memory is freed after each."""

import json
import platform
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from aegis.batch.job import Outcome
from aegis.core.errors import AegisError, Message
from aegis.core.settings import as_flag
from aegis.core.types import Progress, no_progress
from aegis.jobs.one_job import run_process
from aegis.jobs.protocol import Request

COMMAND = (sys.executable, "-P", "-X", "utf8", "-m", "aegis.batch")


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome
    folder: str = ""  # the name of its process's folder, beside the job's file


# Takes the jobs' files, and yields each with its attempt as it ends.
Executor = Callable[[Sequence[Path]], Iterator[tuple[Path, Attempt]]]


def run_here(progress: Progress, job_files: Sequence[Path]) -> Iterator[tuple[Path, Attempt]]:
    for job_file in job_files:
        yield job_file, run_isolated(job_file, progress)


def run_isolated(job_file: Path, progress: Progress = no_progress) -> Attempt:
    # A worker that was taken for dead may still be at this job, so no two attempts share a folder.
    folder, started = job_file.with_name(uuid.uuid4().hex[:8]), time.monotonic()
    try:
        folder.mkdir()
        request = Request(folder, "batch", **json.loads(job_file.read_bytes()))
    except OSError as error:
        reason = f"{platform.node()} cannot write in {folder.parent}: {error.strerror}."
        return Attempt(Outcome("failed", f"{reason} Workers need the batch's folders under the same paths."))
    warnings: list[Message] = []
    try:
        outcome = Outcome(**run_process(COMMAND, request, progress, warnings.append))
    except AegisError as error:
        outcome = Outcome.of_error(error)
    texts = tuple(dict.fromkeys([*(warning.worded(as_flag) for warning in warnings), *outcome.warnings]))
    return Attempt(replace(outcome, warnings=texts, seconds=time.monotonic() - started), folder.name)
