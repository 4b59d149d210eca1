"""Lays an unmasked picture over a delivered one that has been scaled, or has been given bars."""

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.verification.scoring.frame_difference import thumbnail

_BAR_LEVEL = 24  # the brightest
_BAR_SHARE = 0.6  # of a row; a bar may carry a caption
_SAMPLED_PIXELS = 240  # of a row
_ASPECT_TOLERANCE = 0.02

Box = tuple[int, int, int, int]  # left, top, right, bottom


def framed_like(masked: Array, unmasked: Array) -> Array:
    """The unmasked picture at the masked one's size, with that one's bars."""
    height, width = masked.shape[:2]
    plain = unmasked if unmasked.shape == masked.shape else _fitted(masked, unmasked, (0, 0, width, height))
    box = _inside_bars(masked)
    left, top, right, bottom = box
    if box == (0, 0, width, height) or right <= left or bottom <= top:
        return plain
    if box == _inside_bars(plain):  # a black background is no bar, and the unmasked picture has it too
        return plain
    matted = masked.copy()
    matted[top:bottom, left:right] = plain[top:bottom, left:right]
    candidates = [plain, matted] if _hides_light(box, plain) else [plain]
    aspect = (right - left) / (bottom - top) / (unmasked.shape[1] / unmasked.shape[0])
    if abs(aspect - 1) < _ASPECT_TOLERANCE:
        candidates.append(_fitted(masked, unmasked, box))
    small = thumbnail(masked)
    return min(candidates, key=lambda candidate: np.abs(thumbnail(candidate) - small).mean())


def _fitted(masked: Array, unmasked: Array, box: Box) -> Array:
    """The unmasked picture, as large as it fits into the middle of the box."""
    corner = np.array(box[:2])
    room = np.array(box[2:]) - corner
    size = np.array(unmasked.shape[1::-1])
    width, height = fitted = np.maximum(np.rint(size * (room / size).min()), 1).astype(int)
    left, top = corner + (room - fitted) // 2
    framed = masked.copy()
    framed[top : top + height, left : left + width] = cv2.resize(
        unmasked, fitted.tolist(), interpolation=cv2.INTER_AREA
    )
    return framed


def _inside_bars(image: Array) -> Box:
    top, bottom = _between_bars(image)
    left, right = _between_bars(image[top:bottom].swapaxes(0, 1)) if top < bottom else (0, 0)
    return left, top, right, bottom


def _between_bars(image: Array) -> tuple[int, int]:
    """The first row that is no bar, and the one after the last."""
    rows = np.flatnonzero(_is_dark(image).mean(axis=1) < _BAR_SHARE)
    return (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)


def _hides_light(box: Box, unmasked: Array) -> bool:
    """Whether the unmasked picture is mostly lit outside the box."""
    left, top, right, bottom = box
    outside = unmasked[:top], unmasked[bottom:], unmasked[:, :left], unmasked[:, right:]
    return all(_is_dark(part).mean() < _BAR_SHARE for part in outside if part.size)


def _is_dark(image: Array) -> Array:  # (H, sampled columns) bool
    return image[:, :: max(image.shape[1] // _SAMPLED_PIXELS, 1)].max(axis=2) <= _BAR_LEVEL
