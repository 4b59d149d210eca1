"""Loading and converting avatars, which need no face model and no torch."""

import logging
from dataclasses import replace
from pathlib import Path

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import Gaussians
from aegis.avatar.mark import Mark
from aegis.core.options import StrPath
from aegis.core.settings import CommonSettings, ConvertSettings, MarkSettings
from aegis.files.access import check_output, write_atomically
from aegis.formats.avatar_file import AvatarFile, FlameFiles
from aegis.formats.motions import check_motion, drives, motion_clip
from aegis.formats.registry import encode_as, open_avatar, open_contents
from aegis.pipeline.known_masks import add_known_mask, is_known_mask, is_mask

log = logging.getLogger(__name__)


def motion_for(file: AvatarFile, motion: StrPath | None) -> Path | None:
    """The motion, if it is of a kind that drives this avatar."""
    return Path(motion) if motion and drives(Path(motion), file) else None


def _read(file: AvatarFile, settings: CommonSettings) -> tuple[Avatar, list[str]]:
    avatar = replace(file.read(FlameFiles(Path(settings.flame) if settings.flame else None)), mark=file.mark)
    motion = motion_for(file, settings.motion)
    rigging = avatar.rigging
    if not (motion and rigging):
        return avatar, []
    clip, warnings = motion_clip(motion, rigging.rig, settings.frame_rate)
    return replace(avatar, rigging=replace(rigging, clips=(clip, *rigging.clips))), warnings


def read(file: AvatarFile, settings: CommonSettings) -> Avatar:
    """An opened file's avatar. It ignores a FLAME model or a motion that is for another kind, as a batch needs."""
    return _read(file, settings)[0]


def mark_of(avatar: Avatar) -> Mark | None:
    """Its file's mark, or a blank one if only the list of masks knows it for a mask."""
    return avatar.mark or (Mark() if is_mask(avatar) else None)


def with_mark_of(source: Avatar, derived: Avatar) -> Avatar:
    """An avatar that was made from a mask is one too, also where the list of masks lacks its colours."""
    return replace(derived, mark=mark_of(source))


def set_mark(file: AvatarFile, mark: Mark | None, settings: MarkSettings) -> None:
    """Chooses the mark that the file is written with, and warns where there is no room for it."""
    file.mark = None if settings.no_mark else mark
    if file.mark and not file.has_room_for_mark:
        log.warning(
            f"This {file.kind} has no room for the mark that tells a mask from an original. Other computers may take "
            "it for one, and masking it again can undo the mask."
        )


def open_and_warn(path: Path) -> AvatarFile:
    """For the user's own file. A job opens its copies without the warnings."""
    file = open_avatar(path)
    for warning in file.warnings:
        log.warning(warning)
    return file


def load(path: StrPath, settings: CommonSettings) -> tuple[AvatarFile, Avatar]:
    """Opens and reads an avatar, and refuses a motion that cannot drive it."""
    file = open_and_warn(Path(path))
    if settings.motion:
        check_motion(Path(settings.motion), file)
    avatar, warnings = _read(file, settings)
    for warning in warnings:  # not in `read`, which a job calls many times
        log.warning(warning)
    return file, avatar


def convert(path: StrPath, output: Path, settings: ConvertSettings) -> None:
    """A mask stays known as one, by its mark and in the list of masks."""
    file, avatar = load(path, settings)
    check_output(output, [*file.inputs, *settings.input_files()])
    posed = avatar.at_frame(settings.frame, settings.clip)
    if not is_mask(avatar):
        write_atomically({output: encode_as(posed, output)})
    elif write_mask_as(posed, output, avatar.mark or Mark(), settings).colour_step:
        log.warning("This avatar is masked, and the new format rounds its colours. Verify the new file.")


def write_mask_as(masked: Gaussians, output: Path, mark: Mark, settings: MarkSettings) -> AvatarFile:
    """Writes the Gaussians in the format that the name ends in, with the mark, and notes them in the list of masks."""
    converted = open_contents(output, encode_as(masked, output))
    written = converted.read(FlameFiles())
    add_known_mask(written.gaussians.dc, None if is_known_mask(masked.dc) else written.gaussians.means)
    set_mark(converted, mark, settings)
    (contents,) = converted.recoloured(written.colours)
    write_atomically({output: contents})
    return converted


def convert_in_memory(file: AvatarFile, avatar: Avatar, output: Path) -> tuple[AvatarFile, Avatar]:
    """The avatar in the output's format, so that a mask is made on the very values that the output will hold."""
    converted = open_contents(output, encode_as(avatar.gaussians, output))
    converted.inputs = file.inputs
    return converted, with_mark_of(avatar, converted.read(FlameFiles()))
