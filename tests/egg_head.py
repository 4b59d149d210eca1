"""The tests' head, of any number of Gaussians: the built-in sample's portrait, wrapped around an ellipsoid."""

import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation
from skimage import data

from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.core.types import Array
from aegis.formats.ply.ply_file import encode_ply

_BETWEEN_EYES_PX = np.array([225.2, 102.3])  # in the portrait
_PORTRAIT_ROLL = 0.06  # radians
_PIXELS_PER_METRE = 690.0
_RADII = np.array([0.078, 0.116, 0.09])
_EYE_HEIGHT = 0.008
_HEAD_HEIGHT = 1.6
_HAIR = np.array([0.50, 0.38, 0.24])

# Bumps on the ellipsoid: x, y, half-width, half-height and height, in metres.
_RELIEF = (
    (0.0, -0.026, 0.012, 0.014, 0.016),  # tip of the nose
    (0.0, -0.004, 0.008, 0.022, 0.007),  # its bridge
    (-0.031, _EYE_HEIGHT, 0.018, 0.012, -0.005),
    (0.031, _EYE_HEIGHT, 0.018, 0.012, -0.005),
    (0.0, -0.058, 0.03, 0.014, 0.007),  # lips
    (0.0, -0.094, 0.03, 0.018, 0.018),  # chin
)


def egg_head(count: int = 20_000) -> Gaussians:
    """A head in metres, +Y up and facing +Z, of flat Gaussians spread evenly over its surface."""
    rank = np.arange(count)
    height = 1 - 2 * (rank + 0.5) / count
    angle = rank * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - height**2)
    directions = np.stack([ring * np.sin(angle), height, ring * np.cos(angle)], axis=1)  # (N, 3)

    points = directions * _RADII
    x, y = points[:, 0], points[:, 1]
    frontness = np.clip(directions[:, 2] / 0.3, 0, 1)  # (N,)
    for bump_x, bump_y, width, tall, depth in _RELIEF:
        points[:, 2] += frontness * depth * np.exp(-(((x - bump_x) / width) ** 2) - ((y - bump_y) / tall) ** 2)

    strands = 1 + 0.06 * np.sin(70 * np.arctan2(x, points[:, 2]) + 4 * height)
    colours = frontness[:, None] * _portrait_colours(x, y) + (1 - frontness[:, None]) * _HAIR * strands[:, None]

    normal_x, normal_y, normal_z = (directions / _RADII).T
    facing = np.stack([-np.arctan2(normal_y, np.hypot(normal_x, normal_z)), np.arctan2(normal_x, normal_z)], axis=1)
    spacing = np.sqrt(4 * np.pi * _RADII.mean() ** 2 / count)
    return Gaussians(
        means=np.add(points, [0, _HEAD_HEIGHT, 0]).astype(np.float32),
        quats=Rotation.from_euler("xy", facing).as_quat(scalar_first=True).astype(np.float32),
        scales=np.tile(spacing * np.array([0.6, 0.6, 0.25]), (count, 1)).astype(np.float32),
        opacity_logits=np.full(count, 1.5, dtype=np.float32),
        dc=((colours - 0.5) / SH_C0).astype(np.float32),
        sh_rest=np.zeros((count, 0, 3), dtype=np.float32),
    )


def _portrait_colours(x: Array, y: Array) -> Array:  # (N,), (N,) -> (N, 3)
    offsets = (x + 1j * (_EYE_HEIGHT - y)) * np.exp(1j * _PORTRAIT_ROLL) * _PIXELS_PER_METRE
    rows_and_columns = [_BETWEEN_EYES_PX[1] + offsets.imag, _BETWEEN_EYES_PX[0] + offsets.real]
    portrait = data.astronaut() / 255
    return np.stack([map_coordinates(portrait[..., channel], rows_and_columns) for channel in range(3)], 1).clip(0, 1)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(encode_ply(egg_head()))
