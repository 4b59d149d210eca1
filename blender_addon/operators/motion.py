"""Importing motion, and choosing the clips that play."""

from math import ceil, floor

import bpy
from bpy.props import BoolProperty, FloatProperty, IntProperty, StringProperty

from .. import automatic
from ..client.job import Request, Result
from ..client.steps import Steps
from ..errors import AddonError
from ..scene.avatar import clips, rig
from ..scene.avatar.avatar import Avatar
from ..scene.data import transactions
from .avatar_operator import AvatarOperator
from .files import FileJob
from .jobs import AvatarJobOperator


class ImportMotion(FileJob, AvatarJobOperator):
    """Drive the avatar with a take from Live Link Face, Audio2Face or LAM, or a FLAME avatar with a motion file too"""

    bl_idname = "aegis.import_motion"
    bl_label = "Import Motion"

    filter_glob: StringProperty(default="*.csv;*.json;*.npz", options={"HIDDEN"})
    start_frame: IntProperty(
        name="Start Frame", description="Where the motion begins", default=clips.FIRST_FRAME, min=-100_000, max=500_000
    )
    frame_rate: FloatProperty(
        name="FPS",
        description="How many of the motion's frames play in a second",
        min=0,
        max=1000,
        soft_min=1,
        soft_max=120,
        options={"SKIP_SAVE"},
    )
    automatic_rate: automatic.switch(
        "frame_rate", 30, "Automatic", "Take the file's own frame rate, or for FLAME motion the scene's", "SKIP_SAVE"
    )
    mirror: BoolProperty(name="Mirror", description="Swap left and right. Not for a FLAME motion file")
    strength: FloatProperty(name="Face Strength", description="Scales the face's motion", default=1, min=0, max=3)
    head_strength: FloatProperty(
        name="Head Strength",
        description="Scales the head's motion. 0 leaves the head to a body clip, and -1 reverses it",
        default=1,
        min=-3,
        max=3,
    )

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        layout.use_property_split = True
        layout.use_property_decorate = False
        layout.prop(self, "start_frame")
        automatic.draw(layout, self, "Frame Rate", "automatic_rate", "frame_rate")
        for name in ("mirror", "strength", "head_strength"):
            layout.prop(self, name)

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        _editable_rig(avatar)
        options = {name: getattr(self, name) for name in ("frame_rate", "mirror", "strength", "head_strength")}
        return Request("import_motion", {"path": self.path(), **options}, {"source": avatar.source()})

    def finish_gradually(self, result: Result) -> Steps[None]:
        armature = yield from transactions.all_or_nothing(lambda: self._add(result))
        if not self.job.warnings:  # the status bar shows only the last report
            first, last = _whole_frames(*clips.frame_range(armature, -1))
            self.report({"INFO"}, f"{clips.names(armature)[-1]} plays in frames {first} to {last}.")

    def _add(self, result: Result) -> Steps[bpy.types.Object]:
        armature, _ = _editable_rig(self.same_avatar())
        made = yield from clips.make(bpy.context.scene, armature, result, self.start_frame, sparse=True)
        avatar = self.same_avatar()  # the artist may have changed it between the steps
        armature, skin = _editable_rig(avatar)
        clips.add(armature, skin, made)
        clips.play(armature, skin, -1, whole=rig.is_flame(armature))
        return armature


class AddSliders(AvatarJobOperator):
    """Give this FLAME rig named sliders, such as blink, smile, jaw and brows"""

    bl_idname = "aegis.add_sliders"
    bl_label = "Add Named Sliders"

    @classmethod
    def why_disabled(cls, context: bpy.types.Context, avatar: Avatar) -> str:
        is_lacking = avatar.armature and rig.is_flame(avatar.armature) and not rig.slider_names(avatar.armature)
        return "" if is_lacking else "Only a FLAME rig that an earlier AEGIS imported lacks them"

    def request(self, context: bpy.types.Context) -> Request:
        avatar = self.take_avatar(context)
        _editable_rig(avatar)
        return Request("fit_sliders", {}, {"source": avatar.source()})

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        armature, skin = _editable_rig(self.same_avatar())
        if len(skin.data.vertices) < result.arrays["sliders"].shape[1]:
            raise AddonError(f"{skin.name} has lost vertices. Import the avatar again.")
        armature[rig.CHANNELS]["sliders"] = rig.add_sliders(skin, result)


class PlayClip(AvatarOperator):
    """Give the rig this motion. A clip for the face and one for the body play together"""

    bl_idname = "aegis.play_clip"
    bl_label = "Use Clip"

    clip: IntProperty(name="Clip", description="The clip's place in the list, from 0; -1 is the rest pose", min=-1)
    fit_range: BoolProperty(
        name="Fit Frame Range",
        description="Fit the scene's frame range to the clip. If not given, that is done for all but body clips",
        options={"SKIP_SAVE"},
    )

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        if avatar.armature is None or self.clip >= len(clips.names(avatar.armature)):
            raise AddonError(f"{avatar.root.name} has no clip {self.clip}.")
        armature, skin = _editable_rig(avatar)
        is_rest_pose = self.clip < 0
        clips.play(armature, skin, None if is_rest_pose else self.clip, whole=rig.is_flame(armature))
        if is_rest_pose:
            return
        fits_by_default = rig.is_flame(armature) or not clips.moves_only_bones(armature, self.clip)
        fits_range = self.fit_range if self.properties.is_property_set("fit_range") else fits_by_default
        if fits_range:
            _set_range(context.scene, *clips.frame_range(armature, self.clip))


class FitFrameRange(AvatarOperator):
    """Fit the scene's frame range to the avatar's actions and NLA strips"""

    bl_idname = "aegis.fit_frame_range"
    bl_label = "Fit Frame Range"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        frames = clips.animated_range(*_editable_rig(avatar))
        if frames is None:
            raise AddonError(f"{avatar.root.name} is not animated. Choose a clip first.")
        _set_range(context.scene, *frames)


def _editable_rig(avatar: Avatar) -> tuple[bpy.types.Object, bpy.types.Object]:
    """The armature and the skin. Refuses an avatar that cannot be animated."""
    if avatar.file["binding"] == "none":
        raise AddonError(f"{avatar.root.name} has no rig. Only LAM and GaussianAvatars avatars can be animated.")
    if avatar.armature is None or avatar.skin is None:
        raise AddonError(f"The rig of {avatar.root.name} was deleted. Import the avatar again.")
    if avatar.armature.library or avatar.skin.data.library:
        raise AddonError(
            f"The rig of {avatar.name} is linked. Make its armature and its skin's mesh local to animate it."
        )
    return avatar.armature, avatar.skin


def _whole_frames(first: float, last: float) -> tuple[int, int]:
    return floor(round(first, 2)), ceil(round(last, 2))


def _set_range(scene: bpy.types.Scene, first: float, last: float) -> None:
    scene.frame_start, scene.frame_end = _whole_frames(first, last)


CLASSES = (ImportMotion, AddSliders, PlayClip, FitFrameRange)
