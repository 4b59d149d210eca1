"""Reads and writes the PLY container. The format modules interpret its elements."""

import io
import logging
import re
from pathlib import Path
from typing import IO

import numpy as np
from plyfile import PlyData, PlyElement, PlyListProperty

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.files.access import parsing
from aegis.files.limits import MAX_GAUSSIANS, check_gaussians
from aegis.formats.ply.columns import spellings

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
        # With every count set to 0, plyfile parses the header without asking for rows.
        ply = PlyData.read(io.BytesIO(_COUNT.sub(rb"\g<1>0", header)))
        counts = {element.name: int(count) for element, (_, count) in zip(ply, _COUNT.findall(header), strict=True)}
        _check_header(ply, counts, name)
        stream.seek(found.end())
    return ply, counts, header


def has_vertex_property(property_name: str, path: Path, stream: IO[bytes]) -> bool:
    ply, _, _ = _read_header(stream, str(path))
    return _has_any_column(ply, property_name)


def _has_any_column(ply: PlyData, *columns: str) -> bool:
    return any(spelling in ply["vertex"] for column in columns for spelling in spellings(column))


def list_columns(element: PlyElement) -> list[str]:
    """The columns that hold a list in each row."""
    return [column.name for column in element.properties if isinstance(column, PlyListProperty)]


def read_ply(stream: IO[bytes], name: str) -> tuple[PlyData, int]:
    """The elements, and the number of bytes after them. No row of a mesh or of an oversized file is read."""
    ply, counts, header = _read_header(stream, name)
    with parsing(name, "a PLY file"):
        body = stream.read()
        if ply.text or any(list_columns(element) for element in ply):
            return _read_uneven_rows(header, body, sum(counts.values()))
        end = _map_even_rows(ply, counts, body)
    surplus = len(body[end:].strip())
    if surplus:
        log.warning(f"{name} has {surplus:,} bytes after its last row, which are left out. It may be damaged.")
    return ply, surplus


def _read_uneven_rows(header: bytes, body: bytes, row_count: int) -> tuple[PlyData, int]:
    """Reads text, or rows with lists. Returns the elements, and the number of bytes after them."""
    whole = _Buffer(header + body)
    ply = PlyData.read(whole)
    trailer = b"".join(body.splitlines()[row_count:]) if ply.text else whole.read()
    return ply, len(trailer.strip())


def _map_even_rows(ply: PlyData, counts: dict[str, int], body: bytes) -> int:
    """Gives each element a view of its rows, which plyfile would copy one by one. Returns where the rows end."""
    offset = 0
    for element in ply:
        layout = np.dtype(element.dtype(ply.byte_order))
        count = counts[element.name]
        missing = offset + count * layout.itemsize - len(body)
        if missing > 0:
            raise ValueError(f"it is cut short by at least {missing:,} bytes")
        element.data = np.ndarray(count, layout, body, offset)
        offset += element.data.nbytes
    return offset


def _check_header(ply: PlyData, counts: dict[str, int], name: str) -> None:
    if counts.get("vertex") and not _has_any_column(ply, "scale_0", "rot_0", "packed_position"):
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
