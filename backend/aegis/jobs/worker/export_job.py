"""Writes an avatar that Blender holds, in its own format or another, and verifies what was written.

Files move into place only after that, so a job that fails or is cancelled leaves none.
"""

from collections.abc import Iterator
from itertools import chain, islice
from math import ceil
from pathlib import Path

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING, Gaussians
from aegis.avatar.mark import Mark
from aegis.avatar.mask import Mask
from aegis.core.settings import MarkSettings, VerifySettings
from aegis.core.types import Progress
from aegis.files.access import check_output, write_atomically
from aegis.formats.registry import asks_for_another_format, encode_as, open_avatar
from aegis.jobs.protocol import Request, Result
from aegis.jobs.worker.blender_avatar import BlenderAvatar, verdicts_info
from aegis.jobs.worker.scene_views import SceneShots
from aegis.pipeline import avatar_io, runs
from aegis.pipeline.known_masks import remember_mask
from aegis.pipeline.session import AvatarSession
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.movement import Movement
from aegis.verification.verdict import Verdict
from aegis.verification.view_sets import MIN_JUDGED, STANDARD, PicturePair, ViewLabel, ViewSet, standard_views
from aegis.views.sampling import RandomStream, Subject

_LEAST_VIEWS_A_FILE, _LEAST_VIEWS = 2, 3 * MIN_JUDGED  # of a sequence


def export(request: Request, progress: Progress) -> Result:
    job, pose = _Export(request, progress), request.options.get("pose", "RIG")
    output, avatar = Path(request.options["path"]), job.avatar
    if pose == "ANIMATION":
        verdicts = job.sequence(request.options["names"], output.parent)
    elif pose == "RIG" and not job.needs_converting(output):
        verdicts = job.in_own_format(output)
        return Result(verdicts_info(*verdicts) if verdicts else {})
    else:
        verdicts = job.converted(
            avatar.in_original_shape(request.arrays) if pose == "FRAME" else avatar.original.gaussians, output
        )
    return Result({"converted": True} | (verdicts_info(*verdicts) if verdicts else {}))


class _Export:
    def __init__(self, request: Request, progress: Progress) -> None:
        self._request, self._progress = request, progress
        self._settings = settings = request.settings_as(VerifySettings)
        self.avatar = avatar = BlenderAvatar.open(request, settings, settings.original)
        self._marking = MarkSettings(no_mark=request.options.get("no_mark", False))
        self._inputs = list(map(Path, request.options["inputs"]))
        self._inputs += open_avatar(Path(settings.original)).inputs if settings.original else ()
        # Otherwise it is unmasked, or there is nothing to compare with.
        self._differs = bool(avatar.mask.reshaping) or not np.array_equal(avatar.mask.colours, avatar.original.colours)

    def needs_converting(self, output: Path) -> bool:
        file, suffix = self.avatar.file, output.suffix.lower()
        if self.avatar.stored.is_bound_to_flame and suffix == ".ply":  # its own, with its parameters beside it
            return output.name.lower().endswith(".compressed.ply")
        return asks_for_another_format(file, output) or file.suffix not in ("", suffix)

    def in_own_format(self, output: Path) -> list[Verdict]:
        avatar, file, verdicts = self.avatar, self.avatar.file, []
        for target in file.targets(output):
            check_output(target, self._inputs)
        file.check_output(output)
        avatar_io.set_mark(file, avatar.mark, self._marking)
        if self._differs:
            self._remember()
            verdicts = [runs.write_and_verify(self._session(), avatar.colours, file, avatar.draft)]
        else:
            file.write(avatar.colours, avatar.draft)
        drafts = zip(file.targets(output), file.targets(avatar.draft))
        write_atomically({target: draft.read_bytes() for target, draft in drafts})
        return verdicts

    def converted(self, posed: Gaussians, output: Path) -> list[Verdict]:
        check_output(output, self._inputs)
        draft = self._request.folder / "draft" / output.name
        self._write(posed, draft)
        verdicts = [self._standard_check(self._session(), posed, draft)] if self._differs else []
        write_atomically({output: draft.read_bytes()})
        return verdicts

    def sequence(self, names: list[str], folder: Path) -> list[Verdict]:
        """Judges every file from a few angles, and then gives the closest one the standard check.

        The files go to the request's staging folder, from which the add-on moves them.
        """
        for name in names:
            check_output(folder / name, self._inputs)
        assert self._request.staging
        shots, drafts = SceneShots(self._request.folder), [self._request.staging / name for name in names]
        files = {frame["number"]: (frame, draft) for frame, draft in zip(shots.frames, drafts)}

        def file_of(number: int) -> tuple[Gaussians, Path]:
            return self.avatar.in_original_shape(shots.pose(files[number][0])), files[number][1]

        for done, number in enumerate(files):
            self._progress("Writing", done, len(files))
            self._write(*file_of(number))
        if not self._differs:
            return []
        session, each = self._session(), max(_LEAST_VIEWS_A_FILE, ceil(_LEAST_VIEWS / len(files)))
        random = RandomStream.CHECK.random(self._settings.seed)

        def pairs() -> Iterator[PicturePair]:
            for number in files:
                subject, mask = self._read_back(session, *file_of(number))
                for view in islice(chain([subject.frontal()], subject.views(random)), each):
                    yield PicturePair.render(ViewLabel.by_angles(view.yaw, view.pitch, number), view, mask)

        movement = Movement.of(self.avatar.mask, session.subject.head)
        verdict = runs.verify(session.verifier, ViewSet(STANDARD, pairs(), each * len(files), movement=movement))
        if not verdict.protected:
            return [verdict]
        return [verdict, self._standard_check(session, *file_of(verdict.to_json()["worst_view"]["frame"]))]

    def _session(self) -> AvatarSession:
        return self.avatar.session(self._settings, self._progress)

    def _remember(self) -> None:
        """Retouched colours are not yet in the list of masks. Those that are the original's must never be."""
        if not np.array_equal(self.avatar.mask.dc, self.avatar.original.gaussians.dc):
            remember_mask(self.avatar.mask.dc)

    def _write(self, posed: Gaussians, path: Path) -> None:
        mask, mark = self.avatar.mask, self.avatar.mark
        masked = (mask.reshaping.apply_to_pose(posed) if mask.reshaping else posed).with_dc(mask.dc)
        if mark or self._differs:
            self._remember()
            avatar_io.write_mask_as(masked, path, mark or Mark(), self._marking)
        else:
            write_atomically({path: encode_as(masked, path)})

    def _read_back(self, session: AvatarSession, posed: Gaussians, path: Path) -> tuple[Subject, Mask]:
        written = avatar_io.read(open_avatar(path), self._settings)
        unmasked, mask = separate_mask(Avatar(posed, posed.dc, SH_CODING), written)
        return Subject(unmasked, session.subject.head.posed(session.subject.avatar.gaussians, posed)), mask

    def _standard_check(self, session: AvatarSession, posed: Gaussians, path: Path) -> Verdict:
        return runs.verify(
            session.verifier, standard_views(*self._read_back(session, posed, path), self._settings.seed)
        )
