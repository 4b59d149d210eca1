"""Verdicts as the add-on gets them: as fields, with the files whose change is to make them stale."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from aegis.core.errors import InputError
from aegis.core.settings import CommonSettings
from aegis.files.user_folders import thresholds_folder
from aegis.recognition.catalogue.store import ModelStore
from aegis.verification.verdict import Verdict


class VerdictFields:
    """Make this before the models are loaded, so that the add-on can tell if a file changes during the job."""

    def __init__(self, settings: CommonSettings) -> None:
        model_files = []
        with suppress(InputError):  # loading the models names the fault, if the job needs them
            model_files = ModelStore(settings.models).judging_files()
        thresholds = thresholds_folder().absolute()
        paths = [Path(settings.models or "", name).absolute() for name in model_files]
        self._judged_with = {
            "models": str(settings.models or ""),
            "model_files": model_files,
            "thresholds": _without_user_name(thresholds),
            "stamps": {str(path): _stamp(path) for path in (*paths, thresholds, *thresholds.glob("*.json"))},
        }

    def of(self, *verdicts: Verdict) -> dict[str, Any]:
        return {"verifications": [_fields(verdict) for verdict in verdicts], "judged_with": self._judged_with}


def _fields(verdict: Verdict) -> dict[str, Any]:
    """The add-on makes the sentence itself, from the status and the explanation, with its own controls for flags."""
    fields = verdict.to_json()
    del fields["verdict"]
    return fields | {"lines": verdict.figures, "explanation": verdict._explanation.to_json()}


def _without_user_name(folder: Path) -> str:
    """A .blend stores this, and may be opened on another computer."""
    with suppress(ValueError, RuntimeError):  # it lies elsewhere, or there is no home
        return f"~/{folder.relative_to(Path.home()).as_posix()}"
    return str(folder)


def _stamp(path: Path) -> list[int] | None:
    with suppress(OSError):
        status = path.stat()
        return [status.st_size, status.st_mtime_ns]
    return None
