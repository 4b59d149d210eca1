"""Sends the scene's poses, cameras and renders to a job, in steps short enough to keep the interface responsive."""

import json
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...client.job import Array, Feed, Step
from ...errors import AddonError
from ..avatar import masks, posing
from ..avatar.avatar import Avatar
from ..verdicts import scene_fingerprint
from ..verdicts.digests import OutOfTimeError
from ..verdicts.plan import Plan
from . import cameras, stills

_READING = "Reading the shots"
_SECONDS_A_STEP = 0.01

Frames = dict[str, list[dict[str, Any]]]  # by subfolder; the empty name is for the avatar that is checked


class Shots:
    """Writes a plan's shots to a job's folder. It looks the avatar up anew each time, since undo frees it."""

    def __init__(
        self, plan: Plan, find_avatar: Callable[[], Avatar], others: Mapping[str, Callable[[], Avatar]]
    ) -> None:
        """`others` finds the shot's other avatars, by the subfolder that each one's shots go to."""
        self.plan, self._find_avatar, self._others = plan, find_avatar, others
        self.fingerprints: dict[str, str] = {}  # as they were when the shots were read
        self._scene_uid = bpy.context.scene.session_uid

    def feed(self, folder: Path) -> Feed:
        self.fingerprints = yield from self._describe()
        if not self.plan.frames:
            return
        if self.plan.scope == "frames":
            yield Step("Saving a copy to render", 0, waiting=True)  # the longest step gets a turn of its own
            stills.save_copy(folder, self._avatar())
            yield Step(_READING, 0)
        as_posed = self.plan.frames == [bpy.context.scene.frame_current]
        frames = yield from self._read_frames(folder, as_posed)
        if not as_posed:
            self.fingerprints[scene_fingerprint.UNKEYED] = ""  # changing the frame has dropped it
            yield from self._note_edits()
        if self.plan.scope == "frames":
            yield from self._render(frames, folder)
        for subfolder in reversed(frames):
            draft = folder / subfolder / "shots.part"
            draft.write_text(
                json.dumps({"scope": self.plan.scope, "frames": frames[subfolder], "samples": self.plan.samples}),
                encoding="utf-8",
            )
            draft.replace(draft.with_suffix(".json"))

    def _avatar(self, subfolder: str = "") -> Avatar:
        if bpy.context.scene.session_uid != self._scene_uid:
            raise AddonError("The scene was switched while AEGIS read its shots. Try again.")
        return self._others[subfolder]() if subfolder else self._find_avatar()

    def _describe(self) -> Generator[Step, None, dict[str, str]]:
        while True:
            yield Step(_READING, 0)
            avatar = self._avatar()
            bpy.context.view_layer.update()  # which reports a script's edits to the handlers
            with suppress(OutOfTimeError):
                return scene_fingerprint.describe(avatar.root, avatar.instancers, self.plan, _SECONDS_A_STEP)

    def _note_edits(self) -> Feed:
        """Marks what was edited while the frames were read, so that undoing the edit does not make a pass current."""
        now = yield from self._describe()
        for name in scene_fingerprint.READ_BY_FRAME:
            if now.get(name) != self.fingerprints.get(name):
                self.fingerprints[name] = "edited while it was read"

    def _read_frames(self, folder: Path, as_posed: bool) -> Generator[Step, None, Frames]:
        start = bpy.context.scene.frame_current, bpy.context.scene.frame_subframe
        frames: Frames = {subfolder: [] for subfolder in ("", *self._others)}
        latest: dict[str, dict[str, Array]] = {}
        try:
            for (done, number), subfolder in product(enumerate(self.plan.frames), frames):
                avatar, scene = self._avatar(subfolder), bpy.context.scene
                # Setting the frame discards poses that are not keyed.
                if not (as_posed or subfolder) or number != scene.frame_current:
                    scene.frame_set(number)
                pose: dict[str, Any] = posing.gaussians(bpy.context, avatar)
                if subfolder in latest and all(np.array_equal(pose[name], latest[subfolder][name]) for name in pose):
                    pose_file = frames[subfolder][-1]["pose"]
                else:
                    latest[subfolder], pose_file = pose, f"pose-{done}.npz"
                    (folder / subfolder).mkdir(exist_ok=True)
                    np.savez(folder / subfolder / pose_file, **pose)
                chosen = [scene.objects.get(name) if name else scene.camera for name in self.plan.cameras]
                place = posing.matrix_world(bpy.context, avatar)
                views = [cameras.described(bpy.context, camera, avatar.root, place) for camera in chosen]
                frames[subfolder].append({"number": number, "pose": pose_file, "cameras": views})
                yield Step(_READING, done / len(self.plan.frames))
        finally:
            for scene in bpy.data.scenes:
                if scene.session_uid == self._scene_uid and scene.frame_current != start[0]:
                    scene.frame_set(start[0], subframe=start[1])
        return frames

    def _render(self, frames: Frames, folder: Path) -> Feed:
        """Each shot as it is, and once for each masked avatar with only that one unmasked. Footage is the first."""
        avatars, wanted = {subfolder: self._avatar(subfolder) for subfolder in frames}, []
        for done, frame in enumerate(frames[""]):
            for place, view in enumerate(frame["cameras"]):
                masked = f"render-{done}-{place}-masked.tga"
                for subfolder, avatar in avatars.items():
                    pictures, up = frames[subfolder][done]["cameras"][place], "../" * bool(subfolder)
                    pictures["masked"] = up + masked
                    if subfolder and not masks.renders_masked(avatar):
                        pictures |= {} if self.plan.footage else {"original": up + masked}
                    elif avatar.has_original():
                        pictures["original"] = up + (name := f"render-{done}-{place}-original{subfolder}.tga")
                        wanted.append(stills.Still(frame["number"], view["name"], subfolder, name))
                wanted += [] if self.plan.footage else [stills.Still(frame["number"], view["name"], None, masked)]
        if not wanted:
            return
        roots = {subfolder: avatar.root for subfolder, avatar in avatars.items()}
        with closing(stills.render(roots, wanted, folder, self.plan.samples)) as rendering:
            for done in rendering:
                yield Step(f"Rendering frame {wanted[done].frame}", done / len(wanted), waiting=True)
