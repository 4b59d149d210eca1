"""Removes view-dependent colours that show the owner by themselves. No change of the base colours could hide those."""

import logging

from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies
from aegis.avatar.mask import Mask
from aegis.core.settings import ViewSettings
from aegis.formats.avatar_file import AvatarFile
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession, head_of
from aegis.views.harmonics import folded

log = logging.getLogger(__name__)

_RESERVE = 0.01  # in similarity, for the rounding of a later conversion


def must_drop_harmonics(session: AvatarSession, file: AvatarFile) -> bool:
    original = session.subject.avatar
    if not session.harmonics_extras(original, original, _RESERVE):
        return False
    # Folding changes the base colours, so that a copy of them in the file could go unnoticed. It allows no pass anyway.
    rgb = Mask.of(original).rgb
    return not any(extra.kind == "unmasked" for extra in file.extras(ColourCopies(rgb, rgb)))


def drop_harmonics_that_show_owner(session: AvatarSession, file: AvatarFile) -> None:
    if must_drop_harmonics(session, file):
        drop_harmonics(session, file)


def drop_harmonics(session: AvatarSession, file: AvatarFile) -> None:
    """Takes them out of the file that is to be written, and folds them into the session's base colours."""
    log.warning(
        "This avatar's view-dependent colours show its owner by themselves, so they are left out. It looks the same "
        "from the front, but its highlights no longer move with the camera."
    )
    file.drop_harmonics()
    session.fold_harmonics()


def as_masked_from(original: Avatar, masked: Avatar, settings: ViewSettings) -> Avatar:
    """The original with its harmonics folded in, if the masked avatar has lost them. It needs no session."""
    if masked.gaussians.has_harmonics or not original.gaussians.has_harmonics:
        return original
    return avatar_io.with_mark_of(original, folded(original, head_of(original.gaussians, settings)))
