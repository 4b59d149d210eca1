"""Tells whether a file that AEGIS does not interpret could hold a picture or an avatar."""

import codecs
import re
from pathlib import Path, PurePath

from aegis.files.access import parsing

_LARGEST_INSPECTED = 64 << 20  # bytes
_SOUND_SUFFIXES = (".wav", ".aif", ".aiff", ".flac", ".mp3", ".m4a", ".aac", ".ac3", ".opus")

_LITTER = re.compile(r"\._.*|\.ds_store|\.localized|\.directory|thumbs\.db|ehthumbs\.db|desktop\.ini|icon\r", re.I)
_LARGEST_LITTER = 1 << 20
_JPEG_START = re.compile(rb"\xff\xd8\xff(?:[\xe0-\xee]..(?:JFIF|Exif|Adobe)|\xdb\x00[\x43\x84])", re.DOTALL)
PICTURE_START = re.compile(_JPEG_START.pattern + rb"|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP", re.DOTALL)
# These are short enough to occur by chance in a long recording.
_OTHER_CONTAINER = re.compile(rb"\xff\xd8\xff|II\*\x00|MM\x00\*|ftyp|PK\x03\x04|end_header|^\x1f\x8b|^%PDF")
_ENCODED = re.compile(rb"data:(image|video)/|(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/_-]{60,}(?:\\?[rn]|\s){0,2}){1,}")
_SHORTEST_ENCODED = 1000  # characters; a checksum or a signature is shorter
_SHORTEST_TABLE = 10_000  # digits


def is_litter(name: PurePath, contents: bytes) -> bool:
    """Whether this is a file that an operating system leaves behind, without a thumbnail in it."""
    return bool(_LITTER.fullmatch(name.name)) and len(contents) <= _LARGEST_LITTER and not _holds_a_file(contents)


def holds_encoded_data(text: bytes) -> bool:
    """Whether a text carries a picture as a data URL, or anything long in Base64 or hexadecimal."""
    return any(found[1] or len(found[0]) >= _SHORTEST_ENCODED for found in _ENCODED.finditer(text))


def is_plain_text(contents: bytes) -> bool:
    """Prose or a log, and no table of numbers, which could be an avatar or a picture."""
    text = (
        contents.replace(b"\0", b"") if contents.startswith(codecs.BOM_UTF16_LE) else contents
    )  # as PowerShell writes
    digits = len(text) - len(text.translate(None, b"0123456789"))
    is_table = digits > max(_SHORTEST_TABLE, 0.45 * len(text))
    return not (is_table or b"\0" in text or _holds_a_file(text) or holds_encoded_data(text))


def start_of(file: Path) -> bytes:
    with parsing(file, "a file"), file.open("rb") as stream:
        return stream.read(_LARGEST_INSPECTED)


def shows_nothing(file: Path, start: bytes) -> bool:
    """Whether a file is plain text, or sound without a cover picture."""
    if file.suffix.lower() in _SOUND_SUFFIXES:
        return not PICTURE_START.search(start)
    return len(start) < _LARGEST_INSPECTED and is_plain_text(start)


def _holds_a_file(contents: bytes) -> bool:
    return bool(PICTURE_START.search(contents) or _OTHER_CONTAINER.search(contents))
