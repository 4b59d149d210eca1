"""Thresholds that `aegis calibrate` has saved. Each belongs to one model file, fed in one way."""

import hashlib
import logging
import os
from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from aegis.errors import InputError
from aegis.files.access import write_atomically
from aegis.recognition.recognizers import Recognizer
from aegis.recognition.specs import RecognizerSpec

log = logging.getLogger(__name__)


class SavedThreshold(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    version: Literal[1] = 1
    threshold: float = Field(gt=-1, lt=1)
    source: str
    allow_higher: bool = False  # than the model list's, which makes "protected" easier to reach


def threshold_path(recognizer: Recognizer) -> Path:
    # Not in the system's cache folder, since a cleaner would then loosen the verdicts.
    root = os.environ.get("AEGIS_CACHE") or platformdirs.user_data_dir("aegis", appauthor=False)
    key = hashlib.sha256(f"{recognizer.sha256} {recognizer.spec.feeding()}".encode()).hexdigest()
    return Path(root) / "thresholds" / f"{key[:32]}.json"


def save_threshold(recognizer: Recognizer, saved: SavedThreshold) -> None:
    write_atomically({threshold_path(recognizer): saved.model_dump_json(indent=2).encode()})


def with_threshold(spec: RecognizerSpec, saved: SavedThreshold) -> RecognizerSpec:
    """The lower threshold holds, unless the user has allowed otherwise. One too high would miss the owner."""
    source = saved.source
    if spec.threshold is not None and saved.threshold > spec.threshold:
        if not saved.allow_higher:
            return spec
        source += f"; looser than the listed {spec.threshold:g}, by the user's choice"
    return spec.model_copy(update={"threshold": saved.threshold, "threshold_source": source})


def apply_saved_threshold(recognizer: Recognizer) -> None:
    path, listed = threshold_path(recognizer), recognizer.spec.threshold
    if not path.exists():
        return
    try:
        saved = SavedThreshold.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(
            f"The calibrated threshold in {path} is damaged or from a newer AEGIS. Calibrate again, or remove it "
            f"with `aegis calibrate --forget --recognizer {recognizer.name}`."
        ) from error
    recognizer.spec = spec = with_threshold(recognizer.spec, saved)
    if spec.threshold != listed:
        level = logging.WARNING if listed is not None and saved.threshold > listed else logging.INFO
        log.log(level, f"{recognizer.name} uses the threshold {spec.threshold:g}: {spec.threshold_source}.")
