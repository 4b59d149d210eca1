"""Sends the scene's poses, cameras and renders to a job, in steps short enough to keep the interface responsive."""

import json
import uuid
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...client.job import Array
from ...client.steps import Step, Steps
from ...errors import AddonError
from ..avatar import masks, posing
from ..avatar.avatar import Avatar
from ..verdicts import scene_fingerprint
from ..verdicts.digests import OutOfTimeError
from ..verdicts.plan import Plan
from . import cameras, external_files, stills

_READING = "Reading the shots"
_SECONDS_PER_STEP = 0.01

Frames = dict[str, list[dict[str, Any]]]  # by subfolder; the empty name is for the avatar that is checked


class Shots:
    """Writes a plan's shots to a job's folder. It looks the avatar up anew each time, since undo frees it."""

    def __init__(
        self, plan: Plan, find_avatar: Callable[[], Avatar], others: Mapping[str, Callable[[], Avatar]]
    ) -> None:
        """`others` finds the shot's other avatars, by the subfolder that each one's shots go to."""
        self.id = uuid.uuid4().hex  # by which the worker knows a check of these shots
        self.requested = plan
        self.plan = plan  # once it is known which frames the footage has
        self._find_avatar = find_avatar
        self._others = others
        self.fingerprints: dict[str, str] = {}  # as they were when the shots were read
        self.external_files: external_files.Stamps = {}  # likewise
        # The backend reads the file before the fingerprints are taken.
        self._footage = scene_fingerprint.of_footage(plan)
        self._scene_uid = bpy.context.scene.session_uid

    def feed(self, folder: Path) -> Steps[None]:
        if self.plan.footage:
            while not (folder / "frames.json").exists():
                yield Step("Reading the footage", 0, waiting=True)
            self._avatar()  # raises if the scene was switched meanwhile
            count = json.loads((folder / "frames.json").read_bytes())
            self.plan = self.plan.for_frame_count(count, bpy.context.scene)
        self.fingerprints = (yield from self._read_fingerprints()) | self._footage
        if not self.plan.frames:
            return
        self.external_files = external_files.stamps()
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
        for subfolder in reversed(frames):  # the checked avatar's list comes last
            shots = {"scope": self.plan.scope, "frames": frames[subfolder], "samples": self.plan.samples}
            draft = folder / subfolder / "shots.part"
            draft.write_text(json.dumps(shots), encoding="utf-8")
            draft.replace(draft.with_suffix(".json"))

    def _avatar(self, subfolder: str = "") -> Avatar:
        if bpy.context.scene.session_uid != self._scene_uid:
            raise AddonError("The scene was switched while AEGIS read its shots. Try again.")
        return self._others[subfolder]() if subfolder else self._find_avatar()

    def _read_fingerprints(self) -> Steps[dict[str, str]]:
        while True:
            yield Step(_READING, 0)
            avatar = self._avatar()
            bpy.context.view_layer.update()  # which reports a script's edits to the handlers
            with suppress(OutOfTimeError):
                return scene_fingerprint.describe(avatar.root, avatar.instancers, self.plan, _SECONDS_PER_STEP)

    def _note_edits(self) -> Steps[None]:
        """Marks what was edited while the frames were read, so that undoing the edit does not make a pass current."""
        present = yield from self._read_fingerprints()
        for name in scene_fingerprint.READ_BY_FRAME:
            if present.get(name) != self.fingerprints.get(name):
                self.fingerprints[name] = "edited while it was read"

    def _read_frames(self, folder: Path, as_posed: bool) -> Steps[Frames]:
        """Writes each avatar's pose in each frame, and lists the frames with their poses' files and their cameras."""
        start_frame = bpy.context.scene.frame_current
        start_subframe = bpy.context.scene.frame_subframe
        frames: Frames = {subfolder: [] for subfolder in ("", *self._others)}
        last_poses: dict[str, dict[str, Any]] = {}
        try:
            for (done, number), subfolder in product(enumerate(self.plan.frames), frames):
                avatar = self._avatar(subfolder)
                scene = bpy.context.scene
                # Setting the frame discards poses that are not keyed, so it is left out where those are to be checked.
                starts_frame = not subfolder and not as_posed
                if starts_frame or number != scene.frame_current:
                    scene.frame_set(number)
                pose = posing.gaussians(bpy.context, avatar)
                if subfolder in last_poses and _is_same_pose(pose, last_poses[subfolder]):
                    pose_file = frames[subfolder][-1]["pose"]
                else:
                    last_poses[subfolder] = pose
                    pose_file = f"pose-{done}.npz"
                    (folder / subfolder).mkdir(exist_ok=True)
                    np.savez(folder / subfolder / pose_file, **last_poses[subfolder])
                frames[subfolder].append({"number": number, "pose": pose_file, "cameras": self._cameras(avatar)})
                yield Step(_READING, done / len(self.plan.frames))
        finally:
            for scene in bpy.data.scenes:
                if scene.session_uid == self._scene_uid and scene.frame_current != start_frame:
                    scene.frame_set(start_frame, subframe=start_subframe)
        return frames

    def _cameras(self, avatar: Avatar) -> list[dict[str, Any]]:
        """The plan's cameras in the current frame, in the avatar's own space."""
        context = bpy.context
        chosen = [context.scene.objects.get(name) if name else context.scene.camera for name in self.plan.cameras]
        to_world = posing.matrix_world(context, avatar)
        return [cameras.described(context, camera, avatar.root, to_world) for camera in chosen]

    def _render(self, frames: Frames, folder: Path) -> Steps[None]:
        avatars = {subfolder: self._avatar(subfolder) for subfolder in frames}
        wanted = self._assign_pictures(frames, avatars)
        if not wanted:
            return
        roots = {subfolder: avatar.root for subfolder, avatar in avatars.items()}
        with closing(stills.render(roots, wanted, folder, self.plan.samples)) as rendering:
            for done in rendering:
                yield Step(f"Rendering frame {wanted[done].frame}", done / len(wanted), waiting=True)

    def _assign_pictures(self, frames: Frames, avatars: dict[str, Avatar]) -> list[stills.Still]:
        """Names the "masked" and "original" pictures in each camera of `frames`, and returns those to render.

        A shot is rendered once for each masked avatar with only that one unmasked, and once as it is, unless footage
        already shows that.
        """
        wanted = []
        for frame_index, frame in enumerate(frames[""]):
            for camera_index, camera in enumerate(frame["cameras"]):
                stem = f"render-{frame_index}-{camera_index}"
                masked = f"{stem}-masked.tga"
                for subfolder, avatar in avatars.items():
                    shot = frames[subfolder][frame_index]["cameras"][camera_index]
                    to_job_folder = "../" if subfolder else ""
                    shot["masked"] = to_job_folder + masked
                    if subfolder and not masks.renders_masked(avatar):
                        if not self.plan.footage:
                            shot["original"] = shot["masked"]
                    elif avatar.has_original():
                        original = f"{stem}-original{subfolder}.tga"
                        shot["original"] = to_job_folder + original
                        wanted.append(stills.Still(frame["number"], camera["name"], subfolder, original))
                if not self.plan.footage:
                    wanted.append(stills.Still(frame["number"], camera["name"], None, masked))
        return wanted


def _is_same_pose(pose: dict[str, Array], other: dict[str, Array]) -> bool:
    return all(np.array_equal(values, other[name]) for name, values in pose.items())
