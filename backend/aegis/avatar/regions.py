"""Named parts of the head, to which a mask can be restricted."""

from collections.abc import Mapping, Sequence

import numpy as np

from aegis.common import Array
from aegis.errors import InputError

REGION_NAMES = (
    "eyes",
    "forehead",
    "nose",
    "lips",
    "face",
    "neck",
    "scalp",
    "boundary",
    "eye_region",
    "left_eye_region",
    "right_eye_region",
    "left_eyeball",
    "right_eyeball",
    "left_ear",
    "right_ear",
)

# A triangle must lie wholly within one of a region's groups of vertex masks.
_GROUPS = {"eyes": (("left_eye_region", "left_eyeball"), ("right_eye_region", "right_eyeball"))}


def flame_region(name: str, masks: Mapping[str, Array], corners: Array) -> Array:
    """Which Gaussians (N,) are in a FLAME region, given the vertices (N, 3) of each one's triangle."""
    selected = np.zeros(len(corners), dtype=bool)
    for group in _GROUPS.get(name, ((name,),)):
        missing = [part for part in group if part not in masks]
        if missing:
            raise InputError(f"The FLAME masks file has no {missing[0]!r}. Use FLAME_masks.pkl from FLAME's site.")
        selected |= np.isin(corners, np.concatenate([masks[part] for part in group])).all(axis=1)
    return selected


def landmark_regions(names: Sequence[str], points: Array, landmarks: Array) -> Array:
    """Which Gaussians (N,) are in any of the regions, for an avatar that is not bound to FLAME.

    `points` (N, 3) and the five `landmarks` (5, 3) are in head axes: x to the viewer's right, y up, z to the viewer.
    """
    right_eye, left_eye, nose, mouth_right, mouth_left = landmarks  # the avatar's own left and right
    origin, unit = (right_eye + left_eye) / 2, np.linalg.norm(left_eye - right_eye)
    points = (points - origin) / unit
    right_eye, left_eye, nose, mouth = (
        (point - origin) / unit for point in (right_eye, left_eye, nose, (mouth_right + mouth_left) / 2)
    )
    x, y, z = points.T
    chin = mouth[1] - 0.75

    def oval(centre: Array, half_width: float, half_height: float, rise: float = 0.0, depth: float = 0.6) -> Array:
        across = ((x - centre[0]) / half_width) ** 2 + ((y - centre[1] - rise) / half_height) ** 2
        return (across <= 1) & (z > centre[2] - depth)

    def ear(side: int) -> Array:
        return (side * x > 1.0) & (np.abs(y + 0.3) < 0.55) & (np.abs(z + 1.35) < 0.4)

    between_eyes = np.zeros(3)
    left_socket, right_socket = (oval(eye, 0.42, 0.33, rise=0.03) for eye in (left_eye, right_eye))
    face = oval(between_eyes, 1.25, (1.1 - chin) / 2, rise=(1.1 + chin) / 2, depth=1.0)
    neck = ~face & (y < mouth[1])
    regions = {
        "eyes": left_socket | right_socket,
        "eye_region": left_socket | right_socket,
        "left_eye_region": left_socket,
        "right_eye_region": right_socket,
        "left_eyeball": oval(left_eye, 0.24, 0.14),
        "right_eyeball": oval(right_eye, 0.24, 0.14),
        "forehead": oval(between_eyes, 1.05, 0.45, rise=0.72, depth=0.7),
        "nose": oval(nose, 0.36, 0.22 - nose[1] / 2, rise=-nose[1] / 2 - 0.06, depth=0.7),
        "lips": oval(mouth, 0.52, 0.26),
        "face": face,
        "left_ear": ear(1),
        "right_ear": ear(-1),
        "neck": neck,
        "boundary": neck & (y < chin - 0.6),
        "scalp": ~(face | neck | ear(1) | ear(-1)),
    }
    return np.any([regions[name] for name in names], axis=0)
