"""Where models come from: the user's folder first, then the catalogue."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError, Option, ShellHint
from aegis.core.options import StrPath
from aegis.core.types import Progress, no_progress
from aegis.files.access import file_hash
from aegis.files.user_folders import cache_folder
from aegis.recognition.catalogue.download import download
from aegis.recognition.catalogue.specs import (
    DetectorSpec,
    ModelFile,
    ModelList,
    RecognizerSpec,
    read_catalogue,
    read_model_list,
)

Spec = TypeVar("Spec", bound=ModelFile)

# A model folder need not name these. The second is the older network, from Google's wheel.
_LANDMARKER_FILES = ("face_landmarker.task", "face_landmark.tflite")

_USE_A_FOLDER = (
    "Or put the models in a folder with a models.toml and name it with ",
    Option("models"),
    ".",
    ShellHint(
        " See docs/models.md. For a smoke test in a checkout of AEGIS, run `python build.py demo --test-models`."
    ),
)


class ModelStore:
    def __init__(self, folder: StrPath | None = None, offline: bool = False, progress: Progress = no_progress) -> None:
        folder = None if folder is None else Path(folder)
        if folder is not None and not (folder / "models.toml").is_file():
            raise InputError(
                Code.INVALID_MODEL_LIST,
                f"{folder} is not a model folder: it holds no models.toml.",
                ShellHint("See docs/models.md."),
            )
        own = _read_folder(folder) if folder else ModelList()
        self.folder = folder
        self._offline = offline
        self._progress = progress
        self._own_files = [spec for _, _, spec in own.files()]
        self.models = _merge_lists(own, read_catalogue())
        # A misspelt default is reported now, not after a mask has been computed.
        self.detector_spec(str(self.models.detector))
        self.chosen_landmarker()
        for name in (*self.models.optimize, *self.models.held_out):
            self.recognizer_spec(name)

    def detector_spec(self, name: str) -> DetectorSpec:
        return _look_up(self.models.detectors, name, "detector")

    def chosen_landmarker(self) -> tuple[str, ModelFile]:
        """Its name and its file."""
        name = str(self.models.landmarker)
        return name, _look_up(self.models.landmarkers, name, "landmarker")

    def recognizer_spec(self, name: str) -> RecognizerSpec:
        return _look_up(self.models.recognizers, name, "recognizer")

    def is_own(self, spec: ModelFile) -> bool:
        """Whether the user's folder lists this model."""
        return spec in self._own_files

    def judging_files(self) -> list[str]:
        """The files of the user's folder that a verdict may depend on, as the list names them."""
        if self.folder is None:
            return []
        specs = [*self.models.detectors.values(), *self.models.recognizers.values()]
        own = [spec for spec in specs if self.is_own(spec)]
        parts = [Path(spec.file).with_name(Path(part.file).name) for spec in own for part in spec.parts()]
        return ["models.toml", *(part.as_posix() for part in parts)]

    def location(self, spec: ModelFile) -> Path:
        if self.folder and self.is_own(spec):
            return self.folder / spec.file
        return cache_folder() / "models" / spec.file

    def is_present(self, spec: ModelFile) -> bool:
        return all(path.is_file() for _, path in self._parts(spec))

    def fetch(self, name: str, spec: ModelFile) -> Path:
        """The model's file, downloaded on first use and checked against its hash."""
        self.fetch_all([(name, spec)])
        for part, path in self._parts(spec):
            if part.sha256 and file_hash(path) != part.sha256.lower():
                fix = "Replace it" if self.is_own(spec) else "Delete it, and it will be downloaded again"
                cause = f"{path} is damaged or is another model: its SHA-256 is not that of {name}."
                raise InputError(Code.DAMAGED, cause, f"{fix}.")
        return self.location(spec)

    def fetch_all(self, models: Sequence[tuple[str, ModelFile]]) -> None:
        """Downloads the files that these named models lack. Failing that, it lists all that are left to fetch."""
        missing = self._files_to_download(models)
        for done, (name, part, path) in enumerate(missing):
            try:
                if self._offline:
                    raise AegisError(
                        Code.MODEL_MISSING,
                        f"The model {name} is not downloaded yet, and online access is off (in Blender: Preferences > "
                        "System > Network).",
                    )
                download(name, part, path, self._progress)
            except AegisError as error:
                left = " and ".join(_describe_source(file) for _, file, _ in missing[done:])
                by_hand = f"On a computer that is online, fetch {left}, and copy the files into {path.parent}. "
                raise AegisError(
                    error.code, error.message.cause, *error.message.fix, by_hand, *_USE_A_FOLDER
                ) from error

    def _files_to_download(self, models: Sequence[tuple[str, ModelFile]]) -> list[tuple[str, ModelFile, Path]]:
        """Each missing file with its model's name and its path. A file of the user's folder is never downloaded."""
        missing = []
        for name, spec in models:
            for part, path in self._parts(spec):
                if path.is_file():
                    continue
                if self.is_own(spec):
                    raise InputError(
                        Code.MODEL_MISSING,
                        f"models.toml names {spec.file} for {name}, but {path} does not exist.",
                        "Put the file there, or correct its name.",
                    )
                missing.append((name, part, path))
        return missing

    def _parts(self, spec: ModelFile) -> list[tuple[ModelFile, Path]]:
        return [(part, self.location(spec).with_name(Path(part.file).name)) for part in spec.parts()]


def _read_folder(folder: Path) -> ModelList:
    """The folder's list. If that has no landmarker, one that lies in the folder takes the catalogue's place."""
    own = read_model_list(folder / "models.toml")
    files = [file for file in _LANDMARKER_FILES if (folder / file).is_file()]
    if own.landmarkers or not files:
        return own
    catalogue = read_catalogue()
    name = str(catalogue.landmarker)
    spec = catalogue.landmarkers[name].model_copy(update={"file": files[0], "sha256": None, "url": None})
    return own.model_copy(update={"landmarkers": {name: spec}})


def _merge_lists(own: ModelList, catalogue: ModelList) -> ModelList:
    """Lays the user's list over the catalogue. A folder that names no defaults means its own models, not downloads."""
    own_optimize = tuple(name for name in own.recognizers if name not in own.held_out)
    default_optimize = tuple(name for name in catalogue.optimize if name not in own.held_out)
    sets_roles = own.recognizers or own.optimize or "held_out" in own.model_fields_set
    return ModelList(
        detector=own.detector or next(iter(own.detectors), catalogue.detector),
        landmarker=own.landmarker or next(iter(own.landmarkers), catalogue.landmarker),
        optimize=own.optimize or own_optimize or default_optimize,
        held_out=own.held_out if sets_roles else catalogue.held_out,
        detectors=catalogue.detectors | own.detectors,
        landmarkers=catalogue.landmarkers | own.landmarkers,
        recognizers=catalogue.recognizers | own.recognizers,
        attributes=catalogue.attributes | own.attributes,
    )


def _describe_source(file: ModelFile) -> str:
    """Says where to get a file by hand."""
    url = str(file.url)
    if url.endswith(f"/{file.file}"):
        return url
    if url.endswith(".zip"):
        return f"{file.file} from {url}"
    return f"{url} as {file.file}"


def _look_up(specs: Mapping[str, Spec], name: str, role: str) -> Spec:
    if name not in specs:
        raise InputError(Code.UNKNOWN_NAME, f"There is no {role} {name!r}.", f"Choose from: {', '.join(specs)}.")
    return specs[name]
