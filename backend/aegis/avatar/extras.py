"""What is delivered besides the masked face, and how a copy of the original colours or shape is recognised."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from aegis.core.types import Array

_SAMPLED_ROWS = 20_000
_FEWEST_ROWS = 32
_CORRELATION_OF_A_COPY = 0.9  # positions, sizes and normals of the test avatars reach 0.75
_UNEXPLAINED_IN_A_COPY = 0.02
# A column that stays under this correlation in so many random rows is no copy. Chance moves it by about 0.05 there.
_FIRST_LOOK_ROWS, _FIRST_LOOK_CORRELATION = 400, 0.5


# An "unmasked" extra fails the verdict, an "unchecked" one withholds it, and a "listed" one is only named.
Kind = Literal["unmasked", "unchecked", "listed"]


@dataclass(frozen=True)
class Extra:
    name: str  # a phrase, such as "the column Col_r"
    in_reports: str  # the same without any text of the user's, which may name the owner: "a column"
    kind: Kind
    in_file: bool = True  # so stripping removes it; otherwise it lies in the same folder
    advice: str = ""  # for a listed one that does not show or name the owner, and that stripping keeps
    fix: str = ""  # for one in the file that blocks a pass, and that stripping does not remove

    @classmethod
    def nameless(cls, name: str, kind: Kind, advice: str = "", fix: str = "") -> "Extra":
        """One whose name holds no text of the user's."""
        return cls(name, name, kind, advice=advice, fix=fix)

    @classmethod
    def in_folder(cls, name: str, kind: Kind) -> "Extra":
        return cls(name, "another file", kind, in_file=False)

    @property
    def blocks(self) -> bool:
        return self.kind != "listed"


class ColourCopies:
    """Tests values for following the original colours, in any range, gamma or common colour space."""

    def __init__(self, original: Array, delivered: Array, shapes: tuple[Array, Array] | None = None) -> None:
        """Both are RGB (N, 3). With `shapes`, the centres (N, 3) before and after, the original shape counts too."""
        self.counts_shape = shapes is not None
        self.count, self.is_masked = len(original), not np.array_equal(original, delivered)
        self._rows = slice(None, None, -(-self.count // _SAMPLED_ROWS))
        self._original, self._delivered = (_channels(colours[self._rows]) for colours in (original, delivered))
        self._change = (delivered - original)[self._rows]
        self._shapes = [each[self._rows].astype(np.float64) for each in shapes or ()]

    def holds_copy(self, values: Array) -> bool:  # (N,) or (N, K)
        """Whether any column is closer to the original colours than to the delivered ones, and close to them."""
        columns = np.ascontiguousarray(values[self._rows]).reshape(len(self._original), -1)
        candidates = list(columns.T)
        if columns.dtype.itemsize >= 4:  # a colour may be packed into one number's bytes, or be its value
            with np.errstate(invalid="ignore"):
                words = (
                    [columns, columns.astype(np.int64).astype(np.uint32)] if columns.dtype.kind == "f" else [columns]
                )
            candidates += [byte for each in words for byte in each.view(np.uint8).T]
        return any(map(self._is_copy, candidates)) or (self.counts_shape and any(map(self._tells_shape, columns.T)))

    def _tells_shape(self, column: Array) -> bool:  # (rows,)
        """Whether it is a coordinate of the original centres or of their movement, in any axes and units."""
        if not np.isfinite(column).all() or len(np.unique(column)) < _FEWEST_ROWS:
            return False
        before, after = self._shapes
        original, delivered, movement = (_unexplained(column, each) for each in (before, after, after - before))
        return min(original, movement) < _UNEXPLAINED_IN_A_COPY and min(original, movement) <= delivered

    def _is_copy(self, column: Array) -> bool:  # (rows,)
        values, counts = np.unique(column, return_counts=True)
        # A copy may cover only a part, and have one filler in the other rows.
        rows = np.flatnonzero(np.isfinite(column) & (column != values[counts.argmax()]))
        if len(values) < 8 or len(rows) < _FEWEST_ROWS:
            return False
        # The mask's own change gives the original back by one subtraction.
        telling = self._original, self._change
        few = np.random.default_rng(0).choice(rows, min(len(rows), _FIRST_LOOK_ROWS), replace=False)
        if max(_correlation(column[few], channels[few]) for channels in telling) < _FIRST_LOOK_CORRELATION:
            return False
        original, change, delivered = (_correlation(column[rows], it[rows]) for it in (*telling, self._delivered))
        return bool(change >= _CORRELATION_OF_A_COPY or original >= max(_CORRELATION_OF_A_COPY, delivered))


def _unexplained(column: Array, vectors: Array) -> float:  # (N,), (N, 3)
    """The share of the column's spread that is no linear function of the vectors."""
    column, vectors = column - column.mean(dtype=np.float64), vectors - vectors.mean(axis=0)
    residual = column - vectors @ np.linalg.lstsq(vectors, column, rcond=None)[0]
    return float(np.linalg.norm(residual) / np.linalg.norm(column))


def _channels(rgb: Array) -> Array:  # (N, 3) -> (N, 10): those of RGB, YCbCr and HSV, and the mean
    red, green, blue = rgb.astype(np.float64).T
    luma, highest, lowest = 0.299 * red + 0.587 * green + 0.114 * blue, rgb.max(axis=1), rgb.min(axis=1)
    hue = np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue) % (2 * np.pi)
    saturation = (highest - lowest) / np.maximum(highest, 1e-6)
    return np.column_stack([rgb, luma, red - luma, blue - luma, hue, saturation, highest, rgb.mean(axis=1)])


def _correlation(column: Array, channels: Array) -> float:  # (N,), (N, K)
    """Spearman's with the channel that the column follows most closely, rising or falling."""
    return float(np.abs(_unit_ranks(column[:, None])[:, 0] @ _unit_ranks(channels)).max())


def _unit_ranks(columns: Array) -> Array:  # (N, K) -> (N, K) whose dot products are Spearman's correlations
    def ranks(column: Array) -> Array:
        _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
        return (np.cumsum(counts) - counts / 2 - len(column) / 2)[places]

    centred = np.column_stack([ranks(column) for column in columns.T])
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
