"""Which views a check looked at."""

from dataclasses import dataclass

from aegis.common import Array

MIN_JUDGED = 20


@dataclass(frozen=True)
class Scope:
    name: str
    views: str  # in words, after their number
    min_judged: int = 0  # by every recognizer; with 0, one that judges nothing is left out of the verdict


STANDARD = Scope("standard", "new views", MIN_JUDGED)
ORBIT = Scope("orbit", "orbit views")
CAMERAS = Scope("cameras", "camera views")
FRAMES = Scope("frames", "rendered frames")


@dataclass(frozen=True)
class ViewLabel:
    label: str
    frame: int | None = None
    camera: str | None = None
    yaw: float | None = None  # radians from the head's front
    pitch: float | None = None
    optimised: bool = False  # the mask was made on this very view


@dataclass(frozen=True)
class PicturePair:
    place: ViewLabel
    original: Array | None  # (H, W, 3) uint8; without it the view can show a leak, but cannot be judged
    masked: Array


def angle_label(yaw: float, pitch: float, frame: int | None = None) -> str:
    return f"yaw {yaw:+.2f}, pitch {pitch:+.2f}" + ("" if frame is None else f", frame {frame}")
