"""Finishes a weakened mask as a new one.

A mask at two Amounts lies on a line that runs through the original. The new one keeps the weakened look, and is pushed
from there until it has its margin again, which takes it off that line. Where it needs too little of a push
for that, some of another mask is mixed in.
"""

from dataclasses import replace

import numpy as np

from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.presets import DEFAULT_METHOD, PRESETS
from aegis.core.settings import MaskSettings
from aegis.core.types import Array, Progress
from aegis.pipeline.held_warnings import holding_warnings
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.masking import MaskOrder, NewMask, mask_edited

# Of the fainter mask. Masks of two presets leave 0.8 or more, and one mask at two Amounts leaves nothing.
_ENOUGH_LEFT = 0.5
_LEAST_LEFT = 0.25
_SHARE_REPLACED = 0.8
_SAME = 1e-3  # the share of a mask by which rounding may differ


def finish_mask(
    avatar: EditedAvatar, settings: MaskSettings, order: MaskOrder, full_colours: Array, progress: Progress
) -> NewMask:
    """`full_colours` (N, 3) are those of the mask before it was weakened, which may have been exported."""
    original = avatar.original
    full = Mask.from_colours(original, full_colours)
    made_with = avatar.recipe.settings
    preset = str(made_with.get("preset")) if made_with.get("method") == DEFAULT_METHOD else "subtle"
    settings = replace(settings, preset=preset if preset in PRESETS else None, seed=avatar.recipe.seed or 0)
    order = replace(order, painted=(full.colours != original.colours).any(axis=1))
    keeping_look = replace(order, keeps_look=True)

    def left(new: NewMask) -> float:
        return share_left(original.gaussians.dc, full.dc, new.mask.dc, original.gaussians.opacities)

    pushed = mask_edited(avatar, settings, keeping_look, progress)
    if left(pushed) >= _ENOUGH_LEFT:
        return pushed
    with holding_warnings():  # they are about a mask that is not kept
        other = mask_edited(avatar, replace(settings, seed=settings.seed + 1), order, progress).mask
    mixed = mask_edited(replace(avatar, mask=_with_part_of(other, avatar, full)), settings, keeping_look, progress)
    if left(mixed) < _LEAST_LEFT:
        cause = "This mask cannot be weakened without leading back to the original."
        raise InputError(Code.UNSUPPORTED, cause, "Take the retouch back, or press Mask.")
    return mixed


def _with_part_of(other: Mask, avatar: EditedAvatar, full: Mask) -> Mask:
    """The weakened mask, with another one in place of most that was taken out. The line then leads to that one."""
    original, weakened = avatar.original, avatar.mask
    dc = original.gaussians.dc
    taken_out = np.linalg.norm(full.dc - weakened.dc) / np.linalg.norm(full.dc - dc)
    change = weakened.dc - dc + _SHARE_REPLACED * taken_out * (other.dc - dc)
    return replace(Mask.from_dc_change(original, change), reshaping=weakened.reshaping)


def share_left(original: Array, first: Array, second: Array, weights: Array) -> float:  # (N, 3) thrice, (N,)
    """How much of the fainter mask is left at the point nearest to the original on the line through both."""
    first_change, second_change = (
        ((mask - original) * weights[:, None]).astype(np.float64) for mask in (first, second)
    )
    fainter = min(np.linalg.norm(first_change), np.linalg.norm(second_change))
    step = second_change - first_change
    if fainter == 0:
        return 0.0
    if np.linalg.norm(step) <= _SAME * fainter:
        return 1.0
    nearest = first_change - np.sum(first_change * step) / np.sum(step * step) * step
    return float(np.linalg.norm(nearest) / fainter)
