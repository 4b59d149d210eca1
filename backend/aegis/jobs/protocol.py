"""The files through which a parent and a worker process talk. Blender and batches both use them.

The parent makes a folder with job.json, and writes the folder's path to the worker's standard input, as a line of JSON.
Arrays and other files may follow while the job runs. The worker appends events to events.jsonl, writes result.json and
the result's arrays, and sends "ended". The parent cancels a job by removing its job.json, and removes the folder.

serving.py is the worker's end. The parent's ends are one_job.py, and the add-on's client/job.py.
"""

import json
import logging
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from aegis import __version__
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Message
from aegis.core.settings import CommonSettings
from aegis.core.sizes import FULL_SIZES, Sizes
from aegis.core.types import Array
from aegis.files.access import parsing

VERSION = 6
REQUEST, EVENTS, RESULT = "job.json", "events.jsonl", "result.json"

_POLL_SECONDS = 0.005
_SAME_RELEASE = "Install both from the same release."

_Settings = TypeVar("_Settings", bound=CommonSettings)

log = logging.getLogger(__name__)


class Cancelled(BaseException):
    """The parent has withdrawn the job. As with KeyboardInterrupt, no handler of errors catches it."""


@dataclass(frozen=True)
class Request:
    folder: Path
    kind: str
    settings: dict[str, Any]  # options of settings.py
    options: dict[str, Any]  # particular to this kind of job
    arrays: dict[str, Array] = field(default_factory=dict)
    staging: Path | None = None  # the parent's folder for outputs that it will move into place
    offline: bool = False
    sizes: Sizes = FULL_SIZES

    @classmethod
    def read(cls, folder: Path) -> "Request":
        """Waits for the arrays too."""
        with parsing(folder, "a job folder"):
            job = json.loads((folder / REQUEST).read_bytes())
            _check_versions(job)
            staging = Path(job["staging"]) if job.get("staging") else None
            offline = job.get("offline", False)
            request = cls(folder, job["kind"], job["settings"], job["options"], staging=staging, offline=offline)
            paths = {name: request.wait_for(f"job-{name}.npy") for name in job.get("arrays", ())}
            return replace(request, arrays={name: np.load(path, allow_pickle=False) for name, path in paths.items()})

    def write(self) -> None:
        """For a job without arrays."""
        job = {"version": VERSION, "kind": self.kind, "settings": self.settings, "options": self.options}
        (self.folder / REQUEST).write_text(json.dumps(job), encoding="utf-8")

    def settings_as(self, kind: type[_Settings]) -> _Settings:
        if unknown := self.settings.keys() - {"earlier_judges", *(spec.name for spec in kind.specs())}:
            cause = f"This backend has no option {min(unknown)!r}, which the job sets."
            raise InputError(Code.WRONG_VERSION, cause, _SAME_RELEASE)
        return kind(**self.settings, offline=self.offline, sizes=self.sizes)

    def wait_for(self, name: str | Path) -> Path:
        """A file in the job's folder. Blender adds them a few at a time, so that its window stays responsive."""
        while not (self.folder / name).exists():
            if is_cancelled(self.folder):
                raise Cancelled
            time.sleep(_POLL_SECONDS)
        return self.folder / name


@dataclass(frozen=True)
class Result:
    info: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        # A file each, so that Blender can read them between events, and without an archive's checksums.
        for name, values in self.arrays.items():
            np.save(folder / f"result-{name}.npy", values)
        (folder / RESULT).write_text(json.dumps(self.info), encoding="utf-8")


def is_cancelled(folder: Path) -> bool:
    return not (folder / REQUEST).exists()


def _check_versions(job: dict[str, Any]) -> None:
    if job["version"] != VERSION:
        cause = (
            f"The add-on speaks version {job['version']} of the job protocol, and the backend ({__version__}) "
            f"version {VERSION}."
        )
        raise InputError(Code.WRONG_VERSION, cause, _SAME_RELEASE)
    if job.get("addon", __version__) != __version__:
        log.warning(Message(f"The add-on is version {job['addon']}, and its backend {__version__}.", _SAME_RELEASE))
