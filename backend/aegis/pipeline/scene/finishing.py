"""Finishes a weakened mask as a new one.

A mask at two Amounts lies on a line that runs through the original. So another mask, with another face, takes the place
of what was taken out, and the line then runs through that one. Merely optimising on from the weakened mask would not
do: the line would still pass close enough to the original for every recognizer.
"""

from dataclasses import replace

import numpy as np

from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.presets import DEFAULT_METHOD, DEFAULT_PRESET
from aegis.core.settings import MaskSettings
from aegis.core.types import Array, Progress
from aegis.pipeline.held_warnings import holding_warnings
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.masking import MaskOrder, NewMask, mask_edited
from aegis.pipeline.scene.verifying import verify_edited

# Of the fainter mask. Masks of two presets leave 0.8 or more, and one mask at two Amounts leaves nothing.
_LEAST_LEFT = 0.5
_SAME = 1e-3  # the share of a mask by which rounding may differ
_MOSTLY_ERASED = 0.5  # the share of epsilon below which a Gaussian counts as erased, and not as weakened


def finish_mask(
    avatar: EditedAvatar, settings: MaskSettings, order: MaskOrder, full_colours: Array, progress: Progress
) -> NewMask:
    """`full_colours` (N, 3) are those of the mask before it was weakened, which may have been exported."""
    original = avatar.original
    full = Mask.from_colours(original, full_colours)
    made_with = avatar.recipe.settings
    has_stand_in = made_with.get("method") == DEFAULT_METHOD and made_with.get("preset") != "subtle"
    settings = replace(
        settings, preset=DEFAULT_PRESET if has_stand_in else "subtle", seed=(avatar.recipe.seed or 0) + 1
    )
    area = (full.colours != original.colours).any(axis=1)
    with holding_warnings():  # they are about a mask that is not kept
        other = mask_edited(avatar, settings, replace(order, painted=area), progress)

    dc, opacities = original.gaussians.dc, original.gaussians.opacities
    weights = opacities if order.epsilon_shares is None else opacities * (order.epsilon_shares > _MOSTLY_ERASED)
    taken_out = 1 - _share_of(full.dc - dc, avatar.mask.dc - dc, weights)
    mixed = Mask.from_dc_change(original, avatar.mask.dc - dc + taken_out * (other.mask.dc - dc))
    if share_left(dc, full.dc, mixed.dc, opacities) < _LEAST_LEFT:
        cause = "This mask cannot be weakened so without leading back to the original."
        raise InputError(Code.UNSUPPORTED, cause, "Take the retouch back, or press Protect.")

    mask = replace(mixed, reshaping=avatar.mask.reshaping)
    recipe = replace(other.recipe, seed=avatar.recipe.seed)
    mark = recipe.mark and recipe.mark.after(avatar.file.mark)
    verdict = verify_edited(replace(avatar, mask=mask, recipe=recipe, mark=mark), None, None, None, progress)
    return replace(other, mask=mask, recipe=recipe, verdicts=[verdict])


def _share_of(full: Array, weakened: Array, weights: Array) -> float:  # (N, 3) twice, (N,)
    """How much of the full change the weakened one has, from 0 to 1."""
    weighted = weights[:, None] * full.astype(np.float64)
    return float(np.clip(np.sum(weighted * weakened) / max(np.sum(weighted * full), 1e-12), 0, 1))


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
