"""How tools name a splat PLY's columns."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from aegis.avatar.gaussians import MOST_SH_DEGREE, sh_count
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array

POSITION = ["x", "y", "z"]
NORMAL = ["nx", "ny", "nz"]
COLOUR = ["f_dc_0", "f_dc_1", "f_dc_2"]
SCALE = ["scale_0", "scale_1", "scale_2"]
ROTATION = ["rot_0", "rot_1", "rot_2", "rot_3"]
POINT_COLOUR = ["red", "green", "blue"]  # in place of COLOUR, or as a copy for point-cloud viewers
BINDING = "binding_0"
REST_COLUMN_COUNTS = tuple(3 * sh_count(degree) for degree in range(MOST_SH_DEGREE + 1))

_FIELD_PREFIX = "scalar_"  # CloudCompare's, for all but positions, normals and point colours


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
    """The names that a file may have for a standard column."""
    return column, _FIELD_PREFIX + column


class Columns:
    """The file's own names for each part of its Gaussians. The list of a part that it lacks is empty."""

    def __init__(self, name: str, layout: np.dtype[Any], takes_point_colours: bool = False) -> None:
        self._name = name
        self._layout = layout
        self._names = layout.names or ()
        has_only_point_colours = not self._find(COLOUR) and self._find(POINT_COLOUR) == POINT_COLOUR
        self.has_point_colours = takes_point_colours and has_only_point_colours
        colour = POINT_COLOUR if self.has_point_colours else COLOUR
        self._require([*POSITION, *colour, "opacity", *SCALE[:2], *ROTATION])

        self.position = self._find(POSITION)
        self.colour = self._find(colour)
        self.rotation = self._find(ROTATION)
        self.opacity = self._find(["opacity"])
        self.binding = self._find([BINDING])
        self.scale = self._find(SCALE)  # 2D Gaussian Splatting has two
        self.filter = self._find(["filter_3D"])  # Mip-Splatting's
        self.rest = self._find_rest()
        self.colour_levels = self._colour_levels()

        float_columns = [*self.position, *self.opacity, *self.scale, *self.rotation, *self.rest, *self.filter]
        self.all = [*float_columns, *self.colour, *self.binding]
        if not self.colour_levels:
            float_columns += self.colour
        if any(layout[column].kind != "f" for column in float_columns):
            raise InputError(
                Code.UNSUPPORTED, f"{name} stores its Gaussians as integers or lists.", "Export it as a standard PLY."
            )

    def _find(self, columns: list[str]) -> list[str]:
        """The file's names for those of the columns that it has."""
        found = []
        for column in columns:
            present = [spelling for spelling in spellings(column) if spelling in self._names]
            found += present[:1]
        return found

    def _require(self, columns: list[str]) -> None:
        missing = [column for column in columns if not self._find([column])]
        if missing:
            raise InputError(
                Code.NOT_AN_AVATAR,
                f"{self._name} lacks the Gaussian properties {', '.join(missing)}.",
                "Export it as a standard 3DGS PLY.",
            )

    def _find_rest(self) -> list[str]:
        prefixes = spellings("f_rest_")
        count = len({name.removeprefix(_FIELD_PREFIX) for name in self._names if name.startswith(prefixes)})
        rest = self._find(rest_columns(count))
        if count not in REST_COLUMN_COUNTS or len(rest) != count:
            counts = ", ".join(map(str, REST_COLUMN_COUNTS))
            cause = f"{self._name} has {count} f_rest properties; SH degrees 0 to {MOST_SH_DEGREE} have {counts}."
            raise InputError(Code.UNSUPPORTED, cause, "Export it with one of those.")
        return rest

    def _colour_levels(self) -> int:
        """The largest value of colours that are whole numbers, or 0 for other colours."""
        types = {self._layout[column].str[1:] for column in self.colour}
        if self.has_point_colours and types in ({"u1"}, {"u2"}):
            return int(np.iinfo(self._layout[self.colour[0]]).max)
        return 0
