"""The state of the files that a .blend refers to, such as textures, caches and libraries."""

import glob
import re
from contextlib import suppress
from pathlib import Path

import bpy

Stamps = dict[Path, tuple[int, int]]  # each file's size and time

_NUMBER = re.compile(r"\d+|<UDIM>|<UVTILE>|#+")


def stamps() -> Stamps:
    """A path with a number stands for a whole sequence or set of tiles, and a folder for all that it holds."""
    found: Stamps = {}
    for name in set(bpy.utils.blend_paths(absolute=True)):
        path = Path(name)
        pattern = "*".join(map(glob.escape, _NUMBER.split(path.name)))
        with suppress(OSError, ValueError):
            for file in path.rglob("*") if path.is_dir() else path.parent.glob(pattern):
                status = file.stat()
                found[file] = status.st_size, status.st_mtime_ns
    return found
