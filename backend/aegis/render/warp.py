"""A bilinear warp from a frame to a square crop, which is a linear map of the frame's pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from aegis.core.types import Array


@dataclass(frozen=True)
class Warp:
    """As in OpenCV, pixel centres are at whole numbers and everything outside the frame is black."""

    frame_to_crop: Array  # (2, 3)
    size: int

    def apply(self, image: Array) -> Array:  # (H, W, 3) -> (size, size, 3)
        return cv2.warpAffine(image, self.frame_to_crop, (self.size, self.size), borderValue=0)

    def sample_points(self) -> Array:  # (size, size, 2) x and y in the frame
        crop_to_frame = cv2.invertAffineTransform(self.frame_to_crop)
        return np.stack(np.meshgrid(*[np.arange(self.size)] * 2), axis=2) @ crop_to_frame[:, :2].T + crop_to_frame[:, 2]
