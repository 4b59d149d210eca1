"""Finds which avatar format a path holds. A format's module is imported only for a file of that format."""

import io
from pathlib import Path
from typing import IO

from aegis.errors import InputError
from aegis.files.access import entries, find_file, parsing, read_whole
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.names import BINDING_COLUMN, LAM_NAMES, PARAMETERS_NAME, SOG_NAME, SPLATS_NAME, SUFFIXES

# What `targets` calls the files of any avatar that is written as "avatar" with its suffix.
STORED_NAMES = (*(f"avatar{suffix}" for suffix in SUFFIXES), SPLATS_NAME, PARAMETERS_NAME)

_SUPPORTED = "Use a .ply, .splat, .spz or .sog, a LAM .zip or folder, or a GaussianAvatars folder."


def open_avatar(path: Path) -> AvatarFile:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    folder = path if path.is_dir() else path.parent
    main = _main_file(folder) if path.is_dir() or path.name.lower() == PARAMETERS_NAME else path
    if main is None:
        raise InputError(f"{folder} holds no {SPLATS_NAME}, and is no other avatar or training run. {_SUPPORTED}")
    if main.name.lower() in LAM_NAMES and _is_lam(main.parent):
        from aegis.formats.lam import LamFile, gather_lam

        return LamFile(gather_lam(main.parent))
    if main.name.lower() == SOG_NAME:
        from aegis.formats.sog import SogFile, gather_sog

        return SogFile(gather_sog(main))
    if main.suffix.lower() not in SUFFIXES:
        raise InputError(f"{main} is not an avatar file that AEGIS reads. {_SUPPORTED}")
    if main.suffix.lower() == ".ply":
        with parsing(main, "a PLY file"), main.open("rb") as stream:
            return _open_ply(main, stream, in_folder=path.is_dir())
    return open_contents(main, read_whole(main))


def open_contents(path: Path, contents: bytes) -> AvatarFile:
    """The avatar that a file of this name and these contents holds."""
    suffix = path.suffix.lower()
    if suffix == ".ply":
        return _open_ply(path, io.BytesIO(contents))
    if suffix == ".splat":
        from aegis.formats.splat import SplatFile

        return SplatFile(path, contents)
    if suffix == ".spz":
        from aegis.formats.spz import SpzFile

        return SpzFile(path, contents)
    from aegis.formats.support.bundle import Bundle

    if suffix == ".sog":
        from aegis.formats.sog import SogFile

        return SogFile(Bundle.unzip(path, contents))
    from aegis.formats.lam import LamFile

    return LamFile(Bundle.unzip(path, contents))


def _open_ply(path: Path, stream: IO[bytes], in_folder: bool = False) -> AvatarFile:
    from aegis.formats.ply import PlyFile, SplatTable
    from aegis.formats.support.ply_elements import read_ply

    ply = read_ply(stream, str(path))
    if "packed_position" in ply["vertex"]:
        from aegis.formats.compressed_ply import CompressedPlyFile

        return CompressedPlyFile(path, ply)
    table = SplatTable(ply, str(path))
    if BINDING_COLUMN in table.columns:
        from aegis.formats.gaussian_avatars import GaussianAvatarsFile

        return GaussianAvatarsFile(path, table)
    return PlyFile(path, table, in_folder)


def is_avatar(path: Path) -> bool:
    """By names alone: a damaged avatar is one too."""
    return _main_file(path) is not None if path.is_dir() else path.suffix.lower() in SUFFIXES


def list_avatars(folder: Path) -> list[Path]:
    """The folder's own entries that are avatars. One that cannot be looked into is listed, to fail by name later."""

    def may_be_avatar(path: Path) -> bool:
        try:
            return is_avatar(path)
        except (OSError, InputError):
            return True

    return [path for path in entries(folder) if may_be_avatar(path)]


def _is_lam(folder: Path) -> bool:
    return all(find_file(folder, name) for name in LAM_NAMES)


def _main_file(folder: Path) -> Path | None:
    """The file that stands for the avatar in a folder."""
    if splats := find_file(folder, SPLATS_NAME) or _last_iteration(folder):
        return splats
    if _is_lam(folder):
        return find_file(folder, LAM_NAMES[0])
    inner = entries(folder)
    # Unzipping often gives a folder in a folder.
    if len(inner) == 1 and inner[0].is_dir() and not inner[0].is_symlink():
        return _main_file(inner[0])
    # A folder of frames may have a meta.json too.
    return find_file(folder, SOG_NAME) if any(path.stem.lower() == "means_l" for path in inner) else None


def _last_iteration(folder: Path) -> Path | None:
    iterations = {
        int(number): path
        for parent in (folder, folder / "point_cloud")
        for path in parent.glob(f"iteration_*/{SPLATS_NAME}")
        if (number := path.parent.name.removeprefix("iteration_")).isdecimal()
    }
    return iterations[max(iterations)] if iterations else None
