"""The import operators."""

from math import radians
from pathlib import Path

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty
from mathutils import Euler

from ..client.job import Request, Result
from ..client.steps import Steps
from ..errors import AddonError
from ..preferences import RELATIVE_PATHS
from ..scene.avatar import building
from ..scene.avatar.avatar import Avatar
from .jobs import JobOperator

AVATAR_SUFFIXES = (".ply", ".zip", ".splat", ".spz", ".sog", ".glb", ".gltf", ".npz")

# A view from the front. It looks down a little, since the eyes are above the middle of an avatar.
_FROM_THE_FRONT = Euler((radians(75), 0, 0)).to_quaternion()


class FileJob(JobOperator):
    filepath: StringProperty(subtype="FILE_PATH", options={"HIDDEN", "SKIP_SAVE", *RELATIVE_PATHS})

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if self.filepath:  # dropped on the window
            return super().invoke(context, event)
        return self.browse(context)

    def path(self) -> str:
        if not self.filepath:
            raise AddonError("Choose a file.")
        return str(Path(bpy.path.abspath(self.filepath)).absolute())


class ImportAvatar(FileJob):
    """Import a Gaussian head avatar: a .ply, .splat, .spz, .sog or glTF, a LAM .zip, or a GaussianAvatars folder"""

    bl_idname = "aegis.import_avatar"
    bl_label = "Import Avatar"

    filter_glob: StringProperty(
        default=";".join(f"*{suffix}" for suffix in AVATAR_SUFFIXES) + ";meta.json;skin.glb", options={"HIDDEN"}
    )
    up: EnumProperty(
        name="Up Axis",
        description="The axis that points up in the file. If the avatar comes in upside down or lying, take another",
        items=[
            ("Y", "Y (Head Avatars)", "As in LAM and GaussianAvatars"),
            ("-Y", "-Y (Most Scans)", "As in most scenes that were trained from photos"),
            ("Z", "Z (Blender)", "For files made in Blender's axes"),
        ],
    )
    strip_extras: BoolProperty(
        name="Strip Extras",
        description="Leave out what else could show the owner: other heads, copies of the colours, and unknown "
        "files in an archive. The file itself is not changed",
    )

    def request(self, context: bpy.types.Context) -> Request:
        options = {"path": self.path(), "strip_extras": self.strip_extras}
        return Request("import_avatar", options)

    def work_steps(self, request: Request) -> Steps[None]:
        return building.with_render_parts(super().work_steps(request))

    def finish_gradually(self, result: Result) -> Steps[None]:
        root = yield from building.add_avatar(result, self.up)
        self.report({"INFO"}, f"Imported {root.name}: {len(root.data.vertices):,} Gaussians.")
        if already_masked := Avatar(root).already_masked:
            self.report({"WARNING"}, f"{already_masked}. Do not mask it again: that can undo the mask.")
        if extras := result.info["extras"]:
            found = f"The file also holds {', '.join(extras)}."
            self.announce("WARNING", f"{found} It cannot pass with that, so import it with Strip Extras.")
        if self.in_background:
            _frame_selected(bpy.context)


class ImportFlame(FileJob):
    """Import a FLAME model alone, as a mesh with expressions and an armature"""

    bl_idname = "aegis.import_flame"
    bl_label = "Import FLAME Model"

    filter_glob: StringProperty(default="*.pkl", options={"HIDDEN"})

    def request(self, context: bpy.types.Context) -> Request:
        return Request("import_flame", {"path": self.path()})

    def finish_gradually(self, result: Result) -> Steps[None]:
        yield from building.add_flame(result)


def _frame_selected(context: bpy.types.Context) -> None:
    """Zooms the viewports to the new avatar, which is tiny in the default view, and turns them to a scene's first."""
    is_first = len(Avatar.among(context.scene.objects)) == 1
    for area in context.screen.areas if context.screen else ():
        if area.type == "VIEW_3D" and area.spaces.active.region_3d.view_perspective != "CAMERA":
            region = next(region for region in area.regions if region.type == "WINDOW")
            view = area.spaces.active.region_3d
            # It stays a perspective, since Blender's default cube would hide the avatar in an orthographic view.
            if is_first and view.view_perspective == "PERSP":
                view.view_rotation = _FROM_THE_FRONT
            with context.temp_override(area=area, region=region):
                bpy.ops.view3d.view_selected()


CLASSES = (ImportAvatar, ImportFlame)
