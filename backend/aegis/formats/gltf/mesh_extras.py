"""Textures and vertex colours in a rig's binary glTF. They often come straight from the owner's photo."""

import json
import struct
from collections.abc import Iterator
from typing import Any

_HEADER = struct.Struct("<4sIII4s")  # magic, version, length, and the JSON chunk's length and type
CHUNK_HEADER = 8
_PICTURE_KEYS = ("images", "textures", "samplers")


def holds_colours(glb: bytes) -> bool:
    document = split_glb(glb)[0]
    return bool(document.get("images")) or any(map(_colour_names, attribute_tables(document)))


def without_colours(glb: bytes) -> bytes:
    """Removes them from the document, and zeroes their bytes. Everything else keeps its place."""
    document, rest = split_glb(glb)
    data = memoryview(rest)[CHUNK_HEADER:]

    def erase(view_number: int, offset: int = 0, count: int = 1, size: int | None = None) -> None:
        view = document["bufferViews"][view_number]
        size = view["byteLength"] if size is None else size
        first, stride = view.get("byteOffset", 0) + offset, view.get("byteStride", size)
        for start in range(first, min(first + count * stride, len(data)), stride or 1):
            data[start : start + size] = bytes(len(data[start : start + size]))

    for image in document.get("images", ()):
        if "bufferView" in image:
            erase(image["bufferView"])
    for table in attribute_tables(document):
        for name in _colour_names(table):
            accessor = document["accessors"][table.pop(name)]
            width = int(accessor["type"][3]) if accessor["type"].startswith("VEC") else 1
            size = width * {5125: 4, 5126: 4, 5122: 2, 5123: 2}.get(accessor["componentType"], 1)
            if "bufferView" in accessor:
                erase(accessor["bufferView"], accessor.get("byteOffset", 0), accessor["count"], size)
            if "sparse" in accessor:
                erase(accessor.pop("sparse")["values"]["bufferView"])
    kept = {key: value for key, value in document.items() if key not in _PICTURE_KEYS}
    if "materials" in kept:
        kept["materials"] = [{} for _ in kept["materials"]]
    return join_glb(kept, rest)


def join_glb(document: dict[str, Any], rest: bytearray) -> bytes:
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    return _HEADER.pack(b"glTF", 2, _HEADER.size + len(text) + len(rest), len(text), b"JSON") + text + rest


def split_glb(glb: bytes) -> tuple[dict[str, Any], bytearray]:
    """The document, and the chunks after it."""
    end = _HEADER.size + _HEADER.unpack_from(glb)[3]
    return json.loads(glb[_HEADER.size : end]), bytearray(glb[end:])


def attribute_tables(document: dict[str, Any]) -> Iterator[dict[str, int]]:
    for primitive in (each for mesh in document.get("meshes", ()) for each in mesh["primitives"]):
        yield from (primitive["attributes"], *primitive.get("targets", ()))


def _colour_names(table: dict[str, int]) -> list[str]:
    """Custom attributes count too, since Blender exports further colours as such."""
    return [name for name in table if name.startswith(("COLOR_", "_"))]
