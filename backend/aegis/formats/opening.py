"""Finds which avatar format a path holds."""

from pathlib import Path

from aegis.errors import InputError
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.gaussian_avatars import BINDING_COLUMN, PARAMETERS_NAME, SPLATS_NAME, GaussianAvatarsFile
from aegis.formats.lam import LamFile
from aegis.formats.ply import PlyFile, SplatTable

_SUPPORTED = "Use a 3DGS .ply, a LAM .zip or a GaussianAvatars folder."


def open_avatar(path: Path) -> AvatarFile:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    folder = path if path.is_dir() else path.parent
    if path in (folder, folder / "offset.ply") and (folder / "offset.ply").exists() and (folder / "skin.glb").exists():
        raise InputError(f"{folder} is an unzipped LAM avatar. Open its zip instead.")
    if path in (folder, folder / PARAMETERS_NAME):
        path = _splats_in(folder)
    if path.suffix.lower() == ".zip":
        return LamFile(path)
    if path.suffix.lower() != ".ply":
        raise InputError(f"{path} is not an avatar file that AEGIS reads. {_SUPPORTED}")
    table = SplatTable(path, str(path))
    return GaussianAvatarsFile(path, table) if BINDING_COLUMN in table.columns else PlyFile(path, table)


def _splats_in(folder: Path) -> Path:
    """The folder's own splats, or those of a training run's last iteration."""
    if (folder / SPLATS_NAME).is_file():
        return folder / SPLATS_NAME
    iterations = {
        int(number): path
        for parent in (folder, folder / "point_cloud")
        for path in parent.glob(f"iteration_*/{SPLATS_NAME}")
        if (number := path.parent.name.removeprefix("iteration_")).isdecimal()
    }
    if not iterations:
        raise InputError(f"{folder} holds no {SPLATS_NAME} and is not a training run. {_SUPPORTED}")
    return iterations[max(iterations)]
