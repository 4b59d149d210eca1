"""Loading and converting avatars, which need no face model and no torch."""

import logging
from pathlib import Path

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import Gaussians
from aegis.errors import InputError
from aegis.files.access import check_output, write_atomically
from aegis.formats.avatar_file import AvatarFile, FlameFiles
from aegis.formats.registry import encode_as, open_avatar, open_contents
from aegis.known_masks import is_known_mask, remember_mask
from aegis.options import StrPath
from aegis.settings import CommonSettings, PoseSettings

log = logging.getLogger(__name__)


def read(file: AvatarFile, settings: CommonSettings) -> Avatar:
    """An opened file's avatar. One that is not bound to FLAME ignores the FLAME model and the motion."""
    return file.read(FlameFiles(*(Path(path) if path else None for path in (settings.flame, settings.motion))))


def load(path: StrPath, settings: CommonSettings) -> tuple[AvatarFile, Avatar]:
    """Opens and reads an avatar, and refuses a motion that cannot drive it."""
    file = open_avatar(Path(path))
    avatar = read(file, settings)
    if settings.motion and not avatar.is_bound_to_flame:
        raise InputError(f"A FLAME motion drives only GaussianAvatars avatars, and {path} is a {file.kind}.")
    return file, avatar


def convert(path: StrPath, output: Path, settings: PoseSettings) -> None:
    file, avatar = load(path, settings)
    check_output(output, file.inputs)
    write_atomically({output: _encode(avatar.at_frame(settings.frame, settings.clip), output)})


def convert_in_memory(file: AvatarFile, avatar: Avatar, output: Path) -> tuple[AvatarFile, Avatar]:
    """The avatar in the output's format, so that a mask is made on the very values that the output will hold."""
    converted = open_contents(output, _encode(avatar.gaussians, output))
    converted.inputs = file.inputs
    return converted, converted.read(FlameFiles())


def _encode(gaussians: Gaussians, output: Path) -> bytes:
    """Encodes in the output's format, and keeps a known mask in the list of masks under its new colours."""
    contents = encode_as(gaussians, output)
    if is_known_mask(gaussians.dc):
        file = open_contents(output, contents)
        remember_mask(file.read(FlameFiles()).gaussians.dc)
        if file.colour_step:
            log.warning("This avatar is masked, and the new format rounds its colours. Verify the new file.")
    return contents
