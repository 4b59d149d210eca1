"""Writes a check's report: FILE.html, and the same data as FILE.json."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from aegis import __version__
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import CheckSettings
from aegis.core.types import Progress, no_progress
from aegis.files.access import check_output, file_hash, write_atomically
from aegis.files.contents import start_of
from aegis.recognition.models import Models
from aegis.verification.check import Check
from aegis.verification.reporting.document import to_json
from aegis.verification.reporting.nameless import without_names
from aegis.verification.view_sets import FRAMES

log = logging.getLogger(__name__)

# What every release's report holds.
_SIGNS_OF_PAGE = (b": AEGIS report</title>",)
_SIGNS_OF_DATA = (b'"aegis": "', b'"view_results": [')


@dataclass(frozen=True)
class Report:
    path: Path
    unmasked_pictures: bool
    settings: Mapping[str, object]  # as the report lists them
    checked_files: Sequence[Path] = ()  # which it identifies by their SHA-256, since their names may be the owner's

    @classmethod
    def requested(
        cls, settings: CheckSettings, files: Iterable[Path], mask: Mapping[str, object] | None = None
    ) -> "Report | None":
        """The report that the settings ask for, once its names are known to be usable. `mask` describes the mask.

        It replaces only an earlier report, and none of the job's `files` or of those that the settings name.
        """
        if settings.report is None:
            return None
        path = Path(settings.report)
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError(
                Code.WRONG_SUFFIX, f"The report is a web page, so its name must end in .html, and {path.name} does not."
            )
        files = [*files, *settings.input_files()]
        for target, signs in ((path, _SIGNS_OF_PAGE), (path.with_suffix(".json"), _SIGNS_OF_DATA)):
            check_output(target, files)
            is_another_output = target.resolve() in (file.resolve() for file in files)
            if is_another_output or (target.exists() and not all(sign in start_of(target) for sign in signs)):
                cause = f"The report would replace {target}, which is no report."
                raise InputError(Code.WOULD_OVERWRITE, cause, "Give the report another name.")
        listed_settings = {**(mask or {}), **settings.describe_check()}
        return cls(path, settings.unmasked_pictures and not settings.no_unmasked_pictures, listed_settings)

    def about(self, checked_files: Sequence[Path]) -> "Report":
        return replace(self, checked_files=checked_files)

    def safe_to_deliver_in(self, delivered: Path) -> "Report":
        """Turns the unmasked pictures off if the report is written into the folder that gets delivered."""
        if not (self.unmasked_pictures and delivered.resolve() in self.path.resolve().parents):
            return self
        log.warning(f"The report lies in {delivered}, which gets delivered, so it shows no unmasked pictures.")
        return replace(self, unmasked_pictures=False)

    def write(self, check: Check, models: Models, progress: Progress = no_progress) -> None:
        progress("Making the report", 0, 1)
        from aegis.verification.reporting.report_page import render_page  # loads matplotlib

        check = without_names(check)
        data = to_json(check) | {
            "aegis": __version__,
            "title": "Rendered frames" if check.scope == FRAMES else "Masked avatar",
            "sha256": [file_hash(path) for path in self.checked_files],
            "settings": dict(self.settings),
            "models": models.to_json(),
        }
        page = render_page(data, check, self.unmasked_pictures)
        document = json.dumps(data, indent=2, allow_nan=False)
        progress("Making the report", 1, 1)  # the last chance to cancel
        write_atomically({self.path: page.encode(errors="replace"), self.path.with_suffix(".json"): document.encode()})
