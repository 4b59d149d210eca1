"""The rasteriser's compiled loops. They release the GIL, so that plain threads run them side by side."""

import math

import numpy as np
from numba import njit

from aegis.common import Array

DILATION = 0.3  # px², added to the 2D covariance
MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
MIN_TRANSMITTANCE = 1e-4

# Columns of a projected splat. The conic is the inverse of the 2D covariance.
X, Y, CONIC_XX, CONIC_XY, CONIC_YY, OPACITY, REACH_Y, DEPTH = range(8)

# What `blend_rows` does with each weight.
PAINT, COUNT, RECORD = range(3)


@njit(cache=True, nogil=True)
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
            splat[X], splat[Y], splat[OPACITY], splat[REACH_Y], splat[DEPTH] = u, v, opacities[i], reach_y, depth
            splat[CONIC_XX], splat[CONIC_XY], splat[CONIC_YY] = yy / determinant, -xy / determinant, xx / determinant
    return splats


@njit(cache=True, nogil=True, fastmath=True)
def blend_rows(
    action: int,
    splats: Array,  # (M, 8) front to back
    sources: Array,  # (M,) each splat's Gaussian
    top: int,
    bottom: int,
    open_pixels: Array,  # (H, W) bool; a pixel is closed once it is opaque
    transmittance: Array,  # (H, W)
    colours: Array,  # (N, C) for PAINT
    image: Array,  # (H, W, C) for PAINT
    cursors: Array,  # (H, W) for COUNT and RECORD
    columns: Array,  # (entries,) for RECORD
    weights: Array,  # (entries,) for RECORD
) -> None:
    """Walks the splats over the rows top..bottom, and visits each pixel where a splat has weight."""
    width = open_pixels.shape[1]
    for i in range(len(splats)):
        centre_y, reach_y = splats[i, Y] - 0.5, splats[i, REACH_Y]
        if centre_y + reach_y < top or centre_y - reach_y > bottom - 1:
            continue
        centre_x, opacity, source = splats[i, X] - 0.5, splats[i, OPACITY], sources[i]
        a, b, c = splats[i, CONIC_XX], splats[i, CONIC_XY], splats[i, CONIC_YY]
        limit = 2 * math.log(opacity / MIN_ALPHA)
        for row in range(math.ceil(max(top, centre_y - reach_y)), math.floor(min(bottom - 1, centre_y + reach_y)) + 1):
            # Solving for where alpha falls to MIN_ALPHA gives the row's span, so no pixel is tested in vain.
            dy = row - centre_y
            middle = centre_x - b * dy / a
            least = (c - b * b / a) * dy * dy
            if least > limit:
                continue
            half = math.sqrt((limit - least) / a)
            for column in range(math.ceil(max(0, middle - half)), math.floor(min(width - 1, middle + half)) + 1):
                if not open_pixels[row, column]:
                    continue
                falloff = np.exp(np.float32(-0.5 * (least + a * (column - middle) ** 2)))
                alpha = min(np.float32(MAX_ALPHA), opacity * falloff)
                weight = alpha * transmittance[row, column]
                if transmittance[row, column] - weight <= MIN_TRANSMITTANCE:
                    open_pixels[row, column] = False
                    continue
                transmittance[row, column] -= weight
                if action == PAINT:
                    for channel in range(colours.shape[1]):
                        image[row, column, channel] += weight * colours[source, channel]
                else:
                    if action == RECORD:
                        columns[cursors[row, column]] = source
                        weights[cursors[row, column]] = weight
                    cursors[row, column] += 1
