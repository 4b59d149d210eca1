"""Writes an avatar that Blender holds: makes a draft, verifies what was written, and gives it its name.

So a job that fails or is cancelled leaves no file.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from math import ceil
from pathlib import Path
from typing import Any, Literal

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING, Gaussians
from aegis.avatar.mark import Mark
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import ExportSettings
from aegis.core.types import Array, Progress
from aegis.files.access import check_output, write_atomically
from aegis.formats.avatar_file import AvatarFile
from aegis.formats.registry import asks_for_another_format, encode_as, open_avatar
from aegis.pipeline import avatar_io
from aegis.pipeline.known_masks import add_known_mask
from aegis.pipeline.output import Label, Output, is_earlier_mask, needs_label
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.performance import ScenePerformance
from aegis.pipeline.scene.shots import ShotFrame
from aegis.pipeline.session import AvatarSession
from aegis.pipeline.verifying import verify, verify_written
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.movement import Movement
from aegis.verification.verdict import Verdict
from aegis.verification.view_sets import STANDARD, PicturePair, ViewLabel, ViewSet, standard_views
from aegis.views.sampling import RandomStream, Subject

ExportPose = Literal["RIG", "REST", "FRAME", "ANIMATION"]

_FEWEST_VIEWS_A_FILE = 2  # of a sequence


@dataclass(frozen=True)
class EarlierChecks:
    """What Blender has stored about the avatar's present colours."""

    found_owner: bool = False  # in any views, so no pass in others makes up for it
    # The verdict's JSON for its standard views, if that pass still holds. It counts where the original is discarded.
    standing_pass: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Export:
    paths: Sequence[Path]  # one, or one for each frame
    label: Label | None  # None for a pass
    verdicts: Sequence[Verdict] = field(default_factory=list)  # none if there is no original to compare with


class Exporter:
    def __init__(
        self,
        avatar: EditedAvatar,
        inputs: Sequence[Path],
        settings: ExportSettings,
        earlier: EarlierChecks,
        progress: Progress,
        performance: ScenePerformance | None = None,
    ) -> None:
        """No file of `inputs` is ever replaced."""
        self.avatar = avatar
        self._inputs = inputs
        self._settings = settings
        self.earlier = earlier
        self._progress = progress
        self._performance = performance
        self.wrote_performance = False
        # Otherwise it is unmasked, or there is nothing to compare with.
        self._differs = bool(avatar.mask.reshaping) or not np.array_equal(avatar.mask.colours, avatar.original.colours)

    @cached_property
    def session(self) -> AvatarSession:
        return self.avatar.open_session(self._progress)

    @cached_property
    def own_file(self) -> AvatarFile:
        """The avatar in its own format, with its rig and its clips, as it is to be written."""
        file = self.avatar.file if self._settings.keep_names else self.avatar.file.without_names()
        avatar_io.set_mark(file, self.avatar.mark, self._settings)
        rigging = self.avatar.uncoloured.rigging
        if self._performance and rigging:
            rig = rigging.rig
            self.wrote_performance = file.set_performance(self._performance.clip(rig), rig, rigging.clips)
        return file

    def export(self, output: Path, pose: ExportPose) -> Export:
        if self.converts(output, pose):
            return self._export_pose(output, pose)
        place = Output(self.own_file, output, self._inputs)
        draft = self.draft_in_own_format()
        self._progress("Saving", 0, 1)  # the last chance to cancel
        return replace(draft, paths=[place.take(draft.paths[0], draft.label)])

    def converts(self, output: Path, pose: ExportPose) -> bool:
        """Whether the output holds plain Gaussians, and not the avatar in its own format."""
        if pose != "RIG":
            return True
        file = self.avatar.file
        suffix = output.suffix.lower()
        if self.avatar.uncoloured.is_bound_to_flame and suffix == ".ply":  # its own, with its parameters beside it
            return output.name.lower().endswith(".compressed.ply")
        return asks_for_another_format(file, output) or file.suffix not in ("", suffix)

    def draft_in_own_format(self) -> Export:
        avatar = self.avatar
        self.own_file.write(avatar.mask_without_shape, avatar.draft)
        self._remember_colours(open_avatar(avatar.draft).stored_gaussians().dc)
        verdicts = [verify_written(self.session, self.own_file, avatar.draft)] if self._differs else []
        # That pass was given on this very file, less its names.
        has_pass = self.earlier.standing_pass is not None and not self._settings.keep_names
        return Export([avatar.draft], self._label(verdicts, has_pass), verdicts)

    def export_sequence(self, frames: Sequence[ShotFrame], outputs: Sequence[Path], staging: Path) -> Export:
        """Judges every file from a few angles, and then gives the closest one the standard check.

        The files stay in `staging` under the outputs' names, from which Blender moves them to the export's paths.
        """
        for output in outputs:
            check_output(output, self._inputs)
        drafts = {frame.number: (frame, staging / output.name) for frame, output in zip(frames, outputs)}
        for done, (frame, draft) in enumerate(drafts.values()):
            self._progress("Writing", done, len(drafts))
            self._write_pose(self._pose(frame), draft)
        first = open_avatar(staging / outputs[0].name)
        if self._differs:  # before the long part
            self._sequence_paths(first, outputs, None)
        verdicts = self._verify_sequence(drafts) if self._differs else []
        label = self._label(verdicts)
        return Export(self._sequence_paths(first, outputs, label), label, verdicts)

    def _label(self, verdicts: Sequence[Verdict], passes_unverified: bool = False) -> Label | None:
        if not (self._differs or self.avatar.mark):
            return "unmasked"
        passes = all(verdicts) if verdicts else passes_unverified
        return None if passes and not self.earlier.found_owner else "unprotected"

    def _sequence_paths(self, file: AvatarFile, outputs: Sequence[Path], label: Label | None) -> list[Path]:
        """The user has named none of these, so they replace only an earlier export of this avatar."""
        paths = [file.labelled(path, label) if label and needs_label(path, label) else path for path in outputs]
        for path in paths:
            check_output(path, self._inputs)
            if path.exists() and not (
                file.is_same_avatar(path) if label == "unmasked" else is_earlier_mask(path, file)
            ):
                cause = f"{path} is no earlier export of this mask's avatar, and would be replaced."
                raise InputError(Code.WOULD_OVERWRITE, cause, "Choose another name or folder.")
        return paths

    def _verify_sequence(self, drafts: Mapping[int, tuple[ShotFrame, Path]]) -> list[Verdict]:
        of_all_files = verify(self.session.verifier, self._views_of_sequence(list(drafts.values())))
        if not of_all_files.protected:
            return [of_all_files]
        frame, draft = drafts[of_all_files.to_json()["worst_view"]["frame"]]
        return [of_all_files, self._verify_pose(self._pose(frame), draft)]

    def _export_pose(self, output: Path, pose: ExportPose) -> Export:
        """As plain Gaussians, in the format that the name ends in."""
        check_output(output, self._inputs)
        avatar = self.avatar
        posed = avatar.in_original_shape(avatar.pose) if pose == "FRAME" else avatar.original.gaussians
        draft = avatar.drafts / output.name
        self._write_pose(posed, draft)
        verdicts = [self._verify_pose(posed, draft)] if self._differs else []
        label = self._label(verdicts)
        self._progress("Saving", 0, 1)  # the last chance to cancel
        return Export([Output(open_avatar(draft), output, self._inputs).take(draft, label)], label, verdicts)

    def _views_of_sequence(self, drafts: Sequence[tuple[ShotFrame, Path]]) -> ViewSet:
        settings = self.avatar.settings
        views_a_file = max(_FEWEST_VIEWS_A_FILE, ceil(settings.sizes.sequence_views / len(drafts)))
        random = RandomStream.CHECK.random(settings.seed)

        def pairs() -> Iterator[PicturePair]:
            for frame, draft in drafts:
                subject, mask = self._read_back(self._pose(frame), draft)
                for view in islice(chain([subject.frontal()], subject.views(random)), views_a_file):
                    yield PicturePair.render(ViewLabel.by_angles(view.yaw, view.pitch, frame.number), view, mask)

        movement = Movement.of(self.avatar.mask, self.session.subject.head)
        standard = self.avatar.standard_views(self.session.subject)
        return ViewSet(STANDARD, pairs(), views_a_file * len(drafts), movement=movement, standard=standard)

    def _pose(self, frame: ShotFrame) -> Gaussians:
        return self.avatar.in_original_shape(frame.read_pose())

    def _remember_colours(self, written: Array) -> None:  # (M, 3)
        """Retouched or trimmed colours are not yet in the list of masks. The original's must never be."""
        if not np.array_equal(self.avatar.mask.dc, self.avatar.original.gaussians.dc):
            add_known_mask(self.avatar.mask.dc)
            add_known_mask(written)

    def _write_pose(self, posed: Gaussians, path: Path) -> None:
        """`posed` has the original's shape and colours."""
        mask, mark = self.avatar.mask, self.avatar.mark
        reshaped = mask.reshaping.apply_to_pose(posed) if mask.reshaping else posed
        masked = reshaped.with_dc(mask.dc)
        trim = self.avatar.file.trim
        if trim is not None:
            masked = masked.subset(trim > 0)
        if mark or self._differs:
            self._remember_colours(masked.dc)
            avatar_io.write_mask_as(masked, path, mark or Mark(), self._settings)
        else:
            write_atomically({path: encode_as(masked, path)})

    def _read_back(self, posed: Gaussians, path: Path) -> tuple[Subject, Mask]:
        written = avatar_io.read(open_avatar(path), self.avatar.settings)
        unmasked, mask = separate_mask(Avatar(posed, posed.dc, SH_CODING, trim=self.avatar.file.trim), written)
        at_rest = self.session.subject
        return Subject(unmasked, at_rest.head.posed(at_rest.avatar.gaussians, posed)), mask

    def _verify_pose(self, posed: Gaussians, path: Path) -> Verdict:
        subject, mask = self._read_back(posed, path)
        views = standard_views(subject, mask, self.avatar.settings)
        if subject.avatar.gaussians.has_harmonics:
            original = self.avatar.original
            views = views.with_extras(self.session.harmonics_extras(original, self.avatar.mask.apply(original)))
        return verify(self.session.verifier, views)
