"""The view-dependent colours, which are the spherical harmonics above degree 0, and what they show by themselves."""

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.avatar.mask import Mask
from aegis.core import parallel
from aegis.core.types import Array
from aegis.render.raster import WHITE, Raster, to_8_bit
from aegis.render.sh import colour_offsets, sh_basis, view_colours
from aegis.views.head import Head

_FACE_REACH = 0.5  # from the landmarks' centre, in head sizes
_MOST_FITTED_ROWS = 50_000


def folded(avatar: Avatar, head: Head) -> Avatar:
    """The avatar without harmonics, and with the base colours that make it look the same from the front."""
    gaussians = avatar.gaussians
    outward = gaussians.means - head.centre
    outward /= np.maximum(np.linalg.norm(outward, axis=1, keepdims=True), 1e-12)
    # The back of the head was not trained from the front, so it takes the colours that it has from outside.
    behind = np.clip(-2 * outward @ head.axes[:, 2], 0, 1)[:, None]
    rays = (1 - behind) * head.camera().rays(gaussians.means) - behind * outward
    rays /= np.maximum(np.linalg.norm(rays, axis=1, keepdims=True), 1e-12)
    basis = sh_basis(rays)[:, : gaussians.sh_rest.shape[1]]  # (N, K)
    change = np.einsum("nk,nkc->nc", basis, gaussians.sh_rest) / SH_C0
    return Mask.from_dc_change(avatar, change).apply(avatar.without_harmonics())


def pictures_of_harmonics(gaussians: Gaussians, head: Head) -> list[Array]:  # (H, W, 3) uint8 each
    """What someone can draw from the harmonics alone, from the front and at the face's own contrast.

    That is their sum, the mixture of them that comes nearest to the face, and each of them by itself.
    """
    camera = head.camera()
    face = np.linalg.norm(gaussians.means - head.landmarks.mean(axis=0), axis=1) < _FACE_REACH * head.size
    rows = np.flatnonzero(face)[:: face.sum() // _MOST_FITTED_ROWS + 1]
    target = view_colours(gaussians, camera)[rows]  # (M, 3)
    columns = gaussians.sh_rest.reshape(len(gaussians), -1)  # (N, 3 K)
    centred = columns[rows] - columns[rows].mean(axis=0)
    mixture = np.linalg.lstsq(centred.astype(np.float64), target - target.mean(axis=0), rcond=1e-6)[0]  # (3 K, 3)

    raster = Raster(gaussians, camera)

    def picture_of(values: Array) -> Array:  # (N, 3) -> (H, W, 3)
        painted, transmittance = raster.blend(_at_contrast_of(target, values, rows))
        return to_8_bit(painted + WHITE * transmittance[..., None])

    mixed = columns @ mixture.astype(np.float32)
    return parallel.each(picture_of, [colour_offsets(gaussians, camera), mixed, *gaussians.sh_rest.transpose(1, 0, 2)])


def _at_contrast_of(target: Array, values: Array, rows: Array) -> Array:  # (M, 3), (N, 3), (M,) -> (N, 3)
    """Gives each channel the target's mean and spread in these rows, and its sign."""
    centred = values - values[rows].mean(axis=0)
    signs = np.where(((target - target.mean(axis=0)) * centred[rows]).sum(axis=0) < 0, -1, 1)
    gains = signs * target.std(axis=0) / np.maximum(centred[rows].std(axis=0), 1e-12)
    return (target.mean(axis=0) + gains * centred).clip(0, 1).astype(np.float32)
