"""Masks and verifies what paths name, for the command and the API."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

from aegis.avatar.avatar import Avatar
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Message, Option
from aegis.core.memory import remembering
from aegis.core.settings import CheckSettings, MaskSettings, PreviewSettings, VerifySettings
from aegis.core.types import Progress
from aegis.files.access import check_output, write_atomically
from aegis.files.footage.reading import Footage
from aegis.files.images import encode_png
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import asks_for_another_format, is_footage, open_avatar
from aegis.pipeline import avatar_io
from aegis.pipeline.extras import extras_beside, extras_in_folder, strip_extras, with_rows_of
from aegis.pipeline.harmonics import as_masked_from, drop_harmonics_that_show_owner
from aegis.pipeline.masking import Guidance, mask_and_verify
from aegis.pipeline.output import Output
from aegis.pipeline.session import AvatarSession
from aegis.pipeline.stand_in_previews import SHEET_CLOSE_UP, close_ups, contact_sheet
from aegis.pipeline.verifying import verify, views_of_file
from aegis.pipeline.warm_start import read_start
from aegis.recognition.models import Models, load_models, load_models_for_checking
from aegis.verification.footage_views import edit_views, footage_views
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.origin import Origin
from aegis.verification.owner import Owner
from aegis.verification.reporting.report import Report
from aegis.verification.verdict import Verdict
from aegis.verification.verifier import Verifier
from aegis.verification.view_sets import ViewSet
from aegis.views.references import read_photo

log = logging.getLogger(__name__)


@remembering()  # the unmasked avatar's harmonics are looked at before masking and in the verdict
def mask_file(path: Path, output: Path, settings: MaskSettings, progress: Progress) -> Verdict:
    """Masks an avatar into `output` if it passes, or else beside it. Bad outputs are refused before any model loads."""
    file, original = _load_for_output(path, output, settings)
    inputs = replace(settings, start_from=None).input_files()  # a pass may replace the mask that it went on from
    Output(file, output, inputs)
    earlier = open_avatar(Path(settings.start_from)).inputs if settings.start_from else ()
    report = Report.requested(settings, [*file.inputs, *earlier, *file.targets(output)], settings.describe_mask())
    report = report and report.safe_to_deliver_in(output)
    models = load_models(settings, progress, fetch_landmarker=settings.is_default_method)
    file, session = open_session(file, original, settings, progress, models)
    drop_harmonics_that_show_owner(session, file)
    start = read_start(session.subject.avatar, session.models, settings)
    session.verifier.extras += extras_beside(file.targets(output))
    place = Output(file, output, inputs)
    with tempfile.TemporaryDirectory(prefix="aegis-") as drafts:
        draft = Path(drafts, output.name if output in file.targets(output) else "avatar")
        _, verdict = mask_and_verify(session, settings, file, draft, report, Guidance(warm_start=start))
        written = place.take(draft, None if verdict.protected else "unprotected", keep=earlier)

    keys = {
        "output": str(written),
        "method": settings.method,
        "epsilon": settings.chosen_epsilon,
        "steps": settings.chosen_steps,
    }
    if settings.reshape:
        keys["reshape"] = settings.reshape
    if file.colour_step:
        keys["colour_step"] = file.colour_step
    return _naming_report(verdict._with_keys(**keys), report)


def write_stand_in_sheet(path: Path, output: Path, settings: PreviewSettings, progress: Progress) -> None:
    """Writes a picture with close-ups of the avatar's first stand-ins."""
    if output.suffix.lower() != ".png":
        raise InputError(Code.WRONG_SUFFIX, "The sheet is a PNG picture, so its name must end in .png.")
    file, original = avatar_io.load(path, settings)
    check_output(output, [*file.inputs, *settings.input_files()])
    models = load_models(settings, progress, fetch_landmarker=True)
    file, session = open_session(file.unzipped(), original, settings, progress, models)
    drop_harmonics_that_show_owner(session, file)
    sheet = contact_sheet(close_ups(session, settings, SHEET_CLOSE_UP))
    write_atomically({output: encode_png(sheet)})


def _load_for_output(path: Path, output: Path, settings: MaskSettings) -> tuple[AvatarFile, Avatar]:
    """The avatar in the format that the output's name asks for, where it can take that."""
    file, original = avatar_io.load(path, settings)
    if output.suffix.lower() != ".zip":
        file = file.unzipped()
    if original.rigging is None and asks_for_another_format(file, output):
        if settings.stand_in:
            cause = "The avatar is converted first, so the chosen stand-in may be another face than its preview."
            log.warning(Message(cause, "Convert the avatar, and preview and mask that file."))
        converted_file, converted = avatar_io.convert_in_memory(file, original, output)
        # Where the format has no harmonics, merely dropping them would leave another face than the owner's to hide.
        folded = as_masked_from(original, converted, settings)
        return (converted_file, converted) if folded is original else avatar_io.convert_in_memory(file, folded, output)
    return file, original


def open_session(
    file: AvatarFile,
    original: Avatar,
    settings: MaskSettings,
    progress: Progress,
    models: Models,
    origin: Origin | None = None,
) -> tuple[AvatarFile, AvatarSession]:
    """A session for masking, and the file to write, which is stripped of names and extras as the settings say."""
    if settings.strip_extras:
        file, original = strip_extras(file, original, settings, models.detector)
    if not settings.keep_names:
        file.strip_names()
    return file, AvatarSession(original, settings, progress, models=models, origin=origin)


def verify_file(path: Path, settings: VerifySettings, progress: Progress) -> Verdict:
    """Verifies a masked avatar, or rendered frames."""
    prepare = _prepare_avatar
    if is_footage(path):
        _check_footage_settings(path, settings)
        prepare = _prepare_edit if settings.masked_avatar else _prepare_footage
    verifier, views, report = prepare(path, settings, progress)
    report = report and report.safe_to_deliver_in(path)
    return _naming_report(verify(verifier, views, report), report)


def _prepare_avatar(
    path: Path, settings: VerifySettings, progress: Progress
) -> tuple[Verifier, ViewSet, Report | None]:
    masked_file, masked = avatar_io.load(path, settings)
    if settings.original is None:
        fix = "Name the avatar that this one was masked from with ", Option("original"), "."
        raise InputError(Code.NO_OWNER, "There is nothing to compare with.", *fix)
    if settings.unmasked or settings.masked_avatar:
        option = Option("unmasked" if settings.unmasked else "masked_avatar")
        raise InputError(Code.CONFLICTING_OPTIONS, f"{path} is an avatar.", option, " goes with frames.")
    original_file, original = avatar_io.load(settings.original, settings)
    report = Report.requested(settings, [*masked_file.inputs, *original_file.inputs])
    session, separated = open_existing_mask(original, masked, settings, progress)
    views = views_of_file(session, masked_file, masked, separated, settings.orbit)
    beside = extras_in_folder(masked_file, path) if path.is_dir() else extras_beside(masked_file.inputs)
    return session.verifier, views.with_extras(beside), report and report.about(masked_file.inputs)


def open_existing_mask(
    original: Avatar, masked: Avatar, settings: CheckSettings, progress: Progress
) -> tuple[AvatarSession, tuple[Avatar, Mask]]:
    """A session for checking it, and what `separate_mask` gives."""
    original = with_rows_of(original, masked, settings)
    separated = separate_mask(original, masked)  # which refuses another avatar before the models load
    models = load_models_for_checking(settings, masked.mark, progress)
    origin = Origin.of_existing_mask(settings, masked.mark)
    return AvatarSession(original, settings, progress, models=models, origin=origin), separated


def _prepare_edit(path: Path, settings: VerifySettings, progress: Progress) -> tuple[Verifier, ViewSet, Report | None]:
    assert settings.masked_avatar and settings.original
    masked_file, masked = avatar_io.load(settings.masked_avatar, settings)
    original_file, original = avatar_io.load(settings.original, settings)
    edit = Footage(path, progress)
    report = Report.requested(settings, [*edit.inputs, *masked_file.inputs, *original_file.inputs])
    session, (unmasked, mask) = open_existing_mask(original, masked, settings, progress)
    return session.verifier, edit_views(edit, replace(session.subject, avatar=unmasked), mask), report


def _prepare_footage(
    path: Path, settings: VerifySettings, progress: Progress
) -> tuple[Verifier, ViewSet, Report | None]:
    masked = Footage(path, progress)
    unmasked = Footage(Path(settings.unmasked), progress) if settings.unmasked else None
    views = footage_views(masked, unmasked)
    file, original = avatar_io.load(settings.original, settings) if settings.original else (None, None)
    inputs = [source_file for source in (masked, unmasked, file) if source for source_file in source.inputs]
    report = Report.requested(settings, inputs)
    models = load_models_for_checking(settings, None, progress)
    if original:
        session = AvatarSession(original, settings, progress, models=models)
        return session.verifier, replace(views, subject=session.subject), report
    photos = [read_photo(photo, models.detector) for photo in settings.references]
    return Verifier(models, Owner("photos", photos), progress, settings.gallery), views, report


def _check_footage_settings(path: Path, settings: VerifySettings) -> None:
    if settings.orbit:
        raise InputError(Code.CONFLICTING_OPTIONS, f"{path} holds frames.", Option("orbit"), " goes with an avatar.")
    if not (settings.original or settings.references):
        who = "Say who must not be recognised, with ", Option("original"), " or ", Option("references"), "."
        raise InputError(Code.NO_OWNER, "There is nobody to compare with.", *who)
    if settings.masked_avatar:
        if settings.unmasked:
            choice = "Use either ", Option("masked_avatar"), " or ", Option("unmasked"), "."
            raise InputError(Code.CONFLICTING_OPTIONS, "Footage is checked in one of two ways.", *choice)
        if not settings.original:
            fix = "Name the avatar that it was masked from with ", Option("original"), "."
            raise InputError(Code.NO_OWNER, "A photo cannot show that the masked avatar is this owner's.", *fix)
    if settings.original and is_footage(Path(settings.original)):
        cause = f"{settings.original} holds frames, and the original must be the avatar."
        raise InputError(Code.CONFLICTING_OPTIONS, cause, "Name unmasked frames with ", Option("unmasked"), ".")


def _naming_report(verdict: Verdict, report: Report | None) -> Verdict:
    return verdict._with_keys(report=str(report.path)) if report else verdict
