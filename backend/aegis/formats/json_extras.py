"""Tells whether JSON holds colours or pictures. Lists of indices, outlines and facial performances do not."""

import json
import re
from collections import defaultdict

import numpy as np

from aegis.avatar.extras import ColourCopies
from aegis.core.types import Array
from aegis.files.contents import holds_encoded_data

_FEWEST_VALUES = 256  # fewer show no face
_SMALLEST_PICTURE = 64  # values each way, in fractions; a performance has 52 or 61 weights a frame
_COLOUR_KEY = re.compile(r"colou?r|rgb|f_dc|albedo|pixel|texture", re.I)
_CHANNEL_KEY = re.compile("/(r|g|b|red|green|blue)$", re.I)
_COLOUR_TEXT = re.compile(r"(#|0x)?[0-9a-f]{6}([0-9a-f]{2})?|rgba?\(.*|([\d.]+[ ,;]+){2,3}[\d.]+", re.I)
_MANY_NUMBERS = re.compile(rf"(?:[\d.]+[\s,;\[\]()-]+){{{_FEWEST_VALUES}}}")


class _Leaves:
    """A document's strings, and its numbers by their path. The items of a list share one path."""

    def __init__(self, document: object) -> None:
        self.texts: list[str] = []
        self.numbers: dict[str, list[float]] = defaultdict(list)
        self.list_lengths: dict[str, set[int]] = defaultdict(set)  # by the path of the lists' items
        stack: list[tuple[str, object]] = [("", document)]
        while stack:
            path, value = stack.pop()
            if isinstance(value, dict):
                is_table = len(value) >= _FEWEST_VALUES  # its keys number the rows
                stack += [(path if is_table else f"{path}/{key}", item) for key, item in reversed(value.items())]
            elif isinstance(value, list):
                self.list_lengths[path + "[]"].add(len(value))
                stack += [(path + "[]", item) for item in reversed(value)]
            elif isinstance(value, str):
                self.texts.append(value)
            elif isinstance(value, int | float) and abs(value) < 1e300:
                self.numbers[path].append(value)


def may_show_a_face(document: object, copies: ColourCopies) -> bool:
    leaves = _Leaves(document)
    if _texts_hold_data(leaves.texts):
        return True
    return any(
        _are_colours(path, np.array(values, float), leaves.list_lengths[path], copies)
        for path, values in leaves.numbers.items()
        if len(values) >= min(_FEWEST_VALUES, copies.count)
    )


def _texts_hold_data(texts: list[str]) -> bool:
    """Whether the strings hold long runs of numbers, an encoded file, or many colours such as #ff8800."""
    if any(_MANY_NUMBERS.match(text.lstrip("[( -")) for text in texts):
        return True
    if holds_encoded_data(json.dumps("\n".join(texts)).encode()):
        return True
    return sum(bool(_COLOUR_TEXT.fullmatch(text)) for text in texts) >= _FEWEST_VALUES


def _are_colours(path: str, values: Array, lengths: set[int], copies: ColourCopies) -> bool:
    """Whether the numbers at one path may be colours. `lengths` are those of the lists that hold them."""
    if len(values) % copies.count == 0 and len(values) <= 64 * copies.count:
        by_row = values.reshape(copies.count, -1)
        by_channel = values.reshape(-1, copies.count).T
        if copies.holds_copy(by_row) or copies.holds_copy(by_channel):
            return True
    if len(values) < _FEWEST_VALUES:
        return False
    if _COLOUR_KEY.search(path) or _CHANNEL_KEY.search(path):
        return True
    if values.min() < 0 or len(np.unique(values)) < 16:
        return False
    are_bytes = values.max() <= 255 and (values % 1 == 0).all()
    if are_bytes:
        return len(values) >= 4 * _FEWEST_VALUES or lengths <= {3, 4}
    width = min(lengths, default=0)
    is_grid = len(lengths) == 1 and width >= _SMALLEST_PICTURE and len(values) >= _SMALLEST_PICTURE * width
    return values.max() <= 1 and (is_grid or lengths in ({3}, {4}))
