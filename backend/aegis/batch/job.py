"""What a batch asks for one avatar, and what comes back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from aegis import __version__
from aegis.core.errors import AegisError, InputError
from aegis.core.settings import MaskSettings, as_flag

Status = Literal["protected", "not_protected", "no_verdict", "bad_input", "failed", "waiting"]

REPORTS = "reports"
OUTPUT = "output"  # the subfolder of an attempt's folder that holds its files


@dataclass(frozen=True)
class Job:
    avatar: Path
    settings: MaskSettings
    report: bool
    fingerprint: str
    earlier_mask: Path | None = None  # to verify again, in place of masking

    def to_json(self) -> dict[str, Any]:
        """The settings and options of its process's request."""
        options: dict[str, Any] = {"avatar": str(self.avatar), "report": self.report, "fingerprint": self.fingerprint}
        options["earlier_mask"] = self.earlier_mask and str(self.earlier_mask)
        return {"settings": self.settings.to_json(), "options": options}


@dataclass(frozen=True)
class Outcome:
    status: Status
    message: str  # the verdict, or what went wrong
    verification: dict[str, Any] | None = None  # as `aegis verify --json`, without the single views
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file written, by its relative path
    warnings: tuple[str, ...] = ()
    seconds: float | None = None
    aegis: str | None = None  # the version that gave the verdict; those before 0.4.0 did not record it

    @property
    def is_outdated_pass(self) -> bool:
        """Another version may have passed it on other criteria or thresholds."""
        return self.status == "protected" and self.aegis != __version__

    @classmethod
    def of_error(cls, error: AegisError) -> "Outcome":
        return cls("bad_input" if isinstance(error, InputError) else "failed", error.message.worded(as_flag))


def report_path(name: str) -> str:
    return f"{REPORTS}/{name}.html"
