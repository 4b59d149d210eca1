"""Soft outlines of the parts of a face that a mask must leave whole. They are the same size on every face."""

from dataclasses import dataclass

import numpy as np

from aegis.core.types import Array

# Lengths are in eye distances, and radii are across and upwards.
_DEPTH = 0.7  # behind the eyes; beyond it lies the back of the head
_EYE_OFFSET = 0.52  # from the middle of the face
_EYE_RADII = (0.27, 0.13)
_LID_RADII = (0.3, 0.19)
_LIDS_ABOVE_EYES = 0.03
_NOSTRIL_RADII = (0.36, 0.2)
_NOSTRILS_BELOW_TIP = 0.07
_LIPS_BEYOND_CORNERS = 0.04
_LIPS_HALF_HEIGHT = 0.2

_INNER, _OUTER = 0.85, 1.35  # an outline fades between these multiples of its size


@dataclass(frozen=True)
class FaceParts:
    """Each is 1 on the part and 0 away from it."""

    eyes: Array  # (...)
    nostrils: Array  # with the wings and the tip of the nose
    lips: Array
    openings: Array  # the eyes with their lids, the nostrils and the lips

    @classmethod
    def at(cls, points: Array, landmarks: Array) -> "FaceParts":  # (..., 3) and (5, 3), in face coordinates
        x, y, z = np.moveaxis(points, -1, 0)
        nose_y = landmarks[2, 1]
        mouth_x, mouth_y = landmarks[3:, :2].mean(axis=0)
        mouth_half_width = abs(landmarks[4, 0] - landmarks[3, 0]) / 2

        def oval(across: Array, upwards: Array, half_width: float, half_height: float) -> Array:
            return ramp(np.hypot(across / half_width, upwards / half_height), _OUTER, _INNER) * (z > -_DEPTH)

        from_eye = np.abs(x) - _EYE_OFFSET
        eyes = oval(from_eye, y, *_EYE_RADII)
        lids = oval(from_eye, y - _LIDS_ABOVE_EYES, *_LID_RADII)
        nostrils = oval(x, y - nose_y + _NOSTRILS_BELOW_TIP, *_NOSTRIL_RADII)
        lips = oval(x - mouth_x, y - mouth_y, mouth_half_width + _LIPS_BEYOND_CORNERS, _LIPS_HALF_HEIGHT)
        return cls(eyes, nostrils, lips, openings=np.max([lids, nostrils, lips], axis=0))

    @property
    def skin(self) -> Array:
        """All but the eyes and lips, so brows and hair too."""
        return (1 - self.eyes) * (1 - self.lips)


def ramp(values: Array, start: float, end: float) -> Array:
    """Rises smoothly from 0 at `start` to 1 at `end`."""
    share = ((values - start) / (end - start)).clip(0, 1)
    return share**2 * (3 - 2 * share)
