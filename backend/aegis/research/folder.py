"""A study's folder. Any number of processes may fill it, and stop at any time."""

import io
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import BaseFileLock, FileLock
from PIL import Image
from pydantic import BaseModel

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import check_output, parsing, write_atomically
from aegis.research.measures import Score
from aegis.research.trials import Trial

_VERSION = 1


class Result(BaseModel):
    version: Literal[1] = 1
    device: str | None = None  # that found the change
    norm: float | None = None  # the change's L2 norm
    scores: list[Score]


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path, self._protocol, self._thresholds = path, path / "study.json", path / "thresholds.json"
        check_output(self._protocol, ())

    def check_usable(self) -> None:
        """Refuses a folder that is neither new nor a study's, since tables are overwritten without asking."""
        if any(not path.name.startswith(".") for path in self.path.glob("*")) and not self._protocol.exists():
            raise InputError(
                Code.WOULD_OVERWRITE, f"{self.path} holds other files and no study.", "Choose a new folder."
            )

    def lock(self, *names: str) -> BaseFileLock:
        """A lock between processes, which the system releases when its holder dies."""
        path = self.path.joinpath(".locks", *names[:-1], f"{names[-1]}.lock")
        with parsing(self.path, "a folder to write in"):
            path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path)

    def protocol(self) -> dict[str, Any]:
        if not self._thresholds.exists():
            raise InputError(Code.EMPTY, f"{self.path} holds no study yet.", "Name the avatars to run it on.")
        return _read(self._protocol) | _read(self._thresholds)

    def begin(self, protocol: Mapping[str, object], thresholds: Mapping[str, float | None]) -> None:
        """Stores the study's settings, or refuses other ones. Thresholds may change, as results hold similarities."""
        if differing := self._store_or_compare(self._protocol, protocol):
            raise InputError(
                Code.WOULD_OVERWRITE,
                f"{self.path} holds a study with other settings ({differing}), and one table cannot mix them.",
                "Use the settings in its study.json, or a new folder.",
            )
        write_atomically({self._thresholds: _encode({"thresholds": thresholds})})

    def add_avatar(self, avatar: str, identity: Mapping[str, object], studies: list[str]) -> None:
        folder = self.path / "results" / avatar
        if differing := self._store_or_compare(folder / "avatar.json", identity):
            raise InputError(
                Code.WOULD_OVERWRITE,
                f"{self.path} holds an avatar {avatar!r} with other {differing}.",
                "Rename this one.",
            )
        write_atomically({folder / f"{study}.asked": b"" for study in studies})

    def _store_or_compare(self, path: Path, entries: Mapping[str, object]) -> str:
        """Stores the entries if the file is new. Returns the names of those that differ from the stored ones."""
        with self.lock("study"):
            if not path.exists():
                write_atomically({path: _encode(entries)})
        stored = _read(path)
        return ", ".join(name for name, value in entries.items() if stored.get(name) != value)

    def avatars(self, study: str) -> list[str]:
        """The avatars that any process has run this study on."""
        return sorted(path.parent.name for path in self.path.glob(f"results/*/{study}.asked"))

    def result_path(self, avatar: str, trial: Trial) -> Path:
        return self.path / "results" / avatar / f"{trial.key}.json"

    def picture_path(self, avatar: str, trial: Trial) -> Path:
        return self.path / "results" / avatar / f"{trial.key}.jpg"

    def result(self, avatar: str, trial: Trial) -> Result | None:
        if not (path := self.result_path(avatar, trial)).exists():
            return None
        with parsing(path, "a result of this version of AEGIS"):
            return Result.model_validate_json(path.read_bytes())

    def save(self, avatar: str, trial: Trial, result: Result, picture: Array) -> None:
        buffer = io.BytesIO()
        Image.fromarray(picture).save(buffer, format="JPEG", quality=88, subsampling=0)
        # The result goes last, since it marks the trial as done.
        write_atomically({self.picture_path(avatar, trial): buffer.getvalue()})
        write_atomically({self.result_path(avatar, trial): result.model_dump_json().encode()})

    def change(self, avatar: str, trial: Trial, find: Callable[[], tuple[Array, str]]) -> tuple[Array, str]:
        """A trial's change and the device that found it. `find` runs only if none is stored."""
        path = self.path / "changes" / avatar / f"{trial.change_key}.npz"
        with self.lock(avatar, f"change_{trial.change_key}"):
            if not path.exists():
                (change, device), buffer = find(), io.BytesIO()
                np.savez_compressed(buffer, change=change, device=device)
                write_atomically({path: buffer.getvalue()})
        with parsing(path, "a stored change"), np.load(path) as stored:
            return stored["change"], str(stored["device"])


def _encode(entries: Mapping[str, object]) -> bytes:
    return json.dumps({"version": _VERSION, **entries}, indent=2).encode()


def _read(path: Path) -> dict[str, Any]:
    with parsing(path, "a study's record"):
        document = json.loads(path.read_bytes())
        if document["version"] != _VERSION:
            raise InputError(
                Code.UNSUPPORTED, f"{path} is from another version of AEGIS.", "Use that version, or a new folder."
            )
    return document
