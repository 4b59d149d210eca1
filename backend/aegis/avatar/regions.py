"""Named parts of the head, to which a mask can be restricted."""

from collections.abc import Mapping, Sequence

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import REGION_NAMES
from aegis.core.types import Array

# A triangle must lie wholly within one of a region's groups of vertex masks.
_GROUPS = {"eyes": (("left_eye_region", "left_eyeball"), ("right_eye_region", "right_eyeball"))}


def flame_region(name: str, masks: Mapping[str, Array], corners: Array) -> Array:
    """Which Gaussians (N,) are in a FLAME region, given the vertices (N, 3) of each one's triangle."""
    selected = np.zeros(len(corners), dtype=bool)
    for group in _GROUPS.get(name, ((name,),)):
        missing = [part for part in group if part not in masks]
        if missing:
            raise InputError(
                Code.MISSING_PART,
                f"The FLAME masks file has no {missing[0]!r}.",
                "Use FLAME_masks.pkl from FLAME's site.",
            )
        selected |= np.isin(corners, np.concatenate([masks[part] for part in group])).all(axis=1)
    return selected


def face_coordinates(points: Array, landmarks: Array) -> tuple[Array, Array]:  # (N, 3) and (5, 3) in head axes
    """Both in eye distances, from between the eyes."""
    origin, unit = landmarks[:2].mean(axis=0), np.linalg.norm(landmarks[1, :2] - landmarks[0, :2])
    return (points - origin) / unit, (landmarks - origin) / unit


def landmark_regions(names: Sequence[str], points: Array, landmarks: Array) -> Array:
    """Which Gaussians (N,) are in any of the regions, for an avatar that is not bound to FLAME.

    `points` (N, 3) and the five `landmarks` (5, 3) are in head axes: x to the viewer's right, y up, z to the viewer.
    """
    if unknown := [name for name in names if name not in REGION_NAMES]:
        raise InputError(
            Code.UNKNOWN_NAME, f"There is no region {unknown[0]!r}.", f"Choose from: {', '.join(REGION_NAMES)}."
        )
    # The lengths follow FLAME's masks on LAM avatars. Only the eyes' depth is used: a landmark that falls between
    # the lips lands deep inside the head.
    points, landmarks = face_coordinates(points, landmarks)
    x, y, z = points.T
    right_eye, left_eye, nose, *corners = landmarks[:, :2]  # the avatar's own left and right
    mouth_x, mouth_y = np.mean(corners, axis=0)

    def oval(centre_x: float, centre_y: float, half_width: float, half_height: float, depth: float) -> Array:
        return (np.hypot((x - centre_x) / half_width, (y - centre_y) / half_height) <= 1) & (z > -depth)

    left_socket, right_socket = (oval(eye[0], eye[1] + 0.08, 0.45, 0.48, depth=0.7) for eye in (left_eye, right_eye))
    left_eyeball, right_eyeball = (oval(eye[0], eye[1], 0.22, 0.13, depth=0.6) for eye in (left_eye, right_eye))
    left_ear, right_ear = ((side * x > 0.8) & (abs(y + 0.3) < 0.65) & (abs(z + 1.6) < 0.45) for side in (1, -1))
    face = oval(0, mouth_y / 2 - 0.05, 1.4, 1.8, depth=1.0)
    neck = ~face & (y < mouth_y - 0.7)
    regions = {
        "eyes": left_socket | right_socket,
        "forehead": oval(0, 0.8, 1.3, 0.4, depth=0.85),
        "nose": oval(nose[0], mouth_y / 2 + 0.22, 0.35, 0.62, depth=0.1),
        "lips": oval(mouth_x, mouth_y - 0.08, 0.55, 0.3, depth=0.35),
        "face": face,
        "neck": neck,
        "scalp": ~(face | neck | left_ear | right_ear),
        "boundary": y < mouth_y - 2.3,
        "eye_region": (left_socket | right_socket) & ~(left_eyeball | right_eyeball),
        "left_eye_region": left_socket & ~left_eyeball,
        "right_eye_region": right_socket & ~right_eyeball,
        "left_eyeball": left_eyeball,
        "right_eyeball": right_eyeball,
        "left_ear": left_ear,
        "right_ear": right_ear,
    }
    return np.any([regions[name] for name in names], axis=0)
