"""The steps that read a written mask back and judge it."""

from dataclasses import replace
from pathlib import Path

from aegis.avatar.avatar import Avatar
from aegis.avatar.mask import Mask
from aegis.core.memory import Slot
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import open_avatar
from aegis.pipeline import avatar_io
from aegis.pipeline.extras import extras_of
from aegis.pipeline.session import AvatarSession
from aegis.verification.check import Check
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.reporting.document import make_verdict
from aegis.verification.reporting.report import Report
from aegis.verification.verdict import Verdict
from aegis.verification.verifier import Verifier
from aegis.verification.view_sets import ViewSet


def verify_written(session: AvatarSession, file: AvatarFile, output: Path, report: Report | None = None) -> Verdict:
    """The verdict on a mask of `file` that was written to `output`."""
    return verify(session.verifier, views_of_written(session, file, output), report)


def check_written(session: AvatarSession, file: AvatarFile, output: Path) -> Check:
    """The same check, before it is worded."""
    return check_views(session.verifier, views_of_written(session, file, output))


def views_of_written(session: AvatarSession, file: AvatarFile, output: Path) -> ViewSet:
    # By its own file, since an output folder may also hold an avatar of another format.
    written_file = open_avatar(file.targets(output)[0])
    written = avatar_io.read(written_file, session.settings)
    return views_of_file(session, written_file, written)


def views_of_file(
    session: AvatarSession,
    file: AvatarFile,
    masked: Avatar,
    separated: tuple[Avatar, Mask] | None = None,
    orbit: bool = False,
) -> ViewSet:
    """The views of the `masked` avatar in a file, with the file's extras. `separate_mask` gives `separated`."""
    unmasked, mask = separated or separate_mask(session.subject.avatar, masked)
    extras = extras_of(file, unmasked, masked, bool(mask.reshaping))
    if session.subject.avatar.gaussians.has_harmonics and not masked.gaussians.has_harmonics:
        session.fold_harmonics()
        unmasked, mask = separate_mask(session.subject.avatar, masked)
        extras = list(dict.fromkeys([*extras, *extras_of(file, unmasked, masked, bool(mask.reshaping))]))
    extras += session.harmonics_extras(unmasked, masked)
    return replace(session.views_of_mask(unmasked, mask, orbit), extras=extras)


def verify(verifier: Verifier, views: ViewSet, report: Report | None = None) -> Verdict:
    """In Blender's worker, a report takes the check that was just made of the same views. Nothing else does."""
    return conclude(check_views(verifier, views, may_reuse=report is not None), verifier, report)


def check_views(verifier: Verifier, views: ViewSet, may_reuse: bool = False) -> Check:
    if views.drawn_from is None:
        return verifier.check(views)
    latest = Slot(verifier, views.scope, views.drawn_from, views.extras)
    check = latest.recall() if may_reuse else None
    if check is None:
        check = verifier.check(views)
        latest.keep(check)
    return check


def conclude(check: Check, verifier: Verifier, report: Report | None) -> Verdict:
    """Writes the report, if there is to be one, and gives the verdict."""
    if report:
        report.write(check, verifier.models, verifier.progress)
    return make_verdict(check)
