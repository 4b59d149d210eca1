"""The avatar formats: which one a path holds, and which one an output's name asks for.

All formats are imported together, so each imports its slow libraries only where it uses them.
"""

import io
import logging
from functools import cache
from pathlib import Path
from typing import IO

from aegis.avatar.gaussians import Gaussians
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.files.access import entries, files_under, parsing
from aegis.files.footage.reading import is_footage_file
from aegis.formats import zipped
from aegis.formats.avatar_file import AvatarFile, Format, Opener
from aegis.formats.compact import compressed_ply, sog, splat, spz
from aegis.formats.flame import gaussian_avatars
from aegis.formats.gltf import gltf_formats
from aegis.formats.lam import lam_file
from aegis.formats.ply import ply_file

log = logging.getLogger(__name__)

_RIG_FILES = ("skin.glb", "animation.glb")  # in a LAM folder, these are no avatars of their own


@cache
def formats() -> tuple[Format, ...]:
    """Every format, in the order in which they are tried and in which messages list them.

    Of those that share a suffix, the one without `matches` takes any file, so it must come last.
    """
    return (
        compressed_ply.FORMAT,
        gaussian_avatars.FORMAT,
        ply_file.FORMAT,
        zipped.zip_format(_opener()),
        gltf_formats.GLB_FORMAT,
        gltf_formats.GLTF_FORMAT,
        lam_file.FORMAT,
        sog.FORMAT,
        splat.FORMAT,
        spz.FORMAT,
    )


def suffixes() -> tuple[str, ...]:
    return tuple(dict.fromkeys(file_format.suffix for file_format in formats()))


def _opener() -> Opener:
    return Opener(suffixes, open_avatar, open_contents)


def open_avatar(path: Path) -> AvatarFile:
    """Opens an avatar by its file, its folder, or any file that it consists of."""
    if not path.exists():
        raise InputError(Code.NOT_FOUND, f"{path} does not exist.")
    is_side_file = any(path.name.lower() in file_format.file_names[1:] for file_format in formats())
    folder = path if path.is_dir() else path.parent
    main = _find_main_file(folder) if path.is_dir() or is_side_file else path
    if main is None:
        raise InputError(Code.NOT_AN_AVATAR, f"{folder} holds no avatar or training run.", _list_formats())
    file = _open_unpacked(main)
    if file is not None:
        return file
    with parsing(main, "an avatar's file"), main.open("rb") as stream:
        file = _open_stream(main, stream)
    file.named_by_folder = path.is_dir()
    return file


def open_contents(path: Path, contents: bytes) -> AvatarFile:
    """Opens an avatar that is in memory, as if `path` held it."""
    return _open_stream(path, io.BytesIO(contents))


def _open_unpacked(main: Path) -> AvatarFile | None:
    """The avatar that `main` makes up with the files beside it, if there is one."""
    for file_format in formats():
        if file_format.open_unpacked is None:
            continue
        file = file_format.open_unpacked(main)
        if file is not None:
            file.opener = _opener()
            return file
    return None


def _open_stream(path: Path, stream: IO[bytes]) -> AvatarFile:
    for file_format in formats():
        if file_format.suffix != path.suffix.lower():
            continue
        matches = file_format.matches is None or file_format.matches(path, stream)
        stream.seek(0)
        if matches:
            file = file_format.open(path, stream)
            file.format = file_format
            file.opener = _opener()
            return file
    raise InputError(Code.NOT_AN_AVATAR, f"{path} is not an avatar file that AEGIS reads.", _list_formats())


def _list_formats() -> str:
    return f"Use one of: {', '.join(file_format.name for file_format in formats())}."


def is_avatar(path: Path) -> bool:
    """Whether a path names an avatar. It goes by names alone, so a damaged avatar counts too."""
    if path.is_dir():
        return _find_main_file(path) is not None
    is_rig = path.name.lower() in _RIG_FILES and _find_main_file(path.parent) is not None
    return path.suffix.lower() in suffixes() and not is_rig


def list_avatars(folder: Path) -> list[Path]:
    """The avatars directly in a folder. An entry that cannot be read is listed, so that its error names it."""

    def may_be_avatar(path: Path) -> bool:
        try:
            return is_avatar(path)
        except (OSError, InputError):
            return True

    return [path for path in entries(folder) if may_be_avatar(path)]


def _find_main_file(folder: Path) -> Path | None:
    for file_format in formats():
        if file_format.find_in_folder is None:
            continue
        main = file_format.find_in_folder(folder)
        if main is not None:
            return main
    # Unzipping often gives a folder in a folder.
    inner = entries(folder)
    if len(inner) == 1 and inner[0].is_dir() and not inner[0].is_symlink():
        return _find_main_file(inner[0])
    return None


def _output_format(output: Path) -> Format | None:
    for file_format in formats():
        if file_format.encode and output.name.lower().endswith(file_format.ending):
            return file_format
    return None


def encode_as(gaussians: Gaussians, output: Path) -> bytes:
    """The Gaussians in the format that the output's name asks for."""
    chosen = _output_format(output)
    if chosen is None or chosen.encode is None:
        endings = ", ".join(file_format.ending for file_format in formats() if file_format.encode)
        raise InputError(Code.WRONG_SUFFIX, f"The output's name chooses its format, so it must end in {endings}.")
    if gaussians.sh_degree > chosen.max_sh_degree:
        log.warning(f"A {chosen.ending} file takes SH up to degree {chosen.max_sh_degree}, so the rest is left out.")
        gaussians = gaussians.up_to_degree(chosen.max_sh_degree)
    return chosen.encode(gaussians)


def asks_for_another_format(file: AvatarFile, output: Path) -> bool:
    """Whether the output's name asks for the avatar to be converted."""
    chosen = _output_format(output)
    if chosen is None:
        return False
    if chosen.infix:
        return chosen is not file.format
    # Many compressed PLY files are named just .ply, so a plain suffix keeps any format that has it.
    return chosen.suffix != file.suffix


def is_footage(path: Path) -> bool:
    """Whether a path names rendered frames and no avatar. Pictures in an avatar's folder do not make it footage."""
    if not path.is_dir():
        return path.suffix.lower() not in suffixes() and is_footage_file(path)
    if is_avatar(path) or any(path.rglob("*.ply")):
        return False
    return any(is_footage_file(file) for file in files_under(path))
