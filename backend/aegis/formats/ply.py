"""3D Gaussian Splatting PLY, of SH degree 0 to 3."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured
from plyfile import PlyData, PlyElement

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import SH_CODING, ColourCoding, Gaussians
from aegis.avatar.mark import Mark
from aegis.avatar.reshaping import Reshaping
from aegis.common import Array
from aegis.errors import InputError
from aegis.files.access import find_file
from aegis.formats.avatar_file import AvatarFile, FlameFiles
from aegis.formats.registry import Format
from aegis.formats.support import ply_extras
from aegis.formats.support.numbers import LARGEST, check_colours, refuse_rows, refuse_unusable, unit_quats
from aegis.formats.support.ply_elements import ply_bytes, read_ply

_POSITION = ["x", "y", "z"]
_COLOUR = ["f_dc_0", "f_dc_1", "f_dc_2"]
_SCALE = ["scale_0", "scale_1", "scale_2"]
_ROTATION = ["rot_0", "rot_1", "rot_2", "rot_3"]
REST_COLUMN_COUNTS = (0, 9, 24, 45)
SPLATS_NAME = "point_cloud.ply"  # in a training run


def rest_columns(count: int) -> list[str]:
    return [f"f_rest_{number}" for number in range(count)]


def rest_from_columns(columns: Array) -> Array:  # (N, 3 K) all of red, then green, then blue -> (N, K, 3)
    return np.ascontiguousarray(columns.reshape(len(columns), 3, columns.shape[1] // 3).transpose(0, 2, 1))


def rest_to_columns(rest: Array) -> Array:  # (N, K, 3) -> (N, 3 K)
    return rest.transpose(0, 2, 1).reshape(len(rest), -1)


def _in_full_range(fractions: Array, kind: np.dtype[Any]) -> Array:
    fractions = fractions.astype(np.float64).clip(0, 1)
    return fractions if kind.kind == "f" else np.rint(fractions * np.iinfo(kind).max)


class SplatTable:
    """The rows of a splat PLY, with everything else that the file holds."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        ply, self._surplus = read_ply(stream, name)
        self.name, self._ply, self._rows = name, ply, ply["vertex"].data
        self.mark = ply_extras.read_mark(ply)
        self._check_columns()

    @property
    def columns(self) -> tuple[str, ...]:
        return self._rows.dtype.names or ()

    def __len__(self) -> int:
        return len(self._rows)

    def _check_columns(self) -> None:
        needed = [*_POSITION, *_COLOUR, "opacity", *_SCALE, *_ROTATION]
        if missing := [column for column in needed if column not in self.columns]:
            raise InputError(
                f"{self.name} lacks the Gaussian properties {', '.join(missing)}.", "Export it as a standard 3DGS PLY."
            )
        rest = [column for column in self.columns if column.startswith("f_rest_")]
        if any(self._rows[column].dtype.kind != "f" for column in needed + rest):
            raise InputError(f"{self.name} stores its Gaussians as integers or lists.", "Export it as a standard PLY.")

    def numbers(self, columns: list[str], infinite_ok: bool = False) -> Array:  # (N, len(columns)) float32
        if not columns:
            return np.zeros((len(self), 0), dtype=np.float32)
        with np.errstate(over="ignore", invalid="ignore"):  # what float32 cannot hold is reported below
            values = np.array(structured_to_unstructured(self._rows[columns], dtype=np.float32), order="C")
        if infinite_ok:
            refuse_rows(self.name, np.isnan(values), columns, "is not a number")
        else:
            refuse_unusable(self.name, values, columns)
        return values

    def colours(self) -> Array:  # (N, 3)
        return self.numbers(_COLOUR)

    def gaussians(self, coding: ColourCoding) -> Gaussians:
        rest = rest_columns(sum(column.startswith("f_rest_") for column in self.columns))
        if len(rest) not in REST_COLUMN_COUNTS or not set(rest) <= set(self.columns):
            raise InputError(
                f"{self.name} has {len(rest)} f_rest properties; SH degrees 0 to 3 have 0, 9, 24 or 45.",
                "Export it with one of those.",
            )
        with np.errstate(over="ignore"):
            scales = np.exp(self.numbers(_SCALE, infinite_ok=True))
        refuse_rows(self.name, scales >= LARGEST, _SCALE, "is too large")
        return Gaussians(
            means=self.numbers(_POSITION),
            quats=unit_quats(self.numbers(_ROTATION)),
            scales=scales,
            opacity_logits=self.numbers(["opacity"], infinite_ok=True)[:, 0],
            dc=coding.to_dc(self.colours()),
            sh_rest=rest_from_columns(self.numbers(rest)),
        )

    def extras(self, copies: ColourCopies) -> list[Extra]:
        return ply_extras.find_extras(self._ply, copies, self._surplus)

    def strip_extras(self, copies: ColourCopies) -> None:
        self._ply = ply_extras.without_extras(self._ply, copies)
        self._rows = self._ply["vertex"].data

    def keep_rows(self, rows: Array) -> None:  # (N,) bool
        self._ply["vertex"].data = self._rows = self._rows[rows]

    def set_geometry(self, reshaping: Reshaping) -> None:
        new, old, rows = reshaping.stored, self.gaussians(SH_CODING), self._rows.copy()
        turned = (new.quats != old.quats).any(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):
            log_scales = np.log(new.scales)
        parts = [(_POSITION, new.means, new.means != old.means), (_SCALE, log_scales, new.scales != old.scales)]
        parts.append((_ROTATION, new.quats, turned))
        if all(column in self.columns and rows[column].dtype.kind == "f" for column in ply_extras.NORMAL):
            normals = np.column_stack([rows[column] for column in ply_extras.NORMAL])
            parts.append((list(ply_extras.NORMAL), reshaping.turn_normals(normals), turned))
        for columns, values, changed in parts:
            for column, each, where in zip(columns, values.T, np.broadcast_to(changed, values.shape).T):
                rows[column][where] = each[where]
        self._ply["vertex"].data = self._rows = rows

    def recoloured(self, colours: Array, mark: Mark | None, coding: ColourCoding = SH_CODING) -> bytes:
        check_colours(self.name, colours, len(self))
        rows = self._rows.copy()
        for column, copy, values in zip(_COLOUR, ply_extras.POINT_COLOUR, colours.T):
            # Untouched colours keep their bytes, also where the file has doubles.
            changed = rows[column].astype(np.float32) != values
            rows[column][changed] = values[changed]
            # Left alone, the copy would give the unmasked face away.
            if copy in self.columns and rows[copy].dtype.kind in "fiu":
                rows[copy][changed] = _in_full_range(coding.gain * values[changed] + coding.bias, rows[copy].dtype)
        self._ply["vertex"].data = rows
        ply_extras.set_mark(self._ply, mark)
        contents, self._ply["vertex"].data = ply_bytes(self._ply), self._rows
        return contents


class TableFile(AvatarFile):
    """An avatar whose main file is a SplatTable."""

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self.inputs, self._table = (path,), SplatTable(stream, str(path))
        self.mark = self._table.mark

    def stored_gaussians(self) -> Gaussians:
        return self._table.gaussians(SH_CODING)

    def _set_shape(self, reshaping: Reshaping) -> None:
        self._table.set_geometry(reshaping)

    def extras(self, copies: ColourCopies) -> list[Extra]:
        return self._table.extras(copies)

    def strip_extras(self, copies: ColourCopies) -> None:
        self._table.strip_extras(copies)

    def with_rows(self, rows: Array) -> AvatarFile:
        self._table.keep_rows(rows)
        return self


class PlyFile(TableFile):
    kind = "3DGS PLY"
    suffix = ".ply"

    def targets(self, output: Path) -> list[Path]:
        if self.named_by_folder and output.suffix.lower() != self.suffix:
            return [self._as_folder(output) / self.inputs[0].name]
        return super().targets(output)

    def read(self, flame: FlameFiles) -> Avatar:
        return Avatar(self._table.gaussians(SH_CODING), self._table.colours(), SH_CODING)

    def recoloured(self, colours: Array) -> list[bytes]:
        return [self._table.recoloured(colours, self.mark)]


def encode_ply(gaussians: Gaussians) -> bytes:
    """A standard binary PLY, with the columns that the original 3DGS code writes."""
    rest = rest_to_columns(gaussians.sh_rest)
    columns = [*_POSITION, "nx", "ny", "nz", *_COLOUR, *rest_columns(rest.shape[1]), "opacity", *_SCALE, *_ROTATION]
    log_scales = np.log(np.maximum(gaussians.scales, np.finfo(np.float32).tiny))
    normals = np.zeros_like(gaussians.means)
    values = [gaussians.means, normals, gaussians.dc, rest, gaussians.opacity_logits, log_scales, gaussians.quats]
    rows = unstructured_to_structured(np.column_stack(values).astype("<f4"), names=columns)
    return ply_bytes(PlyData([PlyElement.describe(rows, "vertex")], byte_order="<"))


def _find_in_training_run(folder: Path) -> Path | None:
    """The folder's own point_cloud.ply, or else that of its last iteration."""
    iterations = {
        int(number): path
        for parent in (folder, folder / "point_cloud")
        for path in parent.glob(f"iteration_*/{SPLATS_NAME}")
        if (number := path.parent.name.removeprefix("iteration_")).isdecimal()
    }
    return find_file(folder, SPLATS_NAME) or (iterations[max(iterations)] if iterations else None)


FORMAT = Format("a 3DGS .ply", PlyFile.suffix, PlyFile, encode_ply, precedence=1, find_in_folder=_find_in_training_run)
