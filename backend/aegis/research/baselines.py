"""The paper's 2D baselines, and a cloak: a mask in the pixels of one picture. Images are (H, W, 3) uint8."""

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection.alignment import landmark_warp
from aegis.recognition.detection.detectors import Face
from aegis.render.raster import to_8_bit

SINGULAR_VALUES = 32


def pixel_dp(image: Array, epsilon: float, random: np.random.Generator, cell: int = 1, protected: int = 1) -> Array:
    """Averages cells of pixels and adds Laplace noise, which hides any `protected` pixels.

    The paper gives neither size. With these defaults, the noise has about the PSNR that it reports.
    """
    starts = [np.arange(0, side, cell) for side in image.shape[:2]]
    heights, widths = (np.diff(start, append=side) for start, side in zip(starts, image.shape))
    areas = np.outer(heights, widths)[..., None]
    sums = np.add.reduceat(np.add.reduceat(image / 255, starts[0], axis=0), starts[1], axis=1)
    noisy = (sums + random.laplace(scale=protected / epsilon, size=sums.shape)) / areas
    return to_8_bit(noisy.repeat(heights, axis=0).repeat(widths, axis=1))


def metric_svd(image: Array, epsilon: float, random: np.random.Generator, kept: int = SINGULAR_VALUES) -> Array:
    """Keeps each channel's largest singular values, for pixels in 0..1, and moves them by a random vector."""
    left, values, right = np.linalg.svd(image.transpose(2, 0, 1) / np.float32(255), full_matrices=False)
    directions = random.normal(size=(3, kept))
    lengths = random.gamma(kept, 1 / epsilon, size=(3, 1))
    noisy = values[:, :kept] + lengths * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return to_8_bit(((left[:, :, :kept] * noisy[:, None]) @ right[:, :kept]).transpose(1, 2, 0))


def add_cloak(image: Array, cloak: Array) -> Array:  # the cloak is (H, W, 3), for pixels in 0..1
    return to_8_bit(image / 255 + cloak)


def track_cloak(cloak: Array, source: Face, target: Face) -> Array:
    """The cloak shifted, turned and scaled with the face's landmarks, as a tracker would keep it on a video."""
    first, second = (np.vstack([landmark_warp(face.landmarks).frame_to_crop, [0, 0, 1]]) for face in (source, target))
    return cv2.warpAffine(cloak, np.linalg.solve(second, first)[:2], cloak.shape[1::-1])
