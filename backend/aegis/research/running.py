"""Runs the trials of one avatar that a study's folder still lacks."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from filelock import Timeout

from aegis.avatar.avatar import Avatar
from aegis.common import Array, Progress
from aegis.files.access import write_atomically
from aegis.files.images import encode_png
from aegis.jobs.settings import CheckSettings
from aegis.jobs.workbench import AvatarSession
from aegis.research.baselines import carry_cloak, metric_svd, pixel_dp, wear_cloak
from aegis.research.folder import Result, StudyFolder
from aegis.research.measures import Scorer
from aegis.research.study_views import StudyViews
from aegis.research.trials import COMPONENTS, Trial
from aegis.verification.shots import ORBIT_ANGLES

if TYPE_CHECKING:
    from aegis.research.changes import Changes

log = logging.getLogger(__name__)

_BASELINES: dict[str, Callable[[Array, float, np.random.Generator], Array]] = {
    "pixel-dp": pixel_dp,
    "metric-svd": metric_svd,
}
_GRID_TILE = 144  # px


@dataclass(frozen=True)
class StudyConfig:
    """What the avatars of a study share."""

    folder: StudyFolder
    scorer: Scorer
    check: CheckSettings
    steps: int
    views: int
    device: str
    flame_masks: Path | None
    progress: Progress


class Runner:
    def __init__(self, lab: StudyConfig, name: str, avatar: Avatar, photos: Sequence[Path]) -> None:
        self._lab, self._name, self._avatar, self._photos = lab, name, avatar, photos

    @cached_property
    def _bench(self) -> AvatarSession:
        return AvatarSession(self._avatar, self._lab.check, self._lab.progress)

    @cached_property
    def _sitting(self) -> StudyViews:
        lab = self._lab
        return StudyViews(self._name, self._bench.subject, lab.scorer, self._photos, lab.views, lab.check.seed)

    @cached_property
    def _changes(self) -> "Changes":
        from aegis.research.changes import Changes  # imports torch

        return Changes(self._bench, self._lab.steps, self._lab.device, self._lab.flame_masks)

    def run(self, trials: Sequence[Trial], wait: bool) -> None:
        """Without `wait`, it passes over those that another process is working on."""
        folder = self._lab.folder
        for trial in trials:
            if trial.method == "sh" and not self._avatar.gaussians.sh_degree:
                continue
            with suppress(Timeout), folder.lock(self._name, trial.key).acquire(blocking=wait):
                if not folder.result_path(self._name, trial).exists():
                    log.info(f"{self._name}: {trial.label}" + (f", on {trial.recognizer}" if trial.recognizer else ""))
                    folder.save(self._name, trial, *self._outcome(trial))

    def write_renders(self) -> None:
        """The unmasked views and the references, for methods from outside."""
        sitting = self._sitting
        for kind, images in (
            ("renders", [original.image for original in sitting.originals(grid=False)]),
            ("references", [portrait.image for portrait in sitting.references]),
        ):
            folder = self._lab.folder.path / kind / self._name
            write_atomically({folder / f"{number:03}.png": encode_png(image) for number, image in enumerate(images)})

    def _outcome(self, trial: Trial) -> tuple[Result, Array]:
        sitting = self._sitting
        if trial.method == "references":
            return Result(scores=sitting.score_references()), sitting.originals(grid=False)[0].image
        device = norm = None
        if trial.recognizer:
            change, device = self._lab.folder.change(
                self._name, trial, lambda: (self._changes.find(trial), self._changes.device)
            )
            images, norm = self._changed_images(trial, change), float(np.linalg.norm(change))
        else:
            images = [original.image for original in sitting.originals(trial.grid)]
            if trial.epsilon:
                random = np.random.default_rng([self._lab.check.seed, *self._name.encode(errors="replace")])
                images = [_BASELINES[trial.method](image, trial.epsilon, random) for image in images]
        result = Result(device=device, norm=norm, scores=sitting.score(images, trial.grid))
        return result, _mosaic(images) if trial.grid else images[0]

    def _changed_images(self, trial: Trial, change: Array) -> list[Array]:
        avatar, sitting = self._avatar, self._sitting
        if trial.method == "cloak":
            originals = sitting.originals(grid=True)
            front = originals[ORBIT_ANGLES.index((0, 0))].face
            return [
                wear_cloak(
                    it.image, carry_cloak(change, front, it.face) if trial.tracked and front and it.face else change
                )
                for it in originals
            ]
        if trial.method in COMPONENTS:
            from aegis.research.components import changed_avatar  # imports torch

            return list(sitting.renders(changed_avatar(avatar, trial.method, change), trial.grid))
        return list(sitting.renders(avatar.with_colours(avatar.coding.shift(avatar.colours, change)), trial.grid))


def _mosaic(images: Sequence[Array]) -> Array:
    """The pose grid, with yaw to the right and pitch upwards."""
    side = round(len(images) ** 0.5)
    tiles = np.stack([cv2.resize(image, (_GRID_TILE,) * 2, interpolation=cv2.INTER_AREA) for image in images])
    by_angle = tiles.reshape(side, side, *tiles.shape[1:])  # (yaw, pitch, H, W, 3)
    return by_angle[:, ::-1].transpose(1, 2, 0, 3, 4).reshape(side * _GRID_TILE, side * _GRID_TILE, 3)
