"""Trainers leave NaN in a few Gaussians. Those are not drawn or masked, and are written back as they are."""

from collections.abc import Iterable, Sequence

import numpy as np

from aegis.avatar.extras import Extra
from aegis.avatar.gaussians import FEWEST_FOR_A_FACE
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.formats.values.numbers import LARGEST

Part = tuple[Sequence[str], Array, float, float]  # the names of columns, their values (N, K), the least and the most


def finite_part(columns: Sequence[str], values: Array) -> Part:
    return columns, values, -LARGEST, LARGEST


class UsableRows:
    def __init__(self, name: object, total: int, parts: Iterable[Part]) -> None:
        is_usable, example = np.ones(total, bool), ""
        for columns, values, least, most in parts:
            with np.errstate(invalid="ignore"):
                if values.size and not least <= values.min() <= values.max() <= most:
                    is_bad = ~((values >= least) & (values <= most))
                    is_usable &= ~is_bad.any(axis=1)
                    row, column = np.argwhere(is_bad)[0]
                    example = example or f"{columns[column]} of row {row} is {values[row, column]:g}"
        self.count = int(is_usable.sum())
        left_out = total - self.count
        self.index: Array | slice = np.flatnonzero(is_usable) if left_out else slice(None)
        found = f"{name} has {left_out:,} of {total:,} Gaussians with numbers that cannot be drawn: {example}."
        if left_out > self.count:
            raise InputError(
                Code.INVALID_NUMBERS, found, "It is damaged, or its training failed. Copy or export it again."
            )
        self.warnings = [f"{found} Those are left as they are."] if left_out else []


def undrawn_extras(count: int) -> list[Extra]:
    """For unusable rows that hold colours. Many could show the unmasked face once their numbers are mended."""
    name = f"{count:,} Gaussian{'s' * (count > 1)} that cannot be drawn"
    return [Extra(name, "unchecked" if count >= FEWEST_FOR_A_FACE else "listed")] if count > 0 else []
