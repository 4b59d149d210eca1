"""Masks an avatar that Blender holds: anew, or adding to the mask that it has."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.presets import DEFAULT_METHOD
from aegis.core.settings import MaskSettings
from aegis.core.types import Array, Progress
from aegis.masking.selection import select_regions
from aegis.pipeline.harmonics import drop_harmonics, must_drop_harmonics
from aegis.pipeline.masking import Guidance, Preview, mask_and_verify
from aegis.pipeline.recipe import Recipe, describe
from aegis.pipeline.scene import stand_in_order
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.shots import ShotViews
from aegis.pipeline.scene.verifying import Scene, verify_shots
from aegis.pipeline.session import AvatarSession
from aegis.pipeline.warm_start import can_warm_start
from aegis.recognition.models import Models, load_models, load_models_for_adding
from aegis.verification.origin import Origin
from aegis.verification.verdict import Verdict
from aegis.views.head import Head
from aegis.views.sampling import View

_MOST_SHOTS = 32  # that a mask is made on


@dataclass(frozen=True)
class MaskOrder:
    """What the artist asks for besides the settings."""

    keep_rest: bool = False  # adds to the present mask, whose shape stays
    is_kept_version: bool = False  # the artist has kept the present mask
    has_earlier_masks: bool = False  # whether present or kept
    painted: Array | None = None  # (N,) bool, the Gaussians that may change
    epsilon_shares: Array | None = None  # (N,) the share of epsilon that each Gaussian gets
    scene: Scene | None = None  # to mask for, and to verify in
    leaking: Collection[str] = ()  # the labels of its views that are known to leak
    preview: Preview | None = None


@dataclass(frozen=True)
class NewMask:
    avatar: EditedAvatar  # that it was made on, which may have lost its harmonics
    mask: Mask
    recipe: Recipe
    verdicts: list[Verdict]
    head: Head
    changes_shape: bool  # from the one that Blender has
    area: Array | None  # (N,) bool, where it replaces the present mask, if it keeps the rest


def mask_edited(avatar: EditedAvatar, settings: MaskSettings, order: MaskOrder, progress: Progress) -> NewMask:
    settings = replace(settings, no_mark=True)  # Export marks the file that is delivered
    kept = avatar.mask if order.keep_rest else None
    models = _load_models(avatar, settings, kept, progress)
    recipe = _recipe(settings, models, is_painted=order.painted is not None)
    if kept:
        recipe = recipe.added_to(avatar.recipe)
    session = avatar.open_session(progress, models, Origin.of_existing_mask(settings, recipe.mark, recipe.tried))
    avatar = _without_telling_harmonics(avatar, session, order)
    # Leaks from before the last mask count too, or fixing one shot would undo the fix of another.
    leaking = {*order.leaking, *avatar.recipe.leaks}
    shots = _choose_shots(session, avatar, order.scene, leaking)
    has_other_shape = not kept and bool(settings.reshape or avatar.mask.reshaping)  # than the present mask
    is_warm_start = can_warm_start(avatar.recipe, settings, session.models, has_other_shape)
    stand_ins = _stand_ins(avatar.recipe, settings, order)
    guidance = Guidance(
        painted=order.painted,
        epsilon_shares=order.epsilon_shares,
        shots=list(shots.values()),
        kept=kept,
        warm_start=avatar.mask if is_warm_start else None,
        stand_ins=stand_ins,
        preview=order.preview,
    )
    file = (avatar.file if kept else avatar.imported_file).without_names()
    found, verdict = mask_and_verify(session, settings, file, avatar.draft, guidance=guidance)

    recipe = recipe.with_shots(list(shots), [label for label in shots if label in leaking])
    if verdict.stand_in and not kept:
        highest = stand_in_order.highest_tried(avatar.recipe, settings, stand_ins[: verdict.tries])
        recipe = recipe.with_tries(verdict.stand_in, verdict.tries, highest)
    area = None
    if kept:
        found = replace(found, reshaping=kept.reshaping)
        area = select_regions(session.subject, settings.regions, settings.flame_masks)
        area = area if order.painted is None else area & order.painted
    changes_shape = not kept and bool(found.reshaping or avatar.mask.reshaping)
    verdicts = [verdict]
    if order.scene and not changes_shape:  # a new shape moves the rig, so Blender has to pose it again first
        verdicts.append(verify_shots(session, replace(avatar, mask=found, recipe=recipe), order.scene))
    return NewMask(avatar, found, recipe, verdicts, session.subject.head, changes_shape, area)


def _without_telling_harmonics(avatar: EditedAvatar, session: AvatarSession, order: MaskOrder) -> EditedAvatar:
    if not must_drop_harmonics(session, avatar.imported_file):
        return avatar
    if order.has_earlier_masks or order.keep_rest:
        cause = "This avatar's view-dependent colours show its owner, and the masks that it has are made with them."
        raise InputError(Code.UNSUPPORTED, cause, "Import it again and mask that, which leaves them out.")
    drop_harmonics(session, avatar.file)
    return avatar.with_folded_harmonics(session.subject.avatar)


def _load_models(avatar: EditedAvatar, settings: MaskSettings, kept: Mask | None, progress: Progress) -> Models:
    if kept is None:
        return load_models(settings, progress, fetch_landmarker=settings.is_default_method)
    if kept.reshaping and not settings.is_default_method:
        cause = f"{settings.method} cannot add to the mask of a reshaped face."
        raise InputError(Code.CONFLICTING_OPTIONS, cause, "Use ", Option("method", DEFAULT_METHOD), ".")
    return load_models_for_adding(settings, avatar.recipe.recognizers, progress)


def _stand_ins(earlier: Recipe, settings: MaskSettings, order: MaskOrder) -> list[int]:
    if order.keep_rest:
        return stand_in_order.for_part_of_mask(earlier, settings)
    keeps_face = earlier.is_retouched or order.is_kept_version or order.painted is not None
    return stand_in_order.for_new_mask(earlier, settings, keeps_face)


def _choose_shots(
    session: AvatarSession, avatar: EditedAvatar, scene: Scene | None, leaking: Collection[str]
) -> dict[str, View]:
    if scene is None:
        return {}
    assert scene.read_shots
    return ShotViews(scene.read_shots(), session.subject, avatar).choose_for_masking(leaking, _MOST_SHOTS)


def _recipe(settings: MaskSettings, models: Models, is_painted: bool) -> Recipe:
    return Recipe(
        settings=describe(settings, is_painted),
        recognizers=models.optimised.names,
        hashes=models.optimised.hashes,
        seed=settings.seed,
    )
