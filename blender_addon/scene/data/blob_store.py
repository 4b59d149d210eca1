"""Hidden text datablocks that carry large data.

Copies and evaluations of a mesh share them, and no exporter writes them. So they are replaced, never changed.
"""

import io

import bpy
import numpy as np

from ...client.job import Array

CONTENTS = "aegis_source"  # the ID property that has the bytes

_NOTE = "AEGIS keeps an avatar's data here, to mask and export it. Do not delete this text.\n"


def of_bytes(name: str, contents: bytes) -> bpy.types.Text:
    holder = bpy.data.texts.new(f".{name}")
    holder.use_fake_user = False
    holder.write(_NOTE)
    holder[CONTENTS] = contents
    return holder


def of_arrays(name: str, arrays: dict[str, Array]) -> bpy.types.Text:
    np.savez(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    return of_bytes(name, buffer.getvalue())


def read_bytes(holder: bpy.types.Text) -> Array:  # (bytes,) uint8
    return np.frombuffer(holder[CONTENTS], np.uint8)


def read_arrays(holder: bpy.types.Text) -> dict[str, Array]:
    with np.load(io.BytesIO(holder[CONTENTS]), allow_pickle=False) as arrays:
        return dict(arrays)


def remove_unused() -> None:
    """Blender would still save them."""
    users = bpy.data.user_map(subset=[text for text in bpy.data.texts if CONTENTS in text and not text.library])
    bpy.data.batch_remove([text for text, used_by in users.items() if not used_by])
