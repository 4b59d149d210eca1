"""The poses, cameras and renders that Blender adds to a job's folder while the worker starts."""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aegis.avatar.gaussians import Gaussians
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.core.types import Array
from aegis.files.footage import Footage
from aegis.files.images import read_frames
from aegis.jobs.protocol import Request, wait_for_file
from aegis.jobs.worker.blender_avatar import BlenderAvatar
from aegis.render.camera import Camera
from aegis.verification.movement import Movement
from aegis.verification.view_sets import (
    CAMERAS,
    FRAMES,
    ORBIT,
    PicturePair,
    ViewLabel,
    ViewSet,
    orbit_neighbours,
    with_rest_of,
)
from aegis.views.sampling import ORBIT_ANGLES, Subject, View

Frame = dict[str, Any]

_NOT_THE_SCENE = "Set the scene up as it was rendered, or turn off ", Option("compare_footage"), "."


def footage_of(request: Request) -> Footage | None:
    """The rendered file or folder that the job is to check, if any."""
    if not (path := request.options.get("footage")):
        return None
    footage, expected = Footage(Path(path)), request.options["frame_count"]
    if expected and footage.count != expected:
        cause = f"{footage.path.name} has {footage.count} frame{'s' * (footage.count > 1)}, and the scene {expected}."
        raise InputError(
            Code.FRAMES_DO_NOT_FIT, cause, "For a sequence, choose its folder. " * (footage.count == 1), *_NOT_THE_SCENE
        )
    return footage


class SceneShots:
    """One avatar's shots.json."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        contents = json.loads(wait_for_file(folder / "shots.json").read_text(encoding="utf-8"))
        self.scope = {each.name: each for each in (ORBIT, CAMERAS, FRAMES)}[contents["scope"]]
        self.frames: list[Frame] = contents["frames"]
        self.samples: int = contents.get("samples", 0)  # the most that Blender rendered with; 0 for the scene's own

    def labels(self) -> list[str]:
        return [label for frame in self.frames for label in self.labels_of(frame)]

    def labels_of(self, frame: Frame) -> list[str]:
        if self.scope == ORBIT:
            return [ViewLabel.by_angles(yaw, pitch, frame["number"]).label for yaw, pitch in ORBIT_ANGLES]
        return [f"{camera['name']}, frame {frame['number']}" for camera in frame["cameras"]]

    def labels_in_view(self) -> set[str]:
        """Those of the views whose picture holds any of the avatar's Gaussians, hidden by other objects or not."""
        seen = set()
        for frame in self.frames:
            means = self.pose(frame)["means"]
            for camera, label in zip(self.cameras(frame), self.labels_of(frame)):
                pixels = camera.project(means)
                if ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1).any():
                    seen.add(label)
        return seen

    def pose(self, frame: Frame) -> dict[str, Array]:
        with np.load(self._folder / frame["pose"], allow_pickle=False) as arrays:
            parts = {name: arrays[name] for name in arrays}
        if not all(np.isfinite(part).all() for part in parts.values()):
            raise InputError(
                Code.INVALID_NUMBERS, f"The avatar's pose at frame {frame['number']} holds values that are not numbers."
            )
        return parts

    def cameras(self, frame: Frame) -> Iterator[Camera]:
        for each in frame["cameras"]:
            matrices = np.array(each["view"]), np.array(each["intrinsics"])
            yield Camera(*matrices, each["width"], each["height"], each["near"], each["orthographic"])

    def picture(self, name: str) -> Array:
        return next(read_frames(self._folder / name))


class SceneViews:
    """The shots as views of an avatar."""

    def __init__(
        self, shots: SceneShots, subject: Subject, avatar: BlenderAvatar, footage: Footage | None = None
    ) -> None:
        """`footage` has a frame for each shot, and takes the place of Blender's masked renders."""
        self.shots, self._subject, self._avatar, self._footage = shots, subject, avatar, footage

    def poses(self) -> Iterator[Gaussians]:
        return map(self._pose, self.shots.frames)

    def view_set(self, mask: Mask, made_on: Collection[str], has_unmasked: bool = True, seed: int = 0) -> ViewSet:
        """Every view, in Blender's own renders if it made some. `made_on` labels those that the mask was made on."""
        scope, subject = self.shots.scope, self._subject

        def pairs() -> Iterator[PicturePair]:
            delivered = iter(self._footage or ())
            for frame in self.shots.frames:
                for number, (label, view) in enumerate(self._views(frame)):
                    label = replace(label, optimised=label.label in made_on)
                    if self._footage:
                        pair = self._delivered(label, frame["cameras"][number], next(delivered).image)
                    elif scope == FRAMES:
                        pair = self._rendered_by_blender(label, frame["cameras"][number])
                    else:
                        pair = PicturePair.render(label, view, mask, has_unmasked)
                    # A render that is cropped to a region no longer fits its camera.
                    if scope != ORBIT and pair.masked.shape[:2] == (view.camera.height, view.camera.width):
                        head = subject.head.posed(subject.avatar.gaussians, view.gaussians)
                        pair = replace(pair, projected=head.seen_through(view.camera))
                    yield pair

        neighbours = orbit_neighbours(subject, mask, seed) if scope == ORBIT and has_unmasked else None
        count, movement = len(self.shots.labels()), Movement.of(mask, subject.head)
        views = ViewSet(scope, pairs(), count, "Verifying the shots", neighbours, movement=movement)
        if self._footage:
            return with_rest_of(self._footage, views)
        samples = self.shots.samples
        return replace(views, left_out=[f"renders of more than {samples} samples"]) if samples else views

    def choose_for_masking(self, leaking: Collection[str], limit: int) -> dict[str, View]:
        """Up to `limit` views by their labels, spread over the frames. Those that are known to leak come first."""
        labels = self.shots.labels()
        chosen = _spread([label for label in labels if label in leaking], limit)
        chosen |= _spread([label for label in labels if label not in leaking], limit - len(chosen))
        frames = (frame for frame in self.shots.frames if chosen.intersection(self.shots.labels_of(frame)))
        return {label.label: view for frame in frames for label, view in self._views(frame) if label.label in chosen}

    def _pose(self, frame: Frame) -> Gaussians:
        return self._avatar.in_original_shape(self.shots.pose(frame))

    def _views(self, frame: Frame) -> Iterator[tuple[ViewLabel, View]]:
        posed, number = self._pose(frame), frame["number"]
        if self.shots.scope == ORBIT:
            for view in self._subject.orbit(posed):
                yield ViewLabel.by_angles(view.yaw, view.pitch, number), replace(view, frame=number)
            return
        for each, camera, label in zip(frame["cameras"], self.shots.cameras(frame), self.shots.labels_of(frame)):
            view = self._subject.through(camera, posed)
            yield ViewLabel(label, number, each["name"], view.yaw, view.pitch), view

    def _delivered(self, label: ViewLabel, camera: dict[str, Any], image: Array) -> PicturePair:
        unmasked = self.shots.picture(camera["original"]) if "original" in camera else None
        if unmasked is not None and unmasked.shape != image.shape:
            sizes = (f"{each.shape[1]} x {each.shape[0]}" for each in (image, unmasked))
            raise InputError(
                Code.FRAMES_DO_NOT_FIT,
                "The file's frames are {} px, and the scene renders {}.".format(*sizes),
                *_NOT_THE_SCENE,
            )
        return PicturePair(label, unmasked, image, from_user=True)

    def _rendered_by_blender(self, label: ViewLabel, camera: dict[str, Any]) -> PicturePair:
        unmasked = self.shots.picture(camera["original"]) if "original" in camera else None
        return PicturePair(label, unmasked, self.shots.picture(camera["masked"]))


def _spread(labels: list[str], limit: int) -> set[str]:
    return {labels[round(place)] for place in np.linspace(0, len(labels) - 1, min(limit, len(labels)))}
