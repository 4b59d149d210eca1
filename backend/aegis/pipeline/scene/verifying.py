"""Verifies the mask that Blender holds: on new angles, in the scene's shots, or in a rendered file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from aegis.core.digest import digest
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.memory import Slot
from aegis.core.types import Progress
from aegis.files.footage.reading import Footage
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.other_avatars import SceneAvatar, check_consent
from aegis.pipeline.scene.shots import Shots, ShotViews
from aegis.pipeline.session import AvatarSession
from aegis.pipeline.verifying import check_views, conclude, views_of_written
from aegis.verification.check import Check, OtherAvatar
from aegis.verification.footage_views import edit_views, footage_views
from aegis.verification.reporting.report import Report
from aegis.verification.verdict import Verdict
from aegis.verification.view_sets import FRAMES, ViewSet, orbit_views

_NOT_THE_SCENE = "The file does not show the scene's frames as they are now, so it was checked as an edit."


@dataclass(frozen=True)
class Scene:
    id: str  # Blender sends an earlier one again only while nothing in the scene has changed
    read_shots: Callable[[], Shots] | None  # waits until Blender has written them; an edit has none
    others: Sequence[SceneAvatar] = ()


@dataclass(frozen=True)
class _SceneCheck:
    check: Check
    others: list[bytes | None]  # the digest of what each other avatar's own check depends on, if it has one


def verify_edited(
    avatar: EditedAvatar, scene: Scene | None, footage: Footage | None, report: Report | None, progress: Progress
) -> Verdict:
    session = avatar.open_session(progress)
    if scene:
        return verify_shots(session, avatar, scene, footage, report)
    return conclude(check_new_angles(session, avatar, may_reuse=report is not None), session.verifier, report)


def check_new_angles(session: AvatarSession, avatar: EditedAvatar, may_reuse: bool) -> Check:
    if avatar.has_original:  # as Export would write it
        file = avatar.file.without_names()
        file.write(avatar.mask_without_shape, avatar.draft)
        views = views_of_written(session, file, avatar.draft)
    else:  # the standard check needs the unmasked pictures to know when to stop
        views = orbit_views(session.subject, avatar.mask, avatar.settings, has_unmasked=False)
    return check_views(session.verifier, views, may_reuse)


def verify_shots(
    session: AvatarSession,
    avatar: EditedAvatar,
    scene: Scene,
    footage: Footage | None = None,
    report: Report | None = None,
) -> Verdict:
    """A report takes the check that was just made of the same scene, and Blender then need not send its shots."""
    others = [(other.name, other.is_masked, other.is_consenting) for other in scene.others]
    latest = Slot(scene.id, _judged_state(session, avatar), others, footage)
    found: _SceneCheck | None = latest.recall() if report else None
    if found is None or not _others_are_unchanged(found, scene, session.progress):
        found = _check_shots_or_edit(session, avatar, scene, footage)
        latest.keep(found)
    return conclude(found.check, session.verifier, report)


def _judged_state(session: AvatarSession, avatar: EditedAvatar) -> object:
    """All that an avatar's check of shots depends on, besides the shots."""
    settings = avatar.settings
    mask = avatar.mask, avatar.has_original, avatar.recipe.shots
    return session.verifier, session.subject, mask, settings.seed, settings.sizes


def _others_are_unchanged(found: _SceneCheck, scene: Scene, progress: Progress) -> bool:
    """Their photos, recognizers and thresholds are no part of the scene. One that had a problem is tried again."""
    for other, outcome, state in zip(scene.others, found.check.others, found.others):
        if other.open and (outcome.problem or (state and state != _present_state(other.open, progress))):
            return False
    return True


def _present_state(open_avatar: Callable[[], EditedAvatar], progress: Progress) -> bytes | None:
    """None if it can no longer be checked."""
    try:
        avatar = open_avatar()
        return digest(_judged_state(avatar.open_session(progress), avatar))
    except InputError:
        return None


def _check_shots_or_edit(
    session: AvatarSession, avatar: EditedAvatar, scene: Scene, footage: Footage | None
) -> _SceneCheck:
    try:
        return _check_scene(session, avatar, scene, footage)
    except InputError as error:
        if not (footage and error.code == Code.FRAMES_DO_NOT_FIT):
            raise
    found = _check_scene(session, avatar, replace(scene, read_shots=None), footage)
    return replace(found, check=replace(found.check, warnings=[*found.check.warnings, _NOT_THE_SCENE]))


def _check_scene(session: AvatarSession, avatar: EditedAvatar, scene: Scene, footage: Footage | None) -> _SceneCheck:
    shots = scene.read_shots() if scene.read_shots else None
    check = session.verifier.check(_views(shots, session, avatar, footage))
    labels = [label.label for label in check.labels if not label.searched]
    others = [
        (check_consent(other, avatar, scene.others, session.progress), None)
        if other.is_consenting
        else _check_other(other, shots, footage, labels, session.progress)
        for other in scene.others
    ]
    return _SceneCheck(replace(check, others=[outcome for outcome, _ in others]), [state for _, state in others])


def _views(shots: Shots | None, session: AvatarSession, avatar: EditedAvatar, footage: Footage | None) -> ViewSet:
    if shots:
        return ShotViews(shots, session.subject, avatar, footage).view_set()
    assert footage
    return edit_views(footage, session.subject, avatar.mask) if avatar.has_original else footage_views(footage, None)


def _check_other(
    other: SceneAvatar, shots: Shots | None, footage: Footage | None, labels: list[str], progress: Progress
) -> tuple[OtherAvatar, bytes | None]:
    """`labels` are those of all the views."""
    if not (other.open and other.read_shots):
        return other.outcome(labels), None
    own_shots = other.read_shots() if shots else None
    outcome = other.outcome(own_shots.labels_in_view() if own_shots else labels)
    # An unmasked avatar in view fails the shot as it is. A render may show one where no camera points, as in a mirror.
    if shots and not (other.is_masked if outcome.seen_in else shots.scope == FRAMES):
        return outcome, None
    try:
        avatar = other.open()
        session = avatar.open_session(progress)
        check = session.verifier.check(_views(own_shots, session, avatar, footage))
    except InputError as error:
        return replace(outcome, problem=error.cause), None
    # In an edit, only its own check shows where an avatar is.
    return replace(outcome, check=check, seen_in=outcome.seen_in if shots else ()), digest(
        _judged_state(session, avatar)
    )
