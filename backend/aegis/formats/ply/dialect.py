"""What tools store in a splat PLY's columns: SH or RGB, logarithms or sizes, logits or opacities."""

import re
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any, Literal

import numpy as np

from aegis.core.types import Array
from aegis.formats.ply.columns import Columns, floats
from aegis.formats.values.numbers import LARGEST

ColourKind = Literal["sh", "rgb", "rgb255"]

_COMMENT = re.compile(r"aegis-values 1 (sh|rgb|rgb255) (log|plain) (logit|plain)")
_MIN_ROWS_TO_GUESS = 64
_SAMPLED_ROWS = 4096


@dataclass(frozen=True)
class Dialect:
    """How a file encodes its values, which its header does not say. The defaults are 3DGS's own."""

    colours: ColourKind = "sh"
    sizes: Literal["log", "plain"] = "log"
    opacities: Literal["logit", "plain"] = "logit"

    @classmethod
    def guess(cls, rows: Array, columns: Columns) -> "Dialect":
        """Judges by the values: the standard's logarithms, logits and SH go below 0 in any real capture."""
        rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
        parts = [
            floats(rows, columns.position),
            floats(rows, columns.colour),
            # Infinite logits and logarithms are usable, but tell no more than large ones.
            floats(rows, columns.opacity).clip(-LARGEST / 2, LARGEST / 2),
            floats(rows, columns.scale).clip(-LARGEST / 2, LARGEST / 2),
        ]
        is_usable = (np.abs(np.hstack(parts)) < LARGEST).all(axis=1)
        positions, colours, opacities, sizes = (part[is_usable] for part in parts)
        kind: ColourKind = "sh"
        if columns.has_point_colours:
            kind = "rgb255" if not columns.colour_levels and colours.max(initial=0) > 2 else "rgb"
        if len(colours) < _MIN_ROWS_TO_GUESS:
            return cls(kind)
        # As SH, such values would all be between mid and light grey.
        if kind == "sh" and _are_fractions(colours) and np.ptp(colours) > 0.25:
            has_higher_sh = floats(rows, columns.rest)[is_usable].any()
            kind = "sh" if has_higher_sh else "rgb"
        has_plain_opacities = _are_fractions(opacities) and np.ptp(opacities) > 0.5
        extent = np.ptp(positions, axis=0).max()
        # In millimetres, logarithms may all be positive too. But they give no Gaussians as large as the avatar.
        if sizes.min() >= 0 and (has_plain_opacities or np.percentile(sizes, 99) > np.log(max(extent, 1e-9) / 4)):
            return cls(kind, "plain", "plain" if _are_fractions(opacities) else "logit")
        return cls(kind, "log", "plain" if has_plain_opacities else "logit")

    @classmethod
    def from_comments(cls, comments: Iterable[str]) -> "Dialect | None":
        """The dialect that a comment names, if one does."""
        for comment in comments:
            match = _COMMENT.fullmatch(comment)
            if match:
                words: Any = match.groups()
                return cls(*words)
        return None

    def comments_for(self, rows: Array, columns: Columns) -> list[str]:
        """A comment that names this dialect, if the values alone would suggest another."""
        if self.guess(rows, columns) == self:
            return []
        return [" ".join(["aegis-values 1", *astuple(self)])]

    def warnings(self, name: str, columns: Columns) -> list[str]:
        unusual = []
        if self.colours == "rgb" and not columns.has_point_colours:
            unusual.append("colours as plain RGB, as LAM writes them")
        if self.sizes == "plain":
            unusual.append("sizes without logarithms")
        if self.opacities == "plain":
            unusual.append("opacities without logits")
        if not unusual:
            return []
        return [f"{name} stores {' and '.join(unusual)}. AEGIS reads and writes it so, but most viewers do not."]


def _are_fractions(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)
