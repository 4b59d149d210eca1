"""Decides whether a new mask may start from an earlier one, which saves steps."""

import logging
from pathlib import Path

from aegis.avatar.avatar import Avatar
from aegis.avatar.mark import Mark
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.presets import DEFAULT_METHOD
from aegis.core.settings import MaskSettings
from aegis.pipeline import avatar_io
from aegis.pipeline.recipe import Recipe
from aegis.recognition.models import Models
from aegis.verification.matching.same_avatar import check_same_avatar

log = logging.getLogger(__name__)


def read_start(original: Avatar, models: Models, settings: MaskSettings) -> Mask | None:
    """The earlier mask that the settings name, if any. One that cannot be used is refused."""
    if not settings.start_from:
        return None
    _, masked = avatar_io.load(settings.start_from, settings)
    name = Path(settings.start_from).name
    fix = "Leave out ", Option("start_from"), "."
    try:
        check_same_avatar(original, masked)
    except InputError as error:
        cause = f"{name} is not this avatar in other colours, with the same shape and format."
        raise InputError(Code.CANNOT_WARM_START, cause, *fix) from error
    if not _is_made_only_on(masked.mark, models):
        cause = f"{name} has no mark which says that it was made on these recognizers alone."
        raise InputError(Code.CANNOT_WARM_START, cause, *fix)
    assert masked.mark
    if settings.chosen_preset.stand_in and (masked.mark.is_of_older_release or masked.mark.allows_least_alike):
        log.warning(f"{name} may leave the owner the least alike, so masking starts afresh, from a stand-in.")
        return None
    return Mask.of(masked)


def can_warm_start(earlier: Recipe, settings: MaskSettings, models: Models, has_other_shape: bool) -> bool:
    """For the mask that Blender holds. Another seed, preset or face, or a number of steps, asks for a fresh start."""
    if has_other_shape or settings.steps or not earlier.has_stand_ins_of(settings):
        return False
    if settings.stand_in and settings.stand_in != earlier.stand_in:
        return False
    if earlier.mark and earlier.mark.is_of_older_release:  # going on from it would keep the owner the least alike
        return False
    is_default_method = earlier.settings.get("method") == settings.method == DEFAULT_METHOD
    return is_default_method and _is_made_only_on(earlier.mark, models)


def _is_made_only_on(mark: Mark | None, models: Models) -> bool:
    """Whether a mask is known to owe nothing to any other recognizer. Those must stay independent judges."""
    if mark is None or not mark.recognizers:
        return False
    return not mark.missing_from(models.optimised.hashes)
