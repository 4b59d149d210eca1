"""The built-in sample head: a modelled bust, coloured from NASA's public-domain portrait of Eileen Collins.

It is modelled in the portrait's pixels: x to the right, y down, and z towards the viewer from the middle of the head.
"""

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial.transform import Rotation
from skimage import data, measure

from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.core.types import Array

# Each part is a stack of rounded slices: y, and the slice's left, right, front and back.
_FACE = (
    (56, 190, 264, 52, -45),
    (80, 183, 269, 63, -55),
    (100, 182, 269, 62, -55),
    (120, 182, 269, 63, -45),
    (140, 183, 266, 62, -28),
    (155, 187, 260, 61, -12),
    (166, 195, 252, 60, 6),
    (174, 205, 242, 58, 24),
    (180, 219, 228, 50, 42),
)
_HAIR = (
    (16, 226, 238, 3, -13),
    (20, 209, 252, 26, -33),
    (30, 195, 271, 46, -54),
    (40, 181, 285, 58, -67),
    (50, 165, 291, 65, -75),
    (62, 157, 296, 69, -80),
    (74, 154, 299, 66, -82),
    (86, 155, 300, 46, -82),
    (100, 157, 298, 36, -78),
    (115, 168, 288, 24, -69),
    (128, 180, 276, 8, -58),
    (142, 200, 252, -14, -44),
)
_RIGHT_EAR = ((114, 174, 186, 20, 10), (121, 171, 188, 23, 8), (128, 175, 188, 23, 12), (132, 180, 186, 21, 16))
_LEFT_EAR = ((118, 264, 278, 20, 10), (127, 262, 279, 23, 8), (133, 262, 275, 23, 12), (137, 264, 270, 21, 16))
_NECK_AND_SHOULDERS = (
    (120, 192, 256, 15, -42),
    (165, 187, 256, 28, -36),
    (190, 185, 254, 33, -37),
    (204, 180, 257, 35, -41),
    (214, 158, 276, 38, -46),
    (226, 120, 311, 44, -52),
    (238, 98, 331, 51, -57),
    (248, 91, 337, 55, -59),
    (254, 96, 332, 51, -55),
)
_SQUARENESS = 2.3  # of a slice, where an ellipse has 2

# Bumps on the face: x, y, half-width, half-height and height.
_RELIEF = (
    (225, 125, 8, 9, 10),  # tip of the nose
    (225, 111, 5, 13, 7),  # its bridge
    (224, 129, 13, 4, 4),  # its wings
    (204, 101, 12, 7, -3),  # eyes
    (247, 104, 12, 7, -3),
    (200, 123, 12, 11, 3),  # cheeks
    (250, 126, 12, 11, 3),
    (223, 140, 16, 4, 3),  # lips
    (223, 153, 14, 4, 3),
    (223, 169, 14, 7, 3),  # chin
)

_LOWEST_CORNER, _HIGHEST_CORNER = np.array([80, 10, -88]), np.array([346, 268, 86])
_SPACING = 1.7  # of the Gaussians
_SCATTER = 0.1
_EDGE_INSET = 3.0  # keeps the portrait's background off the outline
_HAIR_PATCH = (203, 283, 34, 66)  # left, right, top and bottom of the hair that is repeated behind the head
_SKIN = np.array([0.76, 0.64, 0.51])
_SWEATER = np.array([0.15, 0.15, 0.17])
_LIGHT = np.array([-0.3, -0.6, 0.74])  # towards it

_BETWEEN_EYES = np.array([225.2, 102.3, 0])
_PORTRAIT_ROLL = 0.06  # radians
_PIXELS_PER_METRE = 690.0
_EYE_HEIGHT = 1.608  # metres

Slices = tuple[tuple[int, int, int, int, int], ...]


def sample_head() -> Gaussians:
    """A head in metres, +Y up and facing +Z, of flat Gaussians on its surface."""
    points, normals = _surface()
    colours = _colours(points, normals)
    to_world = Rotation.from_euler("z", _PORTRAIT_ROLL).as_matrix() * [1, -1, 1]
    means = (points - _BETWEEN_EYES) @ to_world.T / _PIXELS_PER_METRE + [0, _EYE_HEIGHT, 0]
    normal_x, normal_y, normal_z = to_world @ normals.T
    facing = np.stack([-np.arctan2(normal_y, np.hypot(normal_x, normal_z)), np.arctan2(normal_x, normal_z)], axis=1)
    count = len(means)
    return Gaussians(
        means=means.astype(np.float32),
        quats=Rotation.from_euler("xy", facing).as_quat(scalar_first=True).astype(np.float32),
        scales=np.tile(_SPACING / _PIXELS_PER_METRE * np.array([0.6, 0.6, 0.25], np.float32), (count, 1)),
        opacity_logits=np.full(count, 2.5, dtype=np.float32),
        dc=((colours - 0.5) / SH_C0).astype(np.float32),
        sh_rest=np.zeros((count, 0, 3), dtype=np.float32),
    )


def _surface() -> tuple[Array, Array]:  # (N, 3) twice
    """Points on the union of the parts, and their outward normals."""
    x, y, z = np.meshgrid(
        *(np.arange(low, high, _SPACING) for low, high in zip(_LOWEST_CORNER, _HIGHEST_CORNER)),
        indexing="ij",
        sparse=True,
    )
    depths = np.maximum(_depth_in_skin(x, y, z), _depth_inside(_HAIR, x, y, z))
    rounded = gaussian_filter(np.tanh(depths / (2 * _SPACING)), 0.8, mode="nearest")
    points, _, normals, _ = measure.marching_cubes(rounded, 0, spacing=(_SPACING,) * 3)
    # On the grid many share a depth, and Cycles skips all but one of those.
    scatter = np.random.default_rng(0).uniform(-_SCATTER, _SCATTER, points.shape)
    return points + scatter + _LOWEST_CORNER, normals


def _depth_in_skin(x: Array, y: Array, z: Array) -> Array:
    relief = sum(
        height * np.exp(-(((x - bump_x) / wide) ** 2) - ((y - bump_y) / tall) ** 2)
        for bump_x, bump_y, wide, tall, height in _RELIEF
    )
    face = _depth_inside(_FACE, x, y, z - relief * (z > 0))
    ears = [_depth_inside(ear, x, y, z) for ear in (_RIGHT_EAR, _LEFT_EAR)]
    level_y = y - _PORTRAIT_ROLL * (x - _BETWEEN_EYES[0])
    return np.max([face, *ears, _depth_inside(_NECK_AND_SHOULDERS, x, level_y, z)], axis=0)


def _depth_inside(slices: Slices, x: Array, y: Array, z: Array) -> Array:
    """About how far each point lies inside the part. It is negative outside."""
    left, right, front, back = _slice_at(slices, y)
    half_width, half_depth = (right - left) / 2, (front - back) / 2
    across, along = np.abs(x - left - half_width) / half_width, np.abs(z - back - half_depth) / half_depth
    from_side = (1 - (across**_SQUARENESS + along**_SQUARENESS) ** (1 / _SQUARENESS)) * np.sqrt(half_width * half_depth)
    return np.minimum(from_side, np.minimum(y - slices[0][0], slices[-1][0] - y))


def _slice_at(slices: Slices, y: Array) -> Array:  # (...) -> (4, ...)
    table = np.array(slices, float)
    return PchipInterpolator(table[:, 0], table[:, 1:].T, axis=1)(y.clip(table[0, 0], table[-1, 0]))


def _colours(points: Array, normals: Array) -> Array:  # (N, 3) each
    """The portrait's from the front. Where that would be smeared or has nothing to show, plain skin and more hair."""
    x, y, z = points.T
    is_hair = _depth_inside(_HAIR, x, y, z) > _depth_in_skin(x, y, z)
    left, right = np.where(is_hair, _slice_at(_HAIR, y), _slice_at(_FACE, y.clip(max=150)))[:2]
    from_front = _portrait_at(x.clip(left + _EDGE_INSET, right - _EDGE_INSET), y.clip(min=_HAIR[0][0] + _EDGE_INSET))

    light = 0.8 + 0.2 * (normals @ _LIGHT)[:, None]  # (N, 1)
    patch_left, patch_right, patch_top, patch_bottom = _HAIR_PATCH
    around = 70 * np.arctan2(x - _BETWEEN_EYES[0], -z)  # the way around the head
    more_hair = _portrait_at(_folded(y, patch_left, patch_right), _folded(around, patch_top, patch_bottom))
    plain = np.where(is_hair[:, None], 0.85 * light * more_hair, light * _SKIN)
    shown = (np.clip((normals[:, 2] - 0.1) / 0.35, 0, 1) * np.clip(z / 15, 0, 1))[:, None]
    colours = shown * from_front + (1 - shown) * plain

    collar = 182 + 0.08 * (x - 186) + 0.15 * np.minimum(z - 15, 0)  # its y, which rises behind the neck
    in_sweater = np.clip((y - collar + 2) / 2, 0, 1)[:, None]
    return (in_sweater * light**2 * _SWEATER + (1 - in_sweater) * colours).clip(0, 1)


def _folded(values: Array, low: float, high: float) -> Array:
    """Runs back and forth between the bounds."""
    return low + np.abs(values % (2 * (high - low)) - (high - low))


def _portrait_at(x: Array, y: Array) -> Array:  # (N,), (N,) -> (N, 3)
    portrait = data.astronaut() / 255
    return np.stack([map_coordinates(portrait[..., channel], [y, x]) for channel in range(3)], axis=1)
