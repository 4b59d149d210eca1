"""Writes a check's report: FILE.html, and the same data as FILE.json."""

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aegis import __version__
from aegis.errors import InputError
from aegis.files.access import check_output, write_atomically
from aegis.jobs.models import Models
from aegis.verification.robustness import check_robustness
from aegis.verification.verdict import Verification
from aegis.verification.verifier import Verifier

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    path: Path
    title: str
    unmasked_pictures: bool

    def check_output(self, inputs: Iterable[Path]) -> None:
        if self.path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"The report is a web page, so its name must end in .html, and {self.path.name} does not.")
        inputs = list(inputs)
        for target in (self.path, self.path.with_suffix(".json")):
            check_output(target, inputs)

    def write(
        self, verification: Verification, examiner: Verifier, models: Models, settings: Mapping[str, object]
    ) -> None:
        from aegis.verification.report import render_report  # loads matplotlib

        robustness = []
        for change, degraded in check_robustness(examiner, verification).items():
            found = degraded.to_json()
            kept = {key: found[key] for key in ("views", "faces_lost", "recognizers")}
            robustness.append({"change": change, **kept, "leaks": bool(degraded.matching)})
            if degraded.matching and verification.protected:
                log.warning(f"The face is recognised again after this change to the pictures: {change}.")
        data: dict[str, Any] = verification.to_json() | {
            "aegis": __version__,
            "title": self.title,
            "robustness": robustness,
            "settings": dict(settings),
            "models": models.described(),
        }
        page = render_report(data, verification, self.unmasked_pictures)
        document = json.dumps(data, indent=2, allow_nan=False)
        # A file name that is not valid Unicode must not lose the report.
        write_atomically({self.path: page.encode(errors="replace"), self.path.with_suffix(".json"): document.encode()})
