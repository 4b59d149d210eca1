"""Loads the detector and the recognizers, and gives each recognizer its role."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from aegis.avatar.mark import Mark
from aegis.core import parallel
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import ModelSettings
from aegis.core.types import Progress, no_progress
from aegis.files.access import file_hash
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import Detector, load_detector
from aegis.recognition.ensemble import Ensemble
from aegis.recognition.recognizers import load_recognizer
from aegis.recognition.thresholds import apply_saved_threshold


@dataclass(frozen=True)
class Models:
    detector: Detector
    detector_name: str
    detector_path: Path
    optimised: Ensemble  # masks are made against these
    held_out: Ensemble  # these only judge
    roles_known: bool = True  # false where they are the user's word about a mask that exists
    warnings: Sequence[str] = ()

    @property
    def mark(self) -> Mark:
        """For a mask that is made with these."""
        return Mark.made_on({each.name: each.sha256 for each in self.optimised})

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
    detector_name = str(store.models.detector)
    # A misspelt name is reported before any download.
    specs = [(name, store.recognizer_spec(name)) for name in dict.fromkeys(optimised + held_out)]
    store.fetch_all([(detector_name, store.detector_spec(detector_name)), *specs])
    detector = parallel.Task(partial(load_detector, store, detector_name))
    loaded = {each.name: each for each in parallel.each(partial(load_recognizer, store), dict(specs))}
    models = Models(
        detector.result(),
        detector_name,
        store.location(store.detector_spec(detector_name)),
        Ensemble(loaded[name] for name in dict.fromkeys(optimised)),
        Ensemble(loaded[name] for name in dict.fromkeys(held_out)),
    )
    for judge in models.held_out:
        if same := next((each for each in models.optimised if each.sha256 == judge.sha256), None):
            raise InputError(
                Code.RECOGNIZER_ROLES, f"{judge.name} cannot be held out: it is the same file as {same.name}."
            )
    for recognizer in models.recognizers if saved_thresholds else ():
        apply_saved_threshold(recognizer)
    progress("Loading models", 1, 1)
    return models


def load_models_for_mask(
    settings: ModelSettings, mark: Mark | None, progress: Progress, offline: bool = False
) -> Models:
    """For checking a mask that exists. With a mark, those that it names take part, and all others are held out."""
    if mark is None or mark.recognizers is None:
        return replace(load_models(settings, progress, offline=offline), roles_known=False)
    store = ModelStore(settings.models)
    specs = store.models.recognizers
    # A file's mark starts no download.
    at_hand = [name for name in mark.names if name in specs and store.is_present(specs[name])]
    named = [*at_hand, *(settings.recognizers or store.models.optimize), *store.models.held_out, *settings.held_out]
    models = load_models(replace(settings, recognizers=named, held_out=()), progress, offline=offline)
    made_on = Ensemble(each for each in models.recognizers if mark.includes(each.name, each.sha256))
    hashes = {each.sha256 for each in models.recognizers if each in made_on or each.name in settings.recognizers}
    warnings = [
        f"The mask was made on {each.name}, so that is not held out."
        for each in made_on
        if each.name in settings.held_out
    ]
    for name in mark.missing_from({each.name: each.sha256 for each in made_on}):
        warnings.append(f"The mask was also made on {name}, which is not installed here and did not take part.")
    return replace(
        models,
        optimised=Ensemble(each for each in models.recognizers if each.sha256 in hashes),
        held_out=Ensemble(each for each in models.recognizers if each.sha256 not in hashes),
        warnings=warnings,
    )
