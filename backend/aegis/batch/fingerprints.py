"""Hashes of all that a result depends on. Paths and the device are left out, so a batch can resume elsewhere."""

import hashlib
import json
from pathlib import Path

from aegis.core.options import StrPath
from aegis.core.settings import MaskSettings
from aegis.files.access import file_hash, parsing
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.flame.gaussian_avatars import GaussianAvatarsFile
from aegis.pipeline.avatar_io import motion_for
from aegis.recognition.models import Models

# These are hashed in the layout of batch state 1. Any other option joins the hash where it is not at its default.
_FIRST_OPTIONS = {
    *("models", "flame", "flame_masks", "motion", "references", "report", "no_unmasked_pictures", "device"),
    *("recognizers", "held_out", "seed", "front", "up", "preset", "method", "epsilon", "steps", "regions"),
}
_LATER_KEYS = {"least_alike", "strangers", "other_builds", "allow_higher", "weights_sha256"}  # of a recognizer


def models_fingerprint(models: Models) -> str:
    # The specs hold the thresholds and the preprocessing.
    specs = [each.spec.model_dump(exclude=_LATER_KEYS) for each in models.recognizers]
    allowed = [each.name for each in models.recognizers if each.spec.allow_higher]
    return _digest(models.to_json(), specs, *allowed)


def job_fingerprint(file: AvatarFile, settings: MaskSettings, models: str) -> str:
    values, defaults = settings.to_json(), type(settings)().to_json()
    views = {name: values[name] for name in ("recognizers", "held_out", "seed", "front", "up")}
    motion = motion_for(file, settings.motion)
    rig = (settings.flame, motion) if isinstance(file, GaussianAvatarsFile) else (motion,) if motion else ()
    return _digest(
        "0.2.0",  # batch state 1 has the version here, but an update is no reason to replace delivered masks
        models,
        {"preset": settings.chosen_preset.name, "device": "auto"} | settings.describe_mask(),
        {"models": None, "references": [], "offline": False} | views,
        [(path.name, _hash(path)) for path in file.inputs],
        [_hash(path) for path in settings.references],
        [_hash(path) for path in rig],
        _hash(settings.flame_masks) if settings.regions else None,
        *((name, value) for name, value in values.items() if name not in _FIRST_OPTIONS and value != defaults[name]),
    )


def _hash(path: StrPath | None) -> str | None:
    with parsing(path, "a file"):
        return file_hash(Path(path)) if path else None


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
