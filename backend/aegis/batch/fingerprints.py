"""Hashes of all that a result depends on. Paths and the device are left out, so a batch can resume elsewhere."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path

from aegis import __version__
from aegis.batch.job import Settings
from aegis.files.access import parsing
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.gaussian_avatars import GaussianAvatarsFile
from aegis.jobs.models import Models
from aegis.recognition.store import file_hash


def models_fingerprint(models: Models) -> str:
    # The specs hold the thresholds and the preprocessing.
    return _digest(models.described(), [each.spec.model_dump() for each in models.optimised + models.held_out])


def job_fingerprint(file: AvatarFile, settings: Settings, models: str) -> str:
    mask, check, flame = settings.mask, settings.check, settings.flame
    rig = (flame.model, flame.motion) if isinstance(file, GaussianAvatarsFile) else ()
    return _digest(
        __version__,
        models,
        asdict(replace(mask, device="auto")) | mask.described(),
        asdict(replace(check, models=None, references=(), offline=False)),
        [(path.name, _hash(path)) for path in file.inputs],
        [_hash(path) for path in check.references],
        [_hash(path) for path in rig],
        _hash(flame.masks) if mask.regions else None,
    )


def _hash(path: Path | None) -> str | None:
    with parsing(path, "a file"):
        return file_hash(path) if path else None


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
