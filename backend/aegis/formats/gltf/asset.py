"""A .glb or .gltf in memory. Writing packs one new buffer, so bytes that nothing refers to are left behind."""

import base64
import json
import struct
from dataclasses import dataclass, field
from itertools import accumulate, count
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pygltflib

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import read_whole
from aegis.files.limits import check_unpacked
from aegis.formats.gltf.accessors import COMPONENTS, WIDTHS, Glb, decoded, layout
from aegis.formats.gltf.mesh_extras import CHUNK_HEADER, attribute_tables, join_glb, split_glb

Json = dict[str, Any]

_BINARY_CHUNK = b"BIN\0"
_COMPONENT_TYPES = {np.dtype(name): number for number, name in COMPONENTS.items()}
_TYPES = {width: name for name, width in WIDTHS.items()}


@dataclass
class Asset:
    document: Json
    arrays: list[Array] = field(default_factory=list)  # (count, width) of each accessor, as stored
    other_views: dict[int, bytes] = field(default_factory=dict)  # those of no accessor, such as an image's
    surplus: int = 0  # bytes, other than zeros, that were read and will not be written
    side_files: tuple[Path, ...] = ()

    def values(self, index: int) -> Array:  # (count, width)
        return decoded(self.document["accessors"][index], self.arrays[index])

    def add(self, stored: Array, entry: Json) -> int:  # (count, width)
        """Appends an accessor, and returns its index."""
        self.document.setdefault("accessors", []).append(_describing(stored, entry))
        self.arrays.append(stored)
        return len(self.arrays) - 1

    def set_attribute(self, attributes: dict[str, int], name: str, stored: Array) -> None:  # (count, width)
        """Sets an attribute's values, but not those of another that shares its accessor."""
        index, accessors = attributes.get(name), self.document["accessors"]
        if index is None:
            attributes[name] = self.add(stored, {})
        elif sum(list(table.values()).count(index) for table in attribute_tables(self.document)) > 1:
            attributes[name] = self.add(stored, accessors[index])
        else:
            accessors[index], self.arrays[index] = _describing(stored, accessors[index]), stored

    def encode(self, suffix: str) -> bytes:
        """Accessors and other views keep their indices, since extensions may refer to them."""
        attributes = {index for table in attribute_tables(self.document) for index in table.values()}
        indices = {each.get("indices") for mesh in self.document["meshes"] for each in mesh["primitives"]}
        views: dict[int, tuple[Json, bytes]] = {number: ({}, each) for number, each in self.other_views.items()}
        free, accessors = (number for number in count() if number not in self.other_views), []
        for index, (entry, stored, number) in enumerate(zip(self.document["accessors"], self.arrays, free)):
            rows = np.ascontiguousarray(stored).view(np.uint8)
            view = {"target": pygltflib.ELEMENT_ARRAY_BUFFER} if index in indices else {}
            if index in attributes:  # each of whose rows must start at a multiple of 4
                rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4)))
                view = {"target": pygltflib.ARRAY_BUFFER, "byteStride": rows.shape[1]}
            views[number] = view, rows.tobytes()
            accessors.append(_without(entry, "byteOffset", "sparse") | {"bufferView": number})
        buffer, entries = bytearray(), []
        for view, contents in (views.get(number, ({}, bytes(4))) for number in range(max(views) + 1)):
            entries.append(view | {"buffer": 0, "byteOffset": len(buffer), "byteLength": len(contents)})
            buffer += contents + bytes(-len(contents) % 4)
        described: Json = {"byteLength": len(buffer)}
        document = self.document | {"accessors": accessors, "bufferViews": entries, "buffers": [described]}
        if suffix == ".glb":
            return join_glb(document, bytearray(struct.pack("<I", len(buffer)) + _BINARY_CHUNK) + buffer)
        described["uri"] = pygltflib.DATA_URI_HEADER + base64.b64encode(buffer).decode()
        return json.dumps(document).encode()


def _without(entry: Json, *keys: str) -> Json:
    return {key: value for key, value in entry.items() if key not in keys}


def _describing(stored: Array, entry: Json) -> Json:
    """An accessor like `entry` for new values. The old bounds would tell of the old ones."""
    new = _without(entry, "min", "max", "normalized") if stored.dtype.kind == "f" else _without(entry, "min", "max")
    if "min" in entry or "max" in entry:
        new |= {"min": stored.min(axis=0).tolist(), "max": stored.max(axis=0).tolist()}
    return new | {"componentType": _COMPONENT_TYPES[stored.dtype], "count": len(stored), "type": _TYPES[len(stored.T)]}


def read_document(path: Path, contents: bytes) -> tuple[Json, bytearray]:
    """The document, and a .glb's chunks after it."""
    if path.suffix.lower() != ".glb":
        return json.loads(contents), bytearray()
    if not contents.startswith(b"glTF\2\0\0\0"):
        raise ValueError("it has no header of binary glTF 2")
    if int.from_bytes(contents[8:12], "little") > len(contents):
        raise ValueError("it is cut short")
    return split_glb(contents)


def read_asset(path: Path, document: Json, chunks: bytearray) -> Asset:
    accessors, views = document["accessors"], document.get("bufferViews", [])
    sparse_parts = [part for each in accessors if "sparse" in each for part in _sparse_parts(each)]
    used = {each.get("bufferView") for each in (*accessors, *sparse_parts)}
    used -= {image.get("bufferView") for image in document.get("images", ())}
    others = {number: view["byteLength"] for number, view in enumerate(views) if number not in used}
    sizes = [rows * width * dtype.itemsize for rows, width, dtype in map(layout, accessors)]
    check_unpacked(path, sum(map(abs, [*sizes, *others.values()])))

    glb, side_files = _with_one_buffer(path, document, chunks)
    for entry in (*accessors, *sparse_parts):
        if "bufferView" in entry:
            _check_within(views[entry["bufferView"]], entry)
    arrays = [glb.stored(entry) for entry in accessors]
    loose = {number: glb.view({"bufferView": number}, 1, size, np.dtype("u1")) for number, size in others.items()}
    other_views = {number: each.tobytes() for number, each in loose.items()}

    # What is left after erasing all that was read is surplus. So are the values beneath a sparse accessor's.
    read = [glb.view(each, *layout(each)) for each in accessors if "bufferView" in each and "sparse" not in each]
    read += [glb.view(each, *layout(each)) for each in sparse_parts]
    for part in (*read, *loose.values()):
        part[:] = 0
    return Asset(document, arrays, other_views, len(glb.binary_blob()) - glb.binary_blob().count(0), side_files)


def _sparse_parts(accessor: Json) -> list[Json]:
    """Its indices and its values, each described as an accessor."""
    sparse = accessor["sparse"]
    common = {"count": sparse["count"], "type": accessor["type"], "componentType": accessor["componentType"]}
    return [common | {"type": pygltflib.SCALAR} | sparse["indices"], common | sparse["values"]]


def _check_within(view: Json, accessor: Json) -> None:
    rows, width, dtype = layout(accessor)
    size, start = width * dtype.itemsize, accessor.get("byteOffset", 0)
    stride = view.get("byteStride", size)
    if start < 0 or stride < size or start + stride * (rows - 1) + size > view["byteLength"]:
        raise ValueError("an accessor does not fit its buffer view")


def _with_one_buffer(path: Path, document: Json, chunks: bytearray) -> tuple[Glb, tuple[Path, ...]]:
    """Joins the buffers and any further chunks, and takes the URIs out of the document."""
    uris = [buffer.pop("uri", None) for buffer in document.get("buffers", ())]
    files = {number: _side_file(path, uri) for number, uri in enumerate(uris) if uri and not uri.startswith("data:")}
    check_unpacked(path, sum(file.stat().st_size for file in files.values()))
    buffers: list[bytes | bytearray] = []
    for number, uri in enumerate(uris):
        if uri:
            data = read_whole(files[number]) if number in files else base64.b64decode(uri.partition(";base64,")[2])
            buffers.append(data)
        elif number == 0 and chunks[4:CHUNK_HEADER] == _BINARY_CHUNK:
            end = CHUNK_HEADER + int.from_bytes(chunks[:4], "little")
            buffers.append(chunks[CHUNK_HEADER:end])
            chunks = chunks[end:]
        else:
            raise ValueError(f"buffer {number} has no data")
    starts, views = list(accumulate(map(len, buffers), initial=0)), []
    for view in document.get("bufferViews", ()):
        number, start = view["buffer"], view.get("byteOffset", 0)
        if number < 0 or not 0 <= start < start + view["byteLength"] <= len(buffers[number]):
            raise ValueError(f"{files[number].name if number in files else 'its buffer'} is cut short")
        views.append(view | {"byteOffset": starts[number] + start})
    glb = Glb()
    glb.document = {"bufferViews": views}
    glb.set_binary_blob(bytearray().join([*buffers, chunks]))
    return glb, tuple(dict.fromkeys(files.values()))


def _side_file(path: Path, uri: str) -> Path:
    name = PureWindowsPath(unquote(uri))  # which takes either kind of slash
    file = path.parent.joinpath(*name.parts)
    if name.anchor or ":" in uri or ".." in name.parts or not file.resolve().is_relative_to(path.parent.resolve()):
        raise InputError(
            Code.UNSUPPORTED, f"{path} keeps its data in {uri}, outside its own folder.", "Export it as one .glb."
        )
    if not file.is_file():
        raise InputError(
            Code.MISSING_PART, f"{path} keeps its data in {file}, which is missing.", "Copy the two files together."
        )
    return file
