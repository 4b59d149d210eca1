"""Reads the earlier mask that a new one goes on from."""

from pathlib import Path

from aegis.avatar.avatar import Avatar
from aegis.avatar.mark import Mark
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.settings import MaskSettings
from aegis.pipeline import avatar_io
from aegis.recognition.models import Models
from aegis.verification.matching.same_avatar import check_same_avatar


def is_made_on(mark: Mark | None, models: Models) -> bool:
    """Whether a mask is known to owe nothing to any other recognizer. Those must stay independent judges."""
    if mark is None or not mark.recognizers:
        return False
    return not mark.missing_from({each.name: each.sha256 for each in models.optimised})


def read_start(original: Avatar, models: Models, settings: MaskSettings) -> Mask | None:
    if not settings.start_from:
        return None
    masked, name = avatar_io.load(settings.start_from, settings)[1], Path(settings.start_from).name
    fix = "Leave out ", Option("start_from"), "."
    try:
        check_same_avatar(original, masked)
    except InputError as error:
        raise InputError(
            Code.CANNOT_WARM_START, f"{name} is not this avatar in other colours, with the same shape and format.", *fix
        ) from error
    if not is_made_on(masked.mark, models):
        raise InputError(
            Code.CANNOT_WARM_START, f"{name} has no mark which says that it was made on these recognizers alone.", *fix
        )
    return Mask.of(masked)
