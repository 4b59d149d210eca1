"""What a PLY holds besides its Gaussians: the mark, comments, further columns and further elements."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.lib.recfunctions import repack_fields
from plyfile import PlyData, PlyElement

from aegis.avatar.extras import ColourCopies, Extra
from aegis.avatar.mark import Mark
from aegis.core.types import Array
from aegis.files.contents import holds_encoded_data
from aegis.formats.ply.columns import NORMAL, POINT_COLOUR
from aegis.formats.ply.dialect import Dialect
from aegis.formats.ply.elements import list_columns

_COMPRESSED_ELEMENTS = ("vertex", "chunk", "sh")
_MOST_HARMLESS_VALUES = 256  # in another element: a camera, but no face
_MOST_LIST_ITEMS = 16  # that are compared with the colours
# Viewers read these of Brush, nerfstudio, Postshot and splat-transform.
_COMMENT_FOR_VIEWERS = re.compile(
    r"vertical axis: ([xyz]|[-\d.e]+ [-\d.e]+ [-\d.e]+)|sh degree: \d|splatrendermode: (default|mip|2dgs)"
    r"|postshot\.anti_aliasing=[01]|antialiased [01]",
    re.I,
)
# Apple's SHARP describes its camera in these elements, each with one column of the same name.
_CAMERA_ELEMENTS = {"extrinsic", "intrinsic", "image_size", "frame", "disparity", "color_space", "version"}


def read_mark(ply: PlyData) -> Mark | None:
    for comment in _comments(ply):
        mark = Mark.decode(comment)
        if mark:
            return mark
    return None


def set_mark(ply: PlyData, mark: Mark | None) -> None:
    for holder in (ply, *ply):
        holder.comments = [comment for comment in holder.comments if not Mark.decode(comment)]
    if mark:
        ply.comments = [*ply.comments, mark.encode()]


def find_extras(
    ply: PlyData, gaussian_columns: Sequence[str], drawn: Array | slice, copies: ColourCopies, surplus: int
) -> list[Extra]:
    """Lists the comments, columns, elements and bytes that are not part of the Gaussians.

    `drawn` are the Gaussians' rows. `surplus` counts the bytes after the last row. Writing leaves those out, so only a
    masked file's matter.
    """
    extras = _comment_extras(ply)
    columns = _columns_with_copies(ply["vertex"], gaussian_columns, drawn, copies)
    if columns:
        noun = "column" if len(columns) == 1 else "columns"
        copied = "colours or shape" if copies.counts_shape else "colours"
        copy = f"a copy of the original {copied}"
        extras.append(Extra(f"{copy} in the {noun} {', '.join(columns)}", copy, "unmasked"))
    if copies.is_masked and surplus > _MOST_HARMLESS_VALUES:
        extras.append(Extra.nameless(f"{surplus:,} bytes after the last row", "unchecked"))
    for element in _large_elements(ply):
        extras.append(Extra(f"the element {element.name}", "a further element", "unchecked"))
    return extras


def without_extras(
    ply: PlyData, gaussian_columns: Sequence[str], drawn: Array | slice, copies: ColourCopies
) -> PlyData:
    vertex = ply["vertex"]
    dropped_elements = _large_elements(ply)
    copied = set(_columns_with_copies(vertex, gaussian_columns, drawn, copies))
    rows = vertex.data.copy()
    for name in copied.intersection(NORMAL):  # some readers count on normals, so they are zeroed and not removed
        rows[name] = 0
    kept = [column for column in vertex.properties if column.name not in copied or column.name in NORMAL]
    cleaned = PlyElement("vertex", kept, len(rows))
    cleaned.data = repack_fields(rows[[column.name for column in kept]])
    elements = [cleaned if element is vertex else element for element in ply if element not in dropped_elements]
    return _with_needed_comments(ply, elements)


def without_names(ply: PlyData) -> PlyData:
    """Leaves out the comments, and the further elements that are too small for a face, except what viewers read."""
    kept = [*_own_elements(ply), *(element.name for element in _large_elements(ply))]
    return _with_needed_comments(ply, [element for element in ply if element.name in kept or _is_camera(element)])


def _is_camera(element: PlyElement) -> bool:
    return _CAMERA_ELEMENTS.issuperset([element.name, *(column.name for column in element.properties)])


def _with_needed_comments(ply: PlyData, elements: list[PlyElement]) -> PlyData:
    comments = [comment for comment in _comments(ply) if _COMMENT_FOR_VIEWERS.fullmatch(comment)]
    for element in elements:
        element.comments = []
    return PlyData(elements, ply.text, ply.byte_order, comments)


def _comments(ply: PlyData) -> list[str]:
    return [*ply.comments, *ply.obj_info, *(comment for element in ply for comment in element.comments)]


def _comment_extras(ply: PlyData) -> list[Extra]:
    comments = [comment for comment in _comments(ply) if comment and not _is_needed(comment)]
    if holds_encoded_data("\n".join(comments).encode()):
        return [Extra.nameless("encoded data in the comments", "unchecked")]
    return [Extra(f'the comment "{comment}"', "a comment", "listed") for comment in comments]


def _is_needed(comment: str) -> bool:
    return bool(Mark.decode(comment) or Dialect.from_comments([comment]) or _COMMENT_FOR_VIEWERS.fullmatch(comment))


def _columns_with_copies(
    vertex: PlyElement, gaussian_columns: Sequence[str], drawn: Array | slice, copies: ColourCopies
) -> list[str]:
    """The further columns that hold a copy of the original."""
    skipped = set(gaussian_columns)
    if not copies.is_masked:  # writing keeps the viewers' colours up to date
        skipped.update(POINT_COLOUR)
    names = [column.name for column in vertex.properties if column.name not in skipped]
    return [name for name in names if copies.holds_copy(_column_values(vertex, name)[drawn])]


def _column_values(vertex: PlyElement, name: str) -> Array:  # (N,), or (N, K) for lists
    if name not in list_columns(vertex):
        return vertex[name]
    longest = max(map(len, vertex[name]))
    width = min(longest, _MOST_LIST_ITEMS) or 1
    return np.array([np.resize(row, width) for row in vertex[name]])


def _own_elements(ply: PlyData) -> Sequence[str]:
    return _COMPRESSED_ELEMENTS if "packed_position" in ply["vertex"] else ("vertex",)


def _large_elements(ply: PlyData) -> list[PlyElement]:
    """The further elements that have room for a face."""
    known = _own_elements(ply)
    return [element for element in ply if element.name not in known and _value_count(element) > _MOST_HARMLESS_VALUES]


def _value_count(element: PlyElement) -> int:
    list_items = sum(len(row) for name in list_columns(element) for row in element[name])
    return element.count * len(element.properties) + list_items
