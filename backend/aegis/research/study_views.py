"""One avatar's views and references, on which every method is scored."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from aegis.avatar.avatar import Avatar
from aegis.core.types import Array
from aegis.pipeline.session import AvatarSession
from aegis.recognition.ensemble import Embeddings, Portrait
from aegis.render.raster import render_image
from aegis.research.measures import Evaluator, Original, Query, Score
from aegis.verification.view_sets import ViewLabel
from aegis.views.references import read_photo
from aegis.views.sampling import RandomStream, View


class StudyViews:
    """`grid` chooses the pose grid at rest, in place of the frontal view and random ones with expressions."""

    def __init__(
        self, name: str, session: AvatarSession, evaluator: Evaluator, photos: Sequence[Path], count: int
    ) -> None:
        self.name, self.subject = name, session.subject
        self._session, self._evaluator, self._photos, self._count = session, evaluator, photos, count
        self._views: dict[bool, list[View]] = {}
        self._originals: dict[bool, list[Original]] = {}

    @cached_property
    def references(self) -> list[Portrait]:
        """The owner's photos, or else renders. The session does not have the photos, so no mask is made on them."""
        photos = [read_photo(path, self._evaluator.models.detector) for path in self._photos]
        return photos or self._session.reference_renders(self._evaluator.scorer.protocol)

    @cached_property
    def _reference_embeddings(self) -> Embeddings:
        return self._evaluator.models.recognizers.embed(self.references)

    def _views_of(self, avatar: Avatar, grid: bool) -> list[View]:
        subject = replace(self.subject, avatar=avatar)
        if grid:
            return subject.orbit(avatar.gaussians)
        random = RandomStream.CHECK.random(self._session.settings.seed)
        return [subject.frontal(), *islice(subject.views(random), self._count - 1)]

    def views(self, grid: bool) -> list[View]:
        if grid not in self._views:
            self._views[grid] = self._views_of(self.subject.avatar, grid)
        return self._views[grid]

    def originals(self, grid: bool) -> list[Original]:
        if grid not in self._originals:
            self._originals[grid] = [self._evaluator.original(view.render()) for view in self.views(grid)]
        return self._originals[grid]

    def unmasked_images(self, grid: bool) -> list[Array]:
        return [original.picture.image for original in self.originals(grid)]

    def renders(self, changed: Avatar, grid: bool) -> Iterator[Array]:
        """A changed avatar in the original's poses, through the original's cameras."""
        for posed, view in zip(self._views_of(changed, grid), self.views(grid)):
            yield render_image(posed.gaussians, view.camera)

    def score(self, images: Iterable[Array], grid: bool) -> list[Score]:
        return self._evaluator.score(
            Query(
                ViewLabel.by_angles(view.yaw, view.pitch).label, self.name, self._reference_embeddings, image, original
            )
            for view, original, image in zip(self.views(grid), self.originals(grid), images)
        )

    def score_references(self) -> list[Score]:
        """Scores each reference against the others. A single one gives no score."""

        def query(number: int) -> Query:
            others = {name: np.delete(each, number, axis=0) for name, each in self._reference_embeddings.items()}
            return Query(f"reference {number + 1}", self.name, others, self.references[number].image)

        return self._evaluator.score(map(query, range(len(self.references)))) if self.references[1:] else []
