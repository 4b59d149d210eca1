"""Saves a copy of the open file."""

from pathlib import Path

import bpy


def save_copy_as(path: Path, remaps_paths: bool) -> None:
    """Uncompressed, and without changing which file is open. Raises RuntimeError if it cannot."""
    paths = bpy.context.preferences.filepaths
    preview = paths.file_preview_type
    paths.file_preview_type = "NONE"  # a preview would draw the scene once more
    try:
        bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True, compress=False, relative_remap=remaps_paths)
    finally:
        paths.file_preview_type = preview
