"""Where models come from: the user's folder first, then the catalogue."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from aegis.common import Progress, no_progress
from aegis.errors import AegisError, InputError
from aegis.files.access import file_hash
from aegis.files.user_folders import cache_folder
from aegis.options import StrPath
from aegis.recognition.download import USE_A_FOLDER, download
from aegis.recognition.specs import DetectorSpec, ModelFile, ModelList, RecognizerSpec, read_catalogue, read_model_list

Spec = TypeVar("Spec", bound=ModelFile)


class ModelStore:
    def __init__(self, folder: StrPath | None = None, offline: bool = False, progress: Progress = no_progress) -> None:
        folder = None if folder is None else Path(folder)
        catalogue = read_catalogue()
        if folder is not None and not (folder / "models.toml").is_file():
            raise InputError(f"{folder} is not a model folder: it holds no models.toml.", "See docs/models.md.")
        own = read_model_list(folder / "models.toml") if folder else ModelList()
        self.folder, self._offline, self._progress = folder, offline, progress
        self._own_files = [spec for _, _, spec in own.files()]
        # A folder that names no defaults means its own models, not downloads.
        own_optimize, default_optimize = (
            tuple(name for name in names if name not in own.held_out) for names in (own.recognizers, catalogue.optimize)
        )
        self.models = ModelList(
            detector=own.detector or next(iter(own.detectors), catalogue.detector),
            optimize=own.optimize or own_optimize or default_optimize,
            held_out=own.held_out,
            detectors=catalogue.detectors | own.detectors,
            recognizers=catalogue.recognizers | own.recognizers,
            attributes=catalogue.attributes | own.attributes,
        )
        # A misspelt default is reported now, not after a mask has been computed.
        _named(self.models.detectors, str(self.models.detector), "detector")
        for name in (*self.models.optimize, *self.models.held_out):
            _named(self.models.recognizers, name, "recognizer")

    def detector_spec(self, name: str) -> DetectorSpec:
        return _named(self.models.detectors, name, "detector")

    def recognizer_spec(self, name: str) -> RecognizerSpec:
        return _named(self.models.recognizers, name, "recognizer")

    def is_own(self, spec: ModelFile) -> bool:
        return spec in self._own_files

    def location(self, spec: ModelFile) -> Path:
        return (self.folder if self.folder and self.is_own(spec) else cache_folder() / "models") / spec.file

    def fetch(self, name: str, spec: ModelFile) -> Path:
        """The model's file, downloaded on first use and checked against its hash."""
        path = self.location(spec)
        if not path.is_file():
            if self.is_own(spec):
                raise InputError(
                    f"models.toml names {spec.file} for {name}, but {path} does not exist.",
                    "Put the file there, or correct its name.",
                )
            if self._offline:
                raise AegisError(
                    f"The model {name} is not downloaded yet, and online access is off (in Blender: Preferences > "
                    "System > Network).",
                    *USE_A_FOLDER,
                )
            download(name, spec, path, self._progress)
        elif spec.sha256 and file_hash(path) != spec.sha256.lower():
            fix = "Replace it" if self.is_own(spec) else "Delete it, and it will be downloaded again"
            raise InputError(f"{path} is damaged or is another model: its SHA-256 is not that of {name}.", f"{fix}.")
        return path


def _named(specs: Mapping[str, Spec], name: str, role: str) -> Spec:
    if name not in specs:
        raise InputError(f"There is no {role} {name!r}.", f"Choose from: {', '.join(specs)}.")
    return specs[name]
