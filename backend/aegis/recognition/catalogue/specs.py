"""The schema of models.toml and of the built-in catalogue."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError, model_validator

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.files.access import parsing

Trait = Literal["age", "race", "gender", "emotion"]

_SHA256 = "^[0-9a-fA-F]{64}$"


class _Table(BaseModel):
    # A misspelt key must not silently turn a threshold or a held-out recognizer off.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelFile(_Table):
    file: str
    sha256: str | None = Field(None, pattern=_SHA256)
    licence: str = "not stated"
    licence_caveat: str | None = Field(default=None, exclude=True)  # excluded, so that batches' fingerprints stay
    commercial: bool | None = None
    url: str | None = None  # only the catalogue's are downloaded; of a zip, `file` is the member

    @property
    def terms(self) -> str:
        """The licence as it is shown, with its caveat."""
        return f"{self.licence}, but {self.licence_caveat}" if self.licence_caveat else self.licence

    def parts(self) -> list["ModelFile"]:
        """Every file that the model needs. The last holds its weights."""
        return [self]


class DetectorSpec(ModelFile):
    kind: Literal["scrfd", "yunet"]


class NetworkSpec(ModelFile):
    """The network gets (pixel - mean) / std, with pixels 0..255, as NCHW."""

    output: str | None = None
    crop: Literal["arcface", "narrow", "box"] = "arcface"
    size: int = Field(112, ge=16, le=1024)
    channels: Literal["rgb", "bgr", "gray"]
    mean: tuple[float, ...] | float
    std: tuple[float, ...] | float

    @model_validator(mode="after")
    def _check_normalisation(self) -> Self:
        counts = (1,) if self.channels == "gray" else (1, 3)
        if len(_as_tuple(self.mean)) not in counts or len(_as_tuple(self.std)) not in counts:
            raise ValueError("mean and std need one value, or one for each channel")
        if min(_as_tuple(self.std)) <= 0:
            raise ValueError("std must be positive")
        return self

    def describe_input(self) -> str:
        """The crop, normalisation and output as text. With the file's hash, it identifies the embeddings."""
        mean = list(_as_tuple(self.mean))
        std = list(_as_tuple(self.std))
        return f"{self.crop} {self.size} {self.channels} mean {mean} std {std} output {self.output}"


class RecognizerSpec(NetworkSpec):
    kind: Literal["onnx", "adaface", "openvino"] = "onnx"
    weights_sha256: str | None = Field(None, pattern=_SHA256)  # of the .bin beside an OpenVINO .xml
    threshold: float | None = Field(None, gt=-1, lt=1)  # a cosine similarity from which two faces match
    threshold_source: str | None = None
    allow_higher: bool = False  # the user vouches for a threshold that is far looser than usual
    least_alike: float | None = Field(None, gt=-1, lt=1)  # the lowest similarity among 100 strangers
    strangers: tuple[float, PositiveFloat] | None = None  # the mean and standard deviation of their similarities
    other_builds: tuple[str, ...] = ()  # the SHA-256 of the same network in other files, such as quantised ones

    def parts(self) -> list[ModelFile]:
        if self.kind != "openvino":
            return [self]
        weights = ModelFile(
            file=_with_bin_suffix(self.file),
            url=_with_bin_suffix(self.url) if self.url else None,
            sha256=self.weights_sha256,
            licence=self.licence,
        )
        return [self, weights]


class AttributeSpec(NetworkSpec):
    labels: tuple[str, ...] = ()
    traits: tuple[Trait, ...] = ()  # what its outputs estimate, in their order; by default one, which is its name
    margin: float = Field(0.0, ge=0, le=1)  # added to each side of a box crop, in box sizes
    ages: tuple[float, ...] = ()  # of an age output's classes; by default 0, 1, 2 and so on
    logits: bool = False  # its outputs still need a softmax


class ModelList(_Table):
    version: Literal[1] = 1
    detector: str | None = None
    landmarker: str | None = None
    optimize: tuple[str, ...] = ()
    held_out: tuple[str, ...] = ()
    detectors: dict[str, DetectorSpec] = {}
    landmarkers: dict[str, ModelFile] = {}
    recognizers: dict[str, RecognizerSpec] = {}
    attributes: dict[str, AttributeSpec] = {}

    @model_validator(mode="after")
    def _check_held_out(self) -> Self:
        in_both = sorted(set(self.optimize) & set(self.held_out))
        if in_both:
            raise ValueError(f"{in_both[0]} is in both optimize and held_out")
        return self

    def files(self) -> list[tuple[str, str, ModelFile]]:
        """Every model's role, name and file."""
        return [
            *(("detector", name, spec) for name, spec in self.detectors.items()),
            *(("landmarker", name, spec) for name, spec in self.landmarkers.items()),
            *(("recognizer", name, spec) for name, spec in self.recognizers.items()),
            *(("attribute", name, spec) for name, spec in self.attributes.items()),
        ]


@cache
def read_catalogue() -> ModelList:
    return read_model_list(Path(__file__).with_name("catalogue.toml"))


def read_model_list(path: Path) -> ModelList:
    with parsing(path, "TOML in UTF-8", "Correct it in a text editor.", code=Code.INVALID_MODEL_LIST):
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    try:
        return ModelList.model_validate(document)
    except ValidationError as error:
        raise InputError(Code.INVALID_MODEL_LIST, f"{path} needs correcting. {_list_problems(error)}.") from error


def _list_problems(error: ValidationError) -> str:
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"])) or "top level"
        reason = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{key}: {reason}")
    return "; ".join(problems)


def _as_tuple(values: tuple[float, ...] | float) -> tuple[float, ...]:
    return values if isinstance(values, tuple) else (values,)


def _with_bin_suffix(name: str) -> str:
    stem, _, _ = name.rpartition(".")
    return f"{stem}.bin"
