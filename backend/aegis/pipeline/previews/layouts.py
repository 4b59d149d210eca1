"""Which views a preview shows, and in which order."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aegis.avatar import arkit
from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import Gaussians
from aegis.avatar.rig import Clip, Pose
from aegis.core.sizes import Sizes
from aegis.formats.takes.clips import shape_weights
from aegis.verification.view_sets import ViewLabel
from aegis.views.sampling import STANDARD_ANGLE, WIDE_ANGLE, Subject, View

TURNTABLE_FPS = 24.0

_TURNTABLE_PIXELS = 640
_LINGERING = 0.5  # how much more slowly the turntable passes the face
_EXPRESSIONS = {
    "Smile": {"mouthSmile": 0.8, "cheekSquint": 0.4, "jawOpen": 0.08},
    "Speaking": {"jawOpen": 0.4, "mouthFunnel": 0.3, "browInnerUp": 0.4, "browOuterUp": 0.4},
    "Frown": {"browDown": 0.8, "mouthFrown": 0.6, "noseSneer": 0.3},
    "Eyes closed": {"eyeBlink": 1.0},
}


@dataclass(frozen=True)
class NamedPose:
    name: str  # may be empty
    gaussians: Gaussians
    pose: Pose | None = None


@dataclass(frozen=True)
class Layout:
    views: Iterable[tuple[ViewLabel, View]]  # made one at a time
    count: int
    columns: int = 0  # of a sheet
    fps: float = 0.0  # of a video


def expressions(avatar: Avatar, sizes: Sizes) -> list[NamedPose]:
    """The rest pose, and those of a few usual expressions that the rig can show."""
    poses = [NamedPose("Neutral" if avatar.rigging else "", avatar.gaussians)]
    if avatar.rigging is None:
        return poses
    rig = avatar.rigging.rig
    for name, weights in list(_EXPRESSIONS.items())[: sizes.sheet_rows - 1]:
        channels = {
            shape + side: np.array([value]) for shape, value in weights.items() for side in ("", "Left", "Right")
        }
        if rig.is_flame:
            pose = arkit.flame_clip(rig, shape_weights(channels, arkit.SHAPE_NAMES, 1)).pose(0)
        else:
            pose = replace(rig.rest_pose(), shape_weights=shape_weights(channels, rig.shape_names, 1)[0])
        if pose.shape_weights.any():
            poses.append(NamedPose(name, avatar.posed(pose), pose))
    return poses


def frames_of(avatar: Avatar, clip: Clip, frames: Iterable[int]) -> Iterator[NamedPose]:
    return (NamedPose(f"Frame {frame}", avatar.posed(clip.pose(frame)), clip.pose(frame)) for frame in frames)


def spread(count: int, most: int) -> list[int]:
    """Up to `most` numbers, evenly from 0 to `count` - 1."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def angle_sheet(subject: Subject, poses: Sequence[NamedPose], sizes: Sizes) -> Layout:
    """A row for each pose, from side to side and then from above and below. A single pose gets a row for each pitch."""
    yaws = np.linspace(-WIDE_ANGLE, WIDE_ANGLE, sizes.sheet_yaws).tolist() if sizes.sheet_yaws > 1 else [0.0]
    if len(poses) == 1:
        angles = [(yaw, pitch) for pitch in (STANDARD_ANGLE, 0.0, -STANDARD_ANGLE) for yaw in yaws]
    else:
        angles = [*((yaw, 0.0) for yaw in yaws), (0.0, STANDARD_ANGLE), (0.0, -STANDARD_ANGLE)]

    def views() -> Iterator[tuple[ViewLabel, View]]:
        for pose in poses:
            head = subject.head.posed(subject.avatar.gaussians, pose.gaussians)
            for yaw, pitch in angles:
                view = View(pose.gaussians, head.camera(yaw, pitch), yaw, pitch, pose.pose)
                yield _label(pose, view), view

    return Layout(views(), len(poses) * len(angles), columns=len(yaws) if len(poses) == 1 else len(angles))


def turntable(subject: Subject, poses: Iterator[NamedPose], fps: float, sizes: Sizes) -> Layout:
    """Once around the head, from the front, with the next of the endless `poses` in each frame."""
    count = max(round(sizes.turntable_seconds * fps), 1)

    def views() -> Iterator[tuple[ViewLabel, View]]:
        for turn, pose in zip(np.arange(count) * math.tau / count, poses):
            yaw = math.remainder(turn - _LINGERING * math.sin(turn), math.tau)
            view = View(pose.gaussians, subject.head.camera(yaw, 0, _TURNTABLE_PIXELS), yaw, 0.0, pose.pose)
            yield _label(pose, view), view

    return Layout(views(), count, fps=fps)


def _label(pose: NamedPose, view: View) -> ViewLabel:
    parts = [pose.name]
    for angle, positive, negative in ((view.yaw, "right", "left"), (view.pitch, "above", "below")):
        if degrees := round(math.degrees(angle)):
            parts.append(f"{abs(degrees)}° {positive if degrees > 0 else negative}")
    if len(parts) == 1:
        parts.append("front")
    return ViewLabel(", ".join(filter(None, parts)), yaw=view.yaw, pitch=view.pitch)
