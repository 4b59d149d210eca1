"""The axes that an SPZ is stored in, and the way from them to a PLY's, which are right, down and forward."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from aegis.avatar.gaussians import SH_DEGREES_AND_ORDERS, Gaussians
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array

_RECORD = struct.Struct("<II")  # an extension's type and length
_COORDINATE_SYSTEM = 0xADBE0003  # SPZ_ADOBE_coordinate_system
# By their numbers in that extension: where x, y and z point. 0 leaves SPZ's own right, up and back.
_SYSTEMS = (
    *("RUB", "LDB", "RDB", "LUB", "RUB", "LDF", "RDF", "LUF", "RUF"),
    *("LFD", "RFD", "LFU", "RFU", "LBD", "RBD", "LBU", "RBU"),
)
_QUARTER_TURN = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])  # from right, forward and up

_DEGREES, _ORDERS = SH_DEGREES_AND_ORDERS
# Whether each harmonic changes its sign with x, y and z.
_IS_ODD = np.column_stack([(_ORDERS + (_ORDERS < 0)) % 2, _ORDERS < 0, (_DEGREES + _ORDERS) % 2]).astype(bool)


def records(extensions: bytes) -> Iterator[tuple[int, bytes]]:
    """Each extension's type, and all its bytes."""
    start = 0
    while start + _RECORD.size <= len(extensions):
        kind, length = _RECORD.unpack_from(extensions, start)
        end = start + _RECORD.size + length
        yield kind, extensions[start:end]
        start = end


@dataclass(frozen=True)
class SpzAxes:
    letters: str = _SYSTEMS[0]
    record: bytes = b""  # the extension that names them

    @classmethod
    def of(cls, name: object, extensions: bytes) -> "SpzAxes":
        """The axes that a file's extensions name, or else SPZ's own."""
        for kind, record in records(extensions):
            if kind == _COORDINATE_SYSTEM:
                (number,) = struct.unpack("<I", record[_RECORD.size :])
                if number >= len(_SYSTEMS):
                    raise InputError(
                        Code.UNSUPPORTED, f"{name} is in the unknown coordinate system {number}.", "Export it as a PLY."
                    )
                return cls(_SYSTEMS[number], record)
        return cls()

    def to_ply(self, gaussians: Gaussians) -> Gaussians:
        return self._turned(self._flipped(gaussians), _QUARTER_TURN)

    def from_ply(self, gaussians: Gaussians) -> Gaussians:
        return self._flipped(self._turned(gaussians, _QUARTER_TURN.T))

    @property
    def _is_z_vertical(self) -> bool:
        return self.letters[2] in "UD"

    def _flipped(self, gaussians: Gaussians) -> Gaussians:
        wanted = "RFU" if self._is_z_vertical else "RDF"
        signs = np.array([1 if own == other else -1 for own, other in zip(self.letters, wanted)], np.float32)
        sh_signs = np.where(_IS_ODD, signs, 1).prod(axis=1, dtype=np.float32)  # (24,)
        sh_rest = gaussians.sh_rest * sh_signs[: gaussians.sh_rest.shape[1], None]
        quats = gaussians.quats * np.array([1, *(signs.prod() * signs)], np.float32)
        return replace(gaussians, means=gaussians.means * signs, quats=quats, sh_rest=sh_rest)

    def _turned(self, gaussians: Gaussians, matrix: Array) -> Gaussians:  # (4, 4)
        if not self._is_z_vertical:
            return gaussians
        from aegis.formats.values.placing import placed  # loads SciPy

        return placed(gaussians, matrix)
