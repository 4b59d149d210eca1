"""Changes Blender's names and texts so that nothing of the old ones is saved."""

import bpy


def rename(named: bpy.types.bpy_struct, name: str) -> None:
    overwrite(named, "name", name)


def overwrite(owner: bpy.types.bpy_struct, key: str, text: str, length: int = 0) -> None:
    """Blender saves a text's whole buffer, in which the end of a longer text would stay. So that is filled first."""
    setattr(owner, key, "_" * max(length, len(getattr(owner, key).encode())))
    setattr(owner, key, text)
