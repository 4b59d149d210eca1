"""How tools name a splat PLY's columns, and what they store in them."""

import re
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any, Literal

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from aegis.avatar.gaussians import MOST_SH_DEGREE, sh_count
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.formats.values.numbers import LARGEST

POSITION = ["x", "y", "z"]
COLOUR = ["f_dc_0", "f_dc_1", "f_dc_2"]
SCALE = ["scale_0", "scale_1", "scale_2"]
ROTATION = ["rot_0", "rot_1", "rot_2", "rot_3"]
POINT_COLOUR = ["red", "green", "blue"]  # in place of COLOUR, or as a copy for point-cloud viewers
BINDING = "binding_0"
REST_COLUMN_COUNTS = tuple(3 * sh_count(degree) for degree in range(MOST_SH_DEGREE + 1))

_FIELD_PREFIX = "scalar_"  # CloudCompare's, for all but positions, normals and point colours
_COMMENT = re.compile(r"aegis-values 1 (sh|rgb|rgb255) (log|plain) (logit|plain)")
_FEWEST_TO_TELL, _SAMPLED = 64, 4096  # rows


def rest_columns(count: int) -> list[str]:
    return [f"f_rest_{number}" for number in range(count)]


def rest_from_columns(columns: Array) -> Array:  # (N, 3 K) all of red, then green, then blue -> (N, K, 3)
    return np.ascontiguousarray(columns.reshape(len(columns), 3, columns.shape[1] // 3).transpose(0, 2, 1))


def rest_to_columns(rest: Array) -> Array:  # (N, K, 3) -> (N, 3 K)
    return rest.transpose(0, 2, 1).reshape(len(rest), -1)


def floats(rows: Array, columns: list[str]) -> Array:  # (rows, columns) float32; may be a view
    if not columns:
        return np.zeros((len(rows), 0), dtype=np.float32)
    with np.errstate(over="ignore", invalid="ignore"):  # what float32 cannot hold makes a row unusable
        return structured_to_unstructured(rows[columns], dtype=np.float32)


def spellings(column: str) -> tuple[str, str]:
    return column, _FIELD_PREFIX + column


class Columns:
    """The file's own names for each part of its Gaussians. The list of a part that it lacks is empty."""

    def __init__(self, name: str, layout: np.dtype[Any], takes_point_colours: bool = False) -> None:
        names = layout.names or ()

        def find(columns: list[str]) -> list[str]:
            found = (next((each for each in spellings(column) if each in names), "") for column in columns)
            return list(filter(None, found))

        self.has_point_colours = takes_point_colours and not find(COLOUR) and find(POINT_COLOUR) == POINT_COLOUR
        colour = POINT_COLOUR if self.has_point_colours else COLOUR
        needed = [*POSITION, *colour, "opacity", *SCALE[:2], *ROTATION]
        if missing := [column for column in needed if not find([column])]:
            raise InputError(
                Code.NOT_AN_AVATAR,
                f"{name} lacks the Gaussian properties {', '.join(missing)}.",
                "Export it as a standard 3DGS PLY.",
            )
        self.position, self.colour, self.rotation = find(POSITION), find(colour), find(ROTATION)
        self.opacity, self.binding = find(["opacity"]), find([BINDING])
        self.scale = find(SCALE)  # 2D Gaussian Splatting has two
        self.filter = find(["filter_3D"])  # Mip-Splatting's
        count = len({each.removeprefix(_FIELD_PREFIX) for each in names if each.startswith(spellings("f_rest_"))})
        self.rest = find(rest_columns(count))
        if count not in REST_COLUMN_COUNTS or len(self.rest) != count:
            counts = ", ".join(map(str, REST_COLUMN_COUNTS))
            cause = f"{name} has {count} f_rest properties; SH degrees 0 to {MOST_SH_DEGREE} have {counts}."
            raise InputError(Code.UNSUPPORTED, cause, "Export it with one of those.")
        others = [*self.position, *self.opacity, *self.scale, *self.rotation, *self.rest, *self.filter]
        self.own = [*others, *self.colour, *self.binding]
        kinds = {layout[column].str[1:] for column in self.colour}
        self.colour_levels = 0  # if they are whole numbers
        if self.has_point_colours and kinds in ({"u1"}, {"u2"}):
            self.colour_levels = int(np.iinfo(layout[self.colour[0]]).max)
        if any(layout[column].kind != "f" for column in others + self.colour * (not self.colour_levels)):
            raise InputError(
                Code.UNSUPPORTED, f"{name} stores its Gaussians as integers or lists.", "Export it as a standard PLY."
            )


@dataclass(frozen=True)
class Dialect:
    """What only the values tell. The defaults are 3DGS's own."""

    colours: Literal["sh", "rgb", "rgb255"] = "sh"
    sizes: Literal["log", "plain"] = "log"
    opacities: Literal["logit", "plain"] = "logit"

    @classmethod
    def of(cls, rows: Array, columns: Columns) -> "Dialect":
        """Judges by the values: the standard's logarithms, logits and SH go below 0 in any real capture."""
        rows = rows[:: len(rows) // _SAMPLED + 1]
        parts = [floats(rows, each) for each in (columns.position, columns.colour, columns.opacity, columns.scale)]
        # Infinite logarithms and logits are usable, but tell no more than large ones.
        parts[2:] = [each.clip(-LARGEST / 2, LARGEST / 2) for each in parts[2:]]
        is_usable = (np.abs(np.hstack(parts)) < LARGEST).all(axis=1)
        positions, colours, opacities, sizes = (each[is_usable] for each in parts)
        kind: Literal["sh", "rgb", "rgb255"] = "sh"
        if columns.has_point_colours:
            kind = "rgb255" if not columns.colour_levels and colours.max(initial=0) > 2 else "rgb"
        if len(colours) < _FEWEST_TO_TELL:
            return cls(kind)
        # As SH, such values would all be between mid and light grey.
        if kind == "sh" and _are_fractions(colours) and np.ptp(colours) > 0.25:
            kind = "sh" if floats(rows, columns.rest)[is_usable].any() else "rgb"
        has_plain_opacities = _are_fractions(opacities) and np.ptp(opacities) > 0.5
        extent = np.ptp(positions, axis=0).max()
        # In millimetres, logarithms may all be positive too. But they give no Gaussians as large as the avatar.
        if sizes.min() >= 0 and (has_plain_opacities or np.percentile(sizes, 99) > np.log(max(extent, 1e-9) / 4)):
            return cls(kind, "plain", "plain" if _are_fractions(opacities) else "logit")
        return cls(kind, "log", "plain" if has_plain_opacities else "logit")

    def warnings(self, name: str, columns: Columns) -> list[str]:
        found = {
            "colours as plain RGB, as LAM writes them": self.colours == "rgb" and not columns.has_point_colours,
            "sizes without logarithms": self.sizes == "plain",
            "opacities without logits": self.opacities == "plain",
        }
        if not (unusual := [each for each, is_so in found.items() if is_so]):
            return []
        return [f"{name} stores {' and '.join(unusual)}. AEGIS reads and writes it so, but most viewers do not."]

    def comments_for(self, rows: Array, columns: Columns) -> list[str]:
        """One that names this dialect, if the values alone would mislead."""
        return [] if self.of(rows, columns) == self else [" ".join(["aegis-values 1", *astuple(self)])]

    @classmethod
    def decode(cls, comments: Iterable[str]) -> "Dialect | None":
        parts: Any = next(filter(None, map(_COMMENT.fullmatch, comments)), None)
        return cls(*parts.groups()) if parts else None


def _are_fractions(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)
