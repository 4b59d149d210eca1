"""The Previews operator: a contact sheet or a turntable, with a verdict on each picture."""

from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np
from bpy.props import EnumProperty, StringProperty

from ..client.job import Request, Result
from ..errors import AddonError
from ..scene.avatar import clips, masks
from ..scene.avatar.avatar import Avatar
from ..scene.shots import planning
from ..scene.shots.shots import Shots
from ..scene.verdicts.plan import Plan
from .sharing import SaveJob
from .verdict_job import VerdictJob

_MOST_PICTURES = 36  # of the scene's cameras
_MOST_FRAMES = 6  # for each of several cameras
_TURNTABLE_FPS = 24
_MOST_TURNTABLE_FRAMES = 200  # more than one turn shows


class SavePreviews(SaveJob, VerdictJob):
    """Write a contact sheet or a turntable of the masked avatar, with a verdict on each picture"""

    bl_idname = "aegis.save_previews"
    bl_label = "Save Previews"

    filter_glob: StringProperty(default="*.png;*.mp4", options={"HIDDEN"})
    kind: EnumProperty(
        name="Show",
        items=[
            ("ANGLES", "Angles and Expressions", "A contact sheet of usual expressions, from all around the face"),
            ("CAMERAS", "Cameras and Frames", "A contact sheet of the selected cameras, or all, over the frame range"),
            ("TURNTABLE", "Turntable", "A video once around the head, while its animation plays"),
        ],
        options={"SKIP_SAVE"},
    )

    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        return "" if masks.carries_mask(avatar) else "Protect the avatar first"

    def name_ending(self, avatar: Avatar | None) -> str:
        return "previews.png"

    def check(self, context: bpy.types.Context) -> bool:
        """Blender calls this after each change in the file browser."""
        stem = self.filepath[:-4] if self.filepath.lower().endswith((".png", ".mp4")) else self.filepath
        named = stem + (".mp4" if self.kind == "TURNTABLE" else ".png")
        is_changed = named != self.filepath
        self.filepath = named
        return is_changed

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.column().prop(self, "kind", expand=True)

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        is_video = self.path().lower().endswith(".mp4")
        if self.properties.is_property_set("kind") and is_video != (self.kind == "TURNTABLE"):
            raise AddonError("A contact sheet's name must end in .png, and a turntable's in .mp4.")
        scene = context.scene
        scene_fps = scene.render.fps / scene.render.fps_base
        step = max(round(scene_fps / _TURNTABLE_FPS), 1)
        options = {"path": self.path(), "inputs": avatar.file["inputs"], "fps": scene_fps / step}
        request = self.avatar_request(context, avatar, "preview", **options)
        if avatar.already_masked and not avatar.is_masked():
            request.arrays.pop("original", None)  # those colours are the mask's
        if is_video:
            frames = list(range(scene.frame_start, scene.frame_end + 1, step))[:_MOST_TURNTABLE_FRAMES]
            plan = Plan("orbit", frames if _is_animated(avatar) else [scene.frame_current], [])
        elif self.kind == "CAMERAS":
            plan = _sheet_plan(context)
        else:
            return request
        self._shots = Shots(plan, self.unchanged_avatar, {})  # the avatar is drawn alone
        return replace(request, options=request.options | {"shots": True}, feed=self._shots.feed)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        wrote = f"Wrote {Path(result.info['path']).name}"
        if not result.info["verifications"]:
            fix = "For verdicts, choose the Original File, under Check."
            self.announce("WARNING", f"{wrote} without a check, since this file lacks the original colours. {fix}")
            return
        ((level, sentence),) = self.worded_verdicts(result)
        self.announce(level, f"{wrote}. {sentence}")
        # A pass on these few pictures says little, but a leak in them is the mask's.
        leaks = [found for found in result.info["verifications"] if found["status"] == "not_protected"]
        if self.kind != "CAMERAS":
            leaks = [found | {"scope": "standard", "worst_view": None} for found in leaks]
        result = replace(result, info=result.info | {"verifications": leaks})
        avatar = self.unchanged_avatar()
        self.store_verdicts(context, avatar, result, self._sent_colours)
        self.warn_of_earlier_leaks(avatar, result)


def _is_animated(avatar: Avatar) -> bool:
    return bool(avatar.armature and avatar.skin and clips.animated_range(avatar.armature, avatar.skin))


def _sheet_plan(context: bpy.types.Context) -> Plan:
    scene = context.scene
    cameras = planning.selected_cameras(context) or sorted(
        found.name for found in scene.objects if found.type == "CAMERA"
    )
    if not cameras:
        raise AddonError("The scene has no camera. Add one, or show Angles and Expressions.")
    count = _MOST_PICTURES // 2 if len(cameras) == 1 else min(max(_MOST_PICTURES // len(cameras), 1), _MOST_FRAMES)
    frames = np.unique(np.linspace(scene.frame_start, scene.frame_end, count).round().astype(int))
    return Plan("cameras", frames.tolist(), [*cameras])


CLASSES = (SavePreviews,)
