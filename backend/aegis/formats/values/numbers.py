"""Checks on the numbers that every format reads and writes."""

from collections.abc import Sequence

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array

LARGEST = 1e18  # its square still fits float32


def refuse_rows(name: object, bad: Array, columns: Sequence[str], problem: str) -> None:  # (N, columns) bool
    """Raises an error that names the first bad value, if there is one."""
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise InputError(
            Code.INVALID_NUMBERS,
            f"{name}: {columns[column]} of row {row} {problem} ({bad.any(axis=1).sum()} such rows).",
            "Remove those Gaussians in a splat editor.",
        )


def _refuse_unusable(name: object, values: Array, columns: Sequence[str]) -> None:  # (N, columns)
    with np.errstate(invalid="ignore"):
        if values.size and not -LARGEST < values.min() <= values.max() < LARGEST:
            refuse_rows(name, ~np.isfinite(values), columns, "is not a finite number")
            refuse_rows(name, np.abs(values) >= LARGEST, columns, "is too large")


def finite(name: object, what: str, values: Array) -> Array:  # (N, ...) twice
    """The values in float32. Any that is not finite, or is too large, is refused."""
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(values, np.float32)
    _refuse_unusable(name, values.reshape(len(values), -1), [what] * values[0].size)
    return values


def unit_quats(quats: Array) -> Array:  # (N, 4); a zero quaternion becomes the identity
    lengths = np.sqrt(np.einsum("nd,nd->n", quats, quats, dtype=np.float64))[:, None]
    unit = (quats / np.where(lengths, lengths, 1)).astype(np.float32, order="C")
    unit[lengths[:, 0] == 0, 0] = 1
    return unit


def check_colours(name: object, colours: Array, count: int) -> None:
    if colours.shape != (count, 3) or not np.isfinite(colours).all():
        raise InputError(Code.INVALID_NUMBERS, f"{name} needs one finite colour for each of its {count} Gaussians.")
