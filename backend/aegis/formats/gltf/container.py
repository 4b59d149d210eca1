"""Binary glTF's container: a header, a chunk of JSON and a chunk of data. A LAM avatar's rig comes in one too."""

import json
import struct
from typing import Any

Json = dict[str, Any]

_MAGIC = b"glTF"
_VERSION = 2
_HEADER = struct.Struct("<4sIII4s")  # magic, version, length, and the JSON chunk's length and type
_CHUNK_HEADER = struct.Struct("<I4s")  # length and type
_BINARY_CHUNK = b"BIN\0"


def check_glb(glb: bytes) -> None:
    """Refuses a file of another kind or version, or one that is shorter than its header says."""
    if not glb.startswith(_MAGIC + _VERSION.to_bytes(4, "little")):
        raise ValueError("it has no header of binary glTF 2")
    if int.from_bytes(glb[8:12], "little") > len(glb):
        raise ValueError("it is cut short")


def split_glb(glb: bytes) -> tuple[Json, bytearray]:
    """The document, and the chunks after it."""
    _, _, _, json_length, _ = _HEADER.unpack_from(glb)
    end = _HEADER.size + json_length
    return json.loads(glb[_HEADER.size : end]), bytearray(glb[end:])


def join_glb(document: Json, chunks: bytes | bytearray) -> bytes:
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    length = _HEADER.size + len(text) + len(chunks)
    return _HEADER.pack(_MAGIC, _VERSION, length, len(text), b"JSON") + text + chunks


def starts_with_binary_chunk(chunks: bytearray) -> bool:
    return chunks[4 : _CHUNK_HEADER.size] == _BINARY_CHUNK


def split_binary_chunk(chunks: bytearray) -> tuple[memoryview, memoryview]:
    """The binary chunk's data, which is empty if there is none, and what follows it. Both share `chunks`' memory."""
    memory = memoryview(chunks)
    if not starts_with_binary_chunk(chunks):
        return memory[:0], memory
    length, _ = _CHUNK_HEADER.unpack_from(chunks)
    end = _CHUNK_HEADER.size + length
    return memory[_CHUNK_HEADER.size : end], memory[end:]


def binary_chunk(buffer: bytearray) -> bytes:
    return _CHUNK_HEADER.pack(len(buffer), _BINARY_CHUNK) + buffer
