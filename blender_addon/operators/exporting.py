"""Export Avatar."""

import re
from dataclasses import replace
from pathlib import Path

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from ..client.job import Request, Result
from ..errors import AddonError
from ..scene.avatar import masks
from ..scene.avatar.avatar import Avatar
from ..scene.verdicts.plan import Plan
from .export_job import ExportJob
from .files import AVATAR_SUFFIXES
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
    """A file's stem, and the longest ending of a known format that it has, which may be empty."""
    endings = [ending for ending in (*_FORMATS, ".zip") if name.lower().endswith(ending)]
    start = len(name) - max(map(len, endings), default=0)
    return name[:start], name[start:]


def numbered(name: str, frame: int) -> str:
    """The frame takes the place of the name's last run of #, as in Blender's own output, or else follows the name."""
    stem, ending = split_ending(name)
    if "#" not in stem:
        stem += "_####"
    run = list(re.finditer("#+", stem))[-1]
    digits = len(run.group())
    return f"{stem[: run.start()]}{frame:0{digits}}{stem[run.end() :]}{ending}"


def _without_numbers(name: str) -> str:
    return re.sub(r"-?\d+", "#", name)


class ExportAvatar(SaveJob, ExportJob):
    """Write the avatar in the format that the name ends in, and check it. Only a pass takes that name"""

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
            ("RIG", "With Rig", "In the avatar's own format with its rig and performance, and in any other at rest"),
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
    keep_names: BoolProperty(
        name="Keep Names",
        description="Keep the imported file's comments, names and metadata, although they may name the owner",
        options={"SKIP_SAVE"},
    )

    def name_ending(self, avatar: Avatar | None) -> str:
        if avatar is None:
            return "unmasked"
        state = "masked" if masks.carries_mask(avatar) else "unmasked"
        return state + avatar.file["suffix"]

    def check(self, context: bpy.types.Context) -> bool:
        """Blender calls this after each change in the file browser."""
        stem, ending = split_ending(self.filepath)
        if self.ending != "NAME":
            ending = self.ending
            self.ending = "NAME"  # so that a name that is typed later counts
        elif self.pose != "RIG" and ending.lower() not in _FORMATS:
            ending = ".ply"
        is_changed = self.filepath != stem + ending
        self.filepath = stem + ending
        return is_changed

    def draw(self, context: bpy.types.Context) -> None:
        _, ending = split_ending(self.filepath)
        format_name = _FORMATS.get(ending.lower(), "As Imported")
        self.layout.prop_menu_enum(self, "ending", text=f"Format: {format_name}")
        self.layout.label(text="Pose")
        self.layout.column().prop(self, "pose", expand=True)
        row = self.layout.row()
        row.active = self.pose == "RIG"
        row.prop(self, "with_performance")
        self.layout.prop(self, "no_mark")
        self.layout.prop(self, "keep_names")
        avatar = Avatar.active(context)
        if avatar and not masks.carries_mask(avatar):
            self.layout.alert = True
            self.layout.label(text="This avatar is not masked", icon="ERROR")

    def export_request(self, context: bpy.types.Context, avatar: Avatar) -> Request:
        path = Path(self.path())
        scene = context.scene
        self._names: list[str] = []  # of an animation's files
        options = {"path": str(path), "no_mark": self.no_mark, "keep_names": self.keep_names, "pose": self.pose}
        if self.pose != "ANIMATION":
            return self.writing_request(context, avatar, "export", **options)
        plan = Plan.of_range(scene, "orbit", [], scene.frame_step)
        self._names = [numbered(path.name, frame) for frame in plan.frames]
        request = self.writing_request(context, avatar, "export", names=self._names, **options)
        return replace(self.with_shots(context, request, plan), staging_near=path.parent)

    def finish(self, context: bpy.types.Context, result: Result) -> None:
        paths = [Path(path) for path in result.info["paths"]]
        exported = f"Exported {self._move_sequence(paths) if self._names else paths[0].name}"
        self.announce_performance(result)
        if result.info["label"] == "unmasked":
            self.announce("WARNING", f"{exported} unmasked: recognizers can match it. Press Protect and export again.")
        elif result.info["verifications"]:
            self._announce_verdict(exported, result)
            self.keep_verdicts(context, result)
        elif result.info["label"]:
            fix = "For a pass, choose the Original File, under Check."
            self.announce("WARNING", f"{exported} without a check, since this file lacks the original colours. {fix}")
        else:
            self.announce("INFO", f"{exported}, under the pass that it had before its original was discarded.")

    def _announce_verdict(self, exported: str, result: Result) -> None:
        *earlier, (level, sentence) = self.worded_verdicts(result)
        if earlier:
            of_all_files = result.info["verifications"][0]
            caveat = ", but a search can find the owner" if of_all_files["least_alike"]["found"] else ""
            sentence = f"No file matched in {of_all_files['checked']}{caveat}. The closest: {sentence}"
        if result.info["label"] and level == "INFO":
            level, sentence = "WARNING", "It passes from new angles, but an earlier check found the owner."
        self.announce(level, f"{exported}. {sentence}")

    def _move_sequence(self, paths: list[Path]) -> str:
        """Moves the files into place, and describes them."""
        folder = paths[0].parent
        moved: list[str] = []
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, path in zip(self._names, paths):
                (self.job.staging / name).replace(path)
                moved.append(path.name)
        except OSError as error:
            for name in moved:
                (folder / name).unlink(missing_ok=True)
            raise AddonError(f"Cannot write {error.filename2 or error.filename}: {error.strerror}.") from error
        pattern = _without_numbers(moved[0])
        others = {file.name for file in folder.iterdir() if _without_numbers(file.name) == pattern} - set(moved)
        if others:
            self.announce(
                "WARNING",
                f"The folder has {len(others)} more numbered files, such as {min(others)}, which were not checked.",
            )
        return f"{len(moved)} files, {moved[0]} to {moved[-1]}" if len(moved) > 1 else moved[0]


CLASSES = (ExportAvatar,)
