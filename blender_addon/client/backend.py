"""Finds the Python that has the backend: the user's own, or the private one that Install Backend makes."""

import hashlib
import json
import os
import shutil
import sys
import tomllib
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO, Literal

from ..errors import AddonError
from .commands import locked
from .environment import attach, python_in

HOW_TO_INSTALL = "In the add-on's preferences, leave Backend Python empty and press Install Backend."

_ADDON = Path(__file__).parents[1]
_RECORD_VERSION = 1

State = Literal["missing", "unfinished", "outdated", "ready"]
_PROBLEMS: dict[State, str] = {
    "missing": "AEGIS needs its backend, which is not installed yet.",
    "unfinished": "The backend's installation did not finish.",
    "outdated": "The installed backend belongs to another version of this add-on.",
    "ready": "",
}


def find_python(chosen: str) -> Path:
    """The interpreter that `chosen` names: a program, or an environment's folder."""
    path = Path(chosen.strip().strip('"')).expanduser()  # Windows' Copy as Path adds the quotes
    # Conda on Windows keeps python.exe at the top.
    for candidate in (path / "bin" / "python", path / "Scripts" / "python.exe", path / "python.exe", path):
        if found := shutil.which(os.fspath(candidate)):
            # Not resolved: a virtual environment's python is a link to one without the backend.
            return Path(found).absolute()
    raise AddonError(f"There is no Python at {chosen}. {HOW_TO_INSTALL}")


@cache
def addon_version() -> str:
    return tomllib.loads((_ADDON / "blender_manifest.toml").read_text(encoding="utf-8"))["version"]


@dataclass(frozen=True)
class Wheel:
    path: Path
    constraints: Path  # the versions of its dependencies that it was tested with
    sha256: str  # of both; tells builds apart that share a version

    @classmethod
    def at(cls, path: Path) -> "Wheel":
        constraints = path.with_name("constraints.txt")
        return cls(path, constraints, hashlib.sha256(path.read_bytes() + constraints.read_bytes()).hexdigest())


@cache
def bundled_wheel() -> Wheel | None:
    """The backend's wheel, or None where the add-on runs from its source folder."""
    return next(map(Wheel.at, _ADDON.glob("backend/*.whl")), None)


def default_parent() -> Path:
    """The user's application data. Under Blender's folder for extensions, paths would be too long for Windows."""
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home())
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")


@dataclass(frozen=True)
class Record:
    """Marks a working installation. It is written once an environment has passed its trial and is in place."""

    base_python: str
    torch: str
    wheel_sha256: str
    summary: str


class PrivateBackend:
    """The folder that Install Backend owns. Blenders with the same version of Python share it."""

    def __init__(self, parent: Path, wheel: Wheel | None) -> None:
        self.wheel = wheel
        self.folder = parent.absolute() / f"aegis-py{sys.version_info.major}{sys.version_info.minor}"
        self.environment = self.folder / "env"
        self.python = python_in(self.environment)
        # An installation is made and tried in the first, while the one in use stays as it is.
        self.new_environment = self.folder / "new"
        self.old_environment = self.folder / "old"
        self.downloads = self.folder / "downloads"
        self.log = self.folder / "install.log"
        self._record = self.folder / "installed.json"

    def record(self) -> Record | None:
        try:
            fields = json.loads(self._record.read_text(encoding="utf-8"))
            return Record(**fields["record"]) if fields["version"] == _RECORD_VERSION else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def remember(self, record: Record) -> None:
        self._record.write_text(json.dumps({"version": _RECORD_VERSION, "record": asdict(record)}), encoding="utf-8")

    def forget(self) -> None:
        self._record.unlink(missing_ok=True)

    def locked(self) -> AbstractContextManager[IO[bytes]]:
        return locked(self.folder / "lock", "Another Blender is installing the backend. Wait for it to end.")

    def state(self) -> State:
        record = self.record()
        if record is None or not self.environment.exists():
            begun = any(folder.exists() for folder in (self.environment, self.new_environment, self.downloads))
            return "unfinished" if begun else "missing"
        return "outdated" if self.wheel and self.wheel.sha256 != record.wheel_sha256 else "ready"

    def has_lost_python(self, record: Record) -> bool:
        """As it does when Blender is moved, or updated by Snap or the Microsoft Store."""
        return not (self.python.exists() and Path(record.base_python).exists())

    def follow_python(self, record: Record, base_python: Path) -> Record:
        """Puts a backend that has lost its Python on this one. The caller holds the lock."""
        if self.has_lost_python(record):
            attach(self.environment, base_python)
            self.remember(record := replace(record, base_python=str(base_python)))
        return record

    def problem(self) -> str:
        return _PROBLEMS[self.state()]

    def ready_python(self) -> Path:
        if problem := self.problem():
            raise AddonError(f"{problem} Press Install Backend in the add-on's preferences.")
        if (record := self.record()) and self.has_lost_python(record):
            try:
                with self.locked():
                    self.follow_python(record, Path(sys.executable))
            except OSError as error:
                raise AddonError(
                    f"Blender's Python has moved, and the backend in {self.folder} cannot be changed: "
                    f"{error.strerror}. Choose another Install Folder."
                ) from error
        return self.python
