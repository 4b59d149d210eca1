"""Named arrays in an .npz or in JSON."""

import io
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.limits import check_frames, check_unpacked


class Npz:
    """Only the arrays that are asked for are unpacked: unused ones can take gigabytes."""

    def __init__(self, path: Path, contents: bytes) -> None:
        self.path = path
        self._archive = zipfile.ZipFile(io.BytesIO(contents))
        self.members = self._archive.infolist()
        self.comment = self._archive.comment
        self.names = [member.filename.removesuffix(".npy") for member in self.members]

    def __contains__(self, key: str) -> bool:
        return f"{key}.npy" in self._archive.namelist()

    def finite(self, key: str) -> Array:
        """An array in float64. One that is too large, or holds anything but finite numbers, is refused."""
        if key not in self:
            raise ValueError(f"it has no {key}")
        with self._archive.open(f"{key}.npy") as stream:
            version = npy.read_magic(stream)
            read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
            shape, _, dtype = read_header(stream)
            if dtype.hasobject:
                cause = f"{self.path} stores {key} as Python objects, which can hold code and are never loaded."
                raise InputError(Code.INVALID_MOTION, cause, "Save it as one array of numbers.")
            check_frames(self.path, max(shape[:1], default=0))
            check_unpacked(self.path, math.prod(shape) * max(dtype.itemsize, 8))
            stream.seek(0)
            values = npy.read_array(stream, allow_pickle=False).astype(np.float64)
        return _checked(self.path, key, values)


class JsonArrays:
    """The same, for a JSON object of nested lists."""

    def __init__(self, path: Path, document: Mapping[str, object]) -> None:
        self.path = path
        self.names = list(document)
        self._document = document

    def __contains__(self, key: str) -> bool:
        return key in self._document

    def finite(self, key: str) -> Array:
        return _checked(self.path, key, np.array(self._document[key], np.float64))


def _checked(path: Path, key: str, values: Array) -> Array:
    if not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0]
        fix = "If the tracker lost the face there, fill those frames or cut them out."
        raise InputError(Code.INVALID_MOTION, f"{path}: row {row} of {key} is not finite.", fix)
    return values
