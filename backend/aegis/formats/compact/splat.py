"""The .splat format: 32 bytes a Gaussian, with no header and no view-dependent colour."""

import logging
import os
from pathlib import Path
from typing import IO

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import MOST_SH_DEGREE, SH_C0, Gaussians
from aegis.avatar.reshaping import Reshaping
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.limits import check_gaussians
from aegis.formats.avatar_file import AvatarFile, FlameFiles, Format
from aegis.formats.values.numbers import check_colours, refuse_rows, unit_quats
from aegis.formats.values.quantising import BYTE_CODING, from_bytes, logits, to_bytes
from aegis.formats.values.usable_rows import ColumnRange, UsableRows, undrawn_extras

log = logging.getLogger(__name__)

_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgb", "u1", 3), ("opacity", "u1"), ("quat", "u1", 4)])


class SplatFile(AvatarFile):
    kind = ".splat file"
    suffix = ".splat"
    colour_step = "1/255"
    has_room_for_mark = False

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self.inputs = (path,)
        self._path = path
        start = stream.read(4)
        size = stream.seek(0, os.SEEK_END)
        if size % _ROW.itemsize or start in (b"ply\n", b"ply\r"):
            raise InputError(
                Code.DAMAGED,
                f"{path} is cut short or is not a .splat file, which is rows of {_ROW.itemsize} bytes.",
                "Copy or export it again.",
            )
        check_gaussians(path, size // _ROW.itemsize)
        stream.seek(0)
        self._set_rows(np.frombuffer(stream.read(size), _ROW))
        self.warnings = self._usable.warnings

    def _set_rows(self, rows: Array) -> None:
        refuse_rows(self._path, rows["scale"] < 0, ["the scale"] * 3, "is negative")
        ranges = [ColumnRange(["the position"] * 3, rows["mean"]), ColumnRange(["the scale"] * 3, rows["scale"])]
        self._usable = UsableRows(self._path, len(rows), ranges)
        self._rows = rows

    def extras(self, copies: ColourCopies) -> list[Extra]:
        return undrawn_extras(len(self._rows) - self._usable.count)

    def strip_extras(self, copies: ColourCopies) -> None:
        self._set_rows(self._rows[self._usable.index])

    def read(self, flame: FlameFiles) -> Avatar:
        rows = self._rows[self._usable.index]
        colours = from_bytes(rows["rgb"])
        gaussians = Gaussians(
            means=rows["mean"].copy(),
            quats=unit_quats(rows["quat"] / 128 - 1),
            scales=rows["scale"].copy(),
            opacity_logits=logits(rows["opacity"] / 255, margin=1e-6),
            dc=BYTE_CODING.to_dc(colours),
            sh_rest=np.zeros((len(rows), 0, 3), np.float32),
        )
        return Avatar(gaussians, colours, BYTE_CODING)

    def _set_shape(self, reshaping: Reshaping) -> None:
        new = reshaping.after
        turned = reshaping.changed("quats")
        rows = self._rows[self._usable.index]
        rows["mean"] = new.means
        rows["scale"] = new.scales
        rows["quat"][turned] = _quat_bytes(new.quats[turned])
        self._rows[self._usable.index] = rows

    def recoloured(self, colours: Array) -> list[bytes]:
        check_colours(self._path, colours, self._usable.count)
        rows = self._rows.copy()
        rows["rgb"][self._usable.index] = to_bytes(colours)
        return [rows.tobytes()]


def encode_splat(gaussians: Gaussians) -> bytes:
    if gaussians.sh_rest.any():
        log.warning("A .splat file has no view-dependent colour, so that is left out.")
    rows = np.empty(len(gaussians), _ROW)
    rows["mean"] = gaussians.means
    rows["scale"] = gaussians.scales
    rows["rgb"] = to_bytes(SH_C0 * gaussians.dc + 0.5)
    rows["opacity"] = to_bytes(gaussians.opacities)
    rows["quat"] = _quat_bytes(gaussians.quats)
    return rows.tobytes()


def _quat_bytes(quats: Array) -> Array:  # (N, 4) twice
    return np.clip(np.rint(128 * quats + 128), 0, 255)


FORMAT = Format(
    name="a .splat",
    suffix=SplatFile.suffix,
    open=SplatFile,
    encode=encode_splat,
    max_sh_degree=MOST_SH_DEGREE,  # encode_splat drops all higher SH, with a warning of its own
)
