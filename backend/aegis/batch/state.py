"""The output folder, and the results in it that a later run can reuse."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from aegis.batch.job import REPORTS, Job, Outcome, report_path
from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError
from aegis.files.access import file_hash, remove_files, write_atomically

STATE_FOLDER = ".aegis-batch"


@dataclass(frozen=True)
class Record:
    """The stored result of one avatar."""

    version: Literal[1]
    name: str
    fingerprint: str
    outcome: Outcome
    # Releases before 0.4.0 stored neither.
    judging: str = ""
    marked_waiver: bool | None = None  # whether the mask was made with the least alike allowed
    earlier_pass: tuple[str, ...] = ()  # the files of one that a mask without a pass has not replaced

    @property
    def own_files(self) -> set[str]:
        return {*self.outcome.files, *self.earlier_pass}

    def holds_for(self, job: Job) -> bool:
        """Whether its verdict stands. Otherwise its mask must be verified again."""
        return self.judging == job.judging and not self.outcome.is_outdated_pass


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._state = path / STATE_FOLDER
        self._work = self._state / "work"

    def _record_path(self, name: str) -> Path:
        name_hash = hashlib.sha256(name.encode(errors="replace")).hexdigest()
        return self._state / "results" / f"{name_hash[:16]}.json"

    def holds_foreign(self, name: str) -> bool:
        """Whether a file or folder of this name exists that no batch wrote."""
        if not (self.path / name).exists():
            return False
        record = self._record(name)
        if record is None:
            return not self._record_path(name).exists()
        return not any(Path(path).parts[0] == name for path in record.own_files)

    def source_of(self, entry: str) -> str:
        """The name of the avatar that an entry of the folder was made from."""
        name = entry.replace(".unprotected", "", 1)
        record = self._record(name)
        return name if record and record.outcome.output == entry else entry

    def _record(self, name: str) -> Record | None:
        with suppress(OSError, ValidationError):  # a result that cannot be read is made again
            return TypeAdapter(Record).validate_json(self._record_path(name).read_bytes())
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other runs out. The system releases the lock when its holder dies."""
        lock = FileLock(self._state / "lock")
        try:
            self._state.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            raise AegisError(
                Code.BATCH_RUNNING, f"Another batch is writing to {self.path}.", "Wait for it, or stop it."
            ) from None
        except OSError as error:
            raise InputError(Code.CANNOT_WRITE, f"Cannot write in {self.path}: {error.strerror}.") from error
        try:
            shutil.rmtree(self._work, ignore_errors=True)
            yield
        finally:
            shutil.rmtree(self._work, ignore_errors=True)
            lock.release()

    def reusable_record(self, job: Job) -> Record | None:
        """The record of an earlier run of the same job, if its files are unchanged."""
        record = self.intact_record(job.avatar.name)
        if record is None or record.fingerprint != job.fingerprint:
            return None
        if record.marked_waiver not in (None, job.settings.waives_least_alike):
            return None
        if job.report and report_path(record.name) not in record.outcome.files:
            return None
        return record

    def intact_record(self, name: str) -> Record | None:
        """What a batch wrote under this name, if its files are unchanged."""
        record = self._record(name)
        files = record.outcome.files if record else {}
        return record if files and all(self._holds(path, sha256) for path, sha256 in files.items()) else None

    def _holds(self, path: str, sha256: str) -> bool:
        with suppress(OSError):
            return file_hash(self.path / path) == sha256
        return False

    def write_job(self, job: Job) -> Path:
        """Writes a job where any worker of a cluster can read it."""
        job_file = self._work / uuid.uuid4().hex[:8] / "job.json"
        write_atomically({job_file: json.dumps(job.to_json()).encode()})
        return job_file

    def publish(self, job: Job, outcome: Outcome, source: Path) -> None:
        """Moves a job's verified files into place, and removes those of its earlier runs that they outdate."""
        name = job.avatar.name
        earlier = self._record(name)
        if earlier or not self._record_path(name).exists():
            self._refuse_replacing(outcome, earlier.own_files if earlier else set())
        kept = _earlier_pass(earlier) if earlier and outcome.status != "protected" else ()
        if job.earlier_mask and job.earlier_mask.name == name:  # it is the one that has just lost its pass
            kept = ()
        files = earlier.outcome.files if earlier else {}
        # One that was edited is the user's.
        outdated = {path for path, sha256 in files.items() if path not in kept and self._holds(path, sha256)}
        # The record comes first, so that a kill cannot leave a file that no batch seems to have written. A record
        # without its files does no harm, since it counts only while their hashes match.
        marked_waiver = None if job.is_older_mask else job.settings.waives_least_alike
        record = Record(1, name, job.fingerprint, outcome, job.judging, marked_waiver, kept)
        try:
            remove_files(self.path, outdated - outcome.files.keys())
            write_atomically({self._record_path(name): TypeAdapter(Record).dump_json(record, indent=2)})
            for path in outcome.files:
                (self.path / path).parent.mkdir(parents=True, exist_ok=True)
                (source / path).replace(self.path / path)
        except OSError as error:
            raise AegisError(
                Code.CANNOT_WRITE, f"Cannot move the masked {name} into {self.path}: {error.strerror}."
            ) from error

    def _refuse_replacing(self, outcome: Outcome, own_files: set[str]) -> None:
        for path, sha256 in outcome.files.items():
            if path not in own_files and (self.path / path).exists() and not self._holds(path, sha256):
                cause = f"{self.path / path} was not written for this avatar, and would be replaced."
                raise InputError(Code.WOULD_OVERWRITE, cause, "Move it, and run the batch again.")


def _earlier_pass(record: Record) -> tuple[str, ...]:
    """The files that have the avatar's own name, if they have passed."""
    if record.outcome.status != "protected":
        return record.earlier_pass
    return tuple(path for path in record.outcome.files if Path(path).parts[0] != REPORTS)
