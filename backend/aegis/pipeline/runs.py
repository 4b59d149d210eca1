"""Load, mask, write, read back, verify: the one path of the API, the command, Blender's worker and batches.

`mask_file` and `verify_file` start from paths. The worker and batches have their avatar open, and start from `mask`,
`write_and_verify`, `verify_written` or `verify`.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.core import parallel
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Message, Option
from aegis.core.settings import MaskSettings, VerifySettings
from aegis.core.types import Array, Progress
from aegis.files.footage import Footage
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import asks_for_another_format, is_footage, open_avatar
from aegis.pipeline import avatar_io, delivery
from aegis.pipeline.known_masks import remember_mask
from aegis.pipeline.session import AvatarSession
from aegis.pipeline.warm_start import read_start
from aegis.recognition.models import load_models, load_models_for_mask
from aegis.verification.check import OtherAvatar
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.owner import Owner
from aegis.verification.reporting.document import make_verdict
from aegis.verification.reporting.report import Report
from aegis.verification.reporting.wording import about_extras
from aegis.verification.verdict import Verdict
from aegis.verification.verifier import Verifier
from aegis.verification.view_sets import ViewSet, footage_views
from aegis.views.references import read_photo
from aegis.views.sampling import View

log = logging.getLogger(__name__)

_SHARES_OF_MOVEMENT = (1.0, 0.95, 0.85, 0.7, 0.5, 0.25)


def mask_file(path: Path, output: Path, settings: MaskSettings, progress: Progress) -> Verdict:
    """Masks an avatar into `output`, whatever the verdict. Bad outputs are refused before any model loads."""
    file, original = avatar_io.load(path, settings)
    file = file if output.suffix.lower() == ".zip" else file.unzipped()
    if original.rigging is None and asks_for_another_format(file, output):
        file, original = avatar_io.convert_in_memory(file, original, output)
    file.check_output(output)
    report = Report.requested(settings, output.resolve().name, file.inputs, settings.describe_mask())
    report = report and report.delivered_with(output)
    file, session = open_session(file, original, settings, progress)
    start = read_start(session.subject.avatar, session.models, settings)
    _, verdict = mask(session, settings, file, output, report, start=start)
    used = {"method": settings.method, "epsilon": settings.chosen_epsilon, "steps": settings.chosen_steps}
    used |= {"reshape": settings.reshape} if settings.reshape else {}
    rounding = {"colour_step": file.colour_step} if file.colour_step else {}
    return _with_keys(verdict, report, output=str(output), **used, **rounding)


def open_session(
    file: AvatarFile, original: Avatar, settings: MaskSettings, progress: Progress
) -> tuple[AvatarFile, AvatarSession]:
    """A session for masking, and the file to write, which is stripped if the settings say so."""
    models = load_models(settings, progress)
    if settings.strip_extras:
        file, original = delivery.strip_extras(file, original, settings, models.detector)
    return file, AvatarSession(original, settings, progress, models=models)


def verify_file(path: Path, settings: VerifySettings, progress: Progress) -> Verdict:
    """Verifies a masked avatar, or rendered frames."""
    verifier, views, report = (_prepare_footage if is_footage(path) else _prepare_avatar)(path, settings, progress)
    return _with_keys(verify(verifier, views, report and report.delivered_with(path)), report)


def mask(
    session: AvatarSession,
    settings: MaskSettings,
    file: AvatarFile,
    output: Path,
    report: Report | None = None,
    *,
    area: Array | None = None,
    shots: Sequence[View] = (),
    preview: Callable[[Mask, Array | None], None] | None = None,
    kept: Mask | None = None,
    start: Mask | None = None,
    limits: Array | None = None,
) -> tuple[Mask, Verdict]:
    """Finds a mask, writes it and verifies it. MaskInputs explains the keywords; `file` has the shape of `kept`."""
    if not preview:  # the first preview does not wait for it
        session.head_search  # noqa: B018 (it runs while torch loads)
    with parallel.sharing_the_gil():
        from aegis.masking.methods import find_mask  # loads torch, which verifying does without

    original, inputs = session.subject.avatar, session.mask_inputs(settings, area)

    @cache
    def check_early() -> None:
        """Shows a fault in the gallery, or what will block the pass, before the long part."""
        session.verifier  # noqa: B018
        extras = session.other_heads + delivery.extras_of(file, original, original, bool(settings.reshape))
        if blocking := [each for each in extras if each.blocks]:
            message = about_extras(blocking)
            log.warning(Message(f"There will be no pass: {message.cause}", *message.fix))

    def show(so_far: Mask, shifts: Array | None) -> None:
        if preview:
            preview(so_far, shifts)
        check_early()

    if not preview:
        check_early()
    found = find_mask(replace(inputs, shots=shots, preview=preview and show, kept=kept, start=start, limits=limits))
    check_early()
    if found.reshaping and file.colour_step:  # such a format rounds the positions too
        found = replace(
            found, reshaping=_as_stored(found.reshaping, file, settings.reshape * session.subject.head.millimetre)
        )
    mark, is_recoloured = original.mark, not np.array_equal(found.dc, original.gaussians.dc)
    if is_recoloured:
        remember_mask(found.dc)
    elif found.reshaping:
        remember_mask(found.dc, avatar_io.read(file.reshaped(found.reshaping), settings).gaussians.means)
    if is_recoloured or found.reshaping:
        mark = session.models.mark.after(avatar_io.with_mark_of(original, original).mark)
    avatar_io.set_mark(file, mark, settings)
    return found, write_and_verify(session, found, file, output, report)


def _as_stored(reshaping: Reshaping, file: AvatarFile, limit: float) -> Reshaping | None:
    """Shortens the movement until it is within the limit after the file's rounding."""
    before, after = reshaping.before, reshaping.after
    for share in _SHARES_OF_MOVEMENT:
        shorter = Reshaping(before, replace(after, means=before.means + share * (after.means - before.means)))
        if Reshaping(before, file.reshaped(shorter).stored_gaussians()).distances.max() <= limit:
            return shorter
    log.warning(f"This {file.kind} rounds positions too coarsely for so small a movement, so only colours change.")
    return None


def write_and_verify(
    session: AvatarSession, mask: Mask, file: AvatarFile, output: Path, report: Report | None = None
) -> Verdict:
    """Writes the masked avatar, and gives the verdict on what is read back from the disk."""
    file.write(mask, output)
    return verify_written(session, file, output, report)


def verify_written(session: AvatarSession, file: AvatarFile, output: Path, report: Report | None = None) -> Verdict:
    """The verdict on a mask of `file` that was written to `output`."""
    # By its own file, since an output folder may also hold an avatar of another format.
    written_file = open_avatar(file.targets(output)[0])
    written = avatar_io.read(written_file, session.settings)
    views = _views_of_file(session, written_file, written, *separate_mask(session.subject.avatar, written))
    extras = [*views.extras, *delivery.extras_beside(written_file)]
    return verify(session.verifier, replace(views, extras=extras), report)


def verify(
    verifier: Verifier, views: ViewSet, report: Report | None = None, others: Sequence[OtherAvatar] = ()
) -> Verdict:
    check = replace(verifier.check(views), others=others)
    if report:
        report.write(check, verifier.models)
    return make_verdict(check)


def _views_of_file(
    session: AvatarSession, file: AvatarFile, masked: Avatar, unmasked: Avatar, found: Mask, orbit: bool = False
) -> ViewSet:
    extras = delivery.extras_of(file, unmasked, masked, bool(found.reshaping))
    return replace(session.views_of_mask(unmasked, found, orbit), extras=extras)


def _prepare_avatar(
    path: Path, settings: VerifySettings, progress: Progress
) -> tuple[Verifier, ViewSet, Report | None]:
    masked_file, masked = avatar_io.load(path, settings)
    if settings.original is None:
        fix = "Name the avatar that this one was masked from with ", Option("original"), "."
        raise InputError(Code.NO_OWNER, "There is nothing to compare with.", *fix)
    if settings.unmasked:
        raise InputError(Code.CONFLICTING_OPTIONS, f"{path} is an avatar.", Option("unmasked"), " goes with frames.")
    original_file, original = avatar_io.load(settings.original, settings)
    # This refuses another avatar before the models load. A smaller one may have had heads stripped, which needs them.
    separated = separate_mask(original, masked) if len(masked.gaussians) >= len(original.gaussians) else None
    report = Report.requested(settings, path.resolve().name, [*masked_file.inputs, *original_file.inputs])
    models = load_models_for_mask(settings, masked.mark, progress)
    if separated is None:
        original = delivery.without_stripped_heads(original, masked, settings, models.detector)
        separated = separate_mask(original, masked)
    session = AvatarSession(original, settings, progress, models=models)
    views = _views_of_file(session, masked_file, masked, *separated, settings.orbit)
    beside = delivery.extras_in_folder(masked_file, path) if path.is_dir() else delivery.extras_beside(masked_file)
    return session.verifier, replace(views, extras=[*views.extras, *beside]), report


def _prepare_footage(
    path: Path, settings: VerifySettings, progress: Progress
) -> tuple[Verifier, ViewSet, Report | None]:
    if settings.orbit:
        raise InputError(Code.CONFLICTING_OPTIONS, f"{path} holds frames.", Option("orbit"), " goes with an avatar.")
    if not (settings.original or settings.references):
        fix = "Say who must not be recognised, with ", Option("original"), " or ", Option("references"), "."
        raise InputError(Code.NO_OWNER, "There is nobody to compare with.", *fix)
    if settings.original and is_footage(Path(settings.original)):
        cause = f"{settings.original} holds frames, and the original must be the avatar."
        raise InputError(Code.CONFLICTING_OPTIONS, cause, "Name unmasked frames with ", Option("unmasked"), ".")
    masked, unmasked = Footage(path), Footage(Path(settings.unmasked)) if settings.unmasked else None
    views = footage_views(masked, unmasked)
    file, original = avatar_io.load(settings.original, settings) if settings.original else (None, None)
    inputs = [each for source in (masked, unmasked, file) if source for each in source.inputs]
    report = Report.requested(settings, path.resolve().name, inputs)
    models = load_models_for_mask(settings, None, progress)
    if original:
        return AvatarSession(original, settings, progress, models=models).verifier, views, report
    photos = [read_photo(photo, models.detector) for photo in settings.references]
    return Verifier(models, Owner("photos", photos), progress, settings.gallery), views, report


def _with_keys(verdict: Verdict, report: Report | None, **keys: object) -> Verdict:
    """Adds to the verdict's JSON which files were written, and how."""
    return verdict._with_keys(**keys, **({"report": str(report.path)} if report else {}))
