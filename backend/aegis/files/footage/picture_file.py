"""A picture file as footage: its frames, and where in the file their pixels lie."""

import re
import struct
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from aegis.files.access import parsing
from aegis.files.footage.medium import LARGEST_PART, SMALLEST_PART, Frame, Medium, Remainder, Source, Span
from aegis.files.footage.packets import PacketFinder
from aegis.files.images import is_exr, list_unread, open_picture, read_frames

_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not stuffing, a restart or padding
_JPEG_START, _JPEG_END, _JPEG_SCAN = 0xD8, 0xD9, 0xDA
_FIRST_JPEG_METADATA = 0xE0
_TIFF_PIXELS = ((273, 279), (324, 325))  # the tags of the strips' offsets and sizes, and of the tiles'
_TIFF_TABLES = (279, 320, 325)
_TIFF_INTEGERS = {3: "H", 4: "I", 16: "Q"}  # by TIFF's types


class PictureFile(Medium):
    def __init__(self, source: Source, count: int) -> None:
        super().__init__(source)
        self.count = count
        self.unread = list_unread(source.path) if source.contents is None else []

    def frames(self, shown: bool = True, hidden: bool = False) -> Iterator[Frame]:
        source = self.source
        for number, image in enumerate(read_frames(source.path, source.contents) if shown else ()):
            yield Frame(source.own_name if self.count == 1 else source.name_of(f"frame {number}"), image)

    def remainder(self) -> Remainder:
        source = self.source
        with parsing(source.path, "an image"), source.open() as file:
            if source.contents is None and is_exr(source.path):
                from aegis.files import exr

                return Remainder(source.parts_between([exr.pixel_span(source.path)]))
            with open_picture(source.path, file) as image:
                if image.format == "PNG":
                    spans, unpacked = _read_png_chunks(file)
                    return Remainder(chain(source.parts_between(spans), unpacked), len(spans))
                if image.format == "HEIF":
                    return PacketFinder(source).remainder()
                spans = list(self._pixel_spans(image, file))
                tables = list(_tiff_tables(image, self.count)) if image.format == "TIFF" else []
        return Remainder(source.parts_between(spans, tables), len(spans))

    def _pixel_spans(self, image: Any, file: IO[bytes]) -> Iterator[Span]:
        if image.format in ("JPEG", "MPO"):
            return _jpeg_spans(file, self.count)
        if image.format == "WEBP":
            return _webp_spans(file)
        if image.format == "TIFF":
            return _tiff_spans(image, self.count)
        return _decoded_spans(image, file, self.count)


def _read_png_chunks(file: IO[bytes]) -> tuple[list[Span], list[bytes]]:
    """The spans of the pixels and of the compressed metadata, and that metadata unpacked."""
    spans = []
    unpacked = []
    file.seek(8)
    while len(header := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", header)
        start = file.tell()
        if kind == b"IEND":
            break
        if kind in (b"IDAT", b"fdAT", b"PLTE"):
            spans.append((start, start + length))
        elif kind in (b"zTXt", b"iCCP", b"iTXt") and (packed := _packed_part(kind, file.read(length))):
            inflater = zlib.decompressobj()
            unpacked += [inflater.decompress(packed, LARGEST_PART + 1), inflater.unused_data]
            spans.append((start + length - len(packed), start + length))
        file.seek(start + length + 4)  # past the checksum
    return spans, unpacked


def _packed_part(kind: bytes, chunk: bytes) -> bytes:
    _, _, after_keyword = chunk.partition(b"\0")
    if kind != b"iTXt":
        return after_keyword[1:]
    is_compressed = after_keyword.startswith(b"\1")
    return after_keyword[2:].split(b"\0", 2)[-1] if is_compressed else b""


def _jpeg_spans(file: IO[bytes], count: int) -> Iterator[Span]:
    """The tables and scans of `count` pictures that follow each other."""
    file.seek(0)
    data = file.read()
    position = 0
    while count and (marker := _JPEG_MARKER.search(data, position)):
        kind = marker[0][1]
        position = marker.end()
        if kind == _JPEG_END:
            count -= 1
            position = data.find(b"\xff\xd8\xff", position)
            if position < 0:
                return
        elif kind != _JPEG_START:
            position += int.from_bytes(data[position : position + 2])
            if kind == _JPEG_SCAN:
                following = _JPEG_MARKER.search(data, position)
                position = following.start() if following else len(data)
            if kind < _FIRST_JPEG_METADATA:
                yield marker.start(), position


def _webp_spans(file: IO[bytes]) -> Iterator[Span]:
    file.seek(4)
    end = 8 + int.from_bytes(file.read(4), "little")
    file.seek(12)
    while file.tell() < end and len(header := file.read(8)) == 8:
        kind, length = struct.unpack("<4sI", header)
        start = file.tell()
        if kind in (b"VP8 ", b"VP8L", b"ALPH"):
            yield start, start + length
        file.seek(start + (16 if kind == b"ANMF" else length + length % 2))  # a frame has chunks after its header


def _tiff_spans(image: Any, count: int) -> Iterator[Span]:
    for page in range(count):
        image.seek(page)
        for offsets, sizes in _TIFF_PIXELS:
            for start, size in zip(image.tag_v2.get(offsets, ()), image.tag_v2.get(sizes, ())):
                yield start, start + size


def _tiff_tables(image: Any, count: int) -> Iterator[bytes]:
    """Palettes and the strips' sizes, whose values wander as pixels do."""
    order = "<" if image.tag_v2.prefix == b"II" else ">"
    for page in range(count):
        image.seek(page)
        for tag in _TIFF_TABLES:
            if values := image.tag_v2.get(tag):
                yield struct.pack(f"{order}{len(values)}{_TIFF_INTEGERS[image.tag_v2.tagtype[tag]]}", *values)


def _decoded_spans(image: Any, file: IO[bytes], count: int) -> Iterator[Span]:
    """What the decoder reads, and the palette before it. That suits the formats whose pixels lie in one piece."""
    image.decodermaxblock = SMALLEST_PART // 2
    palette_size = len(image.palette.getdata()[1]) if image.palette else 0
    for number in range(count):
        image.seek(number)
        start = image.tile[0].offset
        image.load()
        yield start - palette_size, file.tell()
