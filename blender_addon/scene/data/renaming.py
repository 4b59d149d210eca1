"""Renames Blender data so that nothing of the old name is saved."""

import bpy


def name_of(named: bpy.types.bpy_struct) -> str:
    return getattr(named, _key(named))


def rename(named: bpy.types.bpy_struct, name: str) -> None:
    """Blender saves a name's whole buffer, in which the end of a longer name would stay. So that is filled first."""
    setattr(named, _key(named), "_" * len(name_of(named).encode()))
    setattr(named, _key(named), name)


def _key(named: bpy.types.bpy_struct) -> str:
    return "name_display" if hasattr(named, "name_display") else "name"  # an action's slot has only the first
