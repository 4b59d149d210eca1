"""Niantic's SPZ, versions 2 to 4: a header, then a block of bytes for each attribute."""

import gzip
import io
import struct
from itertools import pairwise
from pathlib import Path
from typing import IO, Literal, NamedTuple

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import MOST_SH_DEGREE, SH_C0, ColourCoding, Gaussians, sh_count
from aegis.avatar.mark import Mark
from aegis.avatar.reshaping import Reshaping
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import parsing, read_stream
from aegis.files.limits import check_gaussians
from aegis.formats.avatar_file import AvatarFile, FlameFiles, Format
from aegis.formats.compact.spz_axes import SpzAxes
from aegis.formats.values import quantising
from aegis.formats.values.numbers import check_colours, unit_quats

_MAGIC = b"NGSP"
_HEADER = struct.Struct("<4sIIBBBB")
_ANTIALIASED, _HAS_EXTENSIONS = 1, 2  # flags
_MAX_TRAILER_BYTES = 64 << 20
_POSITION_BLOCK, _COLOUR_BLOCK, _SCALE_BLOCK, _ROTATION_BLOCK = 0, 2, 3, 4
_V4_HEADER_BYTES = 32
_LARGEST_HARMLESS_EXTENSIONS = 256  # bytes: a camera or a coordinate system, but no face
_GZIP_HEADER_BYTES, _GZIP_FLAGS, _GZIP_COMMENT = 10, 3, 16  # the fixed part, its byte of flags, and one of those

_DC_TO_STORED = 0.15  # less than SH_C0, so that a byte reaches beyond black and white
_GAIN = SH_C0 / _DC_TO_STORED
_CODING = ColourCoding(gain=_GAIN, bias=(1 - _GAIN) / 2, low=0.0, high=1.0, rounding=quantising.nearest_bytes)

_QUAT_SHIFTS = np.array([20, 10, 0], np.uint32)


class _Header(NamedTuple):
    magic: bytes
    version: int
    rows: int
    sh_degree: int
    fraction_bits: int
    flags: int
    streams: int

    def block_sizes(self) -> list[int]:
        """Of the positions, opacities, colours, scales, rotations and higher SH."""
        widths = 9, 1, 3, 3, 3 if self.version == 2 else 4, 3 * sh_count(self.sh_degree)
        return [width * self.rows for width in widths]


def _read_header(path: Path, start: bytes) -> _Header:
    if len(start) < _HEADER.size or not start.startswith(_MAGIC):
        raise ValueError("it has no SPZ header")
    header = _Header(*_HEADER.unpack_from(start))
    if header.version not in (2, 3, 4):
        raise InputError(
            Code.UNSUPPORTED, f"{path} is SPZ version {header.version}, and AEGIS reads 2 to 4.", "Export it as a PLY."
        )
    if header.sh_degree > MOST_SH_DEGREE:
        cause = f"{path} has SH degree {header.sh_degree}, and AEGIS reads up to {MOST_SH_DEGREE}."
        raise InputError(Code.UNSUPPORTED, cause, "Export it with a lower one.")
    if header.fraction_bits > 30:
        raise ValueError(f"its positions have {header.fraction_bits} fractional bits")
    check_gaussians(path, header.rows)
    return header


class _Gzipped:
    """Versions 2 and 3: everything in one gzip stream, whose comment holds the mark."""

    surplus = 0

    def __init__(self, path: Path, contents: bytes) -> None:
        with gzip.open(io.BytesIO(contents)) as stream:
            self.header = _read_header(path, stream.read(_HEADER.size))
            self.blocks = [stream.read(size) for size in self.header.block_sizes()]
            self.extensions = stream.read(_MAX_TRAILER_BYTES)  # reaching the end also tests the checksum
            if stream.read(1):
                raise ValueError("it holds far more than its header declares")
        comment = contents[_GZIP_HEADER_BYTES : contents.find(b"\0", _GZIP_HEADER_BYTES)]
        self.mark = Mark.decode(comment.decode("latin-1")) if contents[_GZIP_FLAGS] == _GZIP_COMMENT else None

    def set_block(self, number: int, block: bytes) -> None:
        self.blocks[number] = block

    def with_colours(self, colours: bytes, mark: Mark | None) -> bytes:
        blocks = [colours if number == _COLOUR_BLOCK else block for number, block in enumerate(self.blocks)]
        contents = bytearray(_gzip(self.header, [*blocks, self.extensions]))
        if mark:  # Python's gzip writes no comments
            contents[_GZIP_FLAGS] = _GZIP_COMMENT
            contents[_GZIP_HEADER_BYTES:_GZIP_HEADER_BYTES] = mark.encode().encode() + b"\0"
        return bytes(contents)


def _gzip(header: _Header, blocks: list[bytes]) -> bytes:
    return gzip.compress(b"".join([_HEADER.pack(*header), *blocks]), compresslevel=6, mtime=0)


class _Streams:
    """Version 4: a plain header, any extensions, a table of sizes, and a Zstandard stream for each block."""

    mark = None

    def __init__(self, path: Path, contents: bytes) -> None:
        import zstandard

        self._reserved, self.header = contents[_HEADER.size + 4 : _V4_HEADER_BYTES], _read_header(path, contents)
        (table_start,) = struct.unpack_from("<I", contents, _HEADER.size)
        table = np.frombuffer(contents, "<u8", 2 * self.header.streams, table_start).reshape(-1, 2)
        packed, sizes = table.T.tolist()
        if sizes != [size for size in self.header.block_sizes() if size]:
            raise ValueError("its table of streams does not fit its header")
        starts = [table_start + table.nbytes + sum(packed[:end]) for end in range(len(packed) + 1)]
        if starts[-1] > len(contents):
            raise ValueError("it is cut short")
        self._streams = [contents[start:end] for start, end in pairwise(starts)]
        self.blocks = [
            zstandard.ZstdDecompressor().stream_reader(stream).read(size) for stream, size in zip(self._streams, sizes)
        ] + [b""] * (self.header.sh_degree == 0)
        self.extensions = contents[_V4_HEADER_BYTES:table_start]
        self.surplus = len(contents) - starts[-1]

    def set_block(self, number: int, block: bytes) -> None:
        self.blocks[number], self._streams[number] = block, _zstandard(block)

    def with_colours(self, colours: bytes, mark: Mark | None) -> bytes:
        streams = [_zstandard(colours) if number == _COLOUR_BLOCK else it for number, it in enumerate(self._streams)]
        table = np.array([(len(stream), len(block)) for stream, block in zip(streams, self.blocks)], "<u8")
        table_start = struct.pack("<I", _V4_HEADER_BYTES + len(self.extensions))
        header = _HEADER.pack(*self.header) + table_start + self._reserved
        return b"".join([header, self.extensions, table.tobytes(), *streams])


def _zstandard(block: bytes) -> bytes:
    import zstandard

    return zstandard.compress(block, 12)


class SpzFile(AvatarFile):
    kind = "SPZ"
    suffix = ".spz"
    colour_step = "1.9/255"

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self.inputs, self._path, contents = (path,), path, read_stream(path, stream)
        with parsing(path, "an SPZ file"):
            self._container = _Streams(path, contents) if contents.startswith(_MAGIC) else _Gzipped(path, contents)
            self._header = self._container.header
            if list(map(len, self._container.blocks)) != self._header.block_sizes():
                raise ValueError("it is cut short")
            has_extensions = self._header.flags & _HAS_EXTENSIONS
            self._axes = SpzAxes.of(path, self._container.extensions) if has_extensions else SpzAxes()
        self.was_misread = self._axes.letters != SpzAxes().letters
        self.mark, self.has_room_for_mark = self._container.mark, isinstance(self._container, _Gzipped)

    def extras(self, copies: ColourCopies) -> list[Extra]:
        size = len(self._container.extensions) + self._container.surplus * copies.is_masked
        kind: Literal["unchecked", "listed"] = "unchecked" if size > _LARGEST_HARMLESS_EXTENSIONS else "listed"
        return [Extra(f"{size:,} bytes of SPZ extensions", kind)] if size else []

    def strip_extras(self, copies: ColourCopies) -> None:
        if len(self._container.extensions) > _LARGEST_HARMLESS_EXTENSIONS:
            self._container.extensions = self._axes.record
            flags = self._header.flags & _ANTIALIASED | _HAS_EXTENSIONS * bool(self._axes.record)
            self._container.header = self._header._replace(flags=flags)

    def read(self, flame: FlameFiles) -> Avatar:
        count = self._header.rows
        positions, opacities, colours, scales, rotations, rest = (
            np.frombuffer(block, np.uint8).reshape(count, -1) for block in self._container.blocks
        )
        # Three bytes at the top of an int32 keep their sign.
        fixed = np.pad(positions.reshape(-1, 3), ((0, 0), (1, 0))).view("<i4").reshape(count, 3) >> 8
        colours = quantising.from_bytes(colours)
        gaussians = Gaussians(
            means=(fixed / 2**self._header.fraction_bits).astype(np.float32),
            quats=unit_quats(np.roll(_xyzw(rotations), 1, axis=1)),
            scales=np.exp(scales / 16 - 10).astype(np.float32),
            opacity_logits=quantising.logits(opacities[:, 0] / 255),
            dc=_CODING.to_dc(colours),
            sh_rest=rest.reshape(count, rest.shape[1] // 3, 3).astype(np.float32) / 128 - 1,
        )
        return Avatar(self._axes.to_ply(gaussians), colours, _CODING)

    def _set_shape(self, reshaping: Reshaping) -> None:
        new, header = self._axes.from_ply(reshaping.after), self._header
        parts = {
            _POSITION_BLOCK: (_position_bytes(new.means, header.fraction_bits), reshaping.changed("means")),
            _SCALE_BLOCK: (_scale_bytes(new.scales), reshaping.changed("scales")),
            _ROTATION_BLOCK: (_rotation_bytes(new.quats, header.version), reshaping.changed("quats")),
        }
        for number, (values, changed) in parts.items():
            old = np.frombuffer(self._container.blocks[number], np.uint8).reshape(header.rows, -1)
            self._container.set_block(number, np.where(changed[:, None], values, old).tobytes())

    def recoloured(self, colours: Array) -> list[bytes]:
        check_colours(self._path, colours, self._header.rows)
        return [self._container.with_colours(quantising.to_bytes(colours).tobytes(), self.mark)]


def _xyzw(rotations: Array) -> Array:  # (N, 3) or (N, 4) bytes -> (N, 4)
    if rotations.shape[1] == 3:
        xyz = rotations / 127.5 - 1
        return np.column_stack([xyz, np.sqrt(np.maximum(1 - (xyz**2).sum(axis=1), 0))])
    words = rotations.view("<u4")  # (N, 1): which component is largest, then a sign and nine bits for each other
    fields = words >> _QUAT_SHIFTS
    return quantising.restore_largest(words[:, 0] >> 30, np.where(fields & 512, -1, 1) * (fields & 511) / 511)


def _position_bytes(means: Array, fraction_bits: int) -> Array:  # (N, 3) -> (N, 9)
    fixed = np.rint(means * 2.0**fraction_bits).clip(-(2**23), 2**23 - 1).astype("<i4", order="C")
    return fixed.reshape(-1, 1).view(np.uint8)[:, :3].reshape(-1, 9)


def _scale_bytes(scales: Array) -> Array:  # (N, 3) twice
    return quantising.to_bytes((quantising.log_scales(scales) + 10) * 16 / 255)


def _rotation_bytes(quats: Array, version: int) -> Array:  # (N, 4) wxyz -> (N, 3) or (N, 4)
    if version == 2:
        return quantising.to_bytes((np.where(quats[:, :1] < 0, -quats, quats)[:, 1:] + 1) / 2)
    largest, others = quantising.drop_largest(np.roll(quats, -1, axis=1))
    fields = quantising.to_steps(np.abs(others), 511) | (others < 0).astype(np.uint32) << 9
    return (largest << 30 | (fields << _QUAT_SHIFTS).sum(axis=1)).astype("<u4")[:, None].view(np.uint8)


def encode_spz(gaussians: Gaussians) -> bytes:
    """Version 3, which more viewers read than version 4, with positions as fine as 24 bits allow."""
    gaussians = SpzAxes().from_ply(gaussians)
    reach = float(np.abs(gaussians.means).max())
    fraction_bits = min(22 - int(np.floor(np.log2(max(reach, 1) * 1.001))), 20)
    if fraction_bits < 0:
        raise InputError(
            Code.DOES_NOT_FIT_FORMAT,
            f"SPZ cannot hold positions as far out as {reach:.3g}.",
            "Scale the avatar down, or use a PLY.",
        )
    log_scales = quantising.log_scales(gaussians.scales)
    if not -10 < np.median(log_scales.max(axis=1)) < 5.9:
        raise InputError(
            Code.DOES_NOT_FIT_FORMAT,
            "SPZ holds sizes from 0.00005 to 380, which these Gaussians do not have.",
            "Scale it to metres.",
        )
    blocks = [
        _position_bytes(gaussians.means, fraction_bits),
        quantising.to_bytes(gaussians.opacities),
        quantising.to_bytes(_DC_TO_STORED * gaussians.dc + 0.5),
        _scale_bytes(gaussians.scales),
        _rotation_bytes(gaussians.quats, 3),
        quantising.to_bytes((gaussians.sh_rest + 1) * 128 / 255),
    ]
    header = _Header(_MAGIC, 3, len(gaussians), gaussians.sh_degree, fraction_bits, 0, 0)
    return _gzip(header, [block.tobytes() for block in blocks])


FORMAT = Format("an .spz", SpzFile.suffix, SpzFile, encode_spz, MOST_SH_DEGREE)
