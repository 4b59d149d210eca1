"""Hashes of all that a result depends on. Paths and the device are left out, so a batch can resume elsewhere."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from aegis.core.options import StrPath
from aegis.core.settings import MaskSettings
from aegis.files.access import file_hash, parsing
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.flame.gaussian_avatars import GaussianAvatarsFile
from aegis.pipeline.avatar_io import motion_for
from aegis.recognition.ensemble import Ensemble
from aegis.recognition.models import Models
from aegis.recognition.thresholds import measured_least_alike

# Stored results hold these hashes. What goes into one, and in which order, must stay the same for the same job, or
# every finished batch would be masked again.

# The options that batch state 1 began with. Each has a fixed place in the hash, or is left out of it. Any other option
# is added at the end, and only where it is not at its default.
_STATE_1_OPTIONS = {
    *("models", "flame", "flame_masks", "motion", "references", "report", "no_unmasked_pictures", "device"),
    *("recognizers", "held_out", "seed", "front", "up", "preset", "method", "epsilon", "steps", "regions"),
}
# The keys of a recognizer's spec that batch state 1 did not begin with.
_LATER_SPEC_KEYS = {"least_alike", "strangers", "other_builds", "allow_higher", "weights_sha256"}
# Each preset's epsilon and steps when batch state 1 began. They stand for "the preset's own", whatever that is now.
_STATE_1_LIMITS = {"subtle": (0.8, 120), "balanced": (2.0, 130), "strong": (2.5, 160)}


def models_fingerprint(models: Models) -> str:
    """Leaves out the landmarker and the recognizers that are set aside, since batch state 1 began without them."""
    held_out = Ensemble(recognizer for recognizer in models.held_out if recognizer.name not in models.set_aside)
    return _fingerprint_of(replace(models, held_out=held_out))


def judging_fingerprint(models: Models, settings: MaskSettings) -> str:
    """Of what a verdict depends on. Where only this changes, a mask stays and is verified again."""
    limits = [measured_least_alike(recognizer) for recognizer in models.recognizers]
    return _digest(_fingerprint_of(models), limits, settings.waives_least_alike)


def _fingerprint_of(models: Models) -> str:
    # The specs hold the thresholds and the preprocessing.
    specs = [recognizer.spec.model_dump(exclude=_LATER_SPEC_KEYS) for recognizer in models.recognizers]
    allowed_higher = [recognizer.name for recognizer in models.recognizers if recognizer.spec.allow_higher]
    return _digest(models.to_json(), specs, *allowed_higher)


def job_fingerprint(file: AvatarFile, settings: MaskSettings, models: str) -> str:
    """`models` is the `models_fingerprint` of the job's models."""
    values = replace(settings, allow_least_alike=False).to_json()  # a record holds the waiver by itself
    defaults = type(settings)().to_json()
    check_options = {name: values[name] for name in ("recognizers", "held_out", "seed", "front", "up")}
    later_options = [
        (name, value) for name, value in values.items() if name not in _STATE_1_OPTIONS and value != defaults[name]
    ]
    # The literals fill places that batch state 1 has for what does not count: the version, the device and paths.
    return _digest(
        "0.2.0",  # an update is no reason to replace delivered masks
        models,
        {"preset": settings.chosen_preset.name, "device": "auto"} | settings.describe_mask() | _limits(settings),
        {"models": None, "references": [], "offline": False} | check_options,
        [(path.name, _hash(path)) for path in file.inputs],
        [_hash(path) for path in settings.references],
        [_hash(path) for path in _rig_files(file, settings)],
        _hash(settings.flame_masks) if settings.regions else None,
        *later_options,
    )


def _limits(settings: MaskSettings) -> dict[str, object]:
    if not settings.is_default_method:
        return {}
    epsilon, steps = _STATE_1_LIMITS[settings.chosen_preset.name]
    return {"epsilon": epsilon if settings.epsilon is None else settings.epsilon, "steps": settings.steps or steps}


def _rig_files(file: AvatarFile, settings: MaskSettings) -> list[StrPath | None]:
    motion = motion_for(file, settings.motion)
    if isinstance(file, GaussianAvatarsFile):
        return [settings.flame, motion]
    return [motion] if motion else []


def _hash(path: StrPath | None) -> str | None:
    with parsing(path, "a file"):
        return file_hash(Path(path)) if path else None


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
