"""The files of one delivery: the avatar under its alias, and a page that says what was checked."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from aegis import __version__
from aegis.files.access import read_whole
from aegis.files.pages import fill_template
from aegis.formats.avatar_file import AvatarFile, split_ending

CERTIFICATE_NAME = "certificate.html"

# The keys of a verdict's JSON that the page takes. They hold no text of the user's.
_KEYS = ("headline", "checked", "reference", "not_checked", "caveats", "recognizers", "movement")


@dataclass(frozen=True)
class Pass:
    """A verified avatar on disk."""

    file: AvatarFile
    path: Path  # that `file` was written to
    verification: Mapping[str, Any]
    portraits: Sequence[str]
    keeps_names: bool = False

    def delivered_as(self, alias: str) -> dict[Path, bytes]:
        """The contents of the folder that is handed on, by their paths in it."""
        assert self.verification["status"] == "protected"
        sources = self.file.targets(self.path)
        ending = split_ending(self.path.name)[1].lower() if sources == [self.path] else ""
        targets = self.file.targets(Path(alias + ending))
        files = {target: read_whole(source) for source, target in zip(sources, targets, strict=True)}
        return files | {Path(CERTIFICATE_NAME): self._certificate(alias, files).encode()}

    def _certificate(self, alias: str, files: Mapping[Path, bytes]) -> str:
        return fill_template(
            "pipeline/delivery/certificate.html",
            {key: self.verification[key] for key in _KEYS},
            alias=alias,
            date=date.today().isoformat(),
            aegis=__version__,
            files={path.as_posix(): hashlib.sha256(contents).hexdigest() for path, contents in files.items()},
            portraits=self.portraits,
            keeps_names=self.keeps_names,
        )
