"""A batch's results as a table, a web page and JSON."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from aegis import __version__
from aegis.batch.job import Outcome, Status, report_path
from aegis.files.access import write_atomically
from aegis.files.pages import fill_template
from aegis.files.spreadsheet import encode_csv

CSV_NAME = "summary.csv"
HTML_NAME = "summary.html"
JSON_VERSION = 1

_ABSOLUTE_FOLDER = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:)?(?:[/\\][^\s/\\]+)+[/\\]""")

# What needs attention comes first.
HEADINGS: dict[Status, str] = {
    "not_protected": "Not protected",
    "no_verdict": "No verdict",
    "bad_input": "Bad input",
    "failed": "Failed",
    "waiting": "Waiting",
    "protected": "Protected",
}


@dataclass(frozen=True)
class Row:
    name: str
    is_folder: bool
    outcome: Outcome
    reused: bool = False

    def shown(self, name: str) -> str:
        """With its slash, a folder called 007 or 3-1 is no number or date to a spreadsheet."""
        return f"{name}/" if self.is_folder else name

    def to_json(self) -> dict[str, Any]:
        outcome = self.outcome
        report = report_path(self.name)
        return {
            "avatar": self.shown(self.name),
            "status": outcome.status,
            "headline": (outcome.verification or {}).get("headline", HEADINGS[outcome.status]),
            "message": outcome.message,
            "output": self.shown(outcome.output_for(self.name)) if outcome.files else None,
            "report": report if report in outcome.files else None,
            "warnings": list(outcome.warnings),
            "seconds": outcome.seconds,
            "reused": self.reused,
            "verification": outcome.verification,
        }


@dataclass
class Summary:
    title: str
    settings: Mapping[str, object]
    models: Sequence[Mapping[str, Any]]
    rows: dict[str, Row] = field(default_factory=dict)
    left_out: Sequence[str] = ()
    private_folders: Sequence[Path] = ()  # messages name files relative to these
    aliases: Mapping[str, str] = field(default_factory=dict)  # of the avatars that were delivered

    def put(self, row: Row) -> None:
        """Adds the row, or replaces the one of that name."""
        message = self._without_folders(row.outcome.message)
        warnings = tuple(self._without_folders(warning) for warning in row.outcome.warnings)
        self.rows[row.name] = replace(row, outcome=replace(row.outcome, message=message, warnings=warnings))

    def _without_folders(self, text: str) -> str:
        deepest_first = sorted(self.private_folders, key=lambda folder: len(folder.parts), reverse=True)
        for folder in deepest_first:
            if folder.name:  # a root has none
                text = text.replace(f"{folder}{os.sep}", "")
        return _ABSOLUTE_FOLDER.sub("", text)

    def counts(self) -> dict[Status, int]:
        counts = Counter(row.outcome.status for row in self.rows.values())
        return {status: counts[status] for status in HEADINGS if counts[status]}

    def count_waived(self) -> int:
        """The passes whose owner a search can find."""
        return sum(row.outcome.is_waived_pass for row in self.rows.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "version": JSON_VERSION,
            "aegis": __version__,
            "protected": list(self.counts()) == ["protected"],
            "counts": self.counts(),
            "least_alike_passes": self.count_waived(),
            "settings": dict(self.settings),
            "models": list(self.models),
            "avatars": [row.to_json() | {"alias": self.aliases.get(name)} for name, row in self.rows.items()],
            "left_out": list(self.left_out),
        }

    def write(self, folder: Path) -> None:
        data = self.to_json()
        thumbnails = {row.shown(row.name): row.outcome.thumbnail for row in self.rows.values()}
        page = fill_template("batch/summary.html", data, title=self.title, thumbnails=thumbnails, headings=HEADINGS)
        names = [model["name"] for model in self.models if model["role"] != "detector"]
        table = encode_csv([_csv_row(avatar, names) for avatar in data["avatars"]])
        write_atomically({folder / HTML_NAME: page.encode(errors="replace"), folder / CSV_NAME: table})


def _csv_row(avatar: Mapping[str, Any], recognizers: Sequence[str]) -> dict[str, object]:
    verification = avatar["verification"] or {}
    cells = {key: avatar[key] for key in ("avatar", "status", "message", "output")}
    cells |= {key: verification.get(key) for key in ("reference", "views", "faces_lost", "ssim", "psnr")}
    tallies = {tally["name"]: tally for tally in verification.get("recognizers", ())}
    for name in recognizers:
        tally = tallies.get(name, {})
        # Without a threshold nothing can match, and a 0 would read as a pass.
        has_threshold = tally.get("threshold") is not None
        cells[f"{name}_matched"] = tally["matched"] + tally["matched_unjudged"] if has_threshold else None
        cells[f"{name}_judged"] = tally["judged"] if has_threshold else None
        cells[f"{name}_highest"] = tally.get("highest_after")
    cells |= {"seconds": avatar["seconds"], "report": avatar["report"], "warnings": " ".join(avatar["warnings"])}
    cells["tries"] = verification.get("tries")
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in cells.items()}
