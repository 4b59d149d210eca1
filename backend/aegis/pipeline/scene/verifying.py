"""Verifies the mask that Blender holds: on new angles, in the scene's shots, or in a rendered file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from aegis.core.digest import digest
from aegis.core.errors import InputError
from aegis.core.memory import Slot
from aegis.core.types import Progress
from aegis.files.footage import Footage
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.shots import Shots, ShotViews
from aegis.pipeline.session import AvatarSession
from aegis.pipeline.verifying import conclude, verify, write_and_verify
from aegis.verification.check import Check, OtherAvatar
from aegis.verification.reporting.report import Report
from aegis.verification.verdict import Verdict
from aegis.verification.view_sets import FRAMES, footage_views, orbit_views


@dataclass(frozen=True)
class PosedAvatar:
    """Another avatar that the scene renders. It is opened only if it must be checked."""

    name: str
    is_masked: bool
    open: Callable[[], EditedAvatar]
    read_shots: Callable[[], Shots]


@dataclass(frozen=True)
class UnposedAvatar:
    """Another avatar that Blender cannot pose, so it may be in any view."""

    name: str
    is_masked: bool
    problem: str


@dataclass(frozen=True)
class Scene:
    id: str  # Blender sends an earlier one again only while nothing in the scene has changed
    read_shots: Callable[[], Shots]  # waits until Blender has written them
    others: Sequence[PosedAvatar | UnposedAvatar] = ()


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
    if footage:
        return verify(session.verifier, replace(footage_views(footage, None), drawn_from=footage), report)
    if avatar.has_original:  # as Export would write it
        return write_and_verify(session, avatar.mask_without_shape, avatar.file.without_names(), avatar.draft, report)
    # The standard check needs the unmasked pictures to know when to stop.
    views = orbit_views(session.subject, avatar.mask, avatar.settings, has_unmasked=False)
    return verify(session.verifier, views, report)


def verify_shots(
    session: AvatarSession,
    avatar: EditedAvatar,
    scene: Scene,
    footage: Footage | None = None,
    report: Report | None = None,
) -> Verdict:
    """A report takes the check that was just made of the same scene, and Blender then need not send its shots."""
    others = [(other.name, other.is_masked) for other in scene.others]
    latest = Slot(scene.id, _judged_state(session, avatar), others, footage)
    found: _SceneCheck | None = latest.recall() if report else None
    if found is None or not _others_are_unchanged(found, scene, session.progress):
        found = _check_scene(session, avatar, scene, footage)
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
        if isinstance(other, UnposedAvatar):
            continue
        if outcome.problem or (state and state != _present_state(other, progress)):
            return False
    return True


def _present_state(other: PosedAvatar, progress: Progress) -> bytes | None:
    """None if it can no longer be checked."""
    try:
        avatar = other.open()
        return digest(_judged_state(avatar.open_session(progress), avatar))
    except InputError:
        return None


def _check_scene(session: AvatarSession, avatar: EditedAvatar, scene: Scene, footage: Footage | None) -> _SceneCheck:
    shots = scene.read_shots()
    others = [_check_other(other, shots, footage, session.progress) for other in scene.others]
    check = session.verifier.check(ShotViews(shots, session.subject, avatar, footage).view_set())
    return _SceneCheck(replace(check, others=[outcome for outcome, _ in others]), [state for _, state in others])


def _check_other(
    other: PosedAvatar | UnposedAvatar, shots: Shots, footage: Footage | None, progress: Progress
) -> tuple[OtherAvatar, bytes | None]:
    if isinstance(other, UnposedAvatar):
        return OtherAvatar(other.name, other.is_masked, shots.labels(), problem=other.problem), None
    own_shots = other.read_shots()
    outcome = OtherAvatar(other.name, other.is_masked, own_shots.labels_in_view())
    # An unmasked avatar in view fails the shot as it is. A render may show one where no camera points, as in a mirror.
    needs_check = other.is_masked if outcome.seen_in else shots.scope == FRAMES
    if not needs_check:
        return outcome, None
    try:
        avatar = other.open()
        session = avatar.open_session(progress)
        check = session.verifier.check(ShotViews(own_shots, session.subject, avatar, footage).view_set())
    except InputError as error:
        return replace(outcome, problem=error.cause), None
    return replace(outcome, check=check), digest(_judged_state(session, avatar))
