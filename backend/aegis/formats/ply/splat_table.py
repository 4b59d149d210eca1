"""Decodes and changes the Gaussians of a PLY, in the file's own dialect."""

from functools import partial
from typing import IO, Any

import numpy as np

from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import RGB_CODING, SH_CODING, ColourCoding, Gaussians
from aegis.avatar.mark import Mark
from aegis.avatar.reshaping import Reshaping
from aegis.core.types import Array
from aegis.formats.ply import ply_extras
from aegis.formats.ply.dialect import POINT_COLOUR, Columns, Dialect, floats, rest_from_columns
from aegis.formats.ply.elements import ply_bytes, read_ply
from aegis.formats.values import quantising
from aegis.formats.values.numbers import LARGEST, check_colours, unit_quats
from aegis.formats.values.usable_rows import UsableRows, finite_part, undrawn_extras

_CODINGS = {"sh": SH_CODING, "rgb": RGB_CODING, "rgb255": ColourCoding(gain=1 / 255, bias=0.0, low=0.0, high=255.0)}
_FILTER = Extra(
    "Mip-Splatting's filter",
    "listed",
    advice="The verdict is with it. Viewers that ignore it may show a weaker mask, so for those, convert the file to a "
    "new .ply, which applies it for good. See docs/formats.md.",
)


class SplatTable:
    """The rows of a splat PLY, with everything else that the file holds. N counts the usable rows alone."""

    def __init__(self, stream: IO[bytes], name: str, dialect: Dialect | None = None) -> None:
        """`dialect` is that of a format which has only one."""
        self._ply, self._surplus = read_ply(stream, name)
        self.name, self.mark, self._is_fixed = name, ply_extras.read_mark(self._ply), dialect is not None
        self.columns = Columns(name, self._rows.dtype, takes_point_colours=dialect is None)
        self.dialect = dialect or Dialect.decode(self._ply.comments) or Dialect.of(self._rows, self.columns)
        self.usable = self._find_usable()
        self.warnings = self.usable.warnings + ([] if dialect else self.dialect.warnings(name, self.columns))
        self.coding = _CODINGS[self.dialect.colours]
        if levels := self.columns.colour_levels:
            self.coding = quantising.whole_number_coding(levels)

    @property
    def _rows(self) -> Array:
        return self._ply["vertex"].data

    @property
    def row_count(self) -> int:
        """With the rows that cannot be drawn."""
        return len(self._rows)

    @property
    def _viewer_colours(self) -> list[str]:
        return [each for each in POINT_COLOUR if each in self._ply["vertex"] and self._rows[each].dtype.kind in "fiu"]

    @property
    def _all_colours(self) -> list[str]:
        return list(dict.fromkeys(self.columns.colour + self._viewer_colours))

    def _find_usable(self) -> UsableRows:
        columns, values = self.columns, partial(floats, self._rows)
        finite = (columns.position, columns.colour, columns.rotation, columns.rest, columns.filter)
        least, most = (0.0, LARGEST) if self.dialect.sizes == "plain" else (-np.inf, float(np.log(LARGEST)))
        parts = [finite_part(each, values(each)) for each in finite]
        parts += [(columns.scale, values(columns.scale), least, most)]
        parts += [(columns.opacity, values(columns.opacity), -np.inf, np.inf)]
        return UsableRows(self.name, self.row_count, parts)

    def numbers(self, columns: list[str]) -> Array:  # (N, len(columns)) float32
        return np.array(floats(self._rows, columns)[self.usable.index], order="C")

    def colours(self) -> Array:  # (N, 3)
        stored, levels = self.numbers(self.columns.colour), self.columns.colour_levels
        return quantising.from_steps(stored, levels) if levels else stored

    def gaussians(self) -> Gaussians:
        columns, dialect = self.columns, self.dialect
        scales, logits = self.numbers(columns.scale), self.numbers(columns.opacity)[:, 0]
        scales = scales if dialect.sizes == "plain" else np.exp(scales)
        logits = quantising.logits(logits) if dialect.opacities == "plain" else logits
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
        found = ply_extras.find_extras(self._ply, self.columns.own, self.usable.index, copies, self._surplus)
        if self.columns.filter and self.numbers(self.columns.filter).any():
            found.append(_FILTER)
        colours = floats(np.delete(self._rows, self.usable.index), self._all_colours)
        return found + undrawn_extras(int((np.isfinite(colours) & (colours != 0)).any(axis=1).sum()))

    def strip_extras(self, copies: ColourCopies) -> None:
        self._ply = ply_extras.without_extras(self._ply, self.columns.own, self.usable.index, copies)

    def keep_rows(self, rows: Array | slice = slice(None)) -> None:  # (N,) bool
        """Those that cannot be drawn go too."""
        self._ply["vertex"].data = self._rows[self.usable.index][rows]
        self.usable = self._find_usable()

    def blank_unusable(self) -> None:
        """Takes the colours from the rows that cannot be drawn."""
        rows, usable = self._rows.copy(), self._rows[self.usable.index]
        for column in self._all_colours:
            rows[column] = np.nan if rows[column].dtype.kind == "f" else 0
        self._ply["vertex"].data = rows
        self._ply["vertex"].data = self._with_usable(usable)

    def set_geometry(self, reshaping: Reshaping) -> None:
        new, old, columns = reshaping.stored, self.gaussians(), self.columns
        rows, width = self._rows[self.usable.index].copy(), len(columns.scale)
        turned, moved = (new.quats != old.quats).any(axis=1, keepdims=True), new.means != old.means
        resized = new.scales != old.scales
        parts = [(columns.position, new.means, moved), (columns.rotation, new.quats, turned)]
        if columns.filter:  # it could exceed a new size, and it tells of the old place, so it is applied for good
            resized = (resized | moved).any(axis=1, keepdims=True)
            opacities = new.opacities if self.dialect.opacities == "plain" else new.opacity_logits
            parts += [(columns.opacity, opacities[:, None], resized), (columns.filter, 0 * new.means[:, :1], resized)]
        with np.errstate(divide="ignore"):
            sizes = new.scales if self.dialect.sizes == "plain" else np.log(new.scales)
        parts.append((columns.scale, sizes[:, :width], resized[:, :width]))
        normal = list(ply_extras.NORMAL)
        if all(column in self._ply["vertex"] and rows[column].dtype.kind == "f" for column in normal):
            parts.append((normal, reshaping.turn_normals(np.column_stack([rows[each] for each in normal])), turned))
        for names, values, changed in parts:
            for column, each, where in zip(names, values.T, np.broadcast_to(changed, values.shape).T):
                rows[column][where] = each[where]
        self._ply["vertex"].data = self._with_usable(rows)

    def recoloured(self, colours: Array, mark: Mark | None) -> bytes:
        check_colours(self.name, colours, self.usable.count)
        before, rows, levels = self._rows, self._rows[self.usable.index].copy(), self.columns.colour_levels
        stored = quantising.to_steps(colours, levels) if levels else colours
        for column, copy, values in zip(self.columns.colour, POINT_COLOUR, stored.T):
            # Untouched colours keep their bytes, also where the file has doubles.
            changed = rows[column].astype(np.float32) != values
            rows[column][changed] = values[changed]
            # Left alone, the copy would give the unmasked face away.
            if copy != column and copy in self._viewer_colours:
                rgb = self.coding.gain * values[changed] + self.coding.bias
                rows[copy][changed] = _in_full_range(rgb, rows[copy].dtype)
        self._ply["vertex"].data = rows = self._with_usable(rows)
        ply_extras.set_mark(self._ply, mark)
        if not self._is_fixed:
            comments = [comment for comment in self._ply.comments if not Dialect.decode([comment])]
            self._ply.comments = comments + self.dialect.comments_for(rows, self.columns)
        contents, self._ply["vertex"].data = ply_bytes(self._ply), before
        return contents

    def _with_usable(self, usable: Array) -> Array:
        """All the rows, with these in place of the usable ones."""
        if len(usable) == self.row_count:
            return usable
        rows = self._rows.copy()
        rows[self.usable.index] = usable
        return rows


def _filtered(scales: Array, logits: Array, filters: Array) -> tuple[Array, Array]:  # (N, 2 or 3), (N,), (N, 1)
    """Mip-Splatting blurs each Gaussian, and fades it by as much as its volume grows."""
    blurred = np.hypot(scales, filters)
    shares = np.divide(scales, blurred, out=np.ones(scales.shape), where=blurred > 0).prod(axis=1)
    with np.errstate(over="ignore"):
        opacities = shares / (1 + np.exp(-logits.astype(np.float64)))
    return blurred, np.where(shares == 1, logits, quantising.logits(opacities))


def _in_full_range(fractions: Array, kind: np.dtype[Any]) -> Array:
    fractions = fractions.astype(np.float64).clip(0, 1)
    return fractions if kind.kind == "f" else np.rint(fractions * np.iinfo(kind).max)
