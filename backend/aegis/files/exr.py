"""OpenEXR: each layer as a picture in 8-bit sRGB."""

import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import OpenEXR

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.limits import check_unpacked

_DIM = 0.1  # a picture whose brightest value is lower is exposed up
_SURROUNDINGS = 65  # px
_LARGEST = 1e9
_MULTIPART = 0x1000  # a flag beside the version

Layer = tuple[int, list[str], str | None]  # a part, its three channels or one, and its alpha


def count_layers(path: Path) -> int:
    return len(_layers(_headers(path)))


def has_preview(path: Path) -> bool:
    return any("preview" in header for header in _headers(path))


def pixel_span(path: Path) -> tuple[int, int]:
    """The first byte after the headers, and the one after the last chunk of pixels."""
    headers = _headers(path)
    with path.open("rb") as stream:
        is_multipart = bool(int.from_bytes(stream.read(8)[4:], "little") & _MULTIPART)
        for _ in headers:
            while _read_name(stream):
                _read_name(stream)  # the attribute's type
                stream.seek(_read_number(stream, 4), io.SEEK_CUR)
        start = stream.seek(is_multipart, io.SEEK_CUR)
        first = last = _read_number(stream, 8)
        while stream.tell() < first:  # the table of offsets ends where the chunks start
            offset = _read_number(stream, 8)
            first, last = min(first, offset), max(last, offset)
        stream.seek(last)
        header = headers[_read_number(stream, 4) if is_multipart else 0]
        stream.seek(16 if "tiles" in header else 4, io.SEEK_CUR)  # the chunk's coordinates
        size = _read_number(stream, 4)
        return start, stream.tell() + size


def _read_name(stream: IO[bytes]) -> bytes:
    name = b""
    while (letter := stream.read(1)) not in (b"\0", b""):
        name += letter
    return name


def _read_number(stream: IO[bytes], size: int) -> int:
    return int.from_bytes(stream.read(size), "little")


def read_layers(path: Path) -> Iterator[Array]:  # (H, W, 4) uint8 each, with the main picture first
    headers = _headers(path)
    with path.open("rb") as stream:
        parts = OpenEXR.File(stream, separate_channels=True).parts
    if len(parts) != len(headers):  # the library leaves out what it cannot read
        raise ValueError("its pixels are cut short")
    for part, names, alpha_name in _layers(headers):

        def values(name: str, part: int = part) -> Array:  # (H, W)
            return np.nan_to_num(parts[part].channels[name].pixels.astype(np.float32)).clip(-_LARGEST, _LARGEST)

        pixels = np.dstack([values(name) for name in names])
        alpha = values(alpha_name).clip(0, 1)[..., None] if alpha_name else np.ones_like(pixels[..., :1])
        if names[0].rpartition(".")[2] in ("R", "r", "Y"):
            pixels = _to_srgb(_exposed(pixels.clip(min=0) / np.where(alpha > 1e-3, alpha, 1)))
        else:
            pixels = _stretched(pixels)
        yield np.rint(255 * np.dstack([np.broadcast_to(pixels, (*alpha.shape[:2], 3)), alpha])).astype(np.uint8)


def _headers(path: Path) -> list[dict[str, Any]]:
    with path.open("rb") as stream:
        try:
            headers = [dict(part.header) for part in OpenEXR.File(stream, header_only=True).parts]
        except RuntimeError as error:
            raise ValueError("it has no OpenEXR header") from error
    if any("deep" in str(header.get("type")) for header in headers):
        raise InputError(Code.UNSUPPORTED, f"{path} is a deep EXR, which is not read.", "Flatten it.")
    sizes = [
        np.prod(np.diff(np.array(each["dataWindow"], float), axis=0) + 1) * len(each["channels"]) for each in headers
    ]
    check_unpacked(path, int(4 * sum(sizes)))
    return headers


def _layers(headers: list[dict[str, Any]]) -> list[Layer]:
    """Every channel is in one. Colours come before data, and of those the plain or combined ones first."""
    colours, data = list[Layer](), list[Layer]()
    for part, header in enumerate(headers):
        groups = defaultdict[str, dict[str, str]](dict)
        for channel in header["channels"]:
            prefix, _, letter = channel.name.rpartition(".")
            groups[prefix][letter] = channel.name
        for group in groups.values():
            for letters, alpha, found in (("RGB", "A", colours), ("rgb", "a", colours), ("XYZ", "", data)):
                if set(letters) <= group.keys():
                    found.append((part, [group.pop(each) for each in letters], group.pop(alpha, None)))
            data += [(part, [name], None) for name in group.values()]
    return sorted(colours, key=lambda layer: "." in layer[1][0] and "Combined." not in layer[1][0]) + data


def _exposed(light: Array) -> Array:  # (H, W, C) from 0 -> up to 1
    """Dims the areas that are brighter than white, where clipping would hide a face that the file still holds."""
    if (peak := float(light.max())) <= 1:
        return light / peak if 0 < peak < _DIM else light
    excess = cv2.blur(np.log(np.maximum(light.max(axis=2), 1)), (_SURROUNDINGS, _SURROUNDINGS))[..., None]
    return np.minimum(light * np.exp(-excess - np.minimum(excess, 1)), 1)


def _to_srgb(light: Array) -> Array:
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _stretched(values: Array) -> Array:  # (H, W, C) -> 0..1
    """For depths, normals and the like. An empty background lies at the largest value, and does not count."""
    near = values[np.abs(values) < _LARGEST]
    low, high = (float(near.min()), float(near.max())) if near.size else (0.0, 1.0)
    return ((values - low) / max(high - low, 1e-20)).clip(0, 1)
