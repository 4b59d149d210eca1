"""Samples a glTF's animation curves."""

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from aegis.core.types import Array
from aegis.formats.gltf.accessors import AccessorReader
from aegis.formats.gltf.container import Json


def sample_curve(reader: AccessorReader, sampler: Json, times: Array, is_rotation: bool) -> Array:  # (T, width)
    """The curve's values at `times` (T,). It holds its first and last values beyond its ends."""
    keys = reader.finite_values(sampler["input"])[:, 0].astype(np.float64)
    values = reader.finite_values(sampler["output"])
    times = np.clip(times, keys[0], keys[-1])
    interpolation = sampler.get("interpolation", "LINEAR")
    if interpolation == "CUBICSPLINE":
        return _sample_spline(keys, values, times)
    if interpolation == "STEP" or len(keys) == 1:
        return values[np.searchsorted(keys, times, side="right") - 1]
    if is_rotation:
        return Slerp(keys, Rotation.from_quat(values))(times).as_quat()
    return np.column_stack([np.interp(times, keys, column) for column in values.T])


def _sample_spline(keys: Array, values: Array, times: Array) -> Array:  # (K,), (3 K, width), (T,) -> (T, width)
    from scipy.interpolate import BPoly  # slow to load, and few clips have splines

    # Each key has a tangent in, a value and a tangent out, which give each span's Bézier points.
    starts, ends = values[1:-3:3], values[4::3]
    start_tangents, end_tangents = values[2:-3:3], values[3::3]
    thirds = np.diff(keys)[:, None] / 3
    points = [starts, starts + thirds * start_tangents, ends - thirds * end_tangents, ends]
    return BPoly(points, keys)(times)
