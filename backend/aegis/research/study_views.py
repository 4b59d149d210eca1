"""One avatar's views and references, which every method is scored on alike."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.common import Array
from aegis.errors import InputError
from aegis.render.raster import render_image
from aegis.research.measures import Original, Query, Score, Scorer
from aegis.verification.shots import orbit
from aegis.verification.view_sets import angle_label
from aegis.views.references import Portrait, photo_portrait, view_portrait
from aegis.views.sampling import RandomStream, Subject, View

REFERENCE_RENDERS = 4

_REFERENCE_ANGLE = 0.15  # radians
_REFERENCE_STREAM = 100  # none of those that masks are made on


class StudyViews:
    """`grid` chooses the pose grid at rest, in place of the frontal view and random ones with expressions."""

    def __init__(self, name: str, subject: Subject, scorer: Scorer, photos: Sequence[Path], views: int, seed: int):
        self.name, self.subject, self._scorer = name, subject, scorer
        self._photos, self._count, self._seed = photos, views, seed
        self._cameras: dict[bool, list[View]] = {}
        self._originals: dict[bool, list[Original]] = {}

    @cached_property
    def references(self) -> list[Portrait]:
        """The owner's photos, or else near-frontal renders with expressions."""
        detector = self._scorer.models.detector
        if self._photos:
            return [photo_portrait(path, detector) for path in self._photos]
        views = self.subject.views(np.random.default_rng([self._seed, _REFERENCE_STREAM]), _REFERENCE_ANGLE)
        portraits = (view_portrait(view, detector) for view in islice(views, 3 * REFERENCE_RENDERS))
        if found := list(islice(filter(None, portraits), REFERENCE_RENDERS)):
            return found
        raise InputError(f"The detector loses the face of {self.name} in near-frontal views. Name reference photos.")

    @cached_property
    def _known(self) -> dict[str, Array]:  # (R, D) each
        embedded = [self._scorer.embed(each.image, each.face) for each in self.references]
        return {name: np.stack([each[name] for each in embedded]) for name in embedded[0]}

    def _views_of(self, avatar: Avatar, grid: bool) -> list[View]:
        subject = replace(self.subject, avatar=avatar)
        if grid:
            return [shot.view for shot in orbit(subject, avatar.gaussians)]
        return [subject.frontal(), *islice(subject.views(RandomStream.CHECK.random(self._seed)), self._count - 1)]

    def views(self, grid: bool) -> list[View]:
        if grid not in self._cameras:
            self._cameras[grid] = self._views_of(self.subject.avatar, grid)
        return self._cameras[grid]

    def originals(self, grid: bool) -> list[Original]:
        if grid not in self._originals:
            images = (render_image(view.gaussians, view.camera) for view in self.views(grid))
            self._originals[grid] = [self._scorer.original(image) for image in images]
        return self._originals[grid]

    def renders(self, changed: Avatar, grid: bool) -> Iterator[Array]:
        """A changed avatar in the original's poses, through the original's cameras."""
        for posed, view in zip(self._views_of(changed, grid), self.views(grid)):
            yield render_image(posed.gaussians, view.camera)

    def score(self, images: Iterable[Array], grid: bool) -> list[Score]:
        return self._scorer.score(
            Query(angle_label(view.yaw, view.pitch), self.name, self._known, image, original)
            for view, original, image in zip(self.views(grid), self.originals(grid), images)
        )

    def score_references(self) -> list[Score]:
        """Each reference against the others."""

        def query(number: int, portrait: Portrait) -> Query:
            others = {name: np.delete(known, number, axis=0) for name, known in self._known.items()}
            return Query(f"reference {number + 1}", self.name, others, portrait.image)

        return self._scorer.score(
            map(query, range(len(self.references)), self.references if self.references[1:] else ())
        )
