"""SPZ's header, and its two ways to pack the blocks of bytes: gzip up to version 3, and Zstandard in version 4."""

import gzip
import io
import struct
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aegis.avatar.gaussians import MOST_SH_DEGREE, sh_count
from aegis.avatar.mark import Mark
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.files.limits import check_gaussians

MAGIC = b"NGSP"
POSITION_BLOCK = 0
COLOUR_BLOCK = 2
SCALE_BLOCK = 3
ROTATION_BLOCK = 4
HARMONICS_BLOCK = 5

_HEADER = struct.Struct("<4sIIBBBB")
_V4_HEADER_BYTES = 32
_TABLE_START = struct.Struct("<I")  # follows the common header in version 4
_MAX_TRAILER_BYTES = 64 << 20

_GZIP_HEADER_BYTES = 10  # the fixed part
_GZIP_FLAGS_OFFSET = 3
_GZIP_COMMENT_FLAG = 16


class Header(NamedTuple):
    magic: bytes
    version: int
    rows: int
    sh_degree: int
    fraction_bits: int
    flags: int
    streams: int

    def block_sizes(self) -> list[int]:
        """The bytes of the positions, opacities, colours, scales, rotations and higher SH."""
        rotation_width = 3 if self.version == 2 else 4
        widths = (9, 1, 3, 3, rotation_width, 3 * sh_count(self.sh_degree))
        return [width * self.rows for width in widths]


def _read_header(path: Path, start: bytes) -> Header:
    if len(start) < _HEADER.size or not start.startswith(MAGIC):
        raise ValueError("it has no SPZ header")
    header = Header(*_HEADER.unpack_from(start))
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


class GzipContainer:
    """Versions 2 and 3: everything in one gzip stream, whose comment holds the mark."""

    has_room_for_mark = True
    surplus = 0

    def __init__(self, path: Path, contents: bytes) -> None:
        with gzip.open(io.BytesIO(contents)) as stream:
            self.header = _read_header(path, stream.read(_HEADER.size))
            self.blocks = [stream.read(size) for size in self.header.block_sizes()]
            self.extensions = stream.read(_MAX_TRAILER_BYTES)  # reaching the end also tests the checksum
            if stream.read(1):
                raise ValueError("it holds far more than its header declares")
        self.mark: Mark | None = None
        if contents[_GZIP_FLAGS_OFFSET] == _GZIP_COMMENT_FLAG:
            comment = contents[_GZIP_HEADER_BYTES : contents.find(b"\0", _GZIP_HEADER_BYTES)]
            self.mark = Mark.decode(comment.decode("latin-1"))

    def set_block(self, number: int, block: bytes) -> None:
        self.blocks[number] = block

    def with_colours(self, colours: bytes, mark: Mark | None) -> bytes:
        blocks = [*self.blocks, self.extensions]
        blocks[COLOUR_BLOCK] = colours
        contents = bytearray(gzipped(self.header, blocks))
        if mark:  # Python's gzip writes no comments
            contents[_GZIP_FLAGS_OFFSET] = _GZIP_COMMENT_FLAG
            contents[_GZIP_HEADER_BYTES:_GZIP_HEADER_BYTES] = mark.encode().encode() + b"\0"
        return bytes(contents)


def gzipped(header: Header, blocks: list[bytes]) -> bytes:
    return gzip.compress(b"".join([_HEADER.pack(*header), *blocks]), compresslevel=6, mtime=0)


class ZstandardContainer:
    """Version 4: a plain header, any extensions, a table of sizes, and a Zstandard stream for each block."""

    has_room_for_mark = False
    mark = None

    def __init__(self, path: Path, contents: bytes) -> None:
        self.header = _read_header(path, contents)
        (table_start,) = _TABLE_START.unpack_from(contents, _HEADER.size)
        table = np.frombuffer(contents, "<u8", 2 * self.header.streams, table_start).reshape(-1, 2)
        packed_sizes, sizes = table.T.tolist()
        if sizes != [size for size in self.header.block_sizes() if size]:
            raise ValueError("its table of streams does not fit its header")
        starts = list(accumulate(packed_sizes, initial=table_start + table.nbytes))
        if starts[-1] > len(contents):
            raise ValueError("it is cut short")
        self._streams = [contents[start:end] for start, end in pairwise(starts)]
        self.blocks = [_decompress(stream, size) for stream, size in zip(self._streams, sizes)]
        if self.header.sh_degree == 0:  # an empty block has no stream
            self.blocks.append(b"")
        self.extensions = contents[_V4_HEADER_BYTES:table_start]
        self.surplus = len(contents) - starts[-1]

    def set_block(self, number: int, block: bytes) -> None:
        self.blocks[number] = block
        self._streams[number] = _compress(block)

    def with_colours(self, colours: bytes, mark: Mark | None) -> bytes:
        streams = list(self._streams)
        streams[COLOUR_BLOCK] = _compress(colours)
        table = np.array([(len(stream), len(block)) for stream, block in zip(streams, self.blocks)], "<u8")
        table_start = _TABLE_START.pack(_V4_HEADER_BYTES + len(self.extensions))
        header = (_HEADER.pack(*self.header) + table_start).ljust(_V4_HEADER_BYTES, b"\0")
        return b"".join([header, self.extensions, table.tobytes(), *streams])


def _compress(block: bytes) -> bytes:
    import zstandard

    return zstandard.compress(block, 12)


def _decompress(stream: bytes, size: int) -> bytes:
    import zstandard

    return zstandard.ZstdDecompressor().stream_reader(stream).read(size)


def open_container(path: Path, contents: bytes) -> GzipContainer | ZstandardContainer:
    container = ZstandardContainer(path, contents) if contents.startswith(MAGIC) else GzipContainer(path, contents)
    if [len(block) for block in container.blocks] != container.header.block_sizes():
        raise ValueError("it is cut short")
    return container
