"""Heads in front of photos, as frames of made-up footage."""

from pathlib import Path

import cv2
import numpy as np

from aegis.avatar.mask import Mask
from aegis.core.types import Array
from aegis.files.images import read_image
from aegis.views.sampling import Subject, View
from benchmarks.release import SHARED

Cutout = tuple[Array, Array]  # (H, W, 3) each: the head on black, and how much of the background shows


def cut_out(subject: Subject, mask: Mask, yaw: float, pitch: float, pixels: int) -> tuple[Cutout, Cutout]:
    """The unmasked head and the masked one."""
    view = View(subject.avatar.gaussians, subject.head.camera(yaw, pitch, pixels), yaw, pitch)
    unmasked, masked = view.render_pair(mask, 0.0)
    transmittance = (view.render().astype(np.float32) - unmasked) / 255
    return (unmasked, transmittance), (masked, transmittance)


def strangers() -> list[Path]:
    return sorted((SHARED / "faces").glob("*/smiling.jpg"))


def photo_cutout(path: Path, pixels: int) -> Cutout:
    photo = cv2.resize(read_image(path), (pixels, pixels), interpolation=cv2.INTER_CUBIC)
    return photo, np.zeros_like(photo)


def paste(frame: Array, cutout: Cutout, left: int, top: int) -> Array:
    head, transmittance = cutout
    place = np.s_[top : top + head.shape[0], left : left + head.shape[1]]
    frame = frame.copy()
    frame[place] = (head + transmittance * frame[place]).clip(0, 255)
    return frame
