"""The poses, cameras and renders that Blender adds to a job's folder while the worker starts."""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aegis.avatar.gaussians import Gaussians
from aegis.avatar.mask import Mask
from aegis.errors import InputError
from aegis.files.images import read_image
from aegis.job_process import wait_for_file
from aegis.render.camera import Camera
from aegis.verification.view_sets import CAMERAS, FRAMES, ORBIT, PicturePair, ViewLabel, ViewSet
from aegis.views.sampling import ORBIT_ANGLES, Subject, View


class SceneViews:
    def __init__(self, folder: Path, subject: Subject) -> None:
        self._folder, self._subject = folder, subject
        contents = json.loads(wait_for_file(folder / "shots.json").read_text(encoding="utf-8"))
        self._scope = {each.name: each for each in (ORBIT, CAMERAS, FRAMES)}[contents["scope"]]
        self._frames: list[dict[str, Any]] = contents["frames"]

    @property
    def frame_count(self) -> int:
        return len(self._frames)

    def poses(self) -> Iterator[Gaussians]:
        return map(self._pose, self._frames)

    def view_set(self, mask: Mask, made_on: Collection[str], has_unmasked: bool = True) -> ViewSet:
        """Every view, in Blender's own renders if it made some. `made_on` labels those that the mask was made on."""

        def pairs() -> Iterator[PicturePair]:
            for frame in self._frames:
                for number, (label, view) in enumerate(self._views(frame)):
                    label = replace(label, optimised=label.label in made_on)
                    if self._scope == FRAMES:
                        yield self._rendered_by_blender(label, frame["cameras"][number])
                    else:
                        yield PicturePair.render(label, view, mask, has_unmasked)

        return ViewSet(self._scope, pairs(), sum(map(len, map(self._labels, self._frames))), "Verifying the shots")

    def choose_for_masking(self, leaking: Collection[str], limit: int) -> dict[str, View]:
        """Up to `limit` views by their labels, spread over the frames. Those that are known to leak come first."""
        labels = [label for frame in self._frames for label in self._labels(frame)]
        chosen = _spread([label for label in labels if label in leaking], limit)
        chosen |= _spread([label for label in labels if label not in leaking], limit - len(chosen))
        frames = (frame for frame in self._frames if chosen.intersection(self._labels(frame)))
        return {label.label: view for frame in frames for label, view in self._views(frame) if label.label in chosen}

    def _labels(self, frame: dict[str, Any]) -> list[str]:
        if self._scope == ORBIT:
            return [ViewLabel.by_angles(yaw, pitch, frame["number"]).label for yaw, pitch in ORBIT_ANGLES]
        return [f"{camera['name']}, frame {frame['number']}" for camera in frame["cameras"]]

    def _pose(self, frame: dict[str, Any]) -> Gaussians:
        with np.load(self._folder / frame["pose"], allow_pickle=False) as arrays:
            parts = {name: arrays[name] for name in ("means", "quats", "scales")}
        if not all(np.isfinite(part).all() for part in parts.values()):
            raise InputError(f"The avatar's pose at frame {frame['number']} holds values that are not numbers.")
        return replace(self._subject.avatar.gaussians, **parts)

    def _views(self, frame: dict[str, Any]) -> Iterator[tuple[ViewLabel, View]]:
        posed = self._pose(frame)
        if self._scope == ORBIT:
            for view in self._subject.orbit(posed):
                yield ViewLabel.by_angles(view.yaw, view.pitch, frame["number"]), view
            return
        for each, label in zip(frame["cameras"], self._labels(frame)):
            matrices = np.array(each["view"]), np.array(each["intrinsics"])
            camera = Camera(*matrices, each["width"], each["height"], each["near"], each["orthographic"])
            view = self._subject.through(camera, posed)
            yield ViewLabel(label, frame["number"], each["name"], view.yaw, view.pitch), view

    def _rendered_by_blender(self, label: ViewLabel, camera: dict[str, Any]) -> PicturePair:
        unmasked = read_image(self._folder / camera["original"]) if "original" in camera else None
        return PicturePair(label, unmasked, read_image(self._folder / camera["masked"]))


def _spread(labels: list[str], limit: int) -> set[str]:
    return {labels[round(place)] for place in np.linspace(0, len(labels) - 1, min(limit, len(labels)))}
