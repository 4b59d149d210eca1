"""Every text that a .blend stores: as properties that can be changed, and as the bytes that are saved."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import bpy

from ..data.copies import save_copy_as
from ..data.renaming import overwrite

# Blender's interface, and what it keeps in other files.
_SKIPPED_KINDS = ("window_managers", "screens", "workspaces", "libraries", "brushes", "palettes", "all_ids")
# These hold numbers, Blender's own names, or another way to what is reached anyway.
_SKIPPED_PROPERTIES = {
    *("rna_type", "vertices", "edges", "loops", "polygons", "loop_triangles", "data", "points", "keyframe_points"),
    *("inputs", "outputs", "links", "internal_links", "depsgraph", "tool_settings", "preview", "original"),
}
_LONGEST_COLLECTION = 5000  # a longer one is geometry
_OUTPUT_PATHS = (
    ("RenderSettings", "filepath"),
    ("CompositorNodeOutputFile", "base_path"),
    ("CompositorNodeOutputFile", "directory"),
)
_OWN_PREFIX = "aegis"
_STRUCT_NAMES = b"SDNANAME"  # Blender's own words follow, at the end of the file
_PRINTABLE = re.compile(rb"(?:[ -~]|[\xc2-\xef][\x80-\xbf]{1,2}){6,}")

Replaced = Callable[[str, bool], str]  # takes a text, and whether that is the name of something


def replace_everywhere(replaced: Replaced) -> None:
    """In names, labels, notes, custom properties and output paths. The paths of inputs must stay as they are."""
    seen: set[tuple[int, str]] = set()
    for block in _local_blocks():
        for owner in _structs(block, seen):
            for prop in owner.bl_rna.properties:
                if prop.type == "STRING" and not prop.is_readonly and prop.subtype != "BYTE_STRING":
                    _replace_in(owner, prop, replaced)
            _replace_in_custom_properties(owner, replaced)


def saved_texts() -> set[str]:
    """The runs of letters and signs in the file as it would be saved now."""
    with tempfile.TemporaryDirectory(prefix="aegis-") as folder:
        path = Path(folder, "copy.blend")
        save_copy_as(path, remaps_paths=False)
        contents = path.read_bytes()
    return {run.decode(errors="replace") for run in _PRINTABLE.findall(contents, 0, contents.rfind(_STRUCT_NAMES))}


def _local_blocks() -> list[bpy.types.ID]:
    kinds = [prop.identifier for prop in bpy.data.bl_rna.properties if prop.type == "COLLECTION"]
    blocks = [block for kind in kinds if kind not in _SKIPPED_KINDS for block in getattr(bpy.data, kind)]
    return [block for block in blocks if not block.library and not block.name.startswith("AEGIS")]


def _structs(start: bpy.types.ID, seen: set[tuple[int, str]]) -> Iterator[bpy.types.bpy_struct]:
    """The datablock and all that belongs to it."""
    stack = [start]
    while stack:
        owner = stack.pop()
        key = owner.as_pointer(), owner.bl_rna.identifier
        if key in seen:
            continue
        seen.add(key)
        yield owner
        for prop in owner.bl_rna.properties:
            if prop.type not in ("POINTER", "COLLECTION") or prop.identifier in _SKIPPED_PROPERTIES:
                continue
            value = getattr(owner, prop.identifier, None)
            if value is not None and (prop.type == "POINTER" or len(value) <= _LONGEST_COLLECTION):
                stack += filter(_is_part, [value] if prop.type == "POINTER" else value)


def _is_part(value: object) -> bool:
    return isinstance(value, bpy.types.bpy_struct) and getattr(value, "is_embedded_data", True)


def _replace_in(owner: bpy.types.bpy_struct, prop: bpy.types.Property, replaced: Replaced) -> None:
    name = prop.identifier
    text = getattr(owner, name)
    if name.startswith((_OWN_PREFIX, "bl_")) or text.lower().startswith(_OWN_PREFIX):
        return
    if name == "filepath" and hasattr(owner, "filepath_raw"):  # setting it would reload the image
        return
    is_path = prop.subtype in ("FILE_PATH", "DIR_PATH", "FILE_NAME")
    is_output = (owner.bl_rna.identifier, name) in _OUTPUT_PATHS
    new = replaced(text, is_output or name in ("name", "name_display")) if is_output or not is_path else text
    # Blender refuses some, as in an override, and the look at the saved file then finds them.
    with suppress(AttributeError, RuntimeError, TypeError):
        if is_path and text and (is_output or isinstance(owner, bpy.types.ID)):
            overwrite(owner, name, new, prop.length_max - 1)  # an earlier, longer path may lie behind it
        elif new != text:
            overwrite(owner, name, new)


def _replace_in_custom_properties(owner: bpy.types.bpy_struct, replaced: Replaced) -> None:
    try:
        keys = [key for key in owner.keys() if not key.startswith(_OWN_PREFIX)]  # noqa: SIM118 (it is no dictionary)
    except TypeError:  # it can have none
        return
    for key in keys:
        value = owner[key]
        if isinstance(value, str) and replaced(value, False) != value:
            owner[key] = value = replaced(value, False)
        elif hasattr(value, "keys") and not isinstance(value, bpy.types.ID):
            _replace_in_custom_properties(value, replaced)
        if replaced(key, False) != key:
            owner[replaced(key, False)] = value
            del owner[key]
