"""Writes a check's report: FILE.html, and the same data as FILE.json."""

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from aegis import __version__
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import CheckSettings
from aegis.core.types import Progress, no_progress
from aegis.files.access import check_output, write_atomically
from aegis.recognition.models import Models
from aegis.verification.check import Check
from aegis.verification.reporting.document import to_json

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    path: Path
    title: str
    unmasked_pictures: bool
    settings: Mapping[str, object]  # as the report lists them

    @classmethod
    def requested(
        cls, settings: CheckSettings, title: str, inputs: Iterable[Path], mask: Mapping[str, object] | None = None
    ) -> "Report | None":
        """The report that the settings ask for, once its names are known to be usable. `mask` describes the mask."""
        if settings.report is None:
            return None
        path = Path(settings.report)
        inputs = [*inputs, *map(Path, settings.references)]
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError(
                Code.WRONG_SUFFIX, f"The report is a web page, so its name must end in .html, and {path.name} does not."
            )
        for target in (path, path.with_suffix(".json")):
            check_output(target, inputs)
        listed_settings = {**(mask or {}), **settings.describe_check()}
        return cls(path, title, unmasked_pictures=not settings.no_unmasked_pictures, settings=listed_settings)

    def safe_to_deliver_in(self, delivered: Path) -> "Report":
        """Turns the unmasked pictures off if the report is written into the folder that gets delivered."""
        if not (self.unmasked_pictures and delivered.resolve() in self.path.resolve().parents):
            return self
        log.warning(f"The report lies in {delivered}, which gets delivered, so it shows no unmasked pictures.")
        return replace(self, unmasked_pictures=False)

    def write(self, check: Check, models: Models, progress: Progress = no_progress) -> None:
        progress("Making the report", 0, 1)
        from aegis.verification.reporting.report_page import render_page  # loads matplotlib

        data = to_json(check) | {
            "aegis": __version__,
            "title": self.title,
            "settings": dict(self.settings),
            "models": models.to_json(),
        }
        page = render_page(data, check, self.unmasked_pictures)
        document = json.dumps(data, indent=2, allow_nan=False)
        progress("Making the report", 1, 1)  # the last chance to cancel
        # A file name that is not valid Unicode must not lose the report.
        write_atomically({self.path: page.encode(errors="replace"), self.path.with_suffix(".json"): document.encode()})
