"""Writes a check's report: FILE.html, and the same data as FILE.json."""

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from aegis import __version__
from aegis.errors import InputError
from aegis.files.access import check_output, write_atomically
from aegis.settings import CheckSettings
from aegis.verification import criteria
from aegis.verification.check import Check
from aegis.verification.document import to_json
from aegis.verification.robustness import check_robustness
from aegis.verification.verifier import Verifier

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    path: Path
    title: str
    unmasked_pictures: bool
    settings: Mapping[str, object]  # as it lists them

    @classmethod
    def requested(
        cls, settings: CheckSettings, title: str, inputs: Iterable[Path], mask: Mapping[str, object] | None = None
    ) -> "Report | None":
        """The report that the settings ask for, once its names are known to be usable. `mask` describes the mask."""
        if settings.report is None:
            return None
        path, inputs = Path(settings.report), [*inputs, *map(Path, settings.references)]
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"The report is a web page, so its name must end in .html, and {path.name} does not.")
        for target in (path, path.with_suffix(".json")):
            check_output(target, inputs)
        return cls(path, title, not settings.no_unmasked_pictures, {**(mask or {}), **settings.describe_check()})

    def write(self, check: Check, verifier: Verifier) -> None:
        from aegis.verification.report_page import render_page  # loads matplotlib

        robustness = []
        for change, degraded in check_robustness(verifier, check).items():
            found, leaks = to_json(degraded), not criteria.NO_MATCH.holds(degraded)
            kept = {key: found[key] for key in ("views", "faces_lost", "recognizers")}
            robustness.append({"change": change, **kept, "leaks": leaks})
            if leaks and criteria.status(check) == "protected":
                log.warning(f"The face is recognised again after this change to the pictures: {change}.")
        data = to_json(check) | {
            "aegis": __version__,
            "title": self.title,
            "robustness": robustness,
            "settings": dict(self.settings),
            "models": verifier.models.to_json(),
        }
        page = render_page(data, check, self.unmasked_pictures)
        document = json.dumps(data, indent=2, allow_nan=False)
        # A file name that is not valid Unicode must not lose the report.
        write_atomically({self.path: page.encode(errors="replace"), self.path.with_suffix(".json"): document.encode()})
