"""Stores large data in blobs, which are hidden text datablocks.

Copies and evaluations of a mesh share its blobs, so a blob is replaced and never changed. No exporter writes them.
"""

import io

import bpy
import numpy as np

from ...client.job import Array

CONTENTS = "aegis_source"  # the ID property that has the bytes

_NOTE = "AEGIS keeps an avatar's data here, to mask and export it. Do not delete this text.\n"


def of_bytes(name: str, contents: bytes) -> bpy.types.Text:
    blob = bpy.data.texts.new(f".{name}")
    blob.use_fake_user = False
    blob.write(_NOTE)
    blob[CONTENTS] = contents
    return blob


def of_arrays(name: str, arrays: dict[str, Array]) -> bpy.types.Text:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return of_bytes(name, buffer.getvalue())


def read_bytes(blob: bpy.types.Text) -> Array:  # (bytes,) uint8
    return np.frombuffer(blob[CONTENTS], np.uint8)


def read_arrays(blob: bpy.types.Text) -> dict[str, Array]:
    with np.load(io.BytesIO(blob[CONTENTS]), allow_pickle=False) as arrays:
        return dict(arrays)


def remove_unused() -> None:
    """Removes the blobs that nothing refers to, since Blender would still save them."""
    blobs = [text for text in bpy.data.texts if CONTENTS in text and not text.library]
    users = bpy.data.user_map(subset=blobs)
    bpy.data.batch_remove([blob for blob, used_by in users.items() if not used_by])
