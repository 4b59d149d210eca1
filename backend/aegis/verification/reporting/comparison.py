"""Pictures for comparing by eye."""

from collections.abc import Iterable, Iterator

import numpy as np

from aegis.avatar.gaussians import Gaussians
from aegis.avatar.mask import Mask
from aegis.core.types import Array, Progress
from aegis.views.sampling import STANDARD_ANGLE, Subject, View

AMPLIFICATION = 5

_MID_GREY = 128
_FRAMES_PER_SWING = 96


def amplified_difference(original: Array, masked: Array) -> Array:  # (H, W, 3) uint8; grey where nothing changed
    difference = masked.astype(np.int16) - original
    return (_MID_GREY + AMPLIFICATION * difference).clip(0, 255).astype(np.uint8)


def side_by_side(
    subject: Subject, mask: Mask, poses: Iterable[Gaussians], count: int, progress: Progress
) -> Iterator[Array]:  # (H, 3 W, 3) each
    """Original, masked and difference for each pose, from a camera that swings around the head."""
    for number, posed in enumerate(poses):
        yaw = STANDARD_ANGLE * float(np.sin(2 * np.pi * number / _FRAMES_PER_SWING))
        camera = subject.head.posed(subject.avatar.gaussians, posed).camera(yaw)
        original, masked = View(posed, camera, yaw, 0.0).render_pair(mask)
        yield np.hstack([original, masked, amplified_difference(original, masked)])
        progress("Drawing the video", number + 1, count)
