"""Load, mask, write, read back, verify: the one path of the API, the command, Blender's worker and batches.

`mask_file` and `verify_file` start from paths. The worker and batches have their avatar open, and start from `mask`,
`write_and_verify` or `verify`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from aegis import avatar_io
from aegis.avatar.mask import Mask
from aegis.common import Array, Progress
from aegis.errors import InputError, Option
from aegis.files.footage import Footage
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import asks_for_another_format, is_footage, open_avatar
from aegis.known_masks import remember_mask
from aegis.recognition.models import load_models
from aegis.session import AvatarSession
from aegis.settings import MaskSettings, VerifySettings
from aegis.verification.document import make_verdict
from aegis.verification.report import Report
from aegis.verification.same_avatar import unmasked_counterpart
from aegis.verification.verdict import Verdict
from aegis.verification.verifier import Verifier
from aegis.verification.view_sets import ViewSet, footage_views
from aegis.views.references import read_photo
from aegis.views.sampling import View


def mask_file(path: Path, output: Path, settings: MaskSettings, progress: Progress) -> Verdict:
    """Masks an avatar into `output`, whatever the verdict. Bad outputs are refused before any model loads."""
    file, original = avatar_io.load(path, settings)
    if original.rigging is None and asks_for_another_format(file, output):
        file, original = avatar_io.convert_in_memory(file, original, output)
    file.check_output(output)
    report = Report.requested(settings, output.resolve().name, file.inputs, settings.describe_mask())
    _, verdict = mask(AvatarSession(original, settings, progress), settings, file, output, report)
    used = {"method": settings.method, "epsilon": settings.chosen_epsilon, "steps": settings.chosen_steps}
    rounding = {"colour_step": file.colour_step} if file.colour_step else {}
    return _with_keys(verdict, report, output=str(output), **used, **rounding)


def verify_file(path: Path, settings: VerifySettings, progress: Progress) -> Verdict:
    """Verifies a masked avatar, or rendered frames."""
    verifier, views, report = (_prepare_footage if is_footage(path) else _prepare_avatar)(path, settings, progress)
    return _with_keys(verify(verifier, views, report), report)


def mask(
    session: AvatarSession,
    settings: MaskSettings,
    file: AvatarFile,
    output: Path,
    report: Report | None = None,
    *,
    area: Array | None = None,
    shots: Sequence[View] = (),
    preview: Callable[[Mask], None] | None = None,
) -> tuple[Mask, Verdict]:
    """Finds a mask, writes it and verifies it. `shots` join the views that it is made on."""
    from aegis.masking.methods import find_mask  # loads torch, which verifying does without

    found = find_mask(replace(session.mask_inputs(settings, area), shots=shots, preview=preview))
    if not np.array_equal(found.dc, session.subject.avatar.gaussians.dc):
        remember_mask(found.dc)
    return found, write_and_verify(session, found, file, output, report)


def write_and_verify(
    session: AvatarSession, mask: Mask, file: AvatarFile, output: Path, report: Report | None = None
) -> Verdict:
    """Writes the masked avatar, and gives the verdict on what is read back from the disk."""
    file.write(mask, output)
    # By its own file, since an output folder may also hold an avatar of another format.
    written = avatar_io.read(open_avatar(file.targets(output)[0]), session.settings)
    return verify(session.verifier, session.views_of(written), report)


def verify(verifier: Verifier, views: ViewSet, report: Report | None = None) -> Verdict:
    check = verifier.check(views)
    if report:
        report.write(check, verifier)
    return make_verdict(check)


def _prepare_avatar(
    path: Path, settings: VerifySettings, progress: Progress
) -> tuple[Verifier, ViewSet, Report | None]:
    masked_file, masked = avatar_io.load(path, settings)
    if settings.original is None:
        fix = "Name the avatar that this one was masked from with ", Option("original"), "."
        raise InputError("There is nothing to compare with.", *fix)
    if settings.unmasked:
        raise InputError(f"{path} is an avatar.", Option("unmasked"), " goes with frames.")
    original_file, original = avatar_io.load(settings.original, settings)
    unmasked_counterpart(original, masked)  # refuses another avatar before the models load
    report = Report.requested(settings, path.resolve().name, [*masked_file.inputs, *original_file.inputs])
    session = AvatarSession(original, settings, progress)
    return session.verifier, session.views_of(masked, settings.orbit), report


def _prepare_footage(
    path: Path, settings: VerifySettings, progress: Progress
) -> tuple[Verifier, ViewSet, Report | None]:
    if settings.orbit:
        raise InputError(f"{path} holds frames.", Option("orbit"), " goes with an avatar.")
    if not (settings.original or settings.references):
        fix = "Say who must not be recognised, with ", Option("original"), " or ", Option("references"), "."
        raise InputError("There is nobody to compare with.", *fix)
    if settings.original and is_footage(Path(settings.original)):
        cause = f"{settings.original} holds frames, and the original must be the avatar."
        raise InputError(cause, "Name unmasked frames with ", Option("unmasked"), ".")
    masked, unmasked = Footage(path), Footage(Path(settings.unmasked)) if settings.unmasked else None
    views = footage_views(masked, unmasked)
    file, original = avatar_io.load(settings.original, settings) if settings.original else (None, None)
    inputs = [each for source in (masked, unmasked, file) if source for each in source.inputs]
    report = Report.requested(settings, path.resolve().name, inputs)
    if original:
        return AvatarSession(original, settings, progress).verifier, views, report
    models = load_models(settings, progress)
    photos = [read_photo(photo, models.detector) for photo in settings.references]
    return Verifier(models, photos, "photos", progress), views, report


def _with_keys(verdict: Verdict, report: Report | None, **keys: object) -> Verdict:
    """Adds to the verdict's JSON which files were written, and how."""
    return Verdict(verdict.to_json() | keys | ({"report": str(report.path)} if report else {}), verdict.figures)
