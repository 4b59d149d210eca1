"""Every option, declared once.

A field here is a keyword of the Python API, a flag of the command, and a key in the jobs of Blender and of batches.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aegis.core.device_policy import DEFAULT_DEVICE, DEVICE_POLICIES
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.options import DIRECTION, INTEGER, NAME, NUMBER, PATH, SWITCH, Options, StrPath, option
from aegis.core.presets import DEFAULT_METHOD, DEFAULT_PRESET, METHODS, PGD_EPSILON, PGD_STEPS, PRESETS, Preset
from aegis.core.sizes import FULL_SIZES, Sizes

MOST_RESHAPING = 20.0  # mm
DEFAULT_TRIES = 3
_MOST_PREVIEWS = 24
# The options of a mask that have no bearing on a preview.
NOT_FOR_PREVIEWS = (
    *("method", "steps", "tries", "stand_in", "start_from", "device", "no_mark", "keep_names"),
    *("gallery", "allow_least_alike", "report", "unmasked_pictures", "no_unmasked_pictures"),
)
NOT_FOR_SHEETS = ("gallery", "report", "unmasked_pictures", "no_unmasked_pictures")
REGION_NAMES = (
    *("eyes", "forehead", "nose", "lips", "face", "neck", "scalp", "boundary"),
    *("eye_region", "left_eye_region", "right_eye_region", "left_eyeball", "right_eyeball", "left_ear", "right_ear"),
)


@dataclass(frozen=True, kw_only=True)
class CommonSettings(Options):
    """The options of every command."""

    models: StrPath | None = option(PATH, "a folder with a models.toml", metavar="DIR", variable="AEGIS_MODELS")
    flame: StrPath | None = option(PATH, "the FLAME model, for GaussianAvatars", variable="AEGIS_FLAME")
    flame_masks: StrPath | None = option(PATH, "FLAME_masks.pkl, for exact regions", variable="AEGIS_FLAME_MASKS")
    motion: StrPath | None = option(PATH, "an ARKit take (.csv, .json), or a FLAME motion (.npz, .json)")
    frame_rate: float | None = option(NUMBER, "the motion's frames a second (default: its own)", metavar="FPS")

    # These are no options: the program that runs the job sets them.
    offline: bool = False  # forbids downloading models
    sizes: Sizes = FULL_SIZES

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frame_rate is not None and not 0 < self.frame_rate < math.inf:
            raise InputError(Code.INVALID_VALUE, f"The frame rate must be more than 0, not {self.frame_rate:g}.")

    def input_files(self) -> list[Path]:
        """All that the options name for reading, which a job must never replace."""
        files: list[StrPath | None] = []
        for spec in self.specs():
            if spec.kind is PATH and spec.name != "report":
                value = getattr(self, spec.name)
                files += value if spec.repeatable else [value]
        return [Path(file) for file in files if file]


@dataclass(frozen=True, kw_only=True)
class PoseSettings(CommonSettings):
    """The pose in which an avatar is converted or drawn."""

    frame: int | None = option(INTEGER, "a frame of the animation, from 0 (default: at rest)")
    clip: str | None = option(NAME, "which animation; `aegis info` lists them (default: the first)")


@dataclass(frozen=True, kw_only=True)
class MarkSettings(Options):
    """For whatever writes a masked file."""

    no_mark: bool = option(SWITCH, "leave out the mark that tells a masked file from an original", False)


@dataclass(frozen=True, kw_only=True)
class ExportSettings(MarkSettings):
    """For whatever writes a masked file in its original's own format."""

    keep_names: bool = option(SWITCH, "keep comments, names and metadata, although they may name the owner", False)


@dataclass(frozen=True, kw_only=True)
class ConvertSettings(MarkSettings, PoseSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class ModelSettings(CommonSettings):
    """Which recognizers take part, and in which role."""

    recognizers: Sequence[str] = option(
        NAME, "a recognizer to mask against, in place of the model list's, which still judge", (), singular="recognizer"
    )
    held_out: Sequence[str] = option(NAME, "a recognizer that only judges, besides the model list's", ())

    # This is no option: Blender names the recognizers that have judged the avatar, so that they keep doing so.
    earlier_judges: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if both := set(self.recognizers) & set(self.held_out):
            raise InputError(Code.CONFLICTING_OPTIONS, f"{min(both)} cannot be both optimised on and held out.")


@dataclass(frozen=True, kw_only=True)
class ViewSettings(ModelSettings):
    """How the head is found and its views are drawn. Directions are in the file's axes, and of any length."""

    seed: int = option(INTEGER, "chooses the stand-ins and the views", 0)
    front: str | Sequence[float] | None = option(
        DIRECTION, "the way that the face looks: -z, or X,Y,Z (default: found)"
    )
    up: str | Sequence[float] | None = option(DIRECTION, "the way to the top of the head, likewise")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seed < 0:
            raise InputError(Code.INVALID_VALUE, f"The seed must be 0 or more, not {self.seed}.")
        directions = self.directions()
        for name, direction in directions.items():
            if not 0 < math.hypot(*direction) < math.inf:
                raise InputError(
                    Code.INVALID_VALUE, f"The {name} direction must be three numbers, not all 0, and is {direction}."
                )
        if self.front and self.up:
            front, up = directions.values()
            if abs(sum(a * b for a, b in zip(front, up))) > 0.99 * math.hypot(*front) * math.hypot(*up):
                raise InputError(
                    Code.INVALID_VALUE,
                    "The front and up directions lie on one line.",
                    "Up is towards the top of the head.",
                )

    def directions(self) -> dict[str, list[float]]:
        """Those of `front` and `up` that are set."""
        return {name: list(vector) for name in ("front", "up") if (vector := getattr(self, name))}


@dataclass(frozen=True, kw_only=True)
class CheckSettings(ViewSettings):
    """What masking and verifying share: who the owner is, and the report."""

    references: Sequence[StrPath] = option(
        PATH,
        "a photo of the owner, to compare with besides the frontal render",
        (),
        metavar="PHOTO",
        singular="reference",
    )
    gallery: StrPath | None = option(PATH, "photos of other people, among whom to rank the owner", metavar="DIR")
    allow_least_alike: bool = option(
        SWITCH, "pass a mask although a search for the least alike person can find the owner", False
    )
    report: StrPath | None = option(PATH, "write a report, and its data as FILE.json", metavar="FILE.html")
    unmasked_pictures: bool = option(SWITCH, "put the owner's face in the report, beside the masked one", False)
    no_unmasked_pictures: bool = option(SWITCH, "leave it out whatever else is asked for, as by default", False)

    def describe_check(self) -> dict[str, object]:
        """The settings as a report lists them, so without paths."""
        axes = {name: ", ".join(f"{part:.3g}" for part in vector) for name, vector in self.directions().items()}
        return {"seed": self.seed, "reference_photos": len(self.references), **axes}


@dataclass(frozen=True, kw_only=True)
class VerifySettings(CheckSettings):
    original: StrPath | None = option(PATH, "what it was masked from; for frames, a photo will do", metavar="AVATAR")
    masked_avatar: StrPath | None = option(
        PATH, "for an edit or any other footage: the masked avatar that it shows", metavar="FILE"
    )
    unmasked: StrPath | None = option(PATH, "or else, the same frames without the mask", metavar="FRAMES")
    orbit: bool = option(SWITCH, "check an avatar on a grid of views out to 0.8 rad instead", False)


@dataclass(frozen=True, kw_only=True)
class SheetSettings(CheckSettings):
    """For a contact sheet or a turntable of a masked avatar."""

    original: StrPath | None = option(PATH, "what it was masked from; without it there is no pass", metavar="AVATAR")
    clip: str | None = option(
        NAME, "show this animation; `aegis info` lists them (default: the motion, if one is named)"
    )


@dataclass(frozen=True, kw_only=True)
class MaskSettings(ExportSettings, CheckSettings):
    preset: str | None = option(
        NAME, f"how much change the default method may make (default: {DEFAULT_PRESET})", choices=tuple(PRESETS)
    )
    method: str = option(NAME, "pgd is the paper's, and momentum a quicker form of it", DEFAULT_METHOD, choices=METHODS)
    epsilon: float | None = option(
        NUMBER, f"the most that an SH DC coefficient may change; 0.1 is 7.2 of 255 levels (pgd: {PGD_EPSILON})"
    )
    steps: int | None = option(
        INTEGER,
        "optimiser steps (default: as many as the face needs; pgd: {pgd}; momentum: {momentum})".format_map(PGD_STEPS),
    )
    tries: int = option(INTEGER, "how many stand-ins the default method may try until one passes", DEFAULT_TRIES)
    stand_in: int | None = option(
        INTEGER, "use this stand-in and no other; `aegis stand-ins` shows them (default: automatic)"
    )
    start_from: StrPath | None = option(
        PATH, "an earlier mask of this avatar to go on from, which takes fewer steps", metavar="MASKED"
    )
    reshape: float = option(
        NUMBER, "also change the face's shape, by at most this many millimetres; try 12", 0.0, metavar="MM"
    )
    regions: Sequence[str] = option(NAME, "change only this part", (), singular="region", choices=REGION_NAMES)
    device: str = option(
        NAME, "where to mask; auto takes an NVIDIA GPU if one works", DEFAULT_DEVICE, choices=tuple(DEVICE_POLICIES)
    )
    strip_extras: bool = option(
        SWITCH, "leave out other heads, copies of the colours, and unknown files in an archive", False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.preset and not self.is_default_method:
            fix = f"With {self.method}, choose ", Option("epsilon"), " and ", Option("steps"), "."
            raise InputError(Code.CONFLICTING_OPTIONS, "Presets belong to the default method.", *fix)
        if self.epsilon is not None and not 0 <= self.epsilon < math.inf:
            raise InputError(
                Code.INVALID_VALUE,
                f"Epsilon must be 0 or more, not {self.epsilon}.",
                "0.1 allows 7 of 255 colour levels.",
            )
        if not 0 <= self.reshape <= MOST_RESHAPING:
            raise InputError(
                Code.INVALID_VALUE,
                f"A face can be reshaped by 0 to {MOST_RESHAPING:g} mm, not {self.reshape:g}.",
                "Try 12.",
            )
        if self.reshape and not self.is_default_method:
            fix = "Leave out ", Option("reshape"), ", or use ", Option("method", DEFAULT_METHOD), "."
            raise InputError(
                Code.CONFLICTING_OPTIONS,
                f"Only the default method reshapes a face, and {self.method} changes colours alone.",
                *fix,
            )
        if self.start_from and (self.reshape or not self.is_default_method):
            cause = "Only the default method, without reshaping, goes on from an earlier mask."
            raise InputError(Code.CONFLICTING_OPTIONS, cause, "Leave out ", Option("start_from"), ".")
        if self.steps is not None and self.steps < 1:
            raise InputError(Code.INVALID_VALUE, f"Masking needs at least 1 step, not {self.steps}.")
        self._check_stand_ins()

    def _check_stand_ins(self) -> None:
        if self.tries < 1:
            raise InputError(Code.INVALID_VALUE, f"Masking needs at least 1 try, not {self.tries}.")
        if self.stand_in is None:
            return
        if self.stand_in < 1:
            raise InputError(Code.INVALID_VALUE, f"Stand-ins are numbered from 1, so there is no {self.stand_in}.")
        if self.start_from or not self.is_default_method:
            cause = "Only a new mask of the default method starts from a stand-in."
            raise InputError(Code.CONFLICTING_OPTIONS, cause, "Leave out ", Option("stand_in"), ".")

    @property
    def is_default_method(self) -> bool:
        return self.method not in PGD_STEPS

    @property
    def waives_least_alike(self) -> bool:
        return self.allow_least_alike or implies_least_alike(self.method, self.preset)

    @property
    def chosen_preset(self) -> Preset:
        return PRESETS[self.preset or DEFAULT_PRESET]

    @property
    def chosen_epsilon(self) -> float:
        if self.epsilon is not None:
            return self.epsilon
        return self.chosen_preset.epsilon if self.is_default_method else PGD_EPSILON

    @property
    def chosen_steps(self) -> int:
        return self.steps or PGD_STEPS.get(self.method, self.chosen_preset.steps)

    @property
    def stand_ins(self) -> list[int]:
        """The numbers of those that a new mask may try, in order."""
        return [self.stand_in] if self.stand_in else list(range(1, self.tries + 1))

    def describe_mask(self) -> dict[str, object]:
        """The method and its limits as a report lists them."""
        preset = {"preset": self.chosen_preset.name} if self.is_default_method else {}
        limits = {"epsilon": self.chosen_epsilon, "steps": self.chosen_steps}
        limits |= {"reshape": self.reshape} if self.reshape else {}
        limits |= {"chosen_stand_in": self.stand_in} if self.stand_in else {}
        return {"method": self.method, **preset, **limits, "regions": ", ".join(self.regions) or "all"}


@dataclass(frozen=True, kw_only=True)
class PreviewSettings(MaskSettings):
    """For previews of the stand-ins that a mask with the same settings can start from."""

    count: int = option(INTEGER, "how many stand-ins to show", 6)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.count <= _MOST_PREVIEWS:
            raise InputError(Code.INVALID_VALUE, f"A sheet shows 1 to {_MOST_PREVIEWS} stand-ins, not {self.count}.")


def implies_least_alike(method: object, preset: object) -> bool:
    """Whether a mask hides the owner by pushing alone, so that choosing it waives the criterion."""
    return method in PGD_STEPS or preset == "subtle"


def as_flag(named: Option) -> str:
    """An option as the command's messages name it."""
    spec = next(
        spec
        for kind in (MaskSettings, VerifySettings, PoseSettings)
        for spec in kind.specs()
        if spec.name == named.name
    )
    if named.value and spec.repeatable:
        return " ".join(f"{spec.flag} {value}" for value in named.value.split(", "))
    if named.value:
        return f"{spec.flag} {named.value}"
    return f"{spec.flag} or {spec.variable}" if spec.variable else spec.flag
