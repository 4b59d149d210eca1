"""A crop's block matrix times colours, and its transpose times pixels.

The inner loops read their length from the weights: with a constant one, the compiler unrolls them and uses no SIMD.
"""

import numpy as np
from numba import njit

from aegis.core.types import Array
from aegis.render.blending import CROP_TILE

_BLOCK = CROP_TILE * CROP_TILE


@njit(cache=True, nogil=True, fastmath=True)
def blend(starts: Array, sources: Array, weights: Array, colours: Array) -> Array:  # (M, 3) -> (tiles, 3, 16)
    pixels, sums = np.empty((len(starts) - 1, 3 * _BLOCK), np.float32), np.empty(3 * _BLOCK, np.float32)
    for tile in range(len(pixels)):
        sums[:] = 0
        for block in range(np.uint64(starts[tile]), np.uint64(starts[tile + 1])):
            source = sources[block]
            red, green, blue = colours[source, 0], colours[source, 1], colours[source, 2]
            for pixel in range(weights.shape[1]):
                weight = np.float32(weights[block, pixel])
                sums[pixel] += weight * red
                sums[_BLOCK + pixel] += weight * green
                sums[2 * _BLOCK + pixel] += weight * blue
        for number in range(3 * _BLOCK):
            pixels[tile, number] = sums[number]
    return pixels.reshape(-1, 3, _BLOCK)


@njit(cache=True, nogil=True, fastmath=True)
def blend_transposed(starts: Array, sources: Array, weights: Array, pixels: Array, count: int) -> Array:
    """From pixels (tiles, 3, 16) to `count` colours (M, 3)."""
    colours = np.zeros((count, 3), np.float32)
    for tile in range(len(pixels)):
        for block in range(np.uint64(starts[tile]), np.uint64(starts[tile + 1])):
            red = green = blue = np.float32(0)
            for pixel in range(weights.shape[1]):
                weight = np.float32(weights[block, pixel])
                red += weight * pixels[tile, 0, pixel]
                green += weight * pixels[tile, 1, pixel]
                blue += weight * pixels[tile, 2, pixel]
            source = sources[block]
            colours[source, 0] += red
            colours[source, 1] += green
            colours[source, 2] += blue
    return colours
