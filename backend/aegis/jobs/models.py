"""The face models of one job, in their roles."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aegis.common import Progress
from aegis.errors import InputError
from aegis.jobs.settings import CheckSettings
from aegis.recognition.detectors import Detector, load_detector
from aegis.recognition.recognizers import Recognizer, load_recognizer
from aegis.recognition.store import ModelStore, file_hash
from aegis.recognition.thresholds import apply_saved_threshold
from aegis.verification.scoring import ViewScorer
from aegis.verification.verifier import Verifier
from aegis.views.references import Portrait, photo_portrait


@dataclass(frozen=True)
class Models:
    detector: Detector
    detector_name: str
    detector_path: Path
    optimised: list[Recognizer]
    held_out: list[Recognizer]

    @property
    def recognizers(self) -> list[Recognizer]:
        return self.optimised + self.held_out

    def photos(self, settings: CheckSettings) -> list[Portrait]:
        return [photo_portrait(path, self.detector) for path in settings.references]

    def examiner(self, photos: Sequence[Portrait], frontal: Portrait | None, progress: Progress) -> Verifier:
        """Compares with the owner's photos, or without any with the frontal render."""
        owner = photos or ([frontal] if frontal else [])
        if not owner:
            raise InputError("There is nobody to compare with. Name the original avatar or a photo of its owner.")
        judge = ViewScorer(self.detector, self.recognizers, owner)
        reference = "the reference photos" if photos else "its unmasked frontal render"
        return Verifier(judge, [each.name for each in self.held_out], reference, progress)

    def described(self) -> list[dict[str, Any]]:
        detector = {"name": self.detector_name, "role": "detector", "sha256": file_hash(self.detector_path)}
        return [detector] + [
            {"name": each.name, "role": role, "sha256": each.sha256, "threshold_source": each.spec.threshold_source}
            for role, recognizers in (("optimised on", self.optimised), ("held out", self.held_out))
            for each in recognizers
        ]


def load_models(
    settings: CheckSettings, progress: Progress, *, calibrated: bool = True, only_named: bool = False
) -> Models:
    """With `only_named`, naming recognizers also drops those that the model list holds out."""
    progress("Loading models", 0, 1)
    store = ModelStore(settings.models, settings.offline, progress)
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
        [load_recognizer(store, name) for name in dict.fromkeys(optimised)],
        [load_recognizer(store, name) for name in dict.fromkeys(held_out)],
    )
    for judge in models.held_out:
        if twin := next((each for each in models.optimised if each.sha256 == judge.sha256), None):
            raise InputError(f"{judge.name} cannot be held out: it is the same file as {twin.name}.")
    for recognizer in models.recognizers if calibrated else ():
        apply_saved_threshold(recognizer)
    progress("Loading models", 1, 1)
    return models
