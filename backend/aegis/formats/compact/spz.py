"""Niantic's SPZ, versions 2 to 4: a header, then a block of bytes for each attribute."""

from pathlib import Path
from typing import IO

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.gaussians import MOST_SH_DEGREE, SH_C0, ColourCoding, Gaussians
from aegis.avatar.reshaping import Reshaping
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import parsing, read_stream
from aegis.formats.avatar_file import AvatarFile, FlameFiles, Format
from aegis.formats.compact.spz_axes import SpzAxes, records
from aegis.formats.compact.spz_containers import (
    HARMONICS_BLOCK,
    MAGIC,
    POSITION_BLOCK,
    ROTATION_BLOCK,
    SCALE_BLOCK,
    Header,
    gzipped,
    open_container,
)
from aegis.formats.values import quantising
from aegis.formats.values.numbers import check_colours, unit_quats

_ANTIALIASED_FLAG = 1
_EXTENSIONS_FLAG = 2
_LARGEST_HARMLESS_EXTENSIONS = 256  # bytes: a camera or a coordinate system, but no face
_ORBIT_CAMERA = (0xADBE0002, 20)  # the type and size of SPZ_ADOBE_safe_orbit_camera, which is three numbers

_DC_TO_STORED = 0.15  # less than SH_C0, so that a byte reaches beyond black and white
_GAIN = SH_C0 / _DC_TO_STORED
_CODING = ColourCoding(gain=_GAIN, bias=(1 - _GAIN) / 2, low=0.0, high=1.0, rounding=quantising.nearest_bytes)

_QUAT_SHIFTS = np.array([20, 10, 0], np.uint32)


class SpzFile(AvatarFile):
    kind = "SPZ"
    suffix = ".spz"
    colour_step = "1.9/255"

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self.inputs = (path,)
        self._path = path
        contents = read_stream(path, stream)
        with parsing(path, "an SPZ file"):
            self._container = open_container(path, contents)
            self._header = self._container.header
            has_extensions = self._header.flags & _EXTENSIONS_FLAG
            self._axes = SpzAxes.of(path, self._container.extensions) if has_extensions else SpzAxes()
        self.was_misread = self._axes.letters != SpzAxes().letters
        self.mark = self._container.mark
        self.has_room_for_mark = self._container.has_room_for_mark

    def extras(self, copies: ColourCopies) -> list[Extra]:
        size = len(self._container.extensions)
        if copies.is_masked:  # writing leaves the surplus out
            size += self._container.surplus
        if not size:
            return []
        is_large = size > _LARGEST_HARMLESS_EXTENSIONS
        return [Extra.nameless(f"{size:,} bytes of SPZ extensions", "unchecked" if is_large else "listed")]

    def strip_extras(self, copies: ColourCopies) -> None:
        if len(self._container.extensions) > _LARGEST_HARMLESS_EXTENSIONS:
            self._keep_known_extensions()

    def strip_names(self) -> None:
        if len(self._container.extensions) <= _LARGEST_HARMLESS_EXTENSIONS:
            self._keep_known_extensions()

    def _keep_known_extensions(self) -> None:
        found = records(self._container.extensions)
        known = [
            record for kind, record in found if record == self._axes.record or (kind, len(record)) == _ORBIT_CAMERA
        ]
        self._container.extensions = b"".join(known)
        flags = self._header.flags & ~_EXTENSIONS_FLAG | (_EXTENSIONS_FLAG if known else 0)
        self._container.header = self._header._replace(flags=flags)

    def drop_harmonics(self) -> None:
        self._container.set_block(HARMONICS_BLOCK, bytes([128]) * len(self._container.blocks[HARMONICS_BLOCK]))

    def read(self, flame: FlameFiles) -> Avatar:
        count = self._header.rows
        positions, opacities, colours, scales, rotations, rest = (
            np.frombuffer(block, np.uint8).reshape(count, -1) for block in self._container.blocks
        )

        colours = quantising.from_bytes(colours)
        gaussians = Gaussians(
            means=_read_positions(positions, self._header.fraction_bits),
            quats=unit_quats(np.roll(_read_rotations(rotations), 1, axis=1)),
            scales=np.exp(scales / 16 - 10).astype(np.float32),
            opacity_logits=quantising.logits(opacities[:, 0] / 255),
            dc=_CODING.to_dc(colours),
            sh_rest=rest.reshape(count, rest.shape[1] // 3, 3).astype(np.float32) / 128 - 1,
        )
        return Avatar(self._axes.to_ply(gaussians), colours, _CODING)

    def _set_shape(self, reshaping: Reshaping) -> None:
        new = self._axes.from_ply(reshaping.after)
        header = self._header
        self._set_rows(POSITION_BLOCK, _position_bytes(new.means, header.fraction_bits), reshaping.changed("means"))
        self._set_rows(SCALE_BLOCK, _scale_bytes(new.scales), reshaping.changed("scales"))
        self._set_rows(ROTATION_BLOCK, _rotation_bytes(new.quats, header.version), reshaping.changed("quats"))

    def _set_rows(self, block: int, values: Array, changed: Array) -> None:  # (N, width) bytes, (N,) bool
        old = np.frombuffer(self._container.blocks[block], np.uint8).reshape(self._header.rows, -1)
        self._container.set_block(block, np.where(changed[:, None], values, old).tobytes())

    def recoloured(self, colours: Array) -> list[bytes]:
        check_colours(self._path, colours, self._header.rows)
        return [self._container.with_colours(quantising.to_bytes(colours).tobytes(), self.mark)]


def _read_positions(positions: Array, fraction_bits: int) -> Array:  # (N, 9) bytes -> (N, 3)
    # Three bytes at the top of an int32 keep their sign.
    words = np.pad(positions.reshape(-1, 3), ((0, 0), (1, 0))).view("<i4")
    fixed = words.reshape(-1, 3) >> 8
    return (fixed / 2**fraction_bits).astype(np.float32)


def _read_rotations(rotations: Array) -> Array:  # (N, 3) or (N, 4) bytes -> (N, 4) xyzw
    if rotations.shape[1] == 3:
        xyz = rotations / 127.5 - 1
        return np.column_stack([xyz, np.sqrt(np.maximum(1 - (xyz**2).sum(axis=1), 0))])
    words = rotations.view("<u4")  # (N, 1): which component is largest, then a sign and nine bits for each other
    fields = words >> _QUAT_SHIFTS
    signs = np.where(fields & 512, -1, 1)
    return quantising.restore_largest(words[:, 0] >> 30, signs * (fields & 511) / 511)


def _position_bytes(means: Array, fraction_bits: int) -> Array:  # (N, 3) -> (N, 9)
    fixed = np.rint(means * 2.0**fraction_bits).clip(-(2**23), 2**23 - 1).astype("<i4", order="C")
    return fixed.reshape(-1, 1).view(np.uint8)[:, :3].reshape(-1, 9)


def _scale_bytes(scales: Array) -> Array:  # (N, 3) twice
    return quantising.to_bytes((quantising.log_scales(scales) + 10) * 16 / 255)


def _rotation_bytes(quats: Array, version: int) -> Array:  # (N, 4) wxyz -> (N, 3) or (N, 4)
    if version == 2:
        with_positive_w = np.where(quats[:, :1] < 0, -quats, quats)
        return quantising.to_bytes((with_positive_w[:, 1:] + 1) / 2)
    largest, others = quantising.drop_largest(np.roll(quats, -1, axis=1))
    sign_bits = (others < 0).astype(np.uint32) << 9
    fields = sign_bits | quantising.to_steps(np.abs(others), 511)
    words = (largest << 30) | (fields << _QUAT_SHIFTS).sum(axis=1)
    return words.astype("<u4")[:, None].view(np.uint8)


def encode_spz(gaussians: Gaussians) -> bytes:
    """Version 3, which more viewers read than version 4, with positions as fine as 24 bits allow."""
    gaussians = SpzAxes().from_ply(gaussians)
    reach = float(np.abs(gaussians.means).max())
    fraction_bits = min(22 - int(np.floor(np.log2(max(reach, 1) * 1.001))), 20)
    if fraction_bits < 0:
        raise InputError(
            Code.DOES_NOT_FIT_FORMAT,
            f"SPZ cannot hold positions as far out as {reach:.3g}.",
            "Scale the avatar down, or use a PLY.",
        )
    log_scales = quantising.log_scales(gaussians.scales)
    if not -10 < np.median(log_scales.max(axis=1)) < 5.9:
        raise InputError(
            Code.DOES_NOT_FIT_FORMAT,
            "SPZ holds sizes from 0.00005 to 380, which these Gaussians do not have.",
            "Scale it to metres.",
        )
    blocks = [
        _position_bytes(gaussians.means, fraction_bits),
        quantising.to_bytes(gaussians.opacities),
        quantising.to_bytes(_DC_TO_STORED * gaussians.dc + 0.5),
        _scale_bytes(gaussians.scales),
        _rotation_bytes(gaussians.quats, 3),
        quantising.to_bytes((gaussians.sh_rest + 1) * 128 / 255),
    ]
    header = Header(MAGIC, 3, len(gaussians), gaussians.sh_degree, fraction_bits, flags=0, streams=0)
    return gzipped(header, [block.tobytes() for block in blocks])


FORMAT = Format(name="an .spz", suffix=SpzFile.suffix, open=SpzFile, encode=encode_spz, max_sh_degree=MOST_SH_DEGREE)
