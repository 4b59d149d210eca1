"""View-dependent colour: real spherical harmonics up to degree 3, with the signs that 3DGS uses."""

from math import pi, sqrt

import numpy as np

from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.common import Array
from aegis.render.camera import Camera


def sh_basis(directions: Array) -> Array:  # (N, 3) unit -> (N, 15), degrees 1 to 3
    x, y, z = directions.T
    xx, yy, zz = x * x, y * y, z * z
    terms = [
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
    ]
    return np.stack(terms, axis=1) / sqrt(pi)


def colour_offsets(gaussians: Gaussians, camera: Camera) -> Array:  # (N, 3), or (1, 3) at degree 0
    """What this view adds to SH_C0 * dc."""
    count = gaussians.sh_rest.shape[1]
    if count == 0:
        return np.full((1, 3), 0.5, dtype=np.float32)
    return 0.5 + np.einsum("nk,nkc->nc", sh_basis(camera.rays(gaussians.means))[:, :count], gaussians.sh_rest)


def view_colours(gaussians: Gaussians, camera: Camera) -> Array:  # (N, 3)
    return np.maximum(SH_C0 * gaussians.dc + colour_offsets(gaussians, camera), 0)
