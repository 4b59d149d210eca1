"""Loads the detector and the recognizers, and gives each recognizer its role."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from aegis.avatar.mark import Mark
from aegis.core import parallel
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import ModelSettings
from aegis.core.types import Progress, no_progress
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import Detector, load_detector
from aegis.recognition.ensemble import Ensemble
from aegis.recognition.recognizers import load_recognizer
from aegis.recognition.thresholds import with_saved_threshold


@dataclass(frozen=True)
class Models:
    detector: Detector
    detector_name: str
    optimised: Ensemble  # masks are made against these
    held_out: Ensemble  # these only judge
    roles_known: bool = True  # false where they are the user's word about a mask that exists
    warnings: tuple[str, ...] = ()
    set_aside: tuple[str, ...] = ()  # the list's own to optimise on, which only judge since the user named others
    missing_judges: tuple[str, ...] = ()  # those that have judged the avatar before, and are not installed

    @property
    def mark(self) -> Mark:
        """For a mask that is made with these."""
        return Mark.made_on(self.optimised.hashes)

    @property
    def recognizers(self) -> Ensemble:
        return Ensemble(self.optimised + self.held_out)

    def to_json(self) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [
            {"name": self.detector_name, "role": "detector", "sha256": self.detector.file.sha256}
        ]
        for role, recognizers in (("optimised on", self.optimised), ("held out", self.held_out)):
            for recognizer in recognizers:
                row = {"name": recognizer.name, "role": role, "sha256": recognizer.sha256}
                rows.append(row | {"threshold_source": recognizer.spec.threshold_source})
        return rows


def load_models(
    settings: ModelSettings,
    progress: Progress = no_progress,
    *,
    saved_thresholds: bool = True,
    also_judging: Literal["all", "held_out", "none"] = "all",
    fetch_landmarker: bool = False,
) -> Models:
    """Downloads what is missing.

    `also_judging` says which of the model list's recognizers stay when the user names some. A verdict needs all.
    Masking loads the landmarker later. With `fetch_landmarker` it is downloaded now, so one error names all that lacks.
    """
    progress("Loading models", 0, 1)
    store = ModelStore(settings.models, settings.offline, progress)
    optimised = [name for name in settings.recognizers or store.models.optimize if name not in settings.held_out]
    listed = () if also_judging == "none" and settings.recognizers else store.models.held_out
    held_out = [name for name in (*listed, *settings.held_out) if name not in optimised]
    unnamed = [name for name in store.models.optimize if name not in optimised + held_out]
    set_aside = unnamed if also_judging == "all" else []
    earlier = [name for name in settings.earlier_judges if name not in optimised + held_out + set_aside]
    missing = [name for name in earlier if not _is_at_hand(store, name)]
    unasked = [*set_aside, *(name for name in earlier if name not in missing)]
    detector_name = str(store.models.detector)
    # A misspelt name is reported before any download.
    specs = {name: store.recognizer_spec(name) for name in optimised + held_out + unasked}
    landmarkers = [store.chosen_landmarker()] if fetch_landmarker else []
    store.fetch_all([(detector_name, store.detector_spec(detector_name)), *specs.items(), *landmarkers])
    detector = parallel.Task(partial(load_detector, store, detector_name))
    recognizers = parallel.each(partial(load_recognizer, store), specs)
    if saved_thresholds:
        recognizers = [with_saved_threshold(recognizer) for recognizer in recognizers]
    # A network that the mask is made on is no independent judge under another name.
    files = {recognizer.sha256 for recognizer in recognizers if recognizer.name in optimised}
    optimised += [name for name, sha256 in Ensemble(recognizers).hashes.items() if name in unasked and sha256 in files]
    models = Models(
        detector.result(),
        detector_name,
        Ensemble(recognizer for recognizer in recognizers if recognizer.name in optimised),
        Ensemble(recognizer for recognizer in recognizers if recognizer.name not in optimised),
        set_aside=tuple(name for name in set_aside if name not in optimised),
        missing_judges=tuple(missing),
    )
    _check_judges_are_independent(models)
    progress("Loading models", 1, 1)
    return models


def _is_at_hand(store: ModelStore, name: str) -> bool:
    """A name that comes from a file starts no download."""
    specs = store.models.recognizers
    return name in specs and store.is_present(specs[name])


def _check_judges_are_independent(models: Models) -> None:
    for judge in models.held_out:
        for optimised in models.optimised:
            if optimised.sha256 == judge.sha256:
                cause = f"{judge.name} cannot be held out: it is the same file as {optimised.name}."
                raise InputError(Code.RECOGNIZER_ROLES, cause)


def load_models_for_adding(settings: ModelSettings, made_on: Sequence[str], progress: Progress) -> Models:
    """For adding to a mask that was made on the named recognizers. They are no independent judges of the sum."""
    models = load_models(settings, progress)
    former_judges = [name for name in made_on if name in models.held_out.names]
    if not former_judges:
        return models
    optimised = [*models.optimised.names, *former_judges]
    held_out = [name for name in settings.held_out if name not in former_judges]
    return load_models(replace(settings, recognizers=optimised, held_out=held_out), progress)


def load_models_for_checking(settings: ModelSettings, mark: Mark | None, progress: Progress) -> Models:
    """For a mask that exists. With a mark, the recognizers that it names take part, and all others are held out."""
    if mark is None or mark.recognizers is None:
        return replace(load_models(settings, progress), roles_known=False)
    store = ModelStore(settings.models)
    at_hand = [name for name in mark.names if _is_at_hand(store, name)]
    named = [*at_hand, *settings.recognizers, *store.models.optimize, *store.models.held_out, *settings.held_out]
    models = load_models(replace(settings, recognizers=named, held_out=()), progress)
    hashes = models.recognizers.hashes
    made_on = {name: sha256 for name, sha256 in hashes.items() if mark.includes(name, sha256)}
    optimised = {*made_on.values(), *(hashes[name] for name in settings.recognizers)}
    unused = [name for name in store.models.optimize if hashes[name] not in optimised]
    warnings = [
        f"The mask was made on {name}, so that is not held out." for name in made_on if name in settings.held_out
    ]
    for name in mark.missing_from(made_on):
        warnings.append(f"The mask was also made on {name}, which is not installed here and did not take part.")
    return replace(
        models,
        optimised=Ensemble(recognizer for recognizer in models.recognizers if recognizer.sha256 in optimised),
        held_out=Ensemble(recognizer for recognizer in models.recognizers if recognizer.sha256 not in optimised),
        warnings=tuple(warnings),
        set_aside=tuple(name for name in unused if name not in settings.held_out),
    )
