"""How far a mask moves the Gaussians."""

from dataclasses import dataclass

import numpy as np

from aegis.avatar.mask import Mask
from aegis.views.head import Head

_FACE_RADIUS = 80.0  # mm around the landmarks' centre


@dataclass(frozen=True)
class Movement:
    """At rest, in millimetres of a life-size head."""

    mean_mm: float  # of the face's Gaussians, weighted by their opacity
    max_mm: float  # of all

    @classmethod
    def of(cls, mask: Mask, head: Head) -> "Movement | None":
        if (reshaping := mask.reshaping) is None:
            return None
        before = reshaping.before
        distances = reshaping.distances / head.millimetre  # (N,)
        in_face = np.linalg.norm(before.means - head.landmarks.mean(axis=0), axis=1) < _FACE_RADIUS * head.millimetre
        weights = in_face * before.opacities
        return cls(float(distances @ weights / max(weights.sum(), 1e-9)), float(distances.max()))
