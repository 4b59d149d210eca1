"""A sparse matrix times RGB, and its transpose. Keeping the three sums in registers beats SciPy's general loop."""

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from aegis.common import Array


def blend(weights: csr_array, colours: Array) -> Array:  # (P, N), (N, 3) -> (P, 3)
    return _gather(weights.indptr, _unsigned(weights.indices), weights.data, np.ascontiguousarray(colours))


def blend_transposed(weights: csr_array, pixels: Array) -> Array:  # (P, N), (P, 3) -> (N, 3)
    columns = _unsigned(weights.indices)
    return _scatter(weights.indptr, columns, weights.data, np.ascontiguousarray(pixels), weights.shape[1])


def _unsigned(indices: Array) -> Array:
    """Spares numba its test for negative indices."""
    return indices.view(f"u{indices.itemsize}")


@njit(cache=True, nogil=True, fastmath=True)
def _gather(starts: Array, columns: Array, weights: Array, colours: Array) -> Array:
    pixels = np.empty((len(starts) - 1, 3), np.float32)
    for row in range(len(pixels)):
        red = green = blue = np.float32(0)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            weight, column = weights[entry], columns[entry]
            red += weight * colours[column, 0]
            green += weight * colours[column, 1]
            blue += weight * colours[column, 2]
        pixels[row, 0], pixels[row, 1], pixels[row, 2] = red, green, blue
    return pixels


@njit(cache=True, nogil=True, fastmath=True)
def _scatter(starts: Array, columns: Array, weights: Array, pixels: Array, count: int) -> Array:
    colours = np.zeros((count, 3), np.float32)
    for row in range(len(pixels)):
        red, green, blue = pixels[row, 0], pixels[row, 1], pixels[row, 2]
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            weight, column = weights[entry], columns[entry]
            colours[column, 0] += weight * red
            colours[column, 1] += weight * green
            colours[column, 2] += weight * blue
    return colours
