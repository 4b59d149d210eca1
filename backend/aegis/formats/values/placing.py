"""Applies an affine transform, such as a glTF node's, to Gaussians and their SH."""

from dataclasses import replace

import numpy as np
from scipy.linalg import polar
from scipy.special import factorial, lpmv

from aegis.avatar import quaternions
from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING, SH_DEGREES_AND_ORDERS, Gaussians
from aegis.avatar.reshaping import Reshaping
from aegis.core.types import Array


def placed(gaussians: Gaussians, matrix: Array) -> Gaussians:  # (4, 4) with a positive determinant
    if np.array_equal(matrix, np.eye(4)):
        return gaussians
    linear = matrix[:3, :3]
    rotation, stretch = polar(linear)
    is_uniform_scale = np.allclose(stretch / stretch[0, 0], np.eye(3), atol=1e-6)
    if is_uniform_scale:
        turn = np.repeat(quaternions.from_axes(rotation.T[..., None]), len(gaussians), axis=1)
        quats = quaternions.multiply(turn, gaussians.quats.T).T
        scales = gaussians.scales * stretch[0, 0]
    else:
        jacobians = np.broadcast_to(linear, (len(gaussians), 3, 3))
        after = Reshaping.of(Avatar(gaussians, gaussians.dc, SH_CODING), np.zeros(3), jacobians).after
        quats = after.quats
        scales = after.scales
    return replace(
        gaussians,
        means=(gaussians.means @ linear.T + matrix[:3, 3]).astype(np.float32),
        quats=np.ascontiguousarray(quats, np.float32),
        scales=scales.astype(np.float32),
        sh_rest=_sh_rotation(rotation, gaussians.sh_rest.shape[1]).astype(np.float32) @ gaussians.sh_rest,
    )


def _sh_rotation(rotation: Array, count: int) -> Array:  # (3, 3) -> (count, count)
    """The matrix that rotates the first `count` higher SH coefficients."""
    # Rotated harmonics are sums of the unrotated ones, so a fit over enough directions is exact.
    directions = np.random.default_rng(0).normal(size=(64, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    matrix = np.linalg.lstsq(_sh_basis(directions), _sh_basis(directions @ rotation), rcond=None)[0]
    return matrix[:count, :count]


def _sh_basis(directions: Array) -> Array:  # (N, 3) unit -> (N, 24), up to a factor for each degree
    degrees, orders = SH_DEGREES_AND_ORDERS
    x, y, z = directions.T[..., None]
    abs_orders = np.abs(orders)
    angles = abs_orders * np.arctan2(y, x)
    norms = np.sqrt((1 + (abs_orders > 0)) * factorial(degrees - abs_orders) / factorial(degrees + abs_orders))
    return norms * lpmv(abs_orders, degrees, z) * np.where(orders < 0, np.sin(angles), np.cos(angles))
