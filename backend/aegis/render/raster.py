"""The CPU rasteriser: a view as an image, or as the sparse matrix that turns colours into that image."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from scipy.sparse import csr_array

from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.core import parallel
from aegis.core.types import Array
from aegis.render import blending, projection
from aegis.render.camera import Camera
from aegis.render.sh import colour_offsets
from aegis.render.warp import Warp

WHITE = 1.0
WEIGHT_UNIT = 65535.0

# Behind this transmittance, all that is left changes a pixel by half a level of 255 at most.
_HIDDEN_TRANSMITTANCE = 1 / 512


def project(gaussians: Gaussians, camera: Camera) -> Array:  # (N, 8), in the columns that projection.py names
    # One memory layout, so that one compiled kernel serves all callers.
    means, quats, scales, opacities = (
        np.ascontiguousarray(array, np.float32)
        for array in (gaussians.means, gaussians.quats, gaussians.scales, gaussians.opacities)
    )
    view = np.ascontiguousarray(camera.world_to_camera, np.float64)
    lens = np.ascontiguousarray(camera.intrinsics, np.float64)
    frustum = camera.width, camera.height, float(camera.near), camera.orthographic
    return projection.project(means, quats, scales, opacities, view, lens, *frustum)


@dataclass(frozen=True)
class CropWeights:
    """A sparse matrix from colours to a crop. A block holds one Gaussian's weights in one tile of 4 x 4 pixels."""

    starts: Array  # (tiles + 1,) each tile's first block
    sources: Array  # (B,) each block's Gaussian
    weights: Array  # (B, 16)
    transmittance: Array  # (tiles, 16)

    @staticmethod
    def joined(parts: Sequence["CropWeights"]) -> "CropWeights":
        if len(parts) == 1:
            return parts[0]
        return CropWeights(
            np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)])),
            np.concatenate([part.sources for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.transmittance for part in parts]),
        )

    @property
    def tiles(self) -> Array:  # (B,) each block's tile
        return np.repeat(np.arange(len(self.transmittance), dtype=np.int32), np.diff(self.starts))


def tiles_across(pixels: int, side: int = blending.CROP_TILE) -> int:
    """How many tiles cover so many pixels."""
    return (pixels + side - 1) // side


class Raster:
    """Gaussians as one camera sees them, to be blended with any colours.

    They are projected and sorted once, when that is first needed. So a result that is remembered costs neither.
    """

    def __init__(self, gaussians: Gaussians, camera: Camera) -> None:
        self.gaussians = gaussians
        self.camera = camera
        self._width = camera.width
        self._height = camera.height
        self._lock = threading.Lock()
        self._sorted: tuple[Array, Array] | None = None
        self._in_frame: tuple[Array, Array] | None = None  # the lists of the frame's tiles

    @property
    def fingerprint(self) -> object:
        return self.gaussians, self.camera

    def picture(self, background: float = WHITE) -> Array:  # (H, W, 3) uint8
        """In the Gaussians' own colours."""
        return self.pictures([self.gaussians.dc], background)[0]

    def pictures(self, dcs: Sequence[Array], background: float = WHITE) -> list[Array]:  # (N, 3) -> (H, W, 3) uint8
        """One for each set of DC coefficients."""
        image, transmittance = self.blend(self.colours(dcs))
        image += background * transmittance[..., None]
        return [np.ascontiguousarray(part) for part in np.split(to_8_bit(image), len(dcs), axis=2)]

    def colours(self, dcs: Sequence[Array]) -> Array:  # (N, 3) each -> (N, 3 * sets)
        """What the camera sees of each set of DC coefficients, with the Gaussians' harmonics."""
        offsets = colour_offsets(self.gaussians, self.camera)
        return np.maximum(np.hstack([SH_C0 * dc + offsets for dc in dcs]), 0)

    def blend(self, colours: Array) -> tuple[Array, Array]:
        """Blends per-Gaussian values (N, C). Gives the premultiplied image (H, W, C) and the transmittance (H, W)."""
        side = blending.FRAME_TILE
        columns = tiles_across(self._width, side)
        rows = tiles_across(self._height, side)
        sources, splats = self._front_to_back()
        with self._lock:
            self._in_frame = self._in_frame or _tile_lists(splats, np.eye(2, 3), side, np.zeros(2), columns, rows)
        starts, members = self._in_frame
        colours = np.ascontiguousarray(colours, np.float32).take(sources, axis=0)
        image = np.empty((self._height, self._width, colours.shape[1]), np.float32)
        transmittance = np.empty(image.shape[:2], np.float32)

        def blend_band(band: tuple[int, int]) -> None:
            blending.blend_tiles(splats, starts, members, *band, colours, image, transmittance)

        parallel.each(blend_band, _bands(columns * rows))
        return image, transmittance

    def crop_weights(self, warp: Warp, exact: bool = False) -> CropWeights:
        """The matrix from colours to a crop: in 16 bits without hidden Gaussians, or if `exact`, whole in float32."""
        across = tiles_across(warp.size)
        to_crop = warp.frame_to_crop.astype(np.float64)
        bilinear_reach = np.abs(to_crop[:, :2]).sum(axis=1)
        sources, splats = self._front_to_back()
        starts, members = _tile_lists(splats, to_crop, blending.CROP_TILE, bilinear_reach, across, across)
        sampling = cv2.invertAffineTransform(to_crop), across, self._width, self._height
        dtype = np.float32 if exact else np.uint16
        # The transmittance at which to stop, a weight's unit, and what is added to round it.
        coding = (0.0, 1.0, 0.0) if exact else (_HIDDEN_TRANSMITTANCE, WEIGHT_UNIT, 0.5)

        def band_weights(band: tuple[int, int]) -> CropWeights:
            first_tile, end_tile = band
            weights = np.empty((starts[end_tile] - starts[first_tile], blending.CROP_TILE**2), dtype)
            block_starts, kept, transmittance = blending.tile_weights(
                splats, starts, members, first_tile, end_tile, *sampling, *coding, weights
            )
            return CropWeights(block_starts, sources[kept], weights[: len(kept)], transmittance)

        return CropWeights.joined(parallel.each(band_weights, _bands(across * across)))

    def matrix(self, wanted: Array) -> tuple[csr_array, Array]:
        """The blending weights (H * W, N) of the pixels that `wanted` (H, W) marks, and the transmittance (H, W)."""
        side = blending.CROP_TILE
        across = tiles_across(max(self._width, self._height))
        square = side * across  # px, of whole tiles that cover the frame
        blocks = self.crop_weights(Warp(np.eye(2, 3), square), exact=True)

        pixel_numbers = np.full((square, square), -1, np.int32)  # -1 where no row is wanted
        pixel_numbers[: self._height, : self._width] = np.where(
            wanted, np.arange(wanted.size).reshape(wanted.shape), -1
        )
        by_tile = pixel_numbers.reshape(across, side, across, side).swapaxes(1, 2).reshape(-1, side * side)
        pixels = by_tile[blocks.tiles]  # (B, 16)
        kept = (blocks.weights > 0) & (pixels >= 0)  # (B, 16)
        columns = np.repeat(blocks.sources.astype(np.int32), kept.sum(axis=1))
        matrix = csr_array((blocks.weights[kept], (pixels[kept], columns)), shape=(wanted.size, len(self.gaussians)))

        transmittance = blocks.transmittance.reshape(across, across, side, side).swapaxes(1, 2).reshape(square, square)
        return matrix, transmittance[: self._height, : self._width]

    def _front_to_back(self) -> tuple[Array, Array]:
        """The rows (M,) of the Gaussians that can be seen, and their splats (M, 8)."""
        with self._lock:
            if self._sorted is None:
                self._sorted = _sorted_by_depth(project(self.gaussians, self.camera))
            return self._sorted


def _sorted_by_depth(splats: Array) -> tuple[Array, Array]:  # (N, 8) -> (M,), (M, 8)
    seen = np.flatnonzero(splats[:, projection.OPACITY]).astype(np.uint64)
    # Positive floats sort as their bits do. With the row below them, NumPy's fastest sort keeps ties in order.
    depth_bits = splats.view(np.uint32)[:, projection.DEPTH][seen].astype(np.uint64)
    keys = (depth_bits << np.uint64(32)) | seen
    keys.sort()
    sources = keys.astype(np.uint32)
    return sources, splats.take(sources, axis=0)


def _tile_lists(
    splats: Array, to_pixels: Array, side: int, margins: Array, columns: int, rows: int
) -> tuple[Array, Array]:
    # A tile's square reaches half a pixel beyond its outermost pixels' centres, which the margins take back.
    to_tiles = (to_pixels + np.array([0, 0, 0.5])) / side
    return projection.sort_into_tiles(splats, to_tiles, (margins - 0.49) / side, columns, rows)


def _bands(tiles: int) -> list[tuple[int, int]]:
    """Splits the tiles into ranges, two for each thread."""
    return list(pairwise(np.linspace(0, tiles, 2 * parallel.WORKERS + 1).astype(int).tolist()))


def render_image(gaussians: Gaussians, camera: Camera, background: float = WHITE) -> Array:  # (H, W, 3) uint8
    return Raster(gaussians, camera).picture(background)


def to_8_bit(image: Array) -> Array:
    levels = np.clip(image, 0, 1)
    levels *= 255
    return np.rint(levels, out=levels).astype(np.uint8)
