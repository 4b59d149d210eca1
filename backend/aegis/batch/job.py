"""What a batch asks for one avatar, and what comes back."""

from dataclasses import dataclass, field, replace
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
    fingerprint: str  # of what the mask depends on
    judging: str  # of what its verdict depends on besides
    earlier_mask: Path | None = None  # to verify again, in place of masking
    is_older_mask: bool = False  # a release before 0.4.0 made that one

    def to_json(self) -> dict[str, Any]:
        """The settings and options of the request that the job's process gets."""
        options = {
            "avatar": str(self.avatar),
            "report": self.report,
            "fingerprint": self.fingerprint,
            "judging": self.judging,
            "earlier_mask": str(self.earlier_mask) if self.earlier_mask else None,
            "is_older_mask": self.is_older_mask,
        }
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
    output: str | None = None  # the mask's name; releases before 0.4.0 always gave it the avatar's
    has_names: bool = True  # whether the mask may still hold the input's comments and names
    # Pictures of the masked face, as data URLs.
    thumbnail: str = ""
    portraits: list[str] = field(default_factory=list)  # of a pass

    def output_for(self, avatar_name: str) -> str:
        return self.output or avatar_name

    @property
    def is_outdated_pass(self) -> bool:
        """Whether the pass is another version's, whose criteria or thresholds may differ."""
        return self.status == "protected" and self.aegis != __version__

    @property
    def is_waived_pass(self) -> bool:
        """Whether it passed although a search can find the owner."""
        least_alike = (self.verification or {}).get("least_alike", {})
        return self.status == "protected" and least_alike.get("found", False)

    def with_warning(self, warning: str) -> "Outcome":
        return replace(self, warnings=(*self.warnings, warning))

    @classmethod
    def of_error(cls, error: AegisError) -> "Outcome":
        return cls("bad_input" if isinstance(error, InputError) else "failed", error.message.worded(as_flag))


def report_path(name: str) -> str:
    return f"{REPORTS}/{name}.html"
