"""Interlaced frames. Their two fields are from two moments, so a face that moves shows in neither as a whole."""

from dataclasses import replace

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.verification.view_sets import PicturePair

_COMB_LEVELS = 8  # by which a row differs more from both neighbours than those do from each other
_BLOCK = (12, 24)  # sampled columns, and rows
_COMBED_SHARE = 0.4  # of a block
_COLUMN_STEP = 2


def fields_of(pair: PicturePair) -> list[PicturePair]:
    """The two fields of a user's frame, if its file says that it is interlaced or if it looks so."""
    if not (pair.is_interlaced or (pair.from_user and is_combed(pair.masked))) or len(pair.masked) < 2:
        return []
    fields = []
    for first_row in (0, 1):
        unmasked = None if pair.unmasked is None else _field(pair.unmasked, first_row)
        fields.append(replace(pair, unmasked=unmasked, masked=_field(pair.masked, first_row)))
    return fields


def is_combed(image: Array) -> bool:
    """Whether some part has the stripes of woven fields. Exports often lose the flag, and stills have none."""
    if len(image) < _BLOCK[1]:
        return False
    green = np.ascontiguousarray(image[:, ::_COLUMN_STEP, 1])
    steps = cv2.absdiff(green[1:], green[:-1])
    stripes = cv2.subtract(cv2.min(steps[1:], steps[:-1]), cv2.absdiff(green[2:], green[:-2]))
    return bool(cv2.blur(cv2.compare(stripes, _COMB_LEVELS, cv2.CMP_GT), _BLOCK).max() > 255 * _COMBED_SHARE)


def _field(image: Array, first_row: int) -> Array:
    """Every second row, at the frame's height, as a player shows it."""
    return cv2.resize(image[first_row::2], image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
