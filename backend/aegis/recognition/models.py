"""Loads the detector and the recognizers, and gives each recognizer its role."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aegis.common import Progress, no_progress
from aegis.errors import InputError
from aegis.files.access import file_hash
from aegis.recognition.detectors import Detector, load_detector
from aegis.recognition.ensemble import Ensemble
from aegis.recognition.recognizers import load_recognizer
from aegis.recognition.store import ModelStore
from aegis.recognition.thresholds import apply_saved_threshold
from aegis.settings import ModelSettings


@dataclass(frozen=True)
class Models:
    detector: Detector
    detector_name: str
    detector_path: Path
    optimised: Ensemble  # masks are made against these
    held_out: Ensemble  # these only judge

    @property
    def recognizers(self) -> Ensemble:
        return Ensemble(self.optimised + self.held_out)

    def to_json(self) -> list[dict[str, Any]]:
        detector = {"name": self.detector_name, "role": "detector", "sha256": file_hash(self.detector_path)}
        return [detector] + [
            {"name": each.name, "role": role, "sha256": each.sha256, "threshold_source": each.spec.threshold_source}
            for role, recognizers in (("optimised on", self.optimised), ("held out", self.held_out))
            for each in recognizers
        ]


def load_models(
    settings: ModelSettings,
    progress: Progress = no_progress,
    *,
    offline: bool = False,
    saved_thresholds: bool = True,
    only_named: bool = False,
) -> Models:
    """Downloads what is missing, unless `offline`. With `only_named`, naming any drops the list's held-out ones."""
    progress("Loading models", 0, 1)
    store = ModelStore(settings.models, offline, progress)
    optimised = [name for name in settings.recognizers or store.models.optimize if name not in settings.held_out]
    listed = () if only_named and settings.recognizers else store.models.held_out
    held_out = [name for name in (*listed, *settings.held_out) if name not in optimised]
    for name in optimised + held_out:
        store.recognizer_spec(name)  # a misspelt name is reported before any download
    detector_name = str(store.models.detector)
    models = Models(
        load_detector(store, detector_name),
        detector_name,
        store.location(store.detector_spec(detector_name)),
        Ensemble(load_recognizer(store, name) for name in dict.fromkeys(optimised)),
        Ensemble(load_recognizer(store, name) for name in dict.fromkeys(held_out)),
    )
    for judge in models.held_out:
        if same := next((each for each in models.optimised if each.sha256 == judge.sha256), None):
            raise InputError(f"{judge.name} cannot be held out: it is the same file as {same.name}.")
    for recognizer in models.recognizers if saved_thresholds else ():
        apply_saved_threshold(recognizer)
    progress("Loading models", 1, 1)
    return models
