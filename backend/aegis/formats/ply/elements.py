"""Reads and writes the PLY container. The format modules interpret its elements."""

import io
import logging
import re
from pathlib import Path
from typing import IO

import numpy as np
from plyfile import PlyData, PlyListProperty

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.files.access import parsing
from aegis.files.limits import MAX_GAUSSIANS, check_gaussians
from aegis.formats.ply.dialect import spellings

log = logging.getLogger(__name__)

_MAX_HEADER_BYTES = 1 << 20
_END_OF_HEADER = re.compile(rb"[\r\n]end_header[ \t]*(?:\r\n|\n|\r)")
_COUNT = re.compile(rb"^(element\s+\S+\s+)(\S+)", re.MULTILINE)


def _read_header(stream: IO[bytes], name: str) -> tuple[PlyData, dict[str, int], bytes]:
    """The elements without rows, their row counts, and the header's text. The stream is left at the first row."""
    with parsing(name, "a PLY file"):
        start = stream.read(_MAX_HEADER_BYTES)
        found = _END_OF_HEADER.search(start)
        if not found:
            raise ValueError("it has no whole header")
        # Comments often hold paths with accents, and plyfile reads only ASCII.
        text = start[: found.end()].decode("utf-8-sig", "backslashreplace")
        header = b"".join(line.strip() + b"\n" for line in text.encode("ascii", "backslashreplace").splitlines())
        ply = PlyData.read(io.BytesIO(_COUNT.sub(rb"\g<1>0", header)))
        counts = {element.name: int(count) for element, (_, count) in zip(ply, _COUNT.findall(header), strict=True)}
        _check_header(ply, counts, name)
        stream.seek(found.end())
    return ply, counts, header


def has_vertex_property(property_name: str, path: Path, stream: IO[bytes]) -> bool:
    return _has_any(_read_header(stream, str(path))[0], property_name)


def _has_any(ply: PlyData, *columns: str) -> bool:
    return any(each in ply["vertex"] for column in columns for each in spellings(column))


def read_ply(stream: IO[bytes], name: str) -> tuple[PlyData, int]:
    """The elements, and the number of bytes after them. No row of a mesh or of an oversized file is read."""
    ply, counts, header = _read_header(stream, name)
    with parsing(name, "a PLY file"):
        body = stream.read()
        if ply.text or any(isinstance(each, PlyListProperty) for element in ply for each in element.properties):
            whole = _Buffer(header + body)
            ply = PlyData.read(whole)
            rows = sum(counts.values())
            return ply, len(b"".join(body.splitlines()[rows:]).strip() if ply.text else whole.read().strip())
        # plyfile would go row by row through bytes in memory.
        offset = 0
        for element in ply:
            layout, count = np.dtype(element.dtype(ply.byte_order)), counts[element.name]
            if (missing := offset + count * layout.itemsize - len(body)) > 0:
                raise ValueError(f"it is cut short by at least {missing:,} bytes")
            element.data = np.ndarray(count, layout, body, offset)
            offset += element.data.nbytes
    if surplus := len(body[offset:].strip()):
        log.warning(f"{name} has {surplus:,} bytes after its last row, which are left out. It may be damaged.")
    return ply, surplus


def _check_header(ply: PlyData, counts: dict[str, int], name: str) -> None:
    if counts.get("vertex") and not _has_any(ply, "scale_0", "rot_0", "packed_position"):
        kind = "a mesh" if counts.get("face") else "a plain point cloud"
        raise InputError(
            Code.NOT_AN_AVATAR,
            f"{name} is {kind}, not Gaussian splats.",
            "Use a PLY from a 3D Gaussian Splatting tool.",
        )
    check_gaussians(name, counts.get("vertex", 0))
    for element, count in counts.items():
        if not 0 <= count <= MAX_GAUSSIANS:
            raise ValueError(f"it declares {count:,} rows of {element}")


class _Buffer(io.BytesIO):
    def close(self) -> None:
        """Stays readable when plyfile's text wrapper closes it."""


def ply_bytes(ply: PlyData) -> bytes:
    buffer = _Buffer()
    ply.write(buffer)
    return buffer.getvalue()
