"""Decodes and changes the Gaussians of a PLY, in the file's own dialect."""

from typing import IO, Any

import numpy as np

from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import RGB_CODING, SH_CODING, ColourCoding, Gaussians
from aegis.avatar.mark import Mark
from aegis.avatar.reshaping import Reshaping
from aegis.core.types import Array
from aegis.formats.ply import ply_extras
from aegis.formats.ply.columns import NORMAL, POINT_COLOUR, Columns, floats, rest_from_columns, spellings
from aegis.formats.ply.dialect import Dialect
from aegis.formats.ply.elements import ply_bytes, read_ply
from aegis.formats.values import quantising
from aegis.formats.values.numbers import LARGEST, check_colours, unit_quats
from aegis.formats.values.usable_rows import ColumnRange, UsableRows, undrawn_extras

_CODINGS = {"sh": SH_CODING, "rgb": RGB_CODING, "rgb255": ColourCoding(gain=1 / 255, bias=0.0, low=0.0, high=255.0)}
_EMPTY_LOGIT = -100.0  # with zeros for its place and its colour, it marks a row that holds no Gaussian
_EMPTY_LOG_SIZE = -20.0
_FILTER = Extra.nameless(
    "Mip-Splatting's filter",
    "listed",
    advice="The verdict is with it. Viewers that ignore it may show a weaker mask, so for those, convert the file to a "
    "new .ply, which applies it for good. See docs/formats.md.",
)


class SplatTable:
    """The rows of a splat PLY, with everything else that the file holds. N counts the usable rows alone."""

    def __init__(self, stream: IO[bytes], name: str, dialect: Dialect | None = None) -> None:
        """`dialect` is that of a format which has only one."""
        self.name = name
        self._ply, self._surplus = read_ply(stream, name)
        self.mark = ply_extras.read_mark(self._ply)
        self._has_fixed_dialect = dialect is not None
        self.columns = Columns(name, self._rows.dtype, takes_point_colours=not self._has_fixed_dialect)
        self.dialect = dialect or Dialect.from_comments(self._ply.comments) or Dialect.guess(self._rows, self.columns)
        self.usable = self._find_usable()
        self.warnings = list(self.usable.warnings)
        if not self._has_fixed_dialect:
            self.warnings += self.dialect.warnings(name, self.columns)
        levels = self.columns.colour_levels
        self.coding = quantising.whole_number_coding(levels) if levels else _CODINGS[self.dialect.colours]

    @property
    def _rows(self) -> Array:
        return self._ply["vertex"].data

    @property
    def row_count(self) -> int:
        """The number of rows, including those that cannot be drawn."""
        return len(self._rows)

    def has_column(self, name: str) -> bool:
        return any(spelling in self._ply["vertex"] for spelling in spellings(name))

    @property
    def _viewer_colours(self) -> list[str]:
        """The columns that point-cloud viewers take colours from."""
        return [name for name in POINT_COLOUR if name in self._ply["vertex"] and self._rows[name].dtype.kind in "fiu"]

    @property
    def _all_colours(self) -> list[str]:
        return list(dict.fromkeys(self.columns.colour + self._viewer_colours))

    def _find_usable(self) -> UsableRows:
        columns = self.columns
        finite_parts = (columns.position, columns.colour, columns.rotation, columns.rest, columns.filter)
        ranges = [ColumnRange(names, floats(self._rows, names)) for names in finite_parts]
        low, high = (0.0, LARGEST) if self.dialect.sizes == "plain" else (-np.inf, float(np.log(LARGEST)))
        ranges.append(ColumnRange(columns.scale, floats(self._rows, columns.scale), low, high))
        ranges.append(ColumnRange(columns.opacity, floats(self._rows, columns.opacity), -np.inf, np.inf))
        is_empty = ranges[-1].values[:, 0] == _EMPTY_LOGIT
        is_empty[is_empty] = ~floats(self._rows[is_empty], [*columns.position, *columns.colour]).any(axis=1)
        return UsableRows(self.name, self.row_count, ranges, is_empty)

    def numbers(self, columns: list[str]) -> Array:  # (N, len(columns)) float32
        return np.array(floats(self._rows, columns)[self.usable.index], order="C")

    def colours(self) -> Array:  # (N, 3)
        stored = self.numbers(self.columns.colour)
        levels = self.columns.colour_levels
        return quantising.from_steps(stored, levels) if levels else stored

    def gaussians(self) -> Gaussians:
        columns = self.columns
        sizes = self.numbers(columns.scale)
        scales = sizes if self.dialect.sizes == "plain" else np.exp(sizes)
        opacities = self.numbers(columns.opacity)[:, 0]
        logits = quantising.logits(opacities) if self.dialect.opacities == "plain" else opacities
        if columns.filter:
            scales, logits = _filtered(scales, logits, self.numbers(columns.filter))
        return Gaussians(
            means=self.numbers(columns.position),
            quats=unit_quats(self.numbers(columns.rotation)),
            scales=scales if scales.shape[1] == 3 else np.pad(scales, ((0, 0), (0, 1))),
            opacity_logits=logits,
            dc=self.coding.to_dc(self.colours()),
            sh_rest=rest_from_columns(self.numbers(columns.rest)),
        )

    def extras(self, copies: ColourCopies) -> list[Extra]:
        found = ply_extras.find_extras(self._ply, self.columns.all, self.usable.index, copies, self._surplus)
        if self.columns.filter and self.numbers(self.columns.filter).any():
            found.append(_FILTER)
        undrawn_colours = floats(np.delete(self._rows, self.usable.index), self._all_colours)
        has_colour = (np.isfinite(undrawn_colours) & (undrawn_colours != 0)).any(axis=1)
        return found + undrawn_extras(int(has_colour.sum()))

    def strip_extras(self, copies: ColourCopies) -> None:
        self._ply = ply_extras.without_extras(self._ply, self.columns.all, self.usable.index, copies)

    def strip_names(self) -> None:
        self._ply = ply_extras.without_names(self._ply)

    def drop_harmonics(self) -> None:
        rows = self._rows.copy()
        for column in self.columns.rest:
            rows[column][self.usable.index] = 0
        self._ply["vertex"].data = rows

    def keep_rows(self, rows: Array | slice = slice(None)) -> None:  # (N,) bool
        """Drops all other rows, and those that cannot be drawn."""
        self._ply["vertex"].data = self._rows[self.usable.index][rows]
        self.usable = self._find_usable()

    def empty_rows(self, rows: Array) -> None:  # (N,) bool
        """For a format that needs each row. They are invisible in any viewer, and hold nothing of what they were."""
        empty = np.zeros((), self._rows.dtype)
        empty[self.columns.opacity[0]] = _EMPTY_LOGIT
        empty[self.columns.rotation[0]] = 1
        for column in self.columns.scale:
            empty[column] = _EMPTY_LOG_SIZE
        usable = self._rows[self.usable.index].copy()
        usable[rows] = empty
        self._ply["vertex"].data = self._with_usable(usable)
        self.usable = self._find_usable()

    def fade(self, shares: Array) -> None:  # (N,) of each one's opacity
        rows = self._rows[self.usable.index].copy()
        stored = self.numbers(self.columns.opacity).astype(np.float64)  # (N, 1)
        if self.dialect.opacities == "plain":
            faded = stored * shares[:, None]
        else:
            with np.errstate(over="ignore"):
                faded = quantising.logits(shares[:, None] / (1 + np.exp(-stored)))
        _set_where(rows, self.columns.opacity, faded, shares[:, None] < 1)
        self._ply["vertex"].data = self._with_usable(rows)

    def blank_unusable(self) -> None:
        """Erases the colours of the rows that cannot be drawn."""
        usable = self._rows[self.usable.index]
        rows = self._rows.copy()
        for column in self._all_colours:
            rows[column][rows[column] != 0] = np.nan if rows[column].dtype.kind == "f" else 0
        rows[self.usable.index] = usable
        self._ply["vertex"].data = rows

    def set_geometry(self, reshaping: Reshaping) -> None:
        """Stores the new shape. Values that it leaves alone keep their bytes."""
        columns = self.columns
        old, new = self.gaussians(), reshaping.stored
        rows = self._rows[self.usable.index].copy()
        moved = new.means != old.means  # (N, 3)
        turned = (new.quats != old.quats).any(axis=1, keepdims=True)  # (N, 1)
        resized = new.scales != old.scales  # (N, 3)
        _set_where(rows, columns.position, new.means, moved)
        _set_where(rows, columns.rotation, new.quats, turned)
        if columns.filter:  # it could exceed a new size, and it reveals the old place, so it is applied for good
            resized = (resized | moved).any(axis=1, keepdims=True)
            opacities = old.opacities if self.dialect.opacities == "plain" else old.opacity_logits
            _set_where(rows, columns.opacity, opacities[:, None], resized)
            _set_where(rows, columns.filter, 0 * new.means[:, :1], resized)
        with np.errstate(divide="ignore"):
            sizes = new.scales if self.dialect.sizes == "plain" else np.log(new.scales)
        width = len(columns.scale)
        _set_where(rows, columns.scale, sizes[:, :width], resized[:, :width])
        if all(name in self._ply["vertex"] and rows[name].dtype.kind == "f" for name in NORMAL):
            normals = np.column_stack([rows[name] for name in NORMAL])
            _set_where(rows, NORMAL, reshaping.turn_normals(normals), turned)
        self._ply["vertex"].data = self._with_usable(rows)

    def recoloured(self, colours: Array, mark: Mark | None) -> bytes:  # (N, 3)
        """The file's contents with these stored colours and this mark. The table keeps its own colours."""
        check_colours(self.name, colours, self.usable.count)
        own_rows = self._rows
        new_rows = self._with_usable(self._usable_in_colours(colours))
        self._ply["vertex"].data = new_rows
        ply_extras.set_mark(self._ply, mark)
        if not self._has_fixed_dialect:
            comments = [comment for comment in self._ply.comments if not Dialect.from_comments([comment])]
            self._ply.comments = comments + self.dialect.comments_for(new_rows, self.columns)
        contents = ply_bytes(self._ply)
        self._ply["vertex"].data = own_rows
        return contents

    def _usable_in_colours(self, colours: Array) -> Array:  # (N, 3) -> (N,) rows
        rows = self._rows[self.usable.index].copy()
        levels = self.columns.colour_levels
        stored = quantising.to_steps(colours, levels) if levels else colours
        for column, viewer_column, values in zip(self.columns.colour, POINT_COLOUR, stored.T):
            # Untouched colours keep their bytes, also where the file has doubles.
            changed = rows[column].astype(np.float32) != values
            rows[column][changed] = values[changed]
            # Left alone, the viewers' copy would give the unmasked face away.
            if viewer_column != column and viewer_column in self._viewer_colours:
                rgb = self.coding.gain * values[changed] + self.coding.bias
                rows[viewer_column][changed] = _in_full_range(rgb, rows[viewer_column].dtype)
        return rows

    def _with_usable(self, usable: Array) -> Array:
        """All the rows, with these in place of the usable ones."""
        if len(usable) == self.row_count:
            return usable
        rows = self._rows.copy()
        rows[self.usable.index] = usable
        return rows


def _set_where(rows: Array, names: list[str], values: Array, changed: Array) -> None:  # (N, K), (N, K or 1) bool
    for name, column, where in zip(names, values.T, np.broadcast_to(changed, values.shape).T):
        rows[name][where] = column[where]


def _filtered(scales: Array, logits: Array, filters: Array) -> tuple[Array, Array]:  # (N, 2 or 3), (N,), (N, 1)
    """Applies Mip-Splatting's filter, which blurs each Gaussian, and fades it by as much as its volume grows."""
    blurred = np.hypot(scales, filters)
    shares = np.divide(scales, blurred, out=np.ones(scales.shape), where=blurred > 0).prod(axis=1)
    with np.errstate(over="ignore"):
        opacities = shares / (1 + np.exp(-logits.astype(np.float64)))
    return blurred, np.where(shares == 1, logits, quantising.logits(opacities))


def _in_full_range(fractions: Array, dtype: np.dtype[Any]) -> Array:
    """Fractions as a column of this type holds them: 0..1 in floats, and up to the largest value in integers."""
    fractions = fractions.astype(np.float64).clip(0, 1)
    return fractions if dtype.kind == "f" else np.rint(fractions * np.iinfo(dtype).max)
