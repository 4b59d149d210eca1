"""Trainers leave NaN in a few Gaussians. Those are not drawn or masked, and are written back as they are."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from aegis.avatar.extras import Extra
from aegis.avatar.gaussians import FEWEST_FOR_A_FACE
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.formats.values.numbers import LARGEST


class ColumnRange(NamedTuple):
    """Some columns of a file, and the range in which their values can be drawn."""

    names: Sequence[str]
    values: Array  # (N, K)
    low: float = -LARGEST
    high: float = LARGEST


class UsableRows:
    """The rows whose values all lie in range. A file in which most rows do not is refused."""

    def __init__(self, name: object, total: int, ranges: Iterable[ColumnRange], is_empty: Array | None = None) -> None:
        """The rows that `is_empty` (total,) marks hold no Gaussian on purpose."""
        is_usable = np.ones(total, bool)
        example = ""
        for columns, values, low, high in ranges:
            with np.errstate(invalid="ignore"):
                if values.size and not low <= values.min() <= values.max() <= high:
                    is_bad = ~((values >= low) & (values <= high))
                    is_usable &= ~is_bad.any(axis=1)
                    row, column = np.argwhere(is_bad)[0]
                    example = example or f"{columns[column]} of row {row} is {values[row, column]:g}"
        left_out = total - int(is_usable.sum())
        is_mostly_bad = left_out > total / 2
        if is_empty is not None and not is_empty.all():
            is_usable &= ~is_empty
        self.count = int(is_usable.sum())
        self.index: Array | slice = np.flatnonzero(is_usable) if self.count < total else slice(None)
        cause = f"{name} has {left_out:,} of {total:,} Gaussians with numbers that cannot be drawn: {example}."
        if is_mostly_bad:
            raise InputError(
                Code.INVALID_NUMBERS, cause, "It is damaged, or its training failed. Copy or export it again."
            )
        self.warnings = [f"{cause} Those are left as they are."] if left_out else []


def undrawn_extras(count: int) -> list[Extra]:
    """Reports unusable rows that hold colours. Many could show the unmasked face once their numbers are mended."""
    if count <= 0:
        return []
    noun = "Gaussian" if count == 1 else "Gaussians"
    name = f"{count:,} {noun} that cannot be drawn"
    return [Extra.nameless(name, "unchecked" if count >= FEWEST_FOR_A_FACE else "listed")]
