"""The avatar formats: which one a path holds, and which one an output's name asks for.

Every module of this package that defines `FORMAT` is a format. All of them are imported together, so each imports
its slow libraries only where it uses them.
"""

import io
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING

from aegis import formats as package
from aegis.avatar.gaussians import USUAL_SH_DEGREE, Gaussians
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.files.access import entries, files_under, parsing
from aegis.files.footage import FOOTAGE_SUFFIXES, is_footage_file

if TYPE_CHECKING:
    from aegis.formats.avatar_file import AvatarFile

log = logging.getLogger(__name__)

_RIG_FILES = ("skin.glb", "animation.glb")  # in a LAM folder, these are no avatars of their own


@dataclass(frozen=True)
class Format:
    name: str  # as messages list it
    suffix: str
    open: Callable[[Path, IO[bytes]], "AvatarFile"]
    encode: Callable[[Gaussians], bytes] | None = None  # if avatars can be converted to it
    most_sh_degree: int = USUAL_SH_DEGREE  # that it is converted with

    # For formats that share a suffix:
    matches: Callable[[Path, IO[bytes]], bool] | None = None  # tells from a file's start whether it is one
    infix: str = ""  # stands before the suffix in an output's name to ask for this format
    precedence: int = 0  # a higher one is tried first, also in folders

    # For formats that may be several files in a folder:
    find_in_folder: Callable[[Path], Path | None] | None = None  # the main file, by names alone
    open_unpacked: Callable[[Path], "AvatarFile | None"] | None = None  # from one of the files; None if it is not one
    file_names: tuple[str, ...] = ()  # those that it is written as, the main one first

    @property
    def ending(self) -> str:
        return self.infix + self.suffix


@cache
def formats() -> list[Format]:
    names: tuple[str, ...] = ("compact.compressed_ply", "flame.gaussian_avatars", "gltf.glb", "gltf.json_gltf")
    names += ("lam.lam_file", "ply.ply_file", "compact.sog", "compact.splat", "compact.spz", "zipped")
    modules = (import_module(f"{package.__name__}.{name}") for name in names)
    return sorted((each.FORMAT for each in modules if hasattr(each, "FORMAT")), key=lambda each: -each.precedence)


def suffixes() -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.suffix for each in formats()))


def open_avatar(path: Path) -> "AvatarFile":
    """Opens an avatar by its file, its folder, or any file that it consists of."""
    if not path.exists():
        raise InputError(Code.NOT_FOUND, f"{path} does not exist.")
    is_side_file = any(path.name.lower() in each.file_names[1:] for each in formats())
    folder = path if path.is_dir() else path.parent
    main = _main_file(folder) if path.is_dir() or is_side_file else path
    if main is None:
        raise InputError(Code.NOT_AN_AVATAR, f"{folder} holds no avatar or training run.", _list_formats())
    for each in formats():
        if each.open_unpacked and (file := each.open_unpacked(main)):
            return file
    with parsing(main, "an avatar's file"), main.open("rb") as stream:
        file = _open_stream(main, stream)
    file.named_by_folder = path.is_dir()
    return file


def open_contents(path: Path, contents: bytes) -> "AvatarFile":
    """Opens an avatar that is in memory, as if `path` held it."""
    return _open_stream(path, io.BytesIO(contents))


def _open_stream(path: Path, stream: IO[bytes]) -> "AvatarFile":
    for each in formats():
        if each.suffix == path.suffix.lower():
            matches = each.matches is None or each.matches(path, stream)
            stream.seek(0)
            if matches:
                file = each.open(path, stream)
                file.format = each
                return file
    raise InputError(Code.NOT_AN_AVATAR, f"{path} is not an avatar file that AEGIS reads.", _list_formats())


def _list_formats() -> str:
    return f"Use one of: {', '.join(each.name for each in formats())}."


def is_avatar(path: Path) -> bool:
    """Goes by names alone, so a damaged avatar counts too."""
    if path.is_dir():
        return _main_file(path) is not None
    is_rig = path.name.lower() in _RIG_FILES and _main_file(path.parent) is not None
    return path.suffix.lower() in suffixes() and not is_rig


def list_avatars(folder: Path) -> list[Path]:
    """The avatars directly in a folder. An entry that cannot be read is listed, so that its error names it."""

    def may_be_avatar(path: Path) -> bool:
        try:
            return is_avatar(path)
        except (OSError, InputError):
            return True

    return [path for path in entries(folder) if may_be_avatar(path)]


def _main_file(folder: Path) -> Path | None:
    for each in formats():
        if each.find_in_folder and (main := each.find_in_folder(folder)):
            return main
    inner = entries(folder)
    # Unzipping often gives a folder in a folder.
    return _main_file(inner[0]) if len(inner) == 1 and inner[0].is_dir() and not inner[0].is_symlink() else None


def _output_format(output: Path) -> Format | None:
    return next((each for each in formats() if each.encode and output.name.lower().endswith(each.ending)), None)


def encode_as(gaussians: Gaussians, output: Path) -> bytes:
    """The Gaussians in the format that the output's name asks for."""
    if not ((chosen := _output_format(output)) and chosen.encode):
        endings = ", ".join(each.ending for each in formats() if each.encode)
        raise InputError(Code.WRONG_SUFFIX, f"The output's name chooses its format, so it must end in {endings}.")
    if gaussians.sh_degree > chosen.most_sh_degree:
        log.warning(f"A {chosen.ending} file takes SH up to degree {chosen.most_sh_degree}, so the rest is left out.")
        gaussians = gaussians.up_to_degree(chosen.most_sh_degree)
    return chosen.encode(gaussians)


def asks_for_another_format(file: "AvatarFile", output: Path) -> bool:
    """Many compressed PLY files are named just .ply, so a plain suffix keeps any format that has it."""
    chosen = _output_format(output)
    return chosen is not None and (chosen is not file.format if chosen.infix else chosen.suffix != file.suffix)


def is_footage(path: Path) -> bool:
    """Whether a path names rendered frames and no avatar. Pictures in an avatar's folder do not make it footage."""
    if not path.is_dir():
        return path.suffix.lower() in (*FOOTAGE_SUFFIXES, ".apng", ".jfif")
    return not (is_avatar(path) or any(path.rglob("*.ply"))) and any(map(is_footage_file, files_under(path)))
