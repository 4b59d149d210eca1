"""What a PLY holds besides its Gaussians: the mark, comments, further columns and further elements."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.recfunctions import repack_fields
from plyfile import PlyData, PlyElement, PlyListProperty

from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.mark import Mark
from aegis.core.types import Array
from aegis.files.contents import holds_encoded_data
from aegis.formats.ply.dialect import POINT_COLOUR, Dialect

_OWN_ELEMENTS = ("vertex", "chunk", "sh")
NORMAL = ("nx", "ny", "nz")  # some readers count on these, so they are zeroed and not removed
_MOST_HARMLESS_VALUES = 256  # in another element: a camera, but no face


def read_mark(ply: PlyData) -> Mark | None:
    return next(filter(None, map(Mark.decode, _comments(ply))), None)


def set_mark(ply: PlyData, mark: Mark | None) -> None:
    for holder in (ply, *ply):
        holder.comments = [comment for comment in holder.comments if not Mark.decode(comment)]
    ply.comments = [*ply.comments, *([mark.encode()] if mark else [])]


def find_extras(
    ply: PlyData, own: Sequence[str], drawn: Array | slice, copies: ColourCopies, surplus: int
) -> list[Extra]:
    """`own` are the Gaussians' columns, and `drawn` their rows.

    `surplus` counts the bytes after the last row. Writing leaves them out, so only a masked file's matter.
    """
    comments = [each for each in _comments(ply) if each and not (Mark.decode(each) or Dialect.decode([each]))]
    extras = [Extra(f'the comment "{comment}"', "listed") for comment in comments]
    if holds_encoded_data("\n".join(comments).encode()):
        extras = [Extra("encoded data in the comments", "unchecked")]
    if columns := _colour_columns(ply["vertex"], own, drawn, copies):
        plural = "s" * (len(columns) > 1)
        kept = "colours or shape" if copies.counts_shape else "colours"
        extras.append(Extra(f"a copy of the original {kept} in the column{plural} {', '.join(columns)}", "unmasked"))
    if copies.is_masked and surplus > _MOST_HARMLESS_VALUES:
        extras.append(Extra(f"{surplus:,} bytes after the last row", "unchecked"))
    return extras + [Extra(f"the element {element.name}", "unchecked") for element in _large_elements(ply)]


def without_extras(ply: PlyData, own: Sequence[str], drawn: Array | slice, copies: ColourCopies) -> PlyData:
    vertex, dropped = ply["vertex"], _large_elements(ply)
    columns, rows = _colour_columns(vertex, own, drawn, copies), vertex.data.copy()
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


def _colour_columns(vertex: PlyElement, own: Sequence[str], drawn: Array | slice, copies: ColourCopies) -> list[str]:
    # Before masking, the viewers' copy is not in the way: writing keeps it up to date.
    skipped = {*own, *([] if copies.is_masked else POINT_COLOUR)}

    def values(name: str) -> Array:  # (N, K)
        if not isinstance(vertex.ply_property(name), PlyListProperty):
            return vertex[name]
        width = min(max(map(len, vertex[name])), 16) or 1
        return np.array([np.resize(row, width) for row in vertex[name]])

    others = (each.name for each in vertex.properties if each.name not in skipped)
    return [name for name in others if copies.holds_copy(values(name)[drawn])]


def _large_elements(ply: PlyData) -> list[PlyElement]:
    def size(element: PlyElement) -> int:
        lists = [each.name for each in element.properties if isinstance(each, PlyListProperty)]
        return element.count * len(element.properties) + sum(len(row) for name in lists for row in element[name])

    own = _OWN_ELEMENTS if "packed_position" in ply["vertex"] else ("vertex",)
    return [element for element in ply if element.name not in own and size(element) > _MOST_HARMLESS_VALUES]
