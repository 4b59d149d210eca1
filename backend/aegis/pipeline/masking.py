"""Masks an open avatar: finds the mask, marks and writes a draft, and verifies it. All masking comes through here."""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.core import parallel
from aegis.core.errors import Message
from aegis.core.memory import remembering
from aegis.core.parallel import GPU_HAS_FAILED
from aegis.core.settings import MaskSettings
from aegis.core.types import Array
from aegis.formats.avatar_file import AvatarFile
from aegis.pipeline import avatar_io
from aegis.pipeline.extras import extras_of
from aegis.pipeline.known_masks import add_known_mask
from aegis.pipeline.session import AvatarSession
from aegis.pipeline.stand_in_previews import no_stand_in_error
from aegis.pipeline.tries import best_try
from aegis.pipeline.verifying import check_written, conclude
from aegis.verification.check import Check
from aegis.verification.origin import Tries
from aegis.verification.reporting.report import Report
from aegis.verification.reporting.wording import about_extras
from aegis.verification.verdict import Verdict
from aegis.verification.view_sets import MIN_JUDGED, views_to_check
from aegis.views.sampling import View

if TYPE_CHECKING:
    from aegis.masking.inputs import MaskInputs

log = logging.getLogger(__name__)

_SHARES_OF_MOVEMENT = (1.0, 0.95, 0.85, 0.7, 0.5, 0.25)
_MOST_GAUSSIANS_TO_PREPARE = 200_000  # more take longer to draw than to judge

# Gets the colours so far every few steps, and the Gaussians' shifts (N, 3) if they move.
Preview = Callable[[Mask, Array | None], None]


@dataclass(frozen=True)
class Guidance:
    """What steers a mask besides its settings."""

    painted: Array | None = None  # (N,) bool, the Gaussians that may change
    epsilon_shares: Array | None = None  # (N,) the share of epsilon that each Gaussian gets
    shots: Sequence[View] = ()  # the user's own views, to mask for
    kept: Mask | None = None  # an earlier mask, whose shape stays, and whose colours stay where nothing may change
    warm_start: Mask | None = None  # an earlier mask for the first try to start from
    stand_ins: Sequence[int] = ()  # the numbers of those to try, if not the settings' own
    preview: Preview | None = None


def mask_and_verify(
    session: AvatarSession,
    settings: MaskSettings,
    file: AvatarFile,
    draft: Path,
    report: Report | None = None,
    guidance: Guidance | None = None,
) -> tuple[Mask, Verdict]:
    """Finds a mask, writes it to `draft` and verifies it, with further stand-ins until one passes. It keeps the best.

    If the guidance keeps a shape, `file` must have that shape.
    """
    guidance = guidance or Guidance()
    report = report and report.about(file.targets(draft))

    def run_try(stand_ins: Sequence[int], index: int) -> tuple[Mask, Check]:
        inputs = replace(first_inputs, stand_in=stand_ins[index]) if stand_ins else first_inputs
        if index:
            inputs = _for_retry(inputs, f"try {index + 1} of {len(stand_ins)}")
        found = _find_storable_mask(inputs, file)
        _mark_as_masked(session, settings, file, found)
        file.write(found, draft)
        return found, check_written(session, file, draft)

    # Further tries need the same networks and unmasked views. BLAS's threads would only get in the way of ours.
    with remembering(), threadpool_limits(1, "blas"):
        with parallel.meanwhile(session.verifier.prepare, _views_to_prepare(session)):
            first_inputs = _inputs(session, settings, guidance)
            stand_ins = _stand_ins(first_inputs, guidance)
        _warn_if_no_pass_is_possible(session, file, is_reshaping=bool(settings.reshape))
        best, taken = best_try(partial(run_try, stand_ins), len(stand_ins) or 1, file.targets(draft))
    tries = Tries(taken, stand_ins[best.index] if stand_ins else None)
    return best.mask, conclude(replace(best.check, tries=tries), session.verifier, report)


def _views_to_prepare(session: AvatarSession) -> list[View]:
    """Those of the verdict's views that the other cores can look at while torch loads.

    They are posed beforehand, since SciPy must not run beside a torch that is half imported.
    """
    if "torch" in sys.modules or len(session.subject.avatar.gaussians) > _MOST_GAUSSIANS_TO_PREPARE:
        return []
    return list(islice(views_to_check(session.subject, session.settings), MIN_JUDGED))


def _inputs(session: AvatarSession, settings: MaskSettings, guidance: Guidance) -> "MaskInputs":
    inputs = session.mask_inputs(settings, guidance.painted)
    log.info(f"Masking {inputs.allowed.sum():,} Gaussians on: {inputs.device.description}.")
    return replace(
        inputs,
        epsilon_shares=guidance.epsilon_shares,
        shots=guidance.shots,
        kept=guidance.kept,
        start=guidance.warm_start,
        preview=guidance.preview,
    )


def _stand_ins(inputs: "MaskInputs", guidance: Guidance) -> Sequence[int]:
    """The numbers of those to try. There are none where the mask starts from no stand-in."""
    from aegis.masking.stand_in.choice import takes_stand_in  # loads torch, which verifying does without

    settings = inputs.settings
    if settings.start_from and inputs.start:
        return ()
    if takes_stand_in(inputs):
        return guidance.stand_ins or settings.stand_ins
    if settings.stand_in:
        raise no_stand_in_error(settings.chosen_preset)
    if settings.is_default_method and settings.chosen_preset.stand_in:
        log.warning(
            "This face is too unlike a real one to take a stand-in, as a drawing or a statue may be. The optimiser "
            "works alone, so the mask may not pass."
        )
    return ()


def _for_retry(inputs: "MaskInputs", label: str) -> "MaskInputs":
    """A warm start belongs to the first face, and a GPU that has failed gets no further try."""
    from aegis.render.devices import ON_CPU

    def progress(stage: str, done: int, total: int) -> object:
        return inputs.progress(f"{stage}, {label}", done, total)

    return replace(inputs, start=None, progress=progress, device=ON_CPU if GPU_HAS_FAILED.is_set() else inputs.device)


def _find_storable_mask(inputs: "MaskInputs", file: AvatarFile) -> Mask:
    from aegis.masking.methods import find_mask

    found = find_mask(inputs)
    if not (found.reshaping and file.colour_step):  # such a format rounds the positions too
        return found
    limit = inputs.settings.reshape * inputs.subject.head.millimetre
    return replace(found, reshaping=_within_limit_when_stored(found.reshaping, file, limit))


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
