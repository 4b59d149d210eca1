"""Masks an open avatar: finds the mask, marks and writes the file, and verifies it. All masking comes through here."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.core.errors import Message
from aegis.core.settings import MaskSettings
from aegis.core.types import Array
from aegis.formats.avatar_file import AvatarFile
from aegis.pipeline import avatar_io
from aegis.pipeline.extras import extras_of
from aegis.pipeline.known_masks import add_known_mask
from aegis.pipeline.session import AvatarSession
from aegis.pipeline.verifying import write_and_verify
from aegis.verification.reporting.report import Report
from aegis.verification.reporting.wording import about_extras
from aegis.verification.verdict import Verdict
from aegis.views.sampling import View

log = logging.getLogger(__name__)

_SHARES_OF_MOVEMENT = (1.0, 0.95, 0.85, 0.7, 0.5, 0.25)

# Gets the colours so far every few steps, and the Gaussians' shifts (N, 3) if they move.
Preview = Callable[[Mask, Array | None], None]


@dataclass(frozen=True)
class Guidance:
    """What steers a mask besides its settings."""

    painted: Array | None = None  # (N,) bool, the Gaussians that may change
    epsilon_shares: Array | None = None  # (N,) the share of epsilon that each Gaussian gets
    shots: Sequence[View] = ()  # the user's own views, to mask for
    kept: Mask | None = None  # an earlier mask, whose shape stays, and whose colours stay where nothing may change
    warm_start: Mask | None = None  # an earlier mask to start from
    preview: Preview | None = None


def mask_and_verify(
    session: AvatarSession,
    settings: MaskSettings,
    file: AvatarFile,
    output: Path,
    report: Report | None = None,
    guidance: Guidance | None = None,
) -> tuple[Mask, Verdict]:
    """Finds a mask, writes it and verifies it. If the guidance keeps a shape, `file` must have that shape."""
    found = _optimise(session, settings, file, guidance or Guidance())
    if found.reshaping and file.colour_step:  # such a format rounds the positions too
        limit = settings.reshape * session.subject.head.millimetre
        found = replace(found, reshaping=_within_limit_when_stored(found.reshaping, file, limit))
    _mark_as_masked(session, settings, file, found)
    return found, write_and_verify(session, found, file, output, report)


def _optimise(session: AvatarSession, settings: MaskSettings, file: AvatarFile, guidance: Guidance) -> Mask:
    from aegis.masking.methods import find_mask  # loads torch, which verifying does without

    inputs = replace(
        session.mask_inputs(settings, guidance.painted),
        epsilon_shares=guidance.epsilon_shares,
        shots=guidance.shots,
        kept=guidance.kept,
        start=guidance.warm_start,
        preview=guidance.preview,
    )
    _warn_if_no_pass_is_possible(session, file, is_reshaping=bool(settings.reshape))
    return find_mask(inputs)


def _warn_if_no_pass_is_possible(session: AvatarSession, file: AvatarFile, is_reshaping: bool) -> None:
    """Comes before the long part. Making the verifier also shows any fault in the gallery."""
    original = session.subject.avatar
    extras = [*session.verifier.extras, *extras_of(file, original, original, is_reshaping)]
    if blocking := [extra for extra in extras if extra.blocks]:
        message = about_extras(blocking)
        log.warning(Message(f"There will be no pass: {message.cause}", *message.fix))


def _within_limit_when_stored(reshaping: Reshaping, file: AvatarFile, limit: float) -> Reshaping | None:
    """Shortens the movement until it is within the limit after the file's rounding."""
    before, after = reshaping.before, reshaping.after
    for share in _SHARES_OF_MOVEMENT:
        shorter = Reshaping(before, replace(after, means=before.means + share * (after.means - before.means)))
        if Reshaping(before, file.reshaped(shorter).stored_gaussians()).distances.max() <= limit:
            return shorter
    log.warning(f"This {file.kind} rounds positions too coarsely for so small a movement, so only colours change.")
    return None


def _mark_as_masked(session: AvatarSession, settings: MaskSettings, file: AvatarFile, found: Mask) -> None:
    """Notes the mask in this computer's list and in the file, unless it has changed nothing."""
    original = session.subject.avatar
    is_recoloured = not np.array_equal(found.dc, original.gaussians.dc)
    if is_recoloured:
        add_known_mask(found.dc)
    elif found.reshaping:
        add_known_mask(found.dc, avatar_io.read(file.reshaped(found.reshaping), settings).gaussians.means)
    mark = original.mark
    if is_recoloured or found.reshaping:
        made = replace(session.models.mark, allows_least_alike=session.origin.allows_least_alike)
        mark = made.after(avatar_io.mark_of(original))
    avatar_io.set_mark(file, mark, settings)
