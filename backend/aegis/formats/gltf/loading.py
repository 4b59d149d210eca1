"""Loads a .glb or .gltf into an Asset, with the buffers that lie in it or beside it."""

import base64
import json
from itertools import accumulate
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.files.access import read_whole
from aegis.files.limits import check_unpacked
from aegis.formats.gltf.accessors import AccessorReader, Layout, sparse_parts
from aegis.formats.gltf.asset import Asset
from aegis.formats.gltf.container import Json, check_glb, split_binary_chunk, split_glb, starts_with_binary_chunk


def read_document(path: Path, contents: bytes) -> tuple[Json, bytearray]:
    """The document, and a .glb's chunks after it."""
    if path.suffix.lower() != ".glb":
        return json.loads(contents), bytearray()
    check_glb(contents)
    return split_glb(contents)


def read_asset(path: Path, document: Json, chunks: bytearray) -> Asset:
    accessors = document["accessors"]
    sparse = [part for accessor in accessors if "sparse" in accessor for part in sparse_parts(accessor)]
    other_view_sizes = _other_view_sizes(document, [*accessors, *sparse])
    accessor_sizes = [layout.rows * layout.row_bytes for layout in map(Layout.of, accessors)]
    check_unpacked(path, sum(abs(size) for size in [*accessor_sizes, *other_view_sizes.values()]))

    reader, side_files = _join_buffers(path, document, chunks)
    arrays = [reader.stored(accessor) for accessor in accessors]
    other_views = {number: reader.view_bytes(number).tobytes() for number in other_view_sizes}

    # What is left after erasing all that was read is surplus. So are the values beneath a sparse accessor's.
    dense = [accessor for accessor in accessors if "bufferView" in accessor and "sparse" not in accessor]
    for accessor in (*dense, *sparse):
        reader.view(accessor)[:] = 0
    for number in other_views:
        reader.view_bytes(number)[:] = 0
    surplus = int(np.count_nonzero(np.frombuffer(reader.buffer, np.uint8)))
    return Asset(document, arrays, other_views, surplus, side_files)


def _other_view_sizes(document: Json, accessors: list[Json]) -> dict[int, int]:
    """The size of each buffer view that an image uses, or that no accessor does."""
    accessor_views = {accessor.get("bufferView") for accessor in accessors}
    accessor_views -= {image.get("bufferView") for image in document.get("images", ())}
    views = document.get("bufferViews", [])
    return {number: view["byteLength"] for number, view in enumerate(views) if number not in accessor_views}


def _join_buffers(path: Path, document: Json, chunks: bytearray) -> tuple[AccessorReader, tuple[Path, ...]]:
    """A reader of all the buffers and any further chunks, and the files that were read for it.

    The URIs are taken out of the document.
    """
    uris = [buffer.pop("uri", None) for buffer in document.get("buffers", ())]
    files = {number: _side_file(path, uri) for number, uri in enumerate(uris) if uri and not uri.startswith("data:")}
    check_unpacked(path, sum(file.stat().st_size for file in files.values()))
    buffers: list[bytes | memoryview] = []
    further_chunks = memoryview(chunks)
    for number, uri in enumerate(uris):
        if number in files:
            buffers.append(read_whole(files[number]))
        elif uri:
            buffers.append(base64.b64decode(uri.partition(";base64,")[2]))
        elif number == 0 and starts_with_binary_chunk(chunks):
            data, further_chunks = split_binary_chunk(chunks)
            buffers.append(data)
        else:
            raise ValueError(f"buffer {number} has no data")

    buffer_starts = list(accumulate(map(len, buffers), initial=0))
    views = []
    for view in document.get("bufferViews", ()):
        number = view["buffer"]
        start = view.get("byteOffset", 0)
        if number < 0 or not 0 <= start < start + view["byteLength"] <= len(buffers[number]):
            raise ValueError(f"{files[number].name if number in files else 'its buffer'} is cut short")
        views.append(view | {"byteOffset": buffer_starts[number] + start})
    reader = AccessorReader(document | {"bufferViews": views}, bytearray().join([*buffers, further_chunks]))
    return reader, tuple(dict.fromkeys(files.values()))


def _side_file(path: Path, uri: str) -> Path:
    """The file that a buffer's URI names. It must lie in the glTF's own folder."""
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
