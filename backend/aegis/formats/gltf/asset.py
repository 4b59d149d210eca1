"""A .glb or .gltf in memory. Writing packs one new buffer, so bytes that nothing refers to are left behind."""

import base64
import json
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import pygltflib

from aegis.core.types import Array
from aegis.formats.gltf.accessors import COMPONENT_DTYPES, TYPE_WIDTHS, attribute_tables, dequantised
from aegis.formats.gltf.container import Json, binary_chunk, join_glb

_COMPONENT_TYPES = {np.dtype(dtype): number for number, dtype in COMPONENT_DTYPES.items()}
_TYPES = {width: name for name, width in TYPE_WIDTHS.items()}


@dataclass
class Asset:
    document: Json
    arrays: list[Array] = field(default_factory=list)  # (count, width) of each accessor, as stored
    other_views: dict[int, bytes] = field(default_factory=dict)  # those of no accessor, such as an image's
    surplus: int = 0  # bytes, other than zeros, that were read and will not be written
    side_files: tuple[Path, ...] = ()

    def values(self, index: int) -> Array:  # (count, width)
        return dequantised(self.document["accessors"][index], self.arrays[index])

    def add(self, stored: Array, template: Json) -> int:  # (count, width)
        """Appends an accessor like `template`, and returns its index."""
        self.document.setdefault("accessors", []).append(_accessor_for(stored, template))
        self.arrays.append(stored)
        return len(self.arrays) - 1

    def set_attribute(self, attributes: dict[str, int], name: str, stored: Array) -> None:  # (count, width)
        """Sets an attribute's values, but not those of another that shares its accessor."""
        index = attributes.get(name)
        accessors = self.document["accessors"]
        if index is None:
            attributes[name] = self.add(stored, {})
        elif self._attribute_accessors().count(index) > 1:
            attributes[name] = self.add(stored, accessors[index])
        else:
            accessors[index] = _accessor_for(stored, accessors[index])
            self.arrays[index] = stored

    def _attribute_accessors(self) -> list[int]:
        """The accessor of every attribute. One that is shared is listed for each."""
        return [index for table in attribute_tables(self.document) for index in table.values()]

    def encode(self, suffix: str) -> bytes:
        """The contents of a .glb, or of a .gltf with its buffer inside."""
        accessors, views = self._assign_views()
        buffer = bytearray()
        view_entries = []
        for number in range(max(views) + 1):
            view, contents = views.get(number, ({}, bytes(4)))  # glTF allows no empty view in an unused place
            view_entries.append(view | {"buffer": 0, "byteOffset": len(buffer), "byteLength": len(contents)})
            buffer += contents + bytes(-len(contents) % 4)
        buffer_entry: Json = {"byteLength": len(buffer)}
        document = self.document | {"accessors": accessors, "bufferViews": view_entries, "buffers": [buffer_entry]}
        if suffix == ".glb":
            return join_glb(document, binary_chunk(buffer))
        buffer_entry["uri"] = pygltflib.DATA_URI_HEADER + base64.b64encode(buffer).decode()
        return json.dumps(document).encode()

    def _assign_views(self) -> tuple[list[Json], dict[int, tuple[Json, bytes]]]:
        """Gives each accessor a view of its own. Returns the accessors, and each view's entry and bytes by its index.

        Accessors and other views keep their indices, since extensions may refer to them.
        """
        attribute_accessors = set(self._attribute_accessors())
        primitives = [primitive for mesh in self.document["meshes"] for primitive in mesh["primitives"]]
        index_accessors = {primitive.get("indices") for primitive in primitives}
        views: dict[int, tuple[Json, bytes]] = {number: ({}, data) for number, data in self.other_views.items()}
        free_numbers = (number for number in count() if number not in self.other_views)
        accessors = []
        for index, (accessor, stored) in enumerate(zip(self.document["accessors"], self.arrays)):
            rows = np.ascontiguousarray(stored).view(np.uint8)
            view = {}
            if index in attribute_accessors:  # each of whose rows must start at a multiple of 4
                rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4)))
                view = {"target": pygltflib.ARRAY_BUFFER, "byteStride": rows.shape[1]}
            elif index in index_accessors:
                view = {"target": pygltflib.ELEMENT_ARRAY_BUFFER}
            number = next(free_numbers)
            views[number] = view, rows.tobytes()
            accessors.append(_without(accessor, "byteOffset", "sparse") | {"bufferView": number})
        return accessors, views


def _without(entry: Json, *keys: str) -> Json:
    return {key: value for key, value in entry.items() if key not in keys}


def _accessor_for(stored: Array, template: Json) -> Json:
    """An accessor like `template` for new values. It gets new bounds, since the old ones reveal the old values."""
    accessor = _without(template, "min", "max")
    if stored.dtype.kind == "f":
        accessor.pop("normalized", None)
    if "min" in template or "max" in template:
        accessor |= {"min": stored.min(axis=0).tolist(), "max": stored.max(axis=0).tolist()}
    rows, width = stored.shape
    return accessor | {"componentType": _COMPONENT_TYPES[stored.dtype], "count": rows, "type": _TYPES[width]}
