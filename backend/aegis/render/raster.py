"""The CPU rasteriser: a view as an image, or as the sparse matrix that turns colours into that image."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.sparse import csr_array

from aegis.avatar.gaussians import Gaussians
from aegis.common import Array
from aegis.render import kernels
from aegis.render.camera import Camera
from aegis.render.sh import view_colours

WHITE = 1.0
THREADS = ThreadPoolExecutor(min(os.cpu_count() or 1, 16), thread_name_prefix="aegis-render")

_BAND_ROWS = 16


def project(gaussians: Gaussians, camera: Camera) -> Array:  # (N, 8), in the columns that `kernels` names
    # One memory layout, so that one compiled kernel serves all callers.
    means, quats, scales, opacities = (
        np.ascontiguousarray(array, np.float32)
        for array in (gaussians.means, gaussians.quats, gaussians.scales, gaussians.opacities)
    )
    view, lens = (np.ascontiguousarray(matrix, np.float64) for matrix in (camera.world_to_camera, camera.intrinsics))
    frustum = camera.width, camera.height, float(camera.near), camera.orthographic
    return kernels.project(means, quats, scales, opacities, view, lens, *frustum)


class Raster:
    """One camera's sight of some Gaussians, whatever their colours."""

    def __init__(self, gaussians: Gaussians, camera: Camera) -> None:
        splats = project(gaussians, camera)
        seen = np.flatnonzero(splats[:, kernels.OPACITY])
        self._sources = seen[np.argsort(splats[seen, kernels.DEPTH], kind="stable")].astype(np.int32)
        self._splats = splats[self._sources]
        self._count = len(gaussians)
        self._shape = (camera.height, camera.width)

    def paint(self, colours: Array) -> tuple[Array, Array]:
        """Any per-Gaussian values (N, C) blended over nothing (H, W, C), and the transmittance left (H, W)."""
        image = np.zeros((*self._shape, colours.shape[1]), np.float32)
        colours = np.ascontiguousarray(colours, np.float32)
        return image, self._blend(kernels.PAINT, np.ones(self._shape, bool), colours=colours, image=image)

    def matrix(self, wanted: Array) -> tuple[csr_array, Array]:
        """The weights (H * W, N) and the transmittance (H, W) of the pixels that `wanted` (H, W) marks."""
        counts = np.zeros(self._shape, np.int32)
        self._blend(kernels.COUNT, wanted, cursors=counts)
        starts = np.append(0, np.cumsum(counts)).astype(np.int32)
        columns, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        cursors = starts[:-1].reshape(self._shape).copy()
        transmittance = self._blend(kernels.RECORD, wanted, cursors=cursors, columns=columns, weights=weights)
        return csr_array((weights, columns, starts), shape=(counts.size, self._count)), transmittance

    def _blend(self, action: int, wanted: Array, **buffers: Array) -> Array:
        unused = {
            "colours": np.empty((0, 0), np.float32),
            "image": np.empty((0, 0, 0), np.float32),
            "cursors": np.empty((0, 0), np.int32),
            "columns": np.empty(0, np.int32),
            "weights": np.empty(0, np.float32),
        }
        open_pixels, transmittance = wanted.copy(), np.ones(self._shape, np.float32)

        def blend_band(top: int) -> None:
            bottom = min(top + _BAND_ROWS, self._shape[0])
            if open_pixels[top:bottom].any():
                kernels.blend_rows(
                    action, self._splats, self._sources, top, bottom, open_pixels, transmittance, **unused | buffers
                )

        list(THREADS.map(blend_band, range(0, self._shape[0], _BAND_ROWS)))
        return transmittance


def render_variants(variants: Sequence[Gaussians], camera: Camera, background: float = WHITE) -> list[Array]:
    """8-bit images (H, W, 3) of Gaussians that differ in colour only."""
    colours = np.concatenate([view_colours(gaussians, camera) for gaussians in variants], axis=1)
    image, transmittance = Raster(variants[0], camera).paint(colours)
    return [to_8_bit(part) for part in np.split(image + background * transmittance[..., None], len(variants), axis=2)]


def render_image(gaussians: Gaussians, camera: Camera, background: float = WHITE) -> Array:  # (H, W, 3) uint8
    return render_variants([gaussians], camera, background)[0]


def to_8_bit(image: Array) -> Array:
    return np.rint(np.clip(image, 0, 1) * 255).astype(np.uint8)
