"""What a PLY holds besides its Gaussians: the mark, comments, further columns and further elements."""

import numpy as np
from numpy.lib.recfunctions import repack_fields
from plyfile import PlyData, PlyElement, PlyListProperty

from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.mark import Mark
from aegis.common import Array
from aegis.files.contents import holds_encoded_data

POINT_COLOUR = ("red", "green", "blue")  # a copy that some exporters add for point-cloud viewers

_OWN_ELEMENTS = ("vertex", "chunk", "sh")
_OWN_COLUMNS = ("x", "y", "z", "opacity", "binding_0")
_OWN_PREFIXES = ("f_dc_", "f_rest_", "scale_", "rot_", "packed_")
_OWN_PACKED = ("position", "rotation", "scale", "color")
NORMAL = ("nx", "ny", "nz")  # some readers count on these, so they are zeroed and not removed
_MOST_HARMLESS_VALUES = 256  # in another element: a camera, but no face


def read_mark(ply: PlyData) -> Mark | None:
    return next(filter(None, map(Mark.decode, _comments(ply))), None)


def set_mark(ply: PlyData, mark: Mark | None) -> None:
    for holder in (ply, *ply):
        holder.comments = [comment for comment in holder.comments if not Mark.decode(comment)]
    ply.comments = [*ply.comments, *([mark.encode()] if mark else [])]


def find_extras(ply: PlyData, copies: ColourCopies, surplus: int) -> list[Extra]:
    """`surplus` counts the bytes after the last row. Writing leaves them out, so only a masked file's matter."""
    comments = [comment for comment in _comments(ply) if comment and not Mark.decode(comment)]
    extras = [Extra(f'the comment "{comment}"', "listed") for comment in comments]
    if holds_encoded_data("\n".join(comments).encode()):
        extras = [Extra("encoded data in the comments", "unchecked")]
    if columns := _colour_columns(ply["vertex"], copies):
        plural = "s" * (len(columns) > 1)
        kept = "colours or shape" if copies.counts_shape else "colours"
        extras.append(Extra(f"a copy of the original {kept} in the column{plural} {', '.join(columns)}", "unmasked"))
    if copies.is_masked and surplus > _MOST_HARMLESS_VALUES:
        extras.append(Extra(f"{surplus:,} bytes after the last row", "unchecked"))
    return extras + [Extra(f"the element {element.name}", "unchecked") for element in _large_elements(ply)]


def without_extras(ply: PlyData, copies: ColourCopies) -> PlyData:
    vertex, dropped = ply["vertex"], _large_elements(ply)
    columns, rows = _colour_columns(vertex, copies), vertex.data.copy()
    for column in set(columns) & set(NORMAL):
        rows[column] = 0
    kept = [each for each in vertex.properties if each.name not in columns or each.name in NORMAL]
    cleaned = PlyElement("vertex", kept, len(rows))
    cleaned.data = repack_fields(rows[[each.name for each in kept]])
    elements = [cleaned if each is vertex else each for each in ply if each not in dropped]
    for element in elements:
        element.comments = []
    return PlyData(elements, ply.text, ply.byte_order)


def _comments(ply: PlyData) -> list[str]:
    return [*ply.comments, *ply.obj_info, *(comment for element in ply for comment in element.comments)]


def _colour_columns(vertex: PlyElement, copies: ColourCopies) -> list[str]:
    def is_own(name: str) -> bool:
        number = next((name.removeprefix(prefix) for prefix in _OWN_PREFIXES if name.startswith(prefix)), "")
        if name.startswith("f_dc_"):
            return number in ("0", "1", "2")
        # Before masking, the viewers' copy is not in the way: writing keeps it up to date.
        kept_up = name in POINT_COLOUR and not copies.is_masked
        return name in _OWN_COLUMNS or number.isdecimal() or number in _OWN_PACKED or kept_up

    def values(name: str) -> Array:  # (N, K)
        if not isinstance(vertex.ply_property(name), PlyListProperty):
            return vertex[name]
        width = min(max(map(len, vertex[name])), 16) or 1
        return np.array([np.resize(row, width) for row in vertex[name]])

    return [each.name for each in vertex.properties if not is_own(each.name) and copies.holds_copy(values(each.name))]


def _large_elements(ply: PlyData) -> list[PlyElement]:
    def size(element: PlyElement) -> int:
        lists = [each.name for each in element.properties if isinstance(each, PlyListProperty)]
        return element.count * len(element.properties) + sum(len(row) for name in lists for row in element[name])

    own = _OWN_ELEMENTS if "packed_position" in ply["vertex"] else ("vertex",)
    return [element for element in ply if element.name not in own and size(element) > _MOST_HARMLESS_VALUES]
