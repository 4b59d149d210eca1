"""Tells whether a file that AEGIS does not interpret could hold a picture."""

import re
from pathlib import PurePath

LARGEST_INSPECTED = 64 << 20  # bytes

_LITTER = re.compile(r"\._.*|\.ds_store|\.localized|\.directory|thumbs\.db|ehthumbs\.db|desktop\.ini|icon\r", re.I)
_LARGEST_LITTER = 1 << 20
_SIGNATURES = re.compile(
    rb"\xff\xd8\xff[\xdb-\xee]|\x89PNG|GIF8[79]a|RIFF....WEBP|II\*\x00|MM\x00\*|ftyp|PK\x03\x04|end_header|^\x1f\x8b",
    re.DOTALL,
)
_ENCODED = re.compile(rb"data:(image|video)/|(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/_-]{60,}(?:\\?[rn]|\s){0,2}){1,}")
_SHORTEST_ENCODED = 1000  # characters; a checksum or a signature is shorter


def is_litter(name: PurePath, contents: bytes) -> bool:
    """Whether this is a file that an operating system leaves behind, without a thumbnail in it."""
    return bool(_LITTER.fullmatch(name.name)) and len(contents) <= _LARGEST_LITTER and not _SIGNATURES.search(contents)


def holds_encoded_data(text: bytes) -> bool:
    """Whether a text carries a picture as a data URL, or anything long in Base64 or hexadecimal."""
    return any(found[1] or len(found[0]) >= _SHORTEST_ENCODED for found in _ENCODED.finditer(text))


def is_plain_text(contents: bytes) -> bool:
    return b"\0" not in contents and not _SIGNATURES.search(contents) and not holds_encoded_data(contents)
