"""The public Python API, which docs/api.md describes. `aegis` exports its names."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from aegis.avatar.mask import Mask
from aegis.core.errors import explaining_system_errors
from aegis.core.options import Options, StrPath
from aegis.core.settings import (
    NOT_FOR_PREVIEWS,
    NOT_FOR_SHEETS,
    CommonSettings,
    ConvertSettings,
    MaskSettings,
    PreviewSettings,
    SheetSettings,
    VerifySettings,
)
from aegis.core.types import Progress, no_progress
from aegis.pipeline import avatar_io
from aegis.verification.verdict import Verdict

_NO_OPTIONS = ("offline", "sizes", "earlier_judges")

_Signature = ParamSpec("_Signature")
_Arguments = TypeVar("_Arguments", bound=Options)
_Result = TypeVar("_Result")


def _takes(
    arguments: Callable[_Signature, _Arguments], without: Collection[str] = ()
) -> Callable[[Callable[[_Arguments], _Result]], Callable[_Signature, _Result]]:
    """Gives a function the signature of a settings class, so that each option is a typed keyword without a copy."""

    def decorate(function: Callable[[_Arguments], _Result]) -> Callable[_Signature, _Result]:
        @wraps(function, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def call(*positional: _Signature.args, **keywords: _Signature.kwargs) -> _Result:
            with explaining_system_errors():
                return function(arguments(*positional, **keywords).with_environment())

        parameters = inspect.signature(arguments).parameters.values()
        public = [parameter for parameter in parameters if parameter.name not in (*_NO_OPTIONS, *without)]
        call.__dict__["__signature__"] = inspect.signature(function).replace(parameters=public)
        return call

    return decorate


@dataclass(frozen=True, eq=False)
class Avatar:
    """An avatar's Gaussians at rest, in its file's axes, units and order of rows."""

    format: str
    means: NDArray[np.float32]  # (N, 3)
    quats: NDArray[np.float32]  # (N, 4) unit, wxyz
    scales: NDArray[np.float32]  # (N, 3) standard deviations
    opacities: NDArray[np.float32]  # (N,) in 0..1
    colours: NDArray[np.float32]  # (N, 3) base colours in RGB; black is 0 and white is 1
    sh: NDArray[np.float32]  # (N, (degree + 1)², 3) all SH coefficients, the DC one first

    def __len__(self) -> int:
        return len(self.means)

    def __repr__(self) -> str:
        return f"<Avatar: {self.format}, {len(self):,} Gaussians>"


@dataclass(frozen=True)
class _MaskArguments(MaskSettings):
    avatar: StrPath
    output: StrPath
    _: KW_ONLY
    progress: Progress | None = None


@_takes(_MaskArguments)
def mask(arguments: _MaskArguments) -> Verdict:
    """Masks `avatar`, verifies the file, and names it `output` if it passes, or else NAME.unprotected.EXT.

    A leak is no error, so test `protected`. The keywords are the options of `aegis mask`.
    `progress` is called with a stage's name, the units done and the units in all.
    """
    from aegis.pipeline.from_files import mask_file  # takes seconds to import, which loading and converting do without

    progress = arguments.progress or no_progress
    return mask_file(Path(arguments.avatar), Path(arguments.output), arguments, progress)


@dataclass(frozen=True)
class _PreviewArguments(PreviewSettings):
    avatar: StrPath
    output: StrPath
    _: KW_ONLY
    progress: Progress | None = None


@_takes(_PreviewArguments, without=NOT_FOR_PREVIEWS)
def stand_ins(arguments: _PreviewArguments) -> None:
    """Writes a .png with close-ups of the first `count` stand-ins of `avatar`. They are not protected yet.

    `mask`, with the same keywords, takes the number of one as `stand_in`.
    """
    from aegis.pipeline.from_files import write_stand_in_sheet

    write_stand_in_sheet(Path(arguments.avatar), Path(arguments.output), arguments, arguments.progress or no_progress)


@dataclass(frozen=True)
class _VerifyArguments(VerifySettings):
    masked: StrPath
    _: KW_ONLY
    progress: Progress | None = None


@_takes(_VerifyArguments)
def verify(arguments: _VerifyArguments) -> Verdict:
    """Checks whether the owner is still recognised in `masked`: an avatar, a picture, a folder of frames or a video.

    An avatar needs its `original`. The keywords are the options of `aegis verify`.
    """
    from aegis.pipeline.from_files import verify_file

    return verify_file(Path(arguments.masked), arguments, arguments.progress or no_progress)


@dataclass(frozen=True)
class _SheetArguments(SheetSettings):
    masked: StrPath
    output: StrPath
    _: KW_ONLY
    progress: Progress | None = None


@_takes(_SheetArguments, without=NOT_FOR_SHEETS)
def preview(arguments: _SheetArguments) -> Verdict:
    """Writes a contact sheet (.png) or a turntable (.mp4) of `masked`, with a verdict on each picture.

    It takes the name `output` if it passes, and is otherwise NAME.unprotected.EXT. A pass needs the `original`.
    """
    from aegis.pipeline.previews.of_file import preview_file

    return preview_file(Path(arguments.masked), Path(arguments.output), arguments, arguments.progress or no_progress)


@dataclass(frozen=True)
class _LoadArguments(CommonSettings):
    avatar: StrPath


@_takes(_LoadArguments)
def load(arguments: _LoadArguments) -> Avatar:
    """Reads an avatar of any format. One that is bound to FLAME needs `flame`."""
    file, avatar = avatar_io.load(arguments.avatar, arguments)
    rest = avatar.gaussians
    sh = np.concatenate([rest.dc[:, None], rest.sh_rest], axis=1)
    return Avatar(file.kind, rest.means, rest.quats, rest.scales, rest.opacities, Mask.of(avatar).rgb, sh)


@dataclass(frozen=True)
class _ConvertArguments(ConvertSettings):
    avatar: StrPath
    output: StrPath


@_takes(_ConvertArguments)
def convert(arguments: _ConvertArguments) -> None:
    """Writes `avatar` in the format that the name of `output` ends in: at rest, or at a `frame` of a `clip`."""
    avatar_io.convert(arguments.avatar, Path(arguments.output), arguments)
