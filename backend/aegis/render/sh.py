"""View-dependent colour: real spherical harmonics up to degree 4, with the signs that 3DGS uses."""

from math import pi, sqrt
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.core.types import Array
from aegis.render.camera import Camera


@register_jitable(fastmath=True)
def _terms(x: Any, y: Any, z: Any) -> tuple[Any, ...]:
    """The basis functions of degrees 1 to 4 times sqrt(pi), for scalars or arrays."""
    xx, yy, zz = x * x, y * y, z * z
    return (
        -sqrt(3 / 4) * y,
        sqrt(3 / 4) * z,
        -sqrt(3 / 4) * x,
        sqrt(15 / 4) * x * y,
        -sqrt(15 / 4) * y * z,
        sqrt(5 / 16) * (3 * zz - 1),
        -sqrt(15 / 4) * x * z,
        sqrt(15 / 16) * (xx - yy),
        -sqrt(35 / 32) * y * (3 * xx - yy),
        sqrt(105 / 4) * x * y * z,
        -sqrt(21 / 32) * y * (5 * zz - 1),
        sqrt(7 / 16) * z * (5 * zz - 3),
        -sqrt(21 / 32) * x * (5 * zz - 1),
        sqrt(105 / 16) * z * (xx - yy),
        -sqrt(35 / 32) * x * (xx - 3 * yy),
        sqrt(315 / 16) * x * y * (xx - yy),
        -sqrt(315 / 32) * y * z * (3 * xx - yy),
        sqrt(45 / 16) * x * y * (7 * zz - 1),
        -sqrt(45 / 32) * y * z * (7 * zz - 3),
        sqrt(9 / 256) * (zz * (35 * zz - 30) + 3),
        -sqrt(45 / 32) * x * z * (7 * zz - 3),
        sqrt(45 / 64) * (xx - yy) * (7 * zz - 1),
        -sqrt(315 / 32) * x * z * (xx - 3 * yy),
        sqrt(315 / 256) * (xx * (xx - 3 * yy) - yy * (3 * xx - yy)),
    )


def sh_basis(directions: Array) -> Array:  # (N, 3) unit -> (N, 24), degrees 1 to 4
    return np.stack(_terms(*directions.T), axis=1) / sqrt(pi)


def colour_offsets(gaussians: Gaussians, camera: Camera, rows: Array | None = None) -> Array:  # (rows or N, 3)
    """The view-dependent part of each colour, plus 0.5: the colour is this plus SH_C0 * dc."""
    rows = np.arange(len(gaussians)) if rows is None else rows.astype(np.int64)
    if gaussians.sh_degree == 0:
        return np.full((len(rows), 3), 0.5, dtype=np.float32)
    means, sh_rest = (np.ascontiguousarray(array, np.float32) for array in (gaussians.means, gaussians.sh_rest))
    # A ray is `spread * mean - eye`, which makes them parallel with a spread of 0.
    spread, eye = (0.0, -camera.rays(means[:1])[0]) if camera.orthographic else (1.0, camera.position)
    return _offsets(means, sh_rest, rows, spread, np.array(eye, np.float64))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _offsets(means: Array, sh_rest: Array, rows: Array, spread: float, eye: Array) -> Array:
    offsets = np.empty((len(rows), 3), np.float32)
    for number, row in enumerate(rows):
        x, y, z = spread * means[row, 0] - eye[0], spread * means[row, 1] - eye[1], spread * means[row, 2] - eye[2]
        shrink = 1 / max(sqrt(x * x + y * y + z * z), 1e-12)
        terms = _terms(shrink * x, shrink * y, shrink * z)
        red = green = blue = 0.0
        for k in range(sh_rest.shape[1]):
            red += terms[k] * sh_rest[row, k, 0]
            green += terms[k] * sh_rest[row, k, 1]
            blue += terms[k] * sh_rest[row, k, 2]
        for channel, total in enumerate((red, green, blue)):
            offsets[number, channel] = 0.5 + total / sqrt(pi)
    return offsets


def view_colours(gaussians: Gaussians, camera: Camera) -> Array:  # (N, 3)
    return np.maximum(SH_C0 * gaussians.dc + colour_offsets(gaussians, camera), 0)
