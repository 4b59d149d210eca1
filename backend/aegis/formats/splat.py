"""The .splat format: 32 bytes a Gaussian, with no header and no view-dependent colour."""

import logging
from pathlib import Path
from typing import IO

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.avatar.reshaping import Reshaping
from aegis.common import Array
from aegis.errors import InputError
from aegis.files.access import read_stream
from aegis.files.limits import check_gaussians
from aegis.formats.avatar_file import AvatarFile, FlameFiles
from aegis.formats.registry import Format
from aegis.formats.support.numbers import check_colours, finite, refuse_rows, unit_quats
from aegis.formats.support.quantising import BYTE_CODING, from_bytes, logits, to_bytes

log = logging.getLogger(__name__)

_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgb", "u1", 3), ("opacity", "u1"), ("quat", "u1", 4)])


class SplatFile(AvatarFile):
    kind = ".splat file"
    suffix = ".splat"
    colour_step = "1/255"
    has_room_for_mark = False

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self.inputs, self._path, contents = (path,), path, read_stream(path, stream)
        if len(contents) % _ROW.itemsize or contents.startswith((b"ply\n", b"ply\r")):
            raise InputError(
                f"{path} is cut short or is not a .splat file, which is rows of {_ROW.itemsize} bytes.",
                "Copy or export it again.",
            )
        self._rows: Array = np.frombuffer(contents, _ROW)
        check_gaussians(path, len(self._rows))

    def read(self, flame: FlameFiles) -> Avatar:
        rows, colours = self._rows, from_bytes(self._rows["rgb"])
        scales = finite(self._path, "the scale", rows["scale"])
        refuse_rows(self._path, scales < 0, ["the scale"] * 3, "is negative")
        gaussians = Gaussians(
            means=finite(self._path, "the position", rows["mean"]),
            quats=unit_quats(rows["quat"] / 128 - 1),
            scales=scales,
            opacity_logits=logits(rows["opacity"] / 255, margin=1e-6),
            dc=BYTE_CODING.to_dc(colours),
            sh_rest=np.zeros((len(rows), 0, 3), np.float32),
        )
        return Avatar(gaussians, colours, BYTE_CODING)

    def _set_shape(self, reshaping: Reshaping) -> None:
        new, turned = reshaping.after, reshaping.changed("quats")
        self._rows["mean"], self._rows["scale"] = new.means, new.scales
        self._rows["quat"][turned] = _quat_bytes(new.quats[turned])

    def recoloured(self, colours: Array) -> list[bytes]:
        check_colours(self._path, colours, len(self._rows))
        rows = self._rows.copy()
        rows["rgb"] = to_bytes(colours)
        return [rows.tobytes()]


def encode_splat(gaussians: Gaussians) -> bytes:
    if gaussians.sh_rest.any():
        log.warning("A .splat file has no view-dependent colour, so that is left out.")
    rows = np.empty(len(gaussians), _ROW)
    rows["mean"], rows["scale"] = gaussians.means, gaussians.scales
    rows["rgb"], rows["opacity"] = to_bytes(SH_C0 * gaussians.dc + 0.5), to_bytes(gaussians.opacities)
    rows["quat"] = _quat_bytes(gaussians.quats)
    return rows.tobytes()


def _quat_bytes(quats: Array) -> Array:  # (N, 4) twice
    return np.clip(np.rint(128 * quats + 128), 0, 255)


FORMAT = Format("a .splat", SplatFile.suffix, SplatFile, encode_splat)
