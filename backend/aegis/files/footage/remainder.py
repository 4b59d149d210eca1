"""The rule that accounts for all of a file.

What is not a frame or sound is searched for further pictures and videos, which are checked like frames. The rest must
be too plain to hold a face: text, tables, padding and colour profiles.
"""

import base64
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aegis.core.types import Array
from aegis.files.contents import PICTURE_START
from aegis.files.footage.medium import LARGEST_PART, Medium

# Any JPEG, a BMP, an MP4 and a Matroska file.
_FURTHER_STARTS = (rb"\xff\xd8\xff[\xc0-\xfe]", rb"BM.{4}\0{4}..\0\0.\0{3}", rb"\0\0\0.ftyp", rb"\x1a\x45\xdf\xa3")
FILE_START = re.compile(b"|".join((PICTURE_START.pattern, *_FURTHER_STARTS)), re.DOTALL)
_MOST_FALSE_STARTS = 16  # in one part
_MOST_EMBEDDED = 64  # in one file

# Base64 or hexadecimal, on one line or on many. XML and JSON escape the line breaks.
_LINE_BREAK = rb"(?:\s|&#x?[0-9A-Fa-f]+;|\\[nr])+"
_ENCODED = re.compile(rb"[\w+/-]{40,}+(?:%b[\w+/-]{40,}+)*+(?:%b[\w+/-]+)?" % (_LINE_BREAK, _LINE_BREAK))
_SHORTEST_ENCODED = 340  # characters
_HEXADECIMAL = re.compile(rb"(?:[0-9A-Fa-f]{2})++")
_COLOUR_PROFILE = re.compile(rb"(?:mntr|scnr|prtr|spac|link)(?:RGB |GRAY|CMYK|Lab |XYZ |YCbr).{16}acsp", re.DOTALL)
_PROFILE_CLASS_OFFSET = 12
_PADDING = re.compile(rb"\0{16,}|\xff{16,}| {16,}")
_TEXT = re.compile(rb"(?:[\t\n\r\x20-\x7e]|[\xc2-\xf4][\x80-\xbf]{1,3}){24,}+")
_DIGITS_IN_A_TABLE = 0.6

_WINDOW = 640  # bytes
_STEP = 128
_PACKED_RATIO = 0.85  # deflating leaves more than this of compressed or encrypted data
_ZEROS_IN_PACKED_DATA = 0.08
_PIXEL_SIZES = (1, 3, 4)  # bytes
_PIXEL_CORRELATION = 0.7  # with the next pixel
_SMALL_STEP = 24  # levels
_SMALL_STEPS_IN_PIXELS = 0.3
_STEP_IN_DIM_PIXELS = 6  # the median; letters take larger ones
_ZEROS_IN_PIXELS = 0.4
_RISING_IN_A_TABLE = 0.72  # half of random numbers rise

# The most that may be left after deflating, in bytes.
_HEADERS = 16_384
_INDEX_ENTRY = 32


class Account:
    """Goes through what a file holds besides its frames. `is_complete` is known once `embedded` has ended."""

    def __init__(self, medium: Medium, open_embedded: Callable[[bytes, int], Medium | None]) -> None:
        """`open_embedded` gets bytes that may start with a file, and that file's number from 1."""
        self._medium = medium
        self._open_embedded = open_embedded
        self._found = 0
        self._deflater = zlib.compressobj()
        self._deflated = 0
        self._allowed = _HEADERS
        self._unlocated = 0
        self._pixels = 0  # bytes that look like them, as uncompressed sound does too
        self._has_unknown = False

    def embedded(self) -> Iterator[Medium]:
        yield from self._search(self._medium)
        self._deflated += len(self._deflater.flush())

    @property
    def is_complete(self) -> bool:
        """Whether all that is left is plain."""
        is_small = self._deflated <= self._allowed + self._unlocated
        return is_small and self._pixels <= self._unlocated and not self._has_unknown

    def _search(self, medium: Medium) -> Iterator[Medium]:
        remainder = medium.remainder()
        self._allowed += _INDEX_ENTRY * remainder.packets
        self._unlocated += 2 * remainder.unlocated  # a container may store sound in wider samples
        for part in remainder.parts:
            yield from self._search_part(part)

    def _search_part(self, part: bytes) -> Iterator[Medium]:
        if len(part) > LARGEST_PART or self._found >= _MOST_EMBEDDED:
            self._has_unknown = True
            return
        for start in islice(FILE_START.finditer(part), _MOST_FALSE_STARTS):
            inner = self._open_embedded(part[start.start() :], self._found + 1)
            if inner:
                self._found += 1
                yield inner
                yield from self._search(inner)  # whose remainder is the rest of this part
                part = part[: start.start()]
                break
        part, decoded = _take_encoded(_without_colour_profiles(part))
        for contents in decoded:
            yield from self._search_part(contents)
        self._weigh(_PADDING.sub(b"\0", part))

    def _weigh(self, part: bytes) -> None:
        part = _TEXT.sub(lambda text: text[0] if _is_table(text[0]) or _is_smooth(text[0]) else b"", part)
        binary = _TEXT.sub(lambda text: text[0] if _is_table(text[0]) else b"", part)
        self._deflated += len(self._deflater.compress(binary))
        self._has_unknown = self._has_unknown or any(map(_looks_packed, _windows(binary)))
        for window in _windows(part):
            if self._pixels > self._unlocated:
                return
            self._pixels += _STEP * _looks_like_pixels(window)


def _take_encoded(part: bytes) -> tuple[bytes, list[bytes]]:
    """The part without its runs of Base64 and hexadecimal, and what those encode."""
    decoded = []

    def take(run: re.Match[bytes]) -> bytes:
        letters = re.sub(_LINE_BREAK, b"", run[0])
        if len(letters) < _SHORTEST_ENCODED:
            return run[0]
        if _HEXADECIMAL.fullmatch(letters):
            decoded.append(bytes.fromhex(letters.decode()))
        else:
            decoded.append(base64.urlsafe_b64decode(letters + b"A" * (-len(letters) % 4)))
        return b""

    return _ENCODED.sub(take, part), decoded


def _without_colour_profiles(part: bytes) -> bytes:
    while found := _COLOUR_PROFILE.search(part, _PROFILE_CLASS_OFFSET):
        start = found.start() - _PROFILE_CLASS_OFFSET
        end = start + int.from_bytes(part[start : start + 4])
        if not found.end() < end <= len(part):
            break
        part = part[:start] + part[end:]
    return part


def _is_table(text: bytes) -> bool:
    digits = len(text) - len(text.translate(None, b"0123456789"))
    return digits > _DIGITS_IN_A_TABLE * len(text)


def _is_smooth(text: bytes) -> bool:
    """Whether it may be dim pixels, which lie in the range of ASCII."""
    values = np.frombuffer(text, np.uint8).astype(np.int16)
    steps = (np.median(np.abs(values[size:] - values[:-size])) for size in _PIXEL_SIZES)
    return text.isascii() and bool(min(steps) <= _STEP_IN_DIM_PIXELS)


def _windows(data: bytes) -> Array:  # (windows, _WINDOW) uint8
    values = np.frombuffer(data, np.uint8)
    return sliding_window_view(values, _WINDOW)[::_STEP] if len(values) >= _WINDOW else values[:0]


def _looks_packed(window: Array) -> bool:
    if (window == 0).mean() > _ZEROS_IN_PACKED_DATA:
        return False
    return len(zlib.compress(window.tobytes())) > _PACKED_RATIO * _WINDOW and not _is_sorted_table(window)


def _looks_like_pixels(window: Array) -> bool:
    """Whether its values wander in small steps, as those along a row of an uncompressed picture do."""
    if (window == 0).mean() > _ZEROS_IN_PIXELS:
        return False
    for size in _PIXEL_SIZES:
        pixels = window[: _WINDOW // size * size].reshape(-1, size).astype(np.float32)  # (pixels, channels)
        steps = np.abs(np.diff(pixels, axis=0))
        if ((steps > 0) & (steps <= _SMALL_STEP)).mean() < _SMALL_STEPS_IN_PIXELS:
            continue
        pixels -= pixels.mean(axis=0)
        if (pixels[1:] * pixels[:-1]).sum() > _PIXEL_CORRELATION * (pixels**2).sum():
            return not _is_sorted_table(window)
    return False


def _is_sorted_table(window: Array) -> bool:
    """Whether half of it or more is rising 32-bit numbers, as an index of offsets is."""
    for shift in range(4):
        words = np.ascontiguousarray(window[shift : shift + _WINDOW - 4])
        for order in "<>":
            if (np.diff(words.view(f"{order}u4").astype(np.int64)) > 0).mean() > _RISING_IN_A_TABLE:
                return True
    return False
