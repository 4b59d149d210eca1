"""An avatar as Blender holds it: a stored file without colours, the colours that it has now, and its pose."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import Gaussians
from aegis.avatar.mark import Mark
from aegis.avatar.mask import Mask
from aegis.avatar.reshaping import Reshaping
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.options import StrPath
from aegis.core.settings import CheckSettings
from aegis.core.types import Array, Progress
from aegis.formats.avatar_file import AvatarFile
from aegis.pipeline import avatar_io
from aegis.pipeline.extras import with_rows_of
from aegis.pipeline.harmonics import as_masked_from
from aegis.pipeline.recipe import Recipe
from aegis.pipeline.scene.trim import Trim
from aegis.pipeline.session import AvatarSession
from aegis.recognition.models import Models, load_models_for_checking
from aegis.verification.matching.same_avatar import check_same_avatar, separate_mask
from aegis.verification.origin import Origin
from aegis.verification.view_sets import ViewSet, standard_views
from aegis.views.sampling import Subject

# Blender poses in float32. Closer than this to the rest pose, as a share of the avatar's size, is the rest pose.
_REST_TOLERANCE = 1e-4


@dataclass(frozen=True)
class ScenePose:
    """The Gaussians as Blender evaluates them, in the file's axes."""

    means: Array  # (N, 3)
    quats: Array  # (N, 4)
    scales: Array  # (N, 3)
    shows_original: bool = False  # the switch of a reshaped avatar is on its original shape


@dataclass(frozen=True)
class StoredAvatar:
    """What a .blend keeps of an avatar. Colours are (N, 3), as the file stores them."""

    file: AvatarFile  # without colours, in the shape that Blender has now
    imported_file: AvatarFile | None  # likewise, in the shape from before a reshaping, if there was one
    colours: Array
    original_colours: Array | None  # None once they are discarded
    recipe: Recipe
    pose: ScenePose | None  # None for one whose pose does not matter
    trim: Trim | None = None


@dataclass(frozen=True)
class EditedAvatar:
    """A stored avatar, read and set against its original."""

    settings: CheckSettings
    drafts: Path  # a folder for files that are written only to be verified
    recipe: Recipe
    pose: ScenePose
    file: AvatarFile  # in the shape that Blender has now
    uncoloured: Avatar  # what that holds, without colours
    imported_file: AvatarFile  # the same, unless Blender keeps the shape from before a reshaping
    imported_uncoloured: Avatar
    original: Avatar  # is the masked avatar if `has_original` is false
    mask: Mask  # from the original to what Blender has now
    has_original: bool
    mark: Mark | None  # for those colours
    donors: Array | slice  # (N,) the row whose colour and movement each takes: its own, unless its point is deleted

    @classmethod
    def open(
        cls, stored: StoredAvatar, settings: CheckSettings, drafts: Path, original_file: StrPath | None = None
    ) -> "EditedAvatar":
        """Original colours that were discarded come from `original_file`, if that is named."""
        uncoloured = avatar_io.read(stored.file, settings)
        imported_uncoloured = avatar_io.read(stored.imported_file, settings) if stored.imported_file else uncoloured
        rest = uncoloured.gaussians
        pose = stored.pose or ScenePose(rest.means, rest.quats, rest.scales)
        _check_arrays(stored, pose, len(uncoloured.colours))
        shares = stored.trim.shares(stored.file, rest.opacities) if stored.trim else None
        donors = stored.trim.donors(rest.means) if stored.trim else slice(None)
        mask = Mask.from_colours(uncoloured, stored.colours[donors])
        made = stored.recipe.mark
        mark: Mark | None = (made.after(stored.file.mark) if made else stored.file.mark) or Mark()
        if stored.original_colours is not None:
            original = Mask.from_colours(uncoloured, stored.original_colours[donors]).apply(imported_uncoloured)
            if stored.imported_file:
                mask = replace(mask, reshaping=Reshaping(original.gaussians, uncoloured.gaussians, uncoloured.rigging))
            elif np.array_equal(original.colours, mask.colours):
                mark = stored.file.mark
        elif original_file:
            original, mask = _original_from_file(original_file, uncoloured, mask, settings)
        else:
            original = replace(mask.apply(uncoloured), mark=Mark())
        if mark and settings.allow_least_alike:  # so that an export gets the same verdict later
            mark = replace(mark, allows_least_alike=True)
        if shares is not None:
            stored.file.trim = (stored.imported_file or stored.file).trim = shares
            uncoloured = uncoloured.with_trim(shares)
            imported_uncoloured = imported_uncoloured.with_trim(shares)
            original = original.with_trim(shares)
            if mask.reshaping:
                mask = replace(mask, reshaping=replace(mask.reshaping, rigging=uncoloured.rigging))
        return cls(
            settings=settings,
            drafts=drafts,
            recipe=stored.recipe,
            pose=pose,
            file=stored.file,
            uncoloured=uncoloured,
            imported_file=stored.imported_file or stored.file,
            imported_uncoloured=imported_uncoloured,
            original=original,
            mask=mask,
            has_original=stored.original_colours is not None or bool(original_file),
            mark=mark,
            donors=donors,
        )

    @property
    def draft(self) -> Path:
        """Where the avatar is written in its own format."""
        return self.drafts / f"avatar{self.file.suffix}"

    @property
    def knows_owner(self) -> bool:
        return self.has_original or bool(self.settings.references)

    @property
    def mask_without_shape(self) -> Mask:
        """For writing `file`, which has its shape already."""
        return replace(self.mask, reshaping=None)

    def with_folded_harmonics(self, original: Avatar) -> "EditedAvatar":
        """An avatar without a mask, once its file has dropped its harmonics. `original` has them folded in."""
        uncoloured = self.uncoloured.without_harmonics()
        mask = Mask.of(original)
        return replace(self, uncoloured=uncoloured, imported_uncoloured=uncoloured, original=original, mask=mask)

    def shape_shown_in(self, pose: ScenePose) -> Gaussians:
        """The Gaussians at rest, in the shape that Blender's switch gave to this pose."""
        return (self.imported_uncoloured if pose.shows_original else self.uncoloured).gaussians

    def in_original_shape(self, pose: ScenePose) -> Gaussians:
        """A pose that Blender evaluated, as the Gaussians that the mask turns into exactly what Blender shows."""
        if self.file.was_misread:
            raise InputError(
                Code.MISREAD_AVATAR,
                "An earlier AEGIS misread this avatar's sizes or axes, so Blender does not show what its file holds.",
                "Export it in its own format, and import that.",
            )
        rest = self.original.gaussians
        shown = self.shape_shown_in(pose)
        posed = replace(rest, means=pose.means, quats=pose.quats, scales=pose.scales)
        if isinstance(self.donors, np.ndarray):
            is_deleted = (self.donors != np.arange(len(rest)))[:, None]
            means = np.where(is_deleted, shown.means + (pose.means - shown.means)[self.donors], pose.means)
            posed = replace(posed, means=means, quats=pose.quats[self.donors], scales=pose.scales[self.donors])
        return posed if shown.means is rest.means else Reshaping(shown, rest).apply_to_pose(posed)

    def standard_views(self, subject: Subject) -> ViewSet | None:
        """Those of its mask, which need the original."""
        return standard_views(subject, self.mask, self.settings) if self.has_original else None

    def open_session(
        self, progress: Progress, models: Models | None = None, origin: Origin | None = None
    ) -> AvatarSession:
        """Without `models` and `origin`, it is for checking the mask that Blender has."""
        if not self.knows_owner:
            fix = "Name the unmasked avatar with ", Option("original"), ", or a photo with ", Option("references"), "."
            raise InputError(Code.NO_OWNER, "The original colours were discarded.", *fix)
        rest = self.original.gaussians
        posed = rest if self.file.was_misread else self.in_original_shape(self.pose)
        is_at_rest = np.abs(posed.means - rest.means).max() <= _REST_TOLERANCE * rest.means.std(axis=0).max()
        models = models or load_models_for_checking(self.settings, self.mark, progress)
        extra_poses = [] if is_at_rest else [posed]
        origin = origin or Origin.of_existing_mask(self.settings, self.mark, self.recipe.tried)
        return AvatarSession(
            self.original, self.settings, progress, models=models, extra_poses=extra_poses, origin=origin
        )


def _check_arrays(stored: StoredAvatar, pose: ScenePose, count: int) -> None:
    arrays = {"original colours": stored.original_colours, "colours": stored.colours}
    arrays |= {"means": pose.means, "quats": pose.quats, "scales": pose.scales}
    for name, values in arrays.items():
        if values is not None and (len(values) != count or not np.isfinite(values).all()):
            cause = f"The avatar's {name} in Blender no longer fit the file it came from."
            raise InputError(Code.PARTS_DO_NOT_FIT, cause, "Import it again.")


def _original_from_file(
    path: StrPath, uncoloured: Avatar, colours: Mask, settings: CheckSettings
) -> tuple[Avatar, Mask]:
    """The original, and the mask that turns it into `uncoloured` with these colours."""
    _, whole = avatar_io.load(path, settings)
    whole = as_masked_from(whole, uncoloured, settings)
    named = with_rows_of(whole, uncoloured, settings)
    unmasked, mask = separate_mask(named, colours.apply(uncoloured))
    if mask.reshaping:
        return replace(unmasked, mark=named.mark, trim=named.trim), mask
    if named is whole:  # trimming rounds a compact format anew
        check_same_avatar(named, uncoloured)
    if (named.coding.gain, named.coding.bias) != (uncoloured.coding.gain, uncoloured.coding.bias):
        cause = f"{path} is in another format than the avatar."
        raise InputError(Code.ANOTHER_AVATAR, cause, "Choose the file that was imported.")
    original = Mask.from_colours(uncoloured, named.colours).apply(uncoloured)
    return replace(original, mark=named.mark, trim=named.trim), colours
