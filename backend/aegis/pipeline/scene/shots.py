"""A scene's frames, cameras and renders, and the views of an avatar that they give."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aegis.avatar.gaussians import Gaussians
from aegis.avatar.mask import Mask
from aegis.core.types import Array
from aegis.files.footage.reading import Footage
from aegis.files.images import read_frames
from aegis.pipeline.scene.edited_avatar import EditedAvatar, ScenePose
from aegis.render.camera import Camera
from aegis.verification.footage_views import add_footage_extras, pair_of
from aegis.verification.movement import Movement
from aegis.verification.view_sets import FRAMES, ORBIT, Neighbours, PicturePair, Scope, ViewLabel, ViewSet
from aegis.views.sampling import ORBIT_ANGLES, WIDE_ANGLE, Subject, View


@dataclass(frozen=True)
class ShotCamera:
    name: str
    camera: Camera
    masked_render: Path | None = None  # where Blender has rendered the shot
    original_render: Path | None = None


@dataclass(frozen=True)
class ShotFrame:
    number: int
    read_pose: Callable[[], ScenePose]  # a long shot's poses do not fit in memory together
    cameras: Sequence[ShotCamera]


@dataclass(frozen=True)
class Shots:
    """In one avatar's own space."""

    scope: Scope
    frames: Sequence[ShotFrame]
    samples: int = 0  # the most that Blender rendered with; 0 for the scene's own

    def labels(self) -> list[str]:
        return [label for frame in self.frames for label in self.labels_of(frame)]

    def labels_of(self, frame: ShotFrame) -> list[str]:
        if self.scope == ORBIT:
            return [ViewLabel.by_angles(yaw, pitch, frame.number).label for yaw, pitch in ORBIT_ANGLES]
        return [f"{shot.name}, frame {frame.number}" for shot in frame.cameras]

    def labels_in_view(self) -> set[str]:
        """Those of the views whose picture holds any of the avatar's Gaussians, hidden by other objects or not."""
        seen = set()
        for frame in self.frames:
            means = frame.read_pose().means
            for shot, label in zip(frame.cameras, self.labels_of(frame)):
                pixels = shot.camera.project(means)  # (N, 2)
                if ((pixels >= 0) & (pixels < (shot.camera.width, shot.camera.height))).all(axis=1).any():
                    seen.add(label)
        return seen


class ShotViews:
    """The shots as views of an avatar."""

    def __init__(self, shots: Shots, subject: Subject, avatar: EditedAvatar, footage: Footage | None = None) -> None:
        """`footage` has a frame for each shot, and takes the place of Blender's masked renders."""
        self._shots = shots
        self._subject = subject
        self._avatar = avatar
        self._footage = footage

    def poses(self) -> Iterator[Gaussians]:
        return map(self._pose, self._shots.frames)

    def view_set(self) -> ViewSet:
        """Every view of the avatar's mask, in Blender's own renders if it made some."""
        shots, avatar = self._shots, self._avatar
        neighbours = None
        if shots.scope == ORBIT and avatar.has_original:
            neighbours = Neighbours.within(WIDE_ANGLE, self._subject, avatar.mask, avatar.settings)
        movement = Movement.of(avatar.mask, self._subject.head)
        pairs = self._pairs(avatar.mask)
        views = ViewSet(shots.scope, pairs, len(shots.labels()), "Verifying the shots", neighbours, movement=movement)
        if shots.scope == FRAMES:
            views = replace(views, subject=self._subject if avatar.has_original else None)
        else:
            views = replace(views, standard=avatar.standard_views(self._subject))
        if self._footage:
            return add_footage_extras(views, self._footage)
        return replace(views, left_out=[f"renders of more than {shots.samples} samples"]) if shots.samples else views

    def choose_for_masking(self, leaking: Collection[str], limit: int) -> dict[str, View]:
        """Up to `limit` views by their labels, spread over the frames. Those that are known to leak come first."""
        labels = self._shots.labels()
        chosen = _spread([label for label in labels if label in leaking], limit)
        chosen |= _spread([label for label in labels if label not in leaking], limit - len(chosen))
        frames = (frame for frame in self._shots.frames if chosen.intersection(self._shots.labels_of(frame)))
        return {label.label: view for frame in frames for label, view in self._views(frame) if label.label in chosen}

    def _pose(self, frame: ShotFrame) -> Gaussians:
        return self._avatar.in_original_shape(frame.read_pose())

    def _views(self, frame: ShotFrame) -> Iterator[tuple[ViewLabel, View]]:
        posed = self._pose(frame)
        if self._shots.scope == ORBIT:
            for view in self._subject.orbit(posed):
                yield ViewLabel.by_angles(view.yaw, view.pitch, frame.number), replace(view, frame=frame.number)
            return
        for shot, label in zip(frame.cameras, self._shots.labels_of(frame)):
            view = self._subject.through(shot.camera, posed)
            yield ViewLabel(label, frame.number, shot.name, view.yaw, view.pitch), view

    def _pairs(self, mask: Mask) -> Iterator[PicturePair]:
        delivered = iter(self._footage or ())
        for frame in self._shots.frames:
            for number, (label, view) in enumerate(self._views(frame)):
                label = replace(label, optimised=label.label in self._avatar.recipe.shots)
                if self._footage:
                    pair = pair_of(next(delivered), label, _original_render(frame.cameras[number]))
                elif self._shots.scope == FRAMES:
                    pair = _rendered_by_blender(label, frame.cameras[number])
                else:
                    pair = PicturePair.render(label, view, mask, self._avatar.has_original)
                yield pair if self._shots.scope == ORBIT else self._with_projected_face(pair, view)

    def _with_projected_face(self, pair: PicturePair, view: View) -> PicturePair:
        if pair.masked.shape[:2] != (view.camera.height, view.camera.width):  # a render that is cropped to a region
            return pair
        head = self._subject.head.posed(self._subject.avatar.gaussians, view.gaussians)
        return replace(pair, projected=head.seen_through(view.camera))


def _rendered_by_blender(label: ViewLabel, shot: ShotCamera) -> PicturePair:
    assert shot.masked_render
    return PicturePair(label, _original_render(shot), _read_render(shot.masked_render))


def _original_render(shot: ShotCamera) -> Array | None:
    return _read_render(shot.original_render) if shot.original_render else None


def _read_render(path: Path) -> Array:  # (H, W, 3)
    return next(read_frames(path))


def _spread(labels: list[str], limit: int) -> set[str]:
    """Up to `limit` of the labels, evenly spaced."""
    return {labels[round(place)] for place in np.linspace(0, len(labels) - 1, min(limit, len(labels)))}
