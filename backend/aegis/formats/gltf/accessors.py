"""Reads glTF accessors, for Gaussians and rigs alike.

Documents stay plain JSON: pygltflib takes 15 s to turn the 18,000 entries of a LAM animation into objects, of which 5%
are read.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from aegis.core.types import Array
from aegis.files.limits import check_unpacked
from aegis.formats.gltf.container import Json, check_glb, split_binary_chunk, split_glb
from aegis.formats.values.numbers import LARGEST

FLOAT = 5126
COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", FLOAT: "<f4"}
TYPE_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


class Layout(NamedTuple):
    """The shape and the type of an accessor's values."""

    rows: int
    width: int
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, accessor: Json) -> "Layout":
        dtype = np.dtype(COMPONENT_DTYPES[accessor["componentType"]])
        return cls(accessor["count"], TYPE_WIDTHS[accessor["type"]], dtype)

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize


@dataclass(frozen=True)
class AccessorReader:
    """Reads a document's accessors from one buffer. It never follows a URI."""

    document: Json
    buffer: bytearray | memoryview

    @classmethod
    def from_glb(cls, glb: bytes) -> "AccessorReader":
        check_glb(glb)
        return cls.from_chunks(*split_glb(glb))

    @classmethod
    def from_chunks(cls, document: Json, chunks: bytearray) -> "AccessorReader":
        """Writing to this reader's views changes `chunks`."""
        buffer, _ = split_binary_chunk(chunks)
        return cls(document, buffer)

    def finite_values(self, index: int) -> Array:  # (count, width)
        """A rig's accessor, dequantised. One that is too large, or holds unusable numbers, is refused."""
        accessor = self.document["accessors"][index]
        layout = Layout.of(accessor)
        check_unpacked(f"Accessor {index} of the rig", 8 * layout.rows * layout.width)
        stored = self.stored(accessor)
        if not (np.abs(stored) < LARGEST).all():
            raise ValueError(f"accessor {index} holds values that are not finite, or are too large")
        return dequantised(accessor, stored)

    def stored(self, accessor: Json) -> Array:  # (count, width)
        """A copy of the values in the accessor's component type, with any sparse ones filled in."""
        layout = Layout.of(accessor)
        stored = np.zeros((layout.rows, layout.width), layout.dtype)
        if "bufferView" in accessor:
            stored[:] = self.view(accessor)
        if accessor.get("sparse"):
            indices, values = sparse_parts(accessor)
            stored[self.view(indices)[:, 0]] = self.view(values)
        return stored

    def view(self, accessor: Json) -> Array:  # (count, width)
        """The values in the buffer's own memory, without any sparse ones."""
        layout = Layout.of(accessor)
        buffer_view = self.document["bufferViews"][accessor["bufferView"]]
        start = accessor.get("byteOffset", 0)
        stride = buffer_view.get("byteStride", layout.row_bytes)
        end = start + stride * (layout.rows - 1) + layout.row_bytes
        if start < 0 or stride < layout.row_bytes or end > buffer_view["byteLength"]:
            raise ValueError("an accessor does not fit its buffer view")
        offset = buffer_view.get("byteOffset", 0) + start
        strides = (stride, layout.dtype.itemsize)
        return np.ndarray((layout.rows, layout.width), layout.dtype, self.buffer, offset, strides)

    def view_bytes(self, index: int) -> Array:  # (byteLength,) uint8
        """A whole buffer view, such as an image's, in the buffer's own memory."""
        buffer_view = self.document["bufferViews"][index]
        return np.ndarray((buffer_view["byteLength"],), np.uint8, self.buffer, buffer_view.get("byteOffset", 0))


def sparse_parts(accessor: Json) -> tuple[Json, Json]:
    """A sparse accessor's indices and its values, each described as an accessor."""
    sparse = accessor["sparse"]
    values = {"count": sparse["count"], "type": accessor["type"], "componentType": accessor["componentType"]}
    indices = values | {"type": "SCALAR"}
    return indices | sparse["indices"], values | sparse["values"]


def dequantised(accessor: Json, stored: Array) -> Array:  # (count, width) twice
    """Turns normalised integers into fractions. Other values stay as they are."""
    if not accessor.get("normalized"):
        return stored
    return np.maximum(stored / np.iinfo(stored.dtype).max, -1)


def attribute_tables(document: Json) -> Iterator[dict[str, int]]:
    """The accessors' indices by attribute name, for each primitive and each of its morph targets."""
    for mesh in document.get("meshes", ()):
        for primitive in mesh["primitives"]:
            yield primitive["attributes"]
            yield from primitive.get("targets", ())
