"""Packs an avatar's files, with their base colours set to 0, into the zip that a .blend keeps for later jobs."""

import io
import zipfile
from pathlib import Path

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import parsing
from aegis.files.limits import MAX_UNPACKED_BYTES
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import formats, open_avatar

# The zip's comment. Without it, Blender shows the avatar as 0.2.0 read it.
_VERSION = b"2"


def pack(file: AvatarFile, count: int) -> Array:  # (bytes,) uint8
    names = [target.name for target in file.targets(Path(f"avatar{file.suffix}"))]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = b"" if file.was_misread else _VERSION
        for name, contents in zip(names, file.recoloured(np.zeros((count, 3), np.float32))):
            archive.writestr(name, contents)
    return np.frombuffer(buffer.getbuffer(), np.uint8)


def unpack(blob: Array, folder: Path) -> AvatarFile:
    folder.mkdir(parents=True, exist_ok=True)
    allowed = {name for known in formats() for name in known.file_names or [f"avatar{known.suffix}"]}
    name = "The avatar's source in this .blend"
    with parsing(name, "what AEGIS stored"), zipfile.ZipFile(io.BytesIO(blob.tobytes())) as archive:
        # A .blend may come from anyone, so no other name in a blob is ever written to disk.
        members = [member for member in archive.infolist() if member.filename in allowed]
        if not members or sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise InputError(Code.DAMAGED, f"{name} is damaged.", "Import the avatar again.")
        paths = [Path(archive.extract(member, folder)) for member in members]
    file = open_avatar(paths[0])
    file.was_misread &= not archive.comment
    return file
