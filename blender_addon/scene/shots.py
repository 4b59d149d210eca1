"""Sends the scene's poses, cameras and renders to a job, in steps short enough to keep the interface responsive."""

import json
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ..client.job import Array, Feed, Step
from ..errors import AddonError
from . import cameras, scene_fingerprint, stills
from .avatar import Avatar
from .cameras import Plan
from .digests import OutOfTimeError

_READING = "Reading the shots"
_SECONDS_A_STEP = 0.01


class Shots:
    """Writes a plan's shots to a job's folder. It looks the avatar up anew each time, since undo frees it."""

    def __init__(self, plan: Plan, find_avatar: Callable[[], Avatar]) -> None:
        self.plan, self._find_avatar = plan, find_avatar
        self.fingerprints: dict[str, str] = {}  # as they were when the shots were read
        self._scene_uid = bpy.context.scene.session_uid

    def feed(self, folder: Path) -> Feed:
        self.fingerprints = yield from self._describe()
        if self.plan.scope == "frames":
            yield Step("Saving a copy to render", 0, waiting=True)  # the longest step gets a turn of its own
            with self._avatar().without_source():
                stills.save_copy(folder)
            yield Step(_READING, 0)
        as_posed = self.plan.frames == [bpy.context.scene.frame_current]
        frames = yield from self._read_frames(folder, as_posed)
        if not as_posed:
            self.fingerprints[scene_fingerprint.UNKEYED] = ""  # changing the frame has dropped it
            yield from self._note_edits()
        if self.plan.scope == "frames":
            yield from self._render(frames, folder)
        draft = folder / "shots.part"
        draft.write_text(json.dumps({"scope": self.plan.scope, "frames": frames}), encoding="utf-8")
        draft.replace(folder / "shots.json")

    def _avatar(self) -> Avatar:
        if bpy.context.scene.session_uid != self._scene_uid:
            raise AddonError("The scene was switched while AEGIS read its shots. Try again.")
        return self._find_avatar()

    def _describe(self) -> Generator[Step, None, dict[str, str]]:
        while True:
            yield Step(_READING, 0)
            root = self._avatar().root
            bpy.context.view_layer.update()  # which reports a script's edits to the handlers
            with suppress(OutOfTimeError):
                return scene_fingerprint.describe(root, self.plan, _SECONDS_A_STEP)

    def _note_edits(self) -> Feed:
        """Marks what was edited while the frames were read, so that undoing the edit does not make a pass current."""
        now = yield from self._describe()
        for name in scene_fingerprint.READ_BY_FRAME:
            if now.get(name) != self.fingerprints.get(name):
                self.fingerprints[name] = "edited while it was read"

    def _read_frames(self, folder: Path, as_posed: bool) -> Generator[Step, None, list[dict[str, Any]]]:
        start = bpy.context.scene.frame_current, bpy.context.scene.frame_subframe
        frames: list[dict[str, Any]] = []
        latest: dict[str, Array] = {}
        try:
            for done, number in enumerate(self.plan.frames):
                avatar, scene = self._avatar(), bpy.context.scene
                if not as_posed or number != scene.frame_current:  # setting it discards poses that are not keyed
                    scene.frame_set(number)
                pose: dict[str, Any] = avatar.posed(bpy.context)
                if not latest or any(not np.array_equal(pose[name], latest[name]) for name in pose):
                    latest, pose_file = pose, f"pose-{done}.npz"
                    np.savez(folder / pose_file, **pose)
                chosen = [scene.objects.get(name) if name else scene.camera for name in self.plan.cameras]
                views = [cameras.described(bpy.context, camera, avatar.root) for camera in chosen]
                frames.append({"number": number, "pose": pose_file, "cameras": views})
                yield Step(_READING, done / len(self.plan.frames))
        finally:
            for scene in bpy.data.scenes:
                if scene.session_uid == self._scene_uid and scene.frame_current != start[0]:
                    scene.frame_set(start[0], subframe=start[1])
        return frames

    def _render(self, frames: list[dict[str, Any]], folder: Path) -> Feed:
        avatar, wanted = self._avatar(), []
        for done, frame in enumerate(frames):
            for place, view in enumerate(frame["cameras"]):
                for colours in ("original", "masked") if avatar.has_original() else ("masked",):
                    view[colours] = f"render-{done}-{place}-{colours}.tga"
                    wanted.append(stills.Still(frame["number"], view["name"], colours.upper(), view[colours]))
        with closing(stills.render(avatar.root, wanted, folder)) as rendering:
            for done in rendering:
                yield Step(f"Rendering frame {wanted[done].frame}", done / len(wanted), waiting=True)
