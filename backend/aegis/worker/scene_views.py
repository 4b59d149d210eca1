"""The poses, cameras and renders that Blender adds to a job's folder while the worker starts."""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from aegis.avatar.gaussians import Gaussians
from aegis.errors import InputError
from aegis.files.images import read_image
from aegis.render.camera import Camera
from aegis.verification.shots import ORBIT_ANGLES, Shot, camera_view, orbit
from aegis.verification.view_sets import CAMERAS, FRAMES, ORBIT, PicturePair, ViewLabel, angle_label
from aegis.views.sampling import Subject
from aegis.worker.protocol import Request, awaited


class SceneShots:
    def __init__(self, request: Request, subject: Subject) -> None:
        self._folder, self._subject = request.folder, subject
        self._made_on = set(request.options.get("made_on", ()))
        contents = json.loads(awaited(request.folder / "shots.json").read_text(encoding="utf-8"))
        self.scope = {each.name: each for each in (ORBIT, CAMERAS, FRAMES)}[contents["scope"]]
        self._frames: list[dict[str, Any]] = contents["frames"]

    def __len__(self) -> int:
        return sum(len(self._labels(frame)) for frame in self._frames)

    def poses(self) -> Iterator[Gaussians]:
        return map(self._pose, self._frames)

    def frame_count(self) -> int:
        return len(self._frames)

    def shots(self) -> Iterator[Shot]:
        return (shot for frame in self._frames for shot in self._shots(frame))

    def renders(self) -> Iterator[PicturePair]:
        cameras = (camera for frame in self._frames for camera in frame["cameras"])
        for shot, camera in zip(self.shots(), cameras):
            original = read_image(self._folder / camera["original"]) if "original" in camera else None
            yield PicturePair(shot.place, original, read_image(self._folder / camera["masked"]))

    def choose_for_masking(self, leaking: Collection[str], limit: int) -> list[Shot]:
        """Shots that are known to leak come first. From now on, the chosen ones count as optimised on."""
        labels = [label for frame in self._frames for label in self._labels(frame)]
        chosen = _spread([label for label in labels if label in leaking], limit)
        chosen += _spread([label for label in labels if label not in leaking], limit - len(chosen))
        self._made_on = set(chosen)
        frames = (frame for frame in self._frames if self._made_on.intersection(self._labels(frame)))
        return [shot for frame in frames for shot in self._shots(frame) if shot.place.optimised]

    def _labels(self, frame: dict[str, Any]) -> list[str]:
        if self.scope == ORBIT:
            return [angle_label(yaw, pitch, frame["number"]) for yaw, pitch in ORBIT_ANGLES]
        return [f"{camera['name']}, frame {frame['number']}" for camera in frame["cameras"]]

    def _pose(self, frame: dict[str, Any]) -> Gaussians:
        with np.load(self._folder / frame["pose"], allow_pickle=False) as arrays:
            parts = {name: arrays[name] for name in ("means", "quats", "scales")}
        if not all(np.isfinite(part).all() for part in parts.values()):
            raise InputError(f"The avatar's pose at frame {frame['number']} holds values that are not numbers.")
        return replace(self._subject.avatar.gaussians, **parts)

    def _shots(self, frame: dict[str, Any]) -> Iterator[Shot]:
        posed = self._pose(frame)
        shots = orbit(self._subject, posed, frame["number"]) if self.scope == ORBIT else self._cameras(frame, posed)
        for shot in shots:
            yield replace(shot, place=replace(shot.place, optimised=shot.place.label in self._made_on))

    def _cameras(self, frame: dict[str, Any], posed: Gaussians) -> Iterator[Shot]:
        for each, label in zip(frame["cameras"], self._labels(frame)):
            matrices = np.array(each["view"]), np.array(each["intrinsics"])
            camera = Camera(*matrices, each["width"], each["height"], each["near"], each["orthographic"])
            view = camera_view(self._subject, posed, camera)
            yield Shot(view, ViewLabel(label, frame["number"], each["name"], view.yaw, view.pitch))


def _spread(labels: list[str], limit: int) -> list[str]:
    return [labels[round(place)] for place in np.linspace(0, len(labels) - 1, min(limit, len(labels)))]
