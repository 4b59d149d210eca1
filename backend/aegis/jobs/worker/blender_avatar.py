"""An avatar that Blender holds, as a job's request describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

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
from aegis.jobs.protocol import Request
from aegis.jobs.worker import stored_source
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession
from aegis.recognition.models import Models, load_models_for_mask
from aegis.verification.matching.same_avatar import check_same_avatar, separate_mask
from aegis.verification.verdict import Verdict

# Blender poses in float32. Closer than this to the rest pose, as a share of the avatar's size, is the rest pose.
_REST_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Recipe:
    """How a mask was made. The .blend keeps it, and sends it back with every later job."""

    settings: dict[str, object] = field(default_factory=dict)
    recognizers: list[str] = field(default_factory=list)
    shots: list[str] = field(default_factory=list)  # the labels of the user's views that it was made on
    leaks: list[str] = field(default_factory=list)  # those of them that had leaked
    hashes: dict[str, str] = field(default_factory=dict)  # of the recognizers; 0.2.0 kept none
    seed: int | None = None  # likewise

    @classmethod
    def of(cls, request: Request) -> "Recipe":
        return cls(**request.options.get("recipe") or {})

    def added_to(self, earlier: "Recipe") -> "Recipe":
        """The recipe of a mask that keeps part of an earlier one."""
        recognizers, shots, leaks = (
            list(dict.fromkeys(getattr(earlier, name) + getattr(self, name)))
            for name in ("recognizers", "shots", "leaks")
        )
        settings = earlier.settings | {
            "masked_again": ", ".join(f"{key} {each}" for key, each in self.settings.items())
        }
        return Recipe(settings, recognizers, shots, leaks, earlier.hashes | self.hashes, self.seed)

    @property
    def mark(self) -> Mark | None:
        return (
            Mark.made_on({name: self.hashes.get(name, "") for name in self.recognizers}) if self.recognizers else None
        )


@dataclass(frozen=True)
class BlenderAvatar:
    request: Request
    file: AvatarFile  # in the shape that Blender has now
    stored: Avatar  # what that holds, without colours
    imported_file: AvatarFile  # the same, unless Blender keeps the shape from before a reshaping
    imported: Avatar
    original: Avatar  # is the masked avatar if `has_original` is false
    mask: Mask  # from the original to what Blender has now
    has_original: bool
    mark: Mark | None  # for those colours

    @classmethod
    def open(cls, request: Request, settings: CheckSettings, original_file: StrPath | None = None) -> "BlenderAvatar":
        """Puts Blender's colours on the stored source. Missing original colours come from `original_file`, if named."""
        file = stored_source.unpack(request.arrays["source"], request.folder / "source")
        imported_file, imported = file, (blank := avatar_io.read(file, settings))
        if "original_source" in request.arrays:
            imported_file = stored_source.unpack(request.arrays["original_source"], request.folder / "original")
            imported = avatar_io.read(imported_file, settings)
        avatar = partial(cls, request, file, blank, imported_file, imported)
        for name in request.arrays.keys() & {"original", "colours", "means", "quats", "scales"}:
            values = request.arrays[name]
            if len(values) != len(blank.colours) or not np.isfinite(values).all():
                cause = f"The avatar's {name} in Blender no longer fit the file it came from."
                raise InputError(Code.ANOTHER_AVATAR, cause, "Import it again.")
        present, made = Mask.from_colours(blank, request.arrays["colours"]), Recipe.of(request).mark
        mark = made.after(file.mark) if made else file.mark
        if "original" in request.arrays:
            original = Mask.from_colours(blank, request.arrays["original"]).apply(imported)
            if imported is not blank:
                present = replace(present, reshaping=Reshaping(original.gaussians, blank.gaussians, blank.rigging))
            is_changed = present.reshaping or not np.array_equal(original.colours, present.colours)
            return avatar(original, present, True, (mark or Mark()) if is_changed else file.mark)
        if not original_file:
            return avatar(replace(present.apply(blank), mark=Mark()), present, False, mark or Mark())
        _, named = avatar_io.load(original_file, settings)
        unmasked, found = separate_mask(named, present.apply(blank))
        if found.reshaping:
            return avatar(replace(unmasked, mark=named.mark), found, True, mark or Mark())
        check_same_avatar(named, blank)
        if (named.coding.gain, named.coding.bias) != (blank.coding.gain, blank.coding.bias):
            cause = f"{original_file} is in another format than the avatar."
            raise InputError(Code.ANOTHER_AVATAR, cause, "Choose the file that was imported.")
        original = replace(Mask.from_colours(blank, named.colours).apply(blank), mark=named.mark)
        return avatar(original, present, True, mark or Mark())

    @property
    def draft(self) -> Path:
        return self.request.folder / "draft" / f"avatar{self.file.suffix}"

    @property
    def colours(self) -> Mask:
        """The mask for writing `file`, which has its shape already."""
        return replace(self.mask, reshaping=None)

    def shown(self, pose: Mapping[str, Array]) -> Gaussians:
        """The Gaussians at rest, in the shape that Blender's switch gave to this pose."""
        return (self.imported if pose.get("shows_original") else self.stored).gaussians

    def in_original_shape(self, pose: Mapping[str, Array]) -> Gaussians:
        """A pose that Blender evaluated, as the Gaussians that the mask turns into exactly what Blender shows."""
        if self.file.was_misread:
            raise InputError(
                Code.MISREAD_AVATAR,
                "An earlier AEGIS misread this avatar's sizes or axes, so Blender does not show what its file holds.",
                "Export it in its own format, and import that.",
            )
        rest, shown = self.original.gaussians, self.shown(pose)
        posed = replace(rest, means=pose["means"], quats=pose["quats"], scales=pose["scales"])
        return posed if shown.means is rest.means else Reshaping(shown, rest).apply_to_pose(posed)

    def session(self, settings: CheckSettings, progress: Progress, models: Models | None = None) -> AvatarSession:
        """Without `models`, it is for checking the mask that Blender has."""
        if not (self.has_original or settings.references):
            fix = "Name the unmasked avatar with ", Option("original"), ", or a photo with ", Option("references"), "."
            raise InputError(Code.NO_OWNER, "The original colours were discarded.", *fix)
        rest = self.original.gaussians
        posed = rest if self.file.was_misread else self.in_original_shape(self.request.arrays)
        at_rest = np.abs(posed.means - rest.means).max() <= _REST_TOLERANCE * rest.means.std(axis=0).max()
        models = models or load_models_for_mask(settings, self.mark, progress, self.request.options["offline"])
        return AvatarSession(self.original, settings, progress, models=models, extra_poses=[] if at_rest else [posed])


def verdicts_info(*verdicts: Verdict) -> dict[str, Any]:
    """The panel words each sentence's fix itself, with its own controls in place of flags."""
    found = (each.to_json() | {"lines": each.figures, "message": each._message.to_json()} for each in verdicts)
    return {"verifications": list(found)}
