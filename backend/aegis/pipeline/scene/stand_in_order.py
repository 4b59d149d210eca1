"""Decides which stand-ins Blender's Protect may try, since the avatar may have a face already that the artist wants."""

import logging
from collections.abc import Sequence

from aegis.core.settings import MaskSettings
from aegis.pipeline.recipe import Recipe

log = logging.getLogger(__name__)


def for_new_mask(earlier: Recipe, settings: MaskSettings, keeps_face: bool) -> list[int]:
    """Their numbers, in order. With `keeps_face`, the artist has worked on the present mask, or has kept it."""
    if settings.stand_in or earlier.stand_in is None or not earlier.has_stand_ins_of(settings):
        return settings.stand_ins
    if keeps_face:
        return [earlier.stand_in]
    # The present face comes first, since going on from its mask is quick, and may be all that is needed.
    first = earlier.highest_stand_in_tried + 1
    untried = [number for number in range(first, first + settings.tries) if number != earlier.stand_in]
    return [earlier.stand_in, *untried][: settings.tries]


def for_part_of_mask(earlier: Recipe, settings: MaskSettings) -> list[int]:
    """The one number for masking again in an area, and keeping the rest."""
    number = settings.stand_in or earlier.stand_in or 1
    if earlier.stand_in and not (number == earlier.stand_in and earlier.has_stand_ins_of(settings)):
        log.warning("The rest of the mask has another seed, preset or face, so the area may not match it.")
    return [number]


def highest_tried(earlier: Recipe, settings: MaskSettings, tried: Sequence[int]) -> int:
    """The number up to which Protect has tried every stand-in by itself, once it has tried these too."""
    highest = earlier.highest_stand_in_tried if earlier.has_stand_ins_of(settings) else 0
    if settings.stand_in:
        return highest
    covered = {*tried, *range(1, highest + 1)}
    while highest + 1 in covered:
        highest += 1
    return highest
