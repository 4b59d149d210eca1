"""Finds what would still give the unmasked faces to someone who gets this .blend."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import permutations
from pathlib import Path

import bpy
import numpy as np

from ..data import attributes
from .avatar import DISCARDED, FILE, Avatar, is_avatar

_KINDS = ("meshes", "pointclouds", "hair_curves")
_SAME_MASK = 0.9  # the cosine between two changes of the colours


def local_avatars() -> list[Avatar]:
    """The avatars whose colours this file stores, in any scene."""
    return [Avatar(root) for root in bpy.data.objects if is_avatar(root) and not root.data.library]


def datablocks(data: bpy.types.BlendData) -> Iterator[bpy.types.ID]:
    blocks = (block for kind in _KINDS for block in getattr(data, kind))
    return (
        each for each in blocks if attributes.ORIGINAL in each.attributes or (FILE in each and DISCARDED not in each)
    )


def other_datablocks(avatars: Iterable[Avatar]) -> list[str]:
    """The names of this file's other datablocks that hold original colours, such as joined or converted copies."""
    used = {avatar.mesh for avatar in avatars}
    return [block.name for block in datablocks(bpy.data) if block.users and not block.library and block not in used]


def amounts_of_one_mask(avatars: Iterable[Avatar]) -> list[str]:
    """Two copies that have the same mask at other strengths. Their difference leads back to the original."""
    masks = [(each, *each.colours()) for each in avatars if each.is_masked() or each.already_masked]
    for (avatar, original, colours), (other, _, others) in permutations(masks, 2):
        if avatar.has_original() and colours.shape == others.shape and not np.array_equal(colours, others):
            first, second = (colours - original).ravel(), (others - original).ravel()
            if first @ second > _SAME_MASK * np.linalg.norm(first) * np.linalg.norm(second):
                return [avatar.name, other.name]
    return []


def libraries() -> tuple[list[str], list[str]]:
    """The libraries with original colours that this file links or packs, and those that have them in other data."""
    used = [block.library for block in datablocks(bpy.data) if block.library and block.users]
    rest = [library for library in bpy.data.libraries if library not in used and _holds_originals(library)]
    packed = [library for library in rest if library.packed_file]
    return [each.name for each in dict.fromkeys(used + packed)], [each.name for each in rest if each not in packed]


def _holds_originals(library: bpy.types.Library) -> bool:
    """Reads the whole library, since packing takes all of its file, and not only what is linked from it."""
    with tempfile.TemporaryDirectory() as folder, bpy.data.temp_data() as data:
        path = Path(bpy.path.abspath(library.filepath))
        if library.packed_file:
            path = Path(folder, "packed.blend")
            path.write_bytes(library.packed_file.data)
        try:
            with data.libraries.load(str(path), link=True) as (listed, loaded):
                for kind in _KINDS:
                    setattr(loaded, kind, getattr(listed, kind))
        except (OSError, RuntimeError):
            return bool(library.packed_file)  # a missing file is not handed on
        return any(datablocks(data))
