"""PlayCanvas' compressed PLY: four words a Gaussian, as fractions of the ranges of its chunk of 256."""

import logging
import math
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured
from plyfile import PlyData, PlyElement

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import SH_C0, ColourCoding, Gaussians
from aegis.avatar.reshaping import Reshaping
from aegis.core.types import Array
from aegis.files.access import parsing
from aegis.formats.avatar_file import AvatarFile, FlameFiles, Format
from aegis.formats.ply import ply_extras
from aegis.formats.ply.columns import REST_COLUMN_COUNTS, rest_columns, rest_from_columns, rest_to_columns
from aegis.formats.ply.elements import has_vertex_property, ply_bytes, read_ply
from aegis.formats.values import quantising
from aegis.formats.values.numbers import check_colours, finite, unit_quats

log = logging.getLogger(__name__)

_CHUNK = 256
_WORDS = ["packed_position", "packed_rotation", "packed_scale", "packed_color"]
_POSITION_RANGE = ["min_x", "min_y", "min_z", "max_x", "max_y", "max_z"]
_SCALE_RANGE = ["min_scale_x", "min_scale_y", "min_scale_z", "max_scale_x", "max_scale_y", "max_scale_z"]
_COLOUR_RANGE = ["min_r", "min_g", "min_b", "max_r", "max_g", "max_b"]


class _Fields:
    """Packs three values in 0..1 into bit fields of a 32-bit word."""

    def __init__(self, shifts: tuple[int, int, int], bits: tuple[int, int, int]) -> None:
        self._shifts = np.array(shifts, np.uint32)
        self._tops = (2 ** np.array(bits) - 1).astype(np.uint32)

    def unpack(self, words: Array) -> Array:  # (N,) -> (N, 3)
        return ((words[:, None] >> self._shifts) & self._tops) / self._tops

    def pack(self, fractions: Array) -> Array:  # (N, 3) -> (N,)
        return (quantising.to_steps(fractions, self._tops) << self._shifts).sum(axis=1, dtype=np.uint32)

    def decode(self, words: Array, ranges: Array) -> Array:  # (N,), (chunks, 6) -> (N, 3)
        lows, highs = _row_ranges(ranges, len(words))
        return quantising.lerp(lows, highs, self.unpack(words))

    def encode(self, values: Array) -> tuple[Array, Array]:  # (N, 3) -> words (N,), ranges (chunks, 6)
        starts = np.arange(0, len(values), _CHUNK)
        ranges = np.hstack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)])
        ranges = ranges.astype(np.float32)
        lows, highs = _row_ranges(ranges, len(values))
        return self.pack(quantising.fractions_of(values, lows, highs)), ranges


def _row_ranges(ranges: Array, count: int) -> tuple[Array, Array]:  # (chunks, 6) -> lows and highs (N, 3)
    rows = np.repeat(ranges, _CHUNK, axis=0)[:count]
    return rows[:, :3], rows[:, 3:]


_VECTOR = _Fields(shifts=(21, 11, 0), bits=(11, 10, 11))
_QUAT = _Fields(shifts=(20, 10, 0), bits=(10, 10, 10))  # the top two bits say which component is the largest
_RGB = _Fields(shifts=(24, 16, 8), bits=(8, 8, 8))  # the low byte is the opacity


def _pack_quats(quats: Array) -> Array:  # (N, 4) -> (N,)
    largest, others = quantising.drop_largest(quats)
    return (largest << 30) | _QUAT.pack((others + 1) / 2)


def _nearest_in_chunks(colours: Array) -> Array:
    words, ranges = _RGB.encode(colours.astype(np.float32))
    return _RGB.decode(words, ranges).astype(np.float32)


# The ranges are fitted to the colours on every write: the old ones would limit a mask, and reveal the old colours.
_CODING = ColourCoding(gain=1.0, bias=0.0, rounding=_nearest_in_chunks)


class CompressedPlyFile(AvatarFile):
    kind = "compressed PLY"
    suffix = ".ply"
    colour_step = "1/255 of the range among each 256 Gaussians"

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        ply, self._surplus = read_ply(stream, str(path))
        self.inputs = (path,)
        self._path = path
        self._ply = ply
        self.mark = ply_extras.read_mark(ply)
        with parsing(path, "a compressed PLY"):
            self._rows = ply["vertex"].data
            self._chunks = ply["chunk"].data
            if any(self._rows[word].dtype.str[1:] != "u4" for word in _WORDS):
                raise ValueError("its packed properties are not 32-bit words")
            if len(self._chunks) != math.ceil(len(self._rows) / _CHUNK):
                raise ValueError(f"it has {len(self._chunks)} chunks for {len(self._rows)} Gaussians")
        self._has_colour_ranges = _COLOUR_RANGE[0] in ply["chunk"]  # early files have none

    def read(self, flame: FlameFiles) -> Avatar:
        position, rotation, scale, colour = (self._rows[word] for word in _WORDS)
        with parsing(self._path, "a compressed PLY"):
            means = _VECTOR.decode(position, self._ranges(_POSITION_RANGE))
            scales = quantising.from_log_scales(_VECTOR.decode(scale, self._ranges(_SCALE_RANGE)))
            rgb = _RGB.decode(colour, self._ranges(_COLOUR_RANGE)) if self._has_colour_ranges else _RGB.unpack(colour)
            rest = self._rest()
        colours = finite(self._path, "the colour", rgb)
        coding = _CODING if self._has_colour_ranges else quantising.BYTE_CODING
        gaussians = Gaussians(
            means=finite(self._path, "the position", means),
            quats=unit_quats(quantising.restore_largest(rotation >> 30, 2 * _QUAT.unpack(rotation) - 1)),
            scales=finite(self._path, "the scale", scales),
            opacity_logits=quantising.logits((colour & 255) / 255),
            dc=coding.to_dc(colours),
            sh_rest=rest,
        )
        return Avatar(gaussians, colours, coding)

    def _ranges(self, columns: list[str]) -> Array:  # (chunks, 6)
        return structured_to_unstructured(self._chunks[columns], dtype=np.float32)

    def _rest(self) -> Array:  # (N, K, 3)
        if "sh" not in self._ply or not self._ply["sh"].properties:
            return np.zeros((len(self._rows), 0, 3), np.float32)
        table = self._ply["sh"].data
        width = len(self._ply["sh"].properties)
        if width not in REST_COLUMN_COUNTS or len(table) != len(self._rows):
            raise ValueError(f"its higher SH are {len(table)} rows of {width} values")
        # A byte stands for the middle of its step in -4..4, but 0 and 255 for the very ends.
        levels = np.concatenate([[0], np.arange(1.5, 255) / 256, [1]]) * 8 - 4
        stored = structured_to_unstructured(table[rest_columns(width)])
        return rest_from_columns(levels.astype(np.float32)[stored])

    def extras(self, copies: ColourCopies) -> list[Extra]:
        return ply_extras.find_extras(self._ply, _WORDS, slice(None), copies, self._surplus)

    def strip_extras(self, copies: ColourCopies) -> None:
        self._ply = ply_extras.without_extras(self._ply, _WORDS, slice(None), copies)
        self._rows = self._ply["vertex"].data

    def strip_names(self) -> None:
        self._ply = ply_extras.without_names(self._ply)

    def drop_harmonics(self) -> None:
        self._ply.elements = [element for element in self._ply if element.name != "sh"]  # it has no step for 0

    def _set_shape(self, reshaping: Reshaping) -> None:
        new = reshaping.after
        turned = reshaping.changed("quats")
        self._rows["packed_rotation"][turned] = _pack_quats(new.quats[turned])
        self._repack("packed_position", _POSITION_RANGE, new.means, reshaping.changed("means"))
        self._repack("packed_scale", _SCALE_RANGE, quantising.log_scales(new.scales), reshaping.changed("scales"))

    def _repack(self, word: str, range_columns: list[str], values: Array, changed: Array) -> None:  # (N, 3), (N,) bool
        """Fits new ranges to the chunks that hold a changed row, and packs their rows anew."""
        words, ranges = _VECTOR.encode(values)
        chunks = np.logical_or.reduceat(changed, np.arange(0, len(changed), _CHUNK))  # (chunks,) bool
        rows = np.repeat(chunks, _CHUNK)[: len(changed)]  # (N,) bool
        self._rows[word][rows] = words[rows]
        for column, ends in zip(range_columns, ranges.T):
            self._chunks[column][chunks] = ends[chunks]

    def _encode(self, gaussians: Gaussians) -> bytes:
        return encode_compressed_ply(gaussians, may_sort=False)  # they were in this order before

    def recoloured(self, colours: Array) -> list[bytes]:
        check_colours(self._path, colours, len(self._rows))
        rows = self._rows.copy()
        chunks = self._chunks.copy()
        if self._has_colour_ranges:
            words, ranges = _RGB.encode(colours.astype(np.float32))
            for column, values in zip(_COLOUR_RANGE, ranges.T):
                chunks[column] = values
        else:
            words = _RGB.pack(colours)
        rows["packed_color"] = words | (rows["packed_color"] & 255)
        self._ply["vertex"].data = rows
        self._ply["chunk"].data = chunks
        ply_extras.set_mark(self._ply, self.mark)
        return [ply_bytes(self._ply)]


def encode_compressed_ply(gaussians: Gaussians, may_sort: bool = True) -> bytes:
    position, position_ranges = _VECTOR.encode(gaussians.means)
    errors = np.abs(_VECTOR.decode(position, position_ranges) - gaussians.means).max(axis=1)
    if may_sort and np.percentile(errors, 99) > np.median(gaussians.scales.max(axis=1)) / 4:
        log.warning("The Gaussians are sorted by place, since in their own order this format would blur them.")
        gaussians = gaussians.subset(quantising.spatial_order(gaussians.means))
        position, position_ranges = _VECTOR.encode(gaussians.means)
    scale, scale_ranges = _VECTOR.encode(quantising.log_scales(gaussians.scales))
    rgb, colour_ranges = _RGB.encode(SH_C0 * gaussians.dc + 0.5)
    colour = rgb | quantising.to_steps(gaussians.opacities)
    rotation = _pack_quats(gaussians.quats)
    ranges = np.hstack([position_ranges, scale_ranges, colour_ranges])
    tables = {
        "chunk": (ranges, _POSITION_RANGE + _SCALE_RANGE + _COLOUR_RANGE),
        "vertex": (np.column_stack([position, rotation, scale, colour]), _WORDS),
    }
    if gaussians.sh_degree:
        rest = np.clip((rest_to_columns(gaussians.sh_rest) / 8 + 0.5) * 256, 0, 255).astype(np.uint8)
        tables["sh"] = rest, rest_columns(rest.shape[1])
    elements = [
        PlyElement.describe(unstructured_to_structured(values, names=columns), name)
        for name, (values, columns) in tables.items()
    ]
    return ply_bytes(PlyData(elements, byte_order="<"))


FORMAT = Format(
    name="a compressed .ply",
    suffix=CompressedPlyFile.suffix,
    open=CompressedPlyFile,
    encode=encode_compressed_ply,
    matches=partial(has_vertex_property, _WORDS[0]),
    infix=".compressed",
)
