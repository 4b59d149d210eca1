"""What a batch asks for one avatar, and what comes back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from aegis.errors import AegisError, InputError
from aegis.settings import MaskSettings, as_flag

Status = Literal["protected", "not_protected", "no_verdict", "bad_input", "failed", "waiting"]

REPORTS = "reports"
OUTPUT = "output"  # the subfolder of an attempt's folder that holds its files


@dataclass(frozen=True)
class Job:
    avatar: Path
    settings: MaskSettings
    report: bool
    fingerprint: str

    def to_json(self) -> dict[str, Any]:
        """The settings and options of its process's request."""
        options = {"avatar": str(self.avatar), "report": self.report, "fingerprint": self.fingerprint}
        return {"settings": self.settings.to_json(), "options": options}


@dataclass(frozen=True)
class Outcome:
    status: Status
    message: str  # the verdict, or what went wrong
    verification: dict[str, Any] | None = None  # as `aegis verify --json`, without the single views
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file written, by its relative path
    warnings: tuple[str, ...] = ()
    seconds: float | None = None

    @classmethod
    def of_error(cls, error: AegisError) -> "Outcome":
        return cls("bad_input" if isinstance(error, InputError) else "failed", error.message.worded(as_flag))


def report_path(name: str) -> str:
    return f"{REPORTS}/{name}.html"
