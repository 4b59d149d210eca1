"""A preview of the avatar that Blender holds."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

from aegis.core.types import Progress
from aegis.pipeline.previews import layouts
from aegis.pipeline.previews.writing import Previewed, is_video, write_preview
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.shots import Shots
from aegis.pipeline.session import head_of
from aegis.render.camera import Camera
from aegis.verification.verdict import Verdict
from aegis.verification.view_sets import ViewLabel
from aegis.views.sampling import Subject, View

_SHOT_PIXELS = 640  # the longest side of a camera's picture
_MOST_COLUMNS = 6


def preview_edited(
    avatar: EditedAvatar, read_shots: Callable[[], Shots] | None, output: Path, fps: float, progress: Progress
) -> Verdict:
    """A turntable takes the shots' poses, and a sheet their cameras too. Without shots, it shows usual expressions."""
    session = avatar.open_session(progress) if avatar.knows_owner else None
    subject = (
        session.subject if session else Subject(avatar.original, head_of(avatar.original.gaussians, avatar.settings))
    )
    sizes = avatar.settings.sizes
    if read_shots is None:
        layout = layouts.angle_sheet(subject, layouts.expressions(subject.avatar, sizes), sizes)
    elif is_video(output):
        frames = cycle(read_shots().frames)
        poses = (
            layouts.NamedPose(f"Frame {frame.number}", avatar.in_original_shape(frame.read_pose())) for frame in frames
        )
        layout = layouts.turntable(subject, poses, fps, sizes)
    else:
        layout = _shot_sheet(avatar, subject, read_shots())
    return write_preview(Previewed(subject, avatar.mask, session, avatar.has_original), layout, output, progress)


def _shot_sheet(avatar: EditedAvatar, subject: Subject, shots: Shots) -> layouts.Layout:
    """A row of frames for each camera."""
    cameras = len(shots.frames[0].cameras)

    def views() -> Iterator[tuple[ViewLabel, View]]:
        for number in range(cameras):
            for frame in shots.frames:
                shot = frame.cameras[number]
                view = subject.through(_smaller(shot.camera), avatar.in_original_shape(frame.read_pose()))
                yield ViewLabel(shots.labels_of(frame)[number], frame.number, shot.name, view.yaw, view.pitch), view

    is_one_line = cameras == 1 or len(shots.frames) == 1
    columns = _MOST_COLUMNS if is_one_line else len(shots.frames)
    return layouts.Layout(views(), cameras * len(shots.frames), columns)


def _smaller(camera: Camera) -> Camera:
    scale = min(_SHOT_PIXELS / max(camera.width, camera.height), 1)
    width, height = (max(round(side * scale), 1) for side in (camera.width, camera.height))
    intrinsics = np.diag([width / camera.width, height / camera.height, 1]) @ camera.intrinsics
    return replace(camera, intrinsics=intrinsics, width=width, height=height)
