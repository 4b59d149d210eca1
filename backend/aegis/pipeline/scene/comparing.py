"""Writes the video that shows the original, the masked avatar and their difference side by side."""

from collections.abc import Callable
from pathlib import Path

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Progress
from aegis.files.access import check_output, write_atomically
from aegis.files.video import encode_mp4
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.shots import Shots, ShotViews
from aegis.verification.reporting.comparison import side_by_side


def write_comparison(
    avatar: EditedAvatar, read_shots: Callable[[], Shots], output: Path, fps: float, progress: Progress
) -> None:
    if output.suffix.lower() != ".mp4":
        raise InputError(Code.WRONG_SUFFIX, "The comparison is an MP4 video, so its name must end in .mp4.")
    check_output(output, ())
    subject = avatar.open_session(progress).subject
    shots = read_shots()
    poses = ShotViews(shots, subject, avatar).poses()
    video = encode_mp4(side_by_side(subject, avatar.mask, poses, len(shots.frames), progress), fps)
    progress("Saving", 0, 1)  # the last chance to cancel
    write_atomically({output: video})
