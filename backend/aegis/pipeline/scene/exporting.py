"""Delivers an avatar that Blender holds: writes a draft, verifies what was written, and moves it into place.

So a job that fails or is cancelled leaves no file.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from math import ceil
from pathlib import Path
from typing import Literal

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING, Gaussians
from aegis.avatar.mark import Mark
from aegis.avatar.mask import Mask
from aegis.core.options import StrPath
from aegis.core.settings import MarkSettings
from aegis.core.types import Progress
from aegis.files.access import check_output, write_atomically
from aegis.formats.registry import asks_for_another_format, encode_as, open_avatar
from aegis.pipeline import avatar_io
from aegis.pipeline.known_masks import add_known_mask
from aegis.pipeline.scene.edited_avatar import EditedAvatar
from aegis.pipeline.scene.shots import ShotFrame
from aegis.pipeline.session import AvatarSession
from aegis.pipeline.verifying import verify, write_and_verify
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.movement import Movement
from aegis.verification.verdict import Verdict
from aegis.verification.view_sets import STANDARD, PicturePair, ViewLabel, ViewSet, standard_views
from aegis.views.sampling import RandomStream, Subject

ExportPose = Literal["RIG", "REST", "FRAME", "ANIMATION"]

_FEWEST_VIEWS_A_FILE = 2  # of a sequence


class Exporter:
    """Each way of exporting returns its verdicts. There are none if the avatar does not differ from its original."""

    def __init__(
        self,
        avatar: EditedAvatar,
        inputs: Sequence[Path],
        original_file: StrPath | None,
        marking: MarkSettings,
        progress: Progress,
    ) -> None:
        """Neither `inputs`, which the avatar was imported from, nor its original's files are ever replaced."""
        self._avatar = avatar
        self._inputs = [*inputs, *(open_avatar(Path(original_file)).inputs if original_file else ())]
        self._marking = marking
        self._progress = progress
        # Otherwise it is unmasked, or there is nothing to compare with.
        self._differs = bool(avatar.mask.reshaping) or not np.array_equal(avatar.mask.colours, avatar.original.colours)

    def export(self, output: Path, pose: ExportPose) -> list[Verdict]:
        avatar = self._avatar
        if not self.converts(output, pose):
            return self._export_own_format(output)
        posed = avatar.in_original_shape(avatar.pose) if pose == "FRAME" else avatar.original.gaussians
        return self._export_pose(posed, output)

    def converts(self, output: Path, pose: ExportPose) -> bool:
        """Whether the output holds plain Gaussians, and not the avatar in its own format."""
        if pose != "RIG":
            return True
        file = self._avatar.file
        suffix = output.suffix.lower()
        if self._avatar.uncoloured.is_bound_to_flame and suffix == ".ply":  # its own, with its parameters beside it
            return output.name.lower().endswith(".compressed.ply")
        return asks_for_another_format(file, output) or file.suffix not in ("", suffix)

    def export_sequence(self, frames: Sequence[ShotFrame], outputs: Sequence[Path], staging: Path) -> list[Verdict]:
        """Judges every file from a few angles, and then gives the closest one the standard check.

        The files stay in `staging`, from which Blender moves them to the outputs.
        """
        for output in outputs:
            check_output(output, self._inputs)
        drafts = {frame.number: (frame, staging / output.name) for frame, output in zip(frames, outputs)}
        for done, (frame, draft) in enumerate(drafts.values()):
            self._progress("Writing", done, len(drafts))
            self._write_pose(self._pose(frame), draft)
        if not self._differs:
            return []
        session = self._avatar.open_session(self._progress)
        of_all_files = verify(session.verifier, self._views_of_sequence(session, list(drafts.values())))
        if not of_all_files.protected:
            return [of_all_files]
        frame, draft = drafts[of_all_files.to_json()["worst_view"]["frame"]]
        return [of_all_files, self._verify_pose(session, self._pose(frame), draft)]

    def _export_own_format(self, output: Path) -> list[Verdict]:
        """With its rig and its clips."""
        avatar, file = self._avatar, self._avatar.file
        for target in file.targets(output):
            check_output(target, self._inputs)
        file.check_output(output)
        avatar_io.set_mark(file, avatar.mark, self._marking)
        verdicts = []
        if self._differs:
            self._remember_colours()
            verdicts.append(
                write_and_verify(avatar.open_session(self._progress), avatar.mask_without_shape, file, avatar.draft)
            )
        else:
            file.write(avatar.mask_without_shape, avatar.draft)
        self._deliver(dict(zip(file.targets(output), file.targets(avatar.draft))))
        return verdicts

    def _export_pose(self, posed: Gaussians, output: Path) -> list[Verdict]:
        """As plain Gaussians, in the format that the name ends in. `posed` has the original's shape and colours."""
        check_output(output, self._inputs)
        draft = self._avatar.drafts / output.name
        self._write_pose(posed, draft)
        verdicts = []
        if self._differs:
            verdicts.append(self._verify_pose(self._avatar.open_session(self._progress), posed, draft))
        self._deliver({output: draft})
        return verdicts

    def _views_of_sequence(self, session: AvatarSession, drafts: Sequence[tuple[ShotFrame, Path]]) -> ViewSet:
        settings = self._avatar.settings
        views_a_file = max(_FEWEST_VIEWS_A_FILE, ceil(settings.sizes.sequence_views / len(drafts)))
        random = RandomStream.CHECK.random(settings.seed)

        def pairs() -> Iterator[PicturePair]:
            for frame, draft in drafts:
                subject, mask = self._read_back(session, self._pose(frame), draft)
                for view in islice(chain([subject.frontal()], subject.views(random)), views_a_file):
                    yield PicturePair.render(ViewLabel.by_angles(view.yaw, view.pitch, frame.number), view, mask)

        movement = Movement.of(self._avatar.mask, session.subject.head)
        standard = self._avatar.standard_views(session.subject)
        return ViewSet(STANDARD, pairs(), views_a_file * len(drafts), movement=movement, standard=standard)

    def _pose(self, frame: ShotFrame) -> Gaussians:
        return self._avatar.in_original_shape(frame.read_pose())

    def _remember_colours(self) -> None:
        """Retouched colours are not yet in the list of masks. Those that are the original's must never be."""
        if not np.array_equal(self._avatar.mask.dc, self._avatar.original.gaussians.dc):
            add_known_mask(self._avatar.mask.dc)

    def _write_pose(self, posed: Gaussians, path: Path) -> None:
        mask, mark = self._avatar.mask, self._avatar.mark
        reshaped = mask.reshaping.apply_to_pose(posed) if mask.reshaping else posed
        masked = reshaped.with_dc(mask.dc)
        if mark or self._differs:
            self._remember_colours()
            avatar_io.write_mask_as(masked, path, mark or Mark(), self._marking)
        else:
            write_atomically({path: encode_as(masked, path)})

    def _read_back(self, session: AvatarSession, posed: Gaussians, path: Path) -> tuple[Subject, Mask]:
        written = avatar_io.read(open_avatar(path), self._avatar.settings)
        unmasked, mask = separate_mask(Avatar(posed, posed.dc, SH_CODING), written)
        return Subject(unmasked, session.subject.head.posed(session.subject.avatar.gaussians, posed)), mask

    def _verify_pose(self, session: AvatarSession, posed: Gaussians, path: Path) -> Verdict:
        subject, mask = self._read_back(session, posed, path)
        return verify(session.verifier, standard_views(subject, mask, self._avatar.settings))

    def _deliver(self, drafts: Mapping[Path, Path]) -> None:
        """Takes each target's draft."""
        contents = {target: draft.read_bytes() for target, draft in drafts.items()}
        self._progress("Saving", 0, 1)  # the last chance to cancel
        write_atomically(contents)
