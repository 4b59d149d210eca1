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
from aegis.avatar.mask import Mask
from aegis.core.settings import MaskSettings
from aegis.core.types import Array, Progress
from aegis.files.access import write_atomically
from aegis.files.images import encode_png
from aegis.pipeline.session import AvatarSession
from aegis.research.baselines import add_cloak, metric_svd, pixel_dp, track_cloak
from aegis.research.folder import Result, StudyFolder
from aegis.research.measures import Evaluator
from aegis.research.study_views import StudyViews
from aegis.research.trials import COMPONENTS, Trial
from aegis.views.sampling import ORBIT_ANGLES

if TYPE_CHECKING:
    from aegis.research.changes import ChangeFinder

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
    evaluator: Evaluator
    settings: MaskSettings
    views: int
    progress: Progress


class TrialRunner:
    def __init__(self, config: StudyConfig, name: str, avatar: Avatar, photos: Sequence[Path]) -> None:
        self._config, self._name, self._avatar, self._photos = config, name, avatar, photos

    @cached_property
    def _session(self) -> AvatarSession:
        config = self._config
        return AvatarSession(self._avatar, config.settings, config.progress, models=config.evaluator.models)

    @cached_property
    def _views(self) -> StudyViews:
        config = self._config
        return StudyViews(self._name, self._session, config.evaluator, self._photos, config.views)

    @cached_property
    def _changes(self) -> "ChangeFinder":
        from aegis.research.changes import ChangeFinder  # imports torch

        return ChangeFinder(self._session, self._config.settings)

    def run(self, trials: Sequence[Trial], wait: bool) -> None:
        """Runs the trials that have no result. Without `wait`, it skips those that another process has locked."""
        folder = self._config.folder
        for trial in trials:
            if trial.method == "sh" and not self._avatar.gaussians.sh_degree:
                continue
            with suppress(Timeout), folder.lock(self._name, trial.key).acquire(blocking=wait):
                if not folder.result_path(self._name, trial).exists():
                    log.info(f"{self._name}: {trial.label}" + (f", on {trial.recognizer}" if trial.recognizer else ""))
                    folder.save(self._name, trial, *self._outcome(trial))

    def write_renders(self) -> None:
        """Writes the unmasked views and the references, for outside methods to start from."""
        views = self._views
        for kind, images in (
            ("renders", views.unmasked_images(grid=False)),
            ("references", [portrait.image for portrait in views.references]),
        ):
            folder = self._config.folder.path / kind / self._name
            write_atomically({folder / f"{number:03}.png": encode_png(image) for number, image in enumerate(images)})

    def _outcome(self, trial: Trial) -> tuple[Result, Array]:
        views = self._views
        if trial.method == "references":
            return Result(scores=views.score_references()), views.unmasked_images(grid=False)[0]
        device = norm = None
        if trial.recognizer:
            change, device = self._config.folder.change(self._name, trial, lambda: self._changes.find(trial))
            images, norm = self._changed_images(trial, change), float(np.linalg.norm(change))
        else:
            images = views.unmasked_images(trial.grid)
            if trial.epsilon:
                random = np.random.default_rng([self._config.settings.seed, *self._name.encode(errors="replace")])
                images = [_BASELINES[trial.method](image, trial.epsilon, random) for image in images]
        result = Result(device=device, norm=norm, scores=views.score(images, trial.grid))
        return result, _mosaic(images) if trial.grid else images[0]

    def _changed_images(self, trial: Trial, change: Array) -> list[Array]:
        avatar, views = self._avatar, self._views
        if trial.method == "cloak":
            pictures = [original.picture for original in views.originals(grid=True)]
            front = pictures[ORBIT_ANGLES.index((0, 0))].faces
            cloaks = (
                track_cloak(change, front[0], it.faces[0]) if trial.tracked and front and it.faces else change
                for it in pictures
            )
            return [add_cloak(it.image, cloak) for it, cloak in zip(pictures, cloaks)]
        if trial.method in COMPONENTS:
            from aegis.research.components import changed_avatar  # imports torch

            return list(views.renders(changed_avatar(avatar, trial.method, change), trial.grid))
        return list(views.renders(Mask.from_dc_change(avatar, change).apply(avatar), trial.grid))


def _mosaic(images: Sequence[Array]) -> Array:
    """The pose grid, with yaw to the right and pitch upwards."""
    side = round(len(images) ** 0.5)
    tiles = np.stack([cv2.resize(image, (_GRID_TILE,) * 2, interpolation=cv2.INTER_AREA) for image in images])
    by_angle = tiles.reshape(side, side, *tiles.shape[1:])  # (yaw, pitch, H, W, 3)
    return by_angle[:, ::-1].transpose(1, 2, 0, 3, 4).reshape(side * _GRID_TILE, side * _GRID_TILE, 3)
