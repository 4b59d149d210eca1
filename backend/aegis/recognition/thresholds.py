"""Match thresholds. One that `aegis calibrate` has saved belongs to one model file with one preprocessing."""

import hashlib
import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from aegis.core.error_codes import Code
from aegis.core.errors import InputError, ShellHint
from aegis.files.access import write_atomically
from aegis.files.user_folders import thresholds_folder
from aegis.recognition.catalogue.specs import RecognizerSpec, read_catalogue
from aegis.recognition.recognizers import Recognizer

log = logging.getLogger(__name__)

Thresholds = Mapping[str, float | None]  # by recognizer

_USUAL_MEAN, _USUAL_DEVIATION = 0.03, 0.1  # of strangers' similarities; the small recognizers have 0.08 to 0.11
_THRESHOLD_DEVIATIONS = 2.33  # above their mean, for 1% false accepts


class SavedThreshold(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    version: Literal[1] = 1
    threshold: float = Field(gt=-1, lt=1)
    source: str
    allow_higher: bool = False  # than the model list's, which makes "protected" easier to reach


def match_score(similarity: Any, threshold: float) -> Any:
    """Puts every recognizer's similarities on one scale: 0 at its threshold, and 1 for the same picture."""
    return (similarity - threshold) / (1 - threshold)


def matches(similarity: float | None, threshold: float | None) -> bool:
    return similarity is not None and threshold is not None and bool(similarity >= threshold)


def matching(similarities: Mapping[str, float], thresholds: Thresholds) -> list[str]:
    """The recognizers whose similarity reaches their threshold."""
    return [name for name, similarity in similarities.items() if matches(similarity, thresholds[name])]


def is_majority(names: Collection[str], thresholds: Thresholds) -> bool:
    """Whether these are more than half of the recognizers that have a threshold."""
    return 2 * len(names) > sum(threshold is not None for threshold in thresholds.values())


def _in_catalogue(recognizer: Recognizer) -> RecognizerSpec | None:
    """The catalogue's entry for this network, which is known by its hash, its name or its file's name."""
    for name, spec in read_catalogue().recognizers.items():
        has_name = recognizer.name.lower() == name or recognizer.path.stem.startswith(Path(spec.file).stem)
        if has_name or recognizer.sha256 in (spec.parts()[-1].sha256, *spec.other_builds):
            return spec
    return None


def cited_threshold(recognizer: Recognizer) -> float | None:
    """The catalogue's threshold for this network."""
    spec = _in_catalogue(recognizer)
    return spec.threshold if spec else None


def measured_least_alike(recognizer: Recognizer) -> float | None:
    """The lowest similarity among 100 strangers. Of the model list's and the catalogue's, the stricter counts."""
    specs = (recognizer.spec, _in_catalogue(recognizer))
    return max((spec.least_alike for spec in specs if spec and spec.least_alike is not None), default=None)


def strangers_scores(recognizer: Recognizer) -> tuple[float, float]:
    """The mean and standard deviation of strangers' similarities. They steer masks, and no verdict uses them.

    Where they are not listed, or the threshold is stricter than they suggest, the mean follows from the threshold.
    """
    known = _in_catalogue(recognizer)
    threshold = recognizer.spec.threshold
    listed = recognizer.spec.strangers or (known.strangers if known else None)
    if threshold is None:
        return listed or (_USUAL_MEAN, _USUAL_DEVIATION)
    deviation = listed[1] if listed else _USUAL_DEVIATION
    highest_mean = threshold - _THRESHOLD_DEVIATIONS * deviation
    return (min(listed[0], highest_mean) if listed else highest_mean), deviation


def threshold_path(recognizer: Recognizer) -> Path:
    key = hashlib.sha256(f"{recognizer.sha256} {recognizer.spec.describe_input()}".encode()).hexdigest()
    return thresholds_folder() / f"{key[:32]}.json"


def save_threshold(recognizer: Recognizer, saved: SavedThreshold) -> None:
    write_atomically({threshold_path(recognizer): saved.model_dump_json(indent=2).encode()})


def with_threshold(spec: RecognizerSpec, saved: SavedThreshold) -> RecognizerSpec:
    """Applies a saved threshold if it is the lower one or the user allowed it. One too high would miss the owner."""
    source = saved.source
    if spec.threshold is not None and saved.threshold > spec.threshold:
        if not saved.allow_higher:
            return spec
        source += f"; looser than the listed {spec.threshold:g}, by the user's choice"
    allowed = saved.allow_higher or spec.allow_higher
    update = {"threshold": saved.threshold, "threshold_source": source, "allow_higher": allowed}
    return spec.model_copy(update=update)


def with_saved_threshold(recognizer: Recognizer) -> Recognizer:
    path = threshold_path(recognizer)
    if not path.exists():
        return recognizer
    try:
        saved = SavedThreshold.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(
            Code.DAMAGED,
            f"The calibrated threshold in {path} is damaged or from a newer AEGIS.",
            "Calibrate again, or delete that file.",
            ShellHint(f" `aegis calibrate --forget --recognizer {recognizer.name}` does that."),
        ) from error
    listed = recognizer.spec.threshold
    spec = with_threshold(recognizer.spec, saved)
    if spec.threshold != listed:
        level = logging.WARNING if listed is not None and saved.threshold > listed else logging.INFO
        log.log(level, f"{recognizer.name} uses the threshold {spec.threshold:g}: {spec.threshold_source}.")
    return recognizer.with_spec(spec)
