"""Finds what would still give the unmasked faces to someone who gets this .blend."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import permutations
from pathlib import Path

import bpy
import numpy as np

from ..data import attributes
from . import masks
from .avatar import DISCARDED, FILE, Avatar, is_avatar

_KINDS = ("meshes", "pointclouds", "hair_curves")
_SAME_MASK = 0.9  # the cosine between two changes of the colours


def local_avatars() -> list[Avatar]:
    """The avatars whose colours this file stores, in any scene."""
    return [Avatar(root) for root in bpy.data.objects if is_avatar(root) and not root.data.library]


def consenting_avatars() -> list[Avatar]:
    """Also linked ones."""
    avatars = [Avatar(root) for root in bpy.data.objects if is_avatar(root)]
    return [avatar for avatar in avatars if masks.is_consenting(avatar)]


def avatars_to_protect() -> list[Avatar]:
    return [avatar for avatar in local_avatars() if not masks.is_consenting(avatar)]


def datablocks(data: bpy.types.BlendData) -> Iterator[bpy.types.ID]:
    """The geometry datablocks that hold original colours."""
    for kind in _KINDS:
        for block in getattr(data, kind):
            if attributes.ORIGINAL in block.attributes or (FILE in block and DISCARDED not in block):
                yield block


def other_datablocks(avatars: Iterable[Avatar]) -> list[str]:
    """The names of this file's other datablocks that hold original colours, such as joined or converted copies."""
    used = {avatar.mesh for avatar in (*avatars, *consenting_avatars())}
    return [block.name for block in datablocks(bpy.data) if block.users and not block.library and block not in used]


def amounts_of_one_mask(avatars: Iterable[Avatar]) -> list[str]:
    """The names of two avatars that have one mask at two strengths. Their difference leads back to the original."""
    masked = [(avatar, *avatar.colours()) for avatar in avatars if masks.carries_mask(avatar)]
    for (avatar, original, colours), (other, _, other_colours) in permutations(masked, 2):
        if not avatar.has_original() or colours.shape != other_colours.shape:
            continue
        in_both = avatar.has_row() & other.has_row()
        change = (colours - original)[in_both].ravel()
        other_change = (other_colours - original)[in_both].ravel()
        if np.array_equal(change, other_change):
            continue
        if change @ other_change > _SAME_MASK * np.linalg.norm(change) * np.linalg.norm(other_change):
            return [avatar.name, other.name]
    return []


def libraries() -> tuple[list[str], list[str]]:
    """The names of the libraries with original colours: those that this file links or packs them from, and the rest."""
    consenting = {avatar.mesh for avatar in consenting_avatars()}
    blocks = [block for block in datablocks(bpy.data) if block not in consenting]
    linked = [block.library for block in blocks if block.library and block.users]
    others = [library for library in bpy.data.libraries if library not in linked and _holds_originals(library)]
    packed = [library for library in others if library.packed_file]
    included = [library.name for library in dict.fromkeys(linked + packed)]
    return included, [library.name for library in others if library not in packed]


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
