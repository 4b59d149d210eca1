"""Projects Gaussians to 2D splats and sorts them into tiles. The compiled loops release the GIL for threads."""

import math

import numpy as np
from numba import njit

from aegis.core.types import Array

DILATION = 0.3  # px², added to the 2D covariance
MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
MIN_TRANSMITTANCE = 1e-4

# Columns of a projected splat. At an offset (dx, dy) its squared distance in standard deviations is
# ACROSS * (dx + SKEW * dy)² + DOWN * dy², which unlike the inverse covariance stays exact for needles in float32.
# It has weight up to a distance of REACH.
X, Y, ACROSS, SKEW, DOWN, OPACITY, REACH, DEPTH = range(8)


@njit(cache=True, nogil=True, error_model="numpy")
def project(
    means: Array,  # (N, 3)
    quats: Array,  # (N, 4)
    scales: Array,  # (N, 3)
    opacities: Array,  # (N,)
    view: Array,  # (4, 4)
    intrinsics: Array,  # (3, 3)
    width: int,
    height: int,
    near: float,
    orthographic: bool,
) -> Array:  # (N, 8); a splat that cannot be seen has opacity 0
    splats = np.zeros((len(means), 8), np.float32)
    fx, fy, cx, cy = intrinsics[0, 0], intrinsics[1, 1], intrinsics[0, 2], intrinsics[1, 2]
    for i in range(len(means)):
        px, py, pz = means[i, 0], means[i, 1], means[i, 2]
        depth = view[2, 0] * px + view[2, 1] * py + view[2, 2] * pz + view[2, 3]
        if depth <= near or opacities[i] < MIN_ALPHA:
            continue
        shrink = 1.0 if orthographic else depth
        slope_x = (view[0, 0] * px + view[0, 1] * py + view[0, 2] * pz + view[0, 3]) / shrink
        slope_y = (view[1, 0] * px + view[1, 1] * py + view[1, 2] * pz + view[1, 3]) / shrink
        u, v = fx * slope_x + cx, fy * slope_y + cy
        # The linearisation blows up far outside the frame, so it is taken at most 15% beyond the edge.
        slope_x = (min(max(u, -0.15 * width), 1.15 * width) - cx) / fx
        slope_y = (min(max(v, -0.15 * height), 1.15 * height) - cy) / fy

        w, x, y, z = quats[i, 0], quats[i, 1], quats[i, 2], quats[i, 3]
        axes = (
            (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
            (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
            (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
        )
        xx, xy, yy = DILATION, 0.0, DILATION
        for k in range(3):
            ax, ay, az = axes[k]
            forward = 0.0 if orthographic else view[2, 0] * ax + view[2, 1] * ay + view[2, 2] * az
            du = (view[0, 0] * ax + view[0, 1] * ay + view[0, 2] * az - slope_x * forward) * fx * scales[i, k] / shrink
            dv = (view[1, 0] * ax + view[1, 1] * ay + view[1, 2] * az - slope_y * forward) * fy * scales[i, k] / shrink
            xx, xy, yy = xx + du * du, xy + du * dv, yy + dv * dv

        determinant = xx * yy - xy * xy
        reach = math.sqrt(2 * math.log(max(opacities[i] / MIN_ALPHA, 1.0)))  # in standard deviations
        reach_x, reach_y = reach * math.sqrt(xx), reach * math.sqrt(yy)
        if determinant > 0 and -reach_x < u < width + reach_x and -reach_y < v < height + reach_y:
            splat = splats[i]
            splat[X], splat[Y], splat[OPACITY], splat[REACH], splat[DEPTH] = u, v, opacities[i], reach, depth
            splat[ACROSS], splat[SKEW], splat[DOWN] = yy / determinant, -xy / yy, 1 / yy
    return splats


@njit(cache=True, nogil=True, error_model="numpy")
def sort_into_tiles(
    splats: Array,  # (M, 8) front to back
    frame_to_tiles: Array,  # (2, 3) from pixel numbers to units of a tile
    margins: Array,  # (2,) in tiles, for pixels that a tile reads beyond its own square
    columns: int,
    rows: int,
) -> tuple[Array, Array]:
    """Where each tile's list starts (tiles + 1,), and the lists of splats that may reach it, front to back."""
    spans = np.zeros((len(splats), 2, 2), np.int32)
    starts = np.zeros(columns * rows + 1, np.int64)
    for i in range(len(splats)):
        splat = splats[i]
        for axis, count in enumerate((columns, rows)):
            per_x, per_y = frame_to_tiles[axis, 0], frame_to_tiles[axis, 1]
            centre = per_x * (splat[X] - 0.5) + per_y * (splat[Y] - 0.5) + frame_to_tiles[axis, 2]
            variance = per_x**2 / splat[ACROSS] + (per_y - splat[SKEW] * per_x) ** 2 / splat[DOWN]
            reach = splat[REACH] * math.sqrt(variance) + margins[axis]
            spans[i, axis, 0] = min(max(centre - reach, 0), count)
            spans[i, axis, 1] = min(max(centre + reach + 1, 0), count)
        for row in range(spans[i, 1, 0], spans[i, 1, 1]):
            for column in range(spans[i, 0, 0], spans[i, 0, 1]):
                starts[row * columns + column + 1] += 1
    starts = np.cumsum(starts)
    cursors, members = starts[:-1].copy(), np.empty(starts[-1], np.uint32)
    for i in range(len(splats)):
        for row in range(spans[i, 1, 0], spans[i, 1, 1]):
            for column in range(spans[i, 0, 0], spans[i, 0, 1]):
                members[cursors[row * columns + column]] = i
                cursors[row * columns + column] += 1
    return starts, members
