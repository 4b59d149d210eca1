"""Interlaced frames. Their two fields are from two moments, so a face that moves shows in neither as a whole."""

from dataclasses import replace

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.verification.view_sets import PicturePair

_COMB_LEVELS = 8  # by which a row differs more from both neighbours than those do from each other
_BLOCK = (8, 24)  # sampled columns, and rows
_COMBED_SHARE = 0.4  # of a block
_COLUMN_STEP = 3
_USUAL_HEIGHTS = (360, 480, 486, 540, 576, 720, 1080)  # of interlaced video that may have been scaled up


def fields_of(pair: PicturePair) -> list[PicturePair]:
    """The two fields of a user's frame, if its file says that it is interlaced or if it looks so."""
    if not pair.from_user or min(pair.masked.shape[:2]) < _BLOCK[1]:
        return []
    stored = pair.masked.swapaxes(0, 1) if pair.is_sideways else pair.masked
    height = woven_height(stored) or (len(stored) if pair.is_interlaced else None)
    if height is None:
        return []

    def field(image: Array, first_row: int) -> Array:
        """Every second row, at the frame's size, as a player shows it."""
        if pair.is_sideways:
            woven = cv2.resize(image, (height, len(image)), interpolation=cv2.INTER_CUBIC)[:, first_row::2]
        else:
            woven = cv2.resize(image, (image.shape[1], height), interpolation=cv2.INTER_CUBIC)[first_row::2]
        return cv2.resize(woven, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)

    fields = []
    for first_row in (0, 1):
        unmasked = None if pair.unmasked is None else field(pair.unmasked, first_row)
        fields.append(replace(pair, unmasked=unmasked, masked=field(pair.masked, first_row)))
    return fields


def woven_height(image: Array) -> int | None:
    """The height at which a part shows the stripes of woven fields. Exports often lose the flag."""
    green = np.ascontiguousarray(image[:, ::_COLUMN_STEP, 1])
    heights = [len(green), *(height for height in _USUAL_HEIGHTS if len(green) / 3 <= height < len(green))]
    stripes = {height: _stripes(cv2.resize(green, (green.shape[1], height))) for height in heights}
    # Stripes show in places at a wrong height too, but more weakly.
    best = max(heights, key=lambda height: stripes[height])
    return best if stripes[best] else None


def _stripes(green: Array) -> float:  # (H, W)
    """How strong the stripes are in the parts that are combed, as a mean over the picture."""
    steps = cv2.absdiff(green[1:], green[:-1])
    stripes = cv2.subtract(cv2.min(steps[1:], steps[:-1]), cv2.absdiff(green[2:], green[:-2]))
    shares = cv2.blur(cv2.compare(stripes, _COMB_LEVELS, cv2.CMP_GT), _BLOCK)
    is_combed = cv2.compare(shares, 255 * _COMBED_SHARE, cv2.CMP_GT)
    return cv2.mean(cv2.bitwise_and(stripes, is_combed))[0]
