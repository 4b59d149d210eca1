"""Export Avatar."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from ..client.job import Request, Result
from ..errors import AddonError
from ..scene.avatar import masks
from ..scene.avatar.avatar import Avatar
from ..scene.verdicts.plan import Plan
from .files import AVATAR_SUFFIXES
from .protecting import VerdictJob
from .sharing import SaveJob

_FORMATS = {
    ".ply": "PLY",
    ".compressed.ply": "Compressed PLY",
    ".splat": "Splat",
    ".spz": "SPZ",
    ".sog": "SOG",
    ".glb": "glTF Binary",
    ".gltf": "glTF",
}


def split_ending(name: str) -> tuple[str, str]:
    endings = (each for each in (*_FORMATS, ".zip") if name.lower().endswith(each))
    start = len(name) - len(max(endings, key=len, default=""))
    return name[:start], name[start:]


def numbered(name: str, frame: int) -> str:
    """The frame takes the place of the name's last run of #, as in Blender's own output, or else follows the name."""
    stem, ending = split_ending(name)
    before, digits, after = re.fullmatch(
        r"(.*?)(#+)([^#]*)", stem if "#" in stem else f"{stem}_####", re.DOTALL
    ).groups()  # type: ignore[union-attr]
    return f"{before}{frame:0{len(digits)}}{after}{ending}"


class ExportAvatar(SaveJob, VerdictJob):
    """Write the avatar with its mask, in the format that the name ends in, and verify what was written"""

    bl_idname = "aegis.export_avatar"
    bl_label = "Export Avatar"

    filter_glob: StringProperty(default=";".join(f"*{suffix}" for suffix in AVATAR_SUFFIXES), options={"HIDDEN"})
    ending: EnumProperty(
        name="Format",
        description="Changes the ending of the file's name",
        items=[("NAME", "By the Name", ""), *((ending, f"{name} ({ending})", "") for ending, name in _FORMATS.items())],
        options={"HIDDEN", "SKIP_SAVE"},
    )
    pose: EnumProperty(
        name="Pose",
        items=[
            ("RIG", "With Rig", "In the avatar's own format with its rig and clips, and in any other at rest"),
            ("REST", "At Rest", "Plain Gaussians, without the rig"),
            ("FRAME", "This Frame", "Plain Gaussians, as posed now"),
            ("ANIMATION", "Animation", "A numbered file for each frame of the scene's range"),
        ],
        options={"SKIP_SAVE"},
    )
    no_mark: BoolProperty(
        name="Leave Out the Mark",
        description="Do not note in the file that it is masked. Others may then take it for an original",
    )

    def name_ending(self, avatar: Avatar | None) -> str:
        return ("masked" if avatar and masks.carries_mask(avatar) else "unmasked") + (
            avatar.file["suffix"] if avatar else ""
        )

    def check(self, context: bpy.types.Context) -> bool:
        """Blender calls this after each change in the file browser."""
        stem, ending = split_ending(self.filepath)
        if self.ending != "NAME":
            ending, self.ending = self.ending, "NAME"  # so that a name that is typed later counts
        elif self.pose != "RIG" and ending.lower() not in _FORMATS:
            ending = ".ply"
        is_changed, self.filepath = self.filepath != stem + ending, stem + ending
        return is_changed

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.prop_menu_enum(
            self, "ending", text=f"Format: {_FORMATS.get(split_ending(self.filepath)[1].lower(), 'As Imported')}"
        )
        self.layout.column().prop(self, "pose", expand=True)
        self.layout.prop(self, "no_mark")
        if (avatar := Avatar.active(context)) and not masks.carries_mask(avatar):
            self.layout.alert = True
            self.layout.label(text="This avatar is not masked", icon="ERROR")

    def request(self, context: bpy.types.Context) -> Request:
        avatar, path, scene = self.take_avatar(context), Path(self.path()), context.scene
        self._masked, self._names = masks.carries_mask(avatar), []
        options = {"path": str(path), "inputs": avatar.file["inputs"], "no_mark": self.no_mark, "pose": self.pose}
        if self.pose != "ANIMATION":
            return self.avatar_request(context, avatar, "export", **options)
        plan = Plan.of_range(scene, "orbit", [], scene.frame_step)
        self._names = [numbered(path.name, frame) for frame in plan.frames]
        request = self.avatar_request(context, avatar, "export", names=self._names, **options)
        return replace(self.with_shots(context, request, plan), staging_near=path.parent)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        exported = f"Exported {self._move_sequence() if self._names else Path(self.path()).name}"
        if not self._masked:
            self.announce("WARNING", f"{exported} unmasked: recognizers can match it. Press Mask and export again.")
        elif "verifications" not in result.info:
            self.announce("WARNING", f"{exported} without a check, since this file lacks the original colours.")
        else:
            *earlier, (level, sentence) = self.worded_verdicts(result)
            sweep = f"No file matched in {result.info['verifications'][0]['checked']}. The closest: " * bool(earlier)
            self.announce(level, f"{exported}. {sweep}{sentence}")
            if result.info.get("converted"):  # its pass is about one pose in another format, but its leak is the mask's
                result.info["verifications"] = [
                    each for each in result.info["verifications"] if each["status"] == "not_protected"
                ]
            with suppress(AddonError):  # the file is written, whatever became of the avatar
                avatar = self.unchanged_avatar()
                self.store_verdicts(context, avatar, result, self._sent[1])
                self.warn_of_earlier_leaks(avatar, result)

    def _move_sequence(self) -> str:
        """Moves the files into place, and describes them."""
        path, staging = Path(self.path()), self._job.staging
        moved: list[str] = []
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            for name in self._names:
                (staging / name).replace(path.parent / name)
                moved.append(name)
        except OSError as error:
            for name in moved:
                (path.parent / name).unlink(missing_ok=True)
            raise AddonError(f"Cannot write {error.filename2 or error.filename}: {error.strerror}.") from error
        pattern = re.sub(r"-?\d+", "#", self._names[0])
        others = {each.name for each in path.parent.iterdir() if re.sub(r"-?\d+", "#", each.name) == pattern} - {*moved}
        if others:
            self.announce(
                "WARNING",
                f"The folder has {len(others)} more numbered files, such as {min(others)}, which were not checked.",
            )
        return f"{len(moved)} files, {moved[0]} to {moved[-1]}" if len(moved) > 1 else moved[0]


CLASSES = (ExportAvatar,)
