"""3D Gaussian Splatting PLY, of SH degree 0 to 3."""

import io
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured
from plyfile import PlyData, PlyElement

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING, ColourCoding, Gaussians
from aegis.common import Array
from aegis.errors import InputError
from aegis.formats.avatar_file import AvatarFile, FlameFiles
from aegis.formats.files import parsing

_POSITION = ["x", "y", "z"]
_COLOUR = ["f_dc_0", "f_dc_1", "f_dc_2"]
_SCALE = ["scale_0", "scale_1", "scale_2"]
_ROTATION = ["rot_0", "rot_1", "rot_2", "rot_3"]
_REST_COLUMN_COUNTS = (0, 9, 24, 45)


def _rest_columns(count: int) -> list[str]:
    return [f"f_rest_{number}" for number in range(count)]


class SplatTable:
    """The rows of a splat PLY, with everything else that the file holds."""

    def __init__(self, source: Path | IO[bytes], name: str) -> None:
        self.name = name
        with parsing(name, "a PLY file"):
            self._ply = PlyData.read(source)
        self._check_kind()
        for element in self._ply:
            element.data = np.array(element.data)  # lets go of the mapped file, which may change or be replaced
        self._rows = self._ply["vertex"].data
        self.columns: tuple[str, ...] = self._rows.dtype.names or ()

    def __len__(self) -> int:
        return len(self._rows)

    def _check_kind(self) -> None:
        vertex = self._ply["vertex"] if "vertex" in self._ply else None  # noqa: SIM401 (PlyData has no get)
        if vertex is None or vertex.count == 0:
            raise InputError(f"{self.name} holds no Gaussians.")
        if "packed_position" in vertex:
            raise InputError(f"{self.name} is a compressed PLY, which is not supported. Export it as a standard PLY.")
        needed = [*_POSITION, *_COLOUR, "opacity", *_SCALE, *_ROTATION]
        missing = [column for column in needed if column not in vertex]
        if set(missing) >= {*_SCALE, *_ROTATION}:
            kind = "a mesh" if "face" in self._ply and self._ply["face"].count else "a plain point cloud"
            raise InputError(
                f"{self.name} is {kind}, not Gaussian splats. Use a PLY from a 3D Gaussian Splatting tool."
            )
        if missing:
            raise InputError(f"{self.name} lacks the Gaussian properties {', '.join(missing)}.")
        if any(vertex[column].dtype.kind != "f" for column in needed):
            raise InputError(f"{self.name} stores its Gaussians as integers or lists. Export it as a standard PLY.")

    def numbers(self, columns: list[str], infinite_ok: bool = False) -> Array:  # (N, len(columns)) float32
        if not columns:
            return np.zeros((len(self), 0), dtype=np.float32)
        values = np.ascontiguousarray(structured_to_unstructured(self._rows[columns], dtype=np.float32, copy=True))
        self._refuse(np.isnan(values) if infinite_ok else ~np.isfinite(values), columns, "is not a finite number")
        return values

    def _refuse(self, bad: Array, columns: list[str], problem: str) -> None:
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise InputError(
                f"{self.name}: {columns[column]} of row {row} {problem} ({bad.any(axis=1).sum()} such rows). "
                "Remove those Gaussians in a splat editor."
            )

    def colours(self) -> Array:  # (N, 3)
        return self.numbers(_COLOUR)

    def gaussians(self, coding: ColourCoding) -> Gaussians:
        rest = _rest_columns(sum(column.startswith("f_rest_") for column in self.columns))
        if len(rest) not in _REST_COLUMN_COUNTS or not set(rest) <= set(self.columns):
            raise InputError(f"{self.name} has {len(rest)} f_rest properties; SH degrees 0 to 3 have 0, 9, 24 or 45.")
        quats = self.numbers(_ROTATION)
        quats[~quats.any(axis=1), 0] = 1
        with np.errstate(over="ignore"):
            scales = np.exp(self.numbers(_SCALE, infinite_ok=True))
        self._refuse(np.isinf(scales), _SCALE, "is too large")
        return Gaussians(
            means=self.numbers(_POSITION),
            quats=(quats / np.linalg.norm(quats.astype(np.float64), axis=1, keepdims=True)).astype(np.float32),
            scales=scales,
            opacity_logits=self.numbers(["opacity"], infinite_ok=True)[:, 0],
            dc=coding.to_dc(self.colours()),
            # The file holds all of red, then green, then blue.
            sh_rest=np.ascontiguousarray(self.numbers(rest).reshape(len(self), 3, len(rest) // 3).transpose(0, 2, 1)),
        )

    def recoloured(self, colours: Array) -> bytes:
        if colours.shape != (len(self), 3) or not np.isfinite(colours).all():
            raise InputError(f"{self.name} needs one finite colour for each of its {len(self)} Gaussians.")
        rows = self._rows.copy()
        for column, values in zip(_COLOUR, colours.T):
            # Untouched colours keep their bytes, also where the file has doubles.
            changed = rows[column].astype(np.float32) != values
            rows[column][changed] = values[changed]
        self._ply["vertex"].data = rows
        return _to_bytes(self._ply)


class PlyFile(AvatarFile):
    kind = "3DGS PLY"
    suffix = ".ply"

    def __init__(self, path: Path, table: SplatTable) -> None:
        self.inputs = (path,)
        self._table = table

    def read(self, flame: FlameFiles) -> Avatar:
        return Avatar(self._table.gaussians(SH_CODING), self._table.colours(), SH_CODING)

    def recoloured(self, colours: Array) -> list[bytes]:
        return [self._table.recoloured(colours)]


def encode_ply(gaussians: Gaussians) -> bytes:
    """A standard binary PLY, with the columns that the original 3DGS code writes."""
    rest = gaussians.sh_rest.transpose(0, 2, 1).reshape(len(gaussians), -1)  # (N, 3 K)
    columns = [*_POSITION, "nx", "ny", "nz", *_COLOUR, *_rest_columns(rest.shape[1]), "opacity", *_SCALE, *_ROTATION]
    log_scales = np.log(np.maximum(gaussians.scales, np.finfo(np.float32).tiny))
    normals = np.zeros_like(gaussians.means)
    values = [gaussians.means, normals, gaussians.dc, rest, gaussians.opacity_logits, log_scales, gaussians.quats]
    rows = unstructured_to_structured(np.column_stack(values).astype("<f4"), names=columns)
    return _to_bytes(PlyData([PlyElement.describe(rows, "vertex")], byte_order="<"))


class _Buffer(io.BytesIO):
    def close(self) -> None:
        """Stays readable when plyfile's text wrapper closes it."""


def _to_bytes(ply: PlyData) -> bytes:
    buffer = _Buffer()
    ply.write(buffer)
    return buffer.getvalue()
