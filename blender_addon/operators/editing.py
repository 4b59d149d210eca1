"""The operators that set an avatar up: its front, its rig and its renders."""

import bpy
from bpy.props import EnumProperty

from ..errors import AddonError
from ..scene.avatar import choices, placement
from ..scene.avatar.avatar import Avatar
from ..scene.data import objects
from ..scene.drawing import render_settings
from ..scene.nodes import modifiers
from .avatar_operator import AvatarOperator, LocalOperator


class SetFront(LocalOperator):
    """Tell AEGIS where the face is, if it finds none or the wrong one. First look straight at it, the head upright"""

    bl_idname = "aegis.set_front"
    bl_label = "Front from View"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        if context.area and context.area.type == "VIEW_3D":
            view_to_world = context.area.spaces.active.region_3d.view_matrix.inverted()
        elif context.scene.camera:  # a script has no view
            view_to_world = context.scene.camera.matrix_world
        else:
            raise AddonError("Press this in a 3D viewport, or give the scene a camera that looks at the face.")
        view_to_avatar = (
            avatar.root.matrix_world @ placement.blender_matrix(avatar.mesh)
        ).inverted_safe() @ view_to_world
        _, up, front = view_to_avatar.to_3x3().col
        choices.set_front(avatar, {"front": list(front.normalized()), "up": list(up.normalized())})
        self.report({"INFO"}, "Protect and Check now seek the face from this side.")


class ClearFront(LocalOperator):
    """Let AEGIS seek the face from every side again"""

    bl_idname = "aegis.clear_front"
    bl_label = "Find the Front Automatically"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        choices.set_front(avatar, {})


class PoseBones(AvatarOperator):
    """Enter or leave Pose Mode on the avatar's armature"""

    bl_idname = "aegis.pose_bones"
    bl_label = "Pose Bones"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        armature = avatar.armature
        if armature is None or not armature.visible_get():
            raise AddonError(f"{avatar.root.name} has no visible armature.")
        was_posing = armature.mode == "POSE"
        objects.leave_mode()
        objects.select(context, avatar.root if was_posing else armature)
        if not was_posing:
            bpy.ops.object.mode_set(mode="POSE")


class EditPoints(LocalOperator):
    """Enter Edit Mode, to select points and delete them with X. Press Tab when you are done"""

    bl_idname = "aegis.edit_points"
    bl_label = "Delete Points"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        objects.leave_mode()
        objects.select(context, avatar.root)
        for role in (modifiers.CROP, modifiers.POSE):
            if modifier := modifiers.find(avatar.root, role):
                modifier.show_on_cage = True  # so that the points lie where the Gaussians are drawn
        bpy.ops.object.mode_set(mode="EDIT")
        bpy.ops.mesh.select_mode(type="VERT")
        bpy.ops.mesh.select_all(action="DESELECT")


class DuplicateAvatar(LocalOperator):
    """Copy the avatar together with its rig, so that the copy has a pose of its own"""

    bl_idname = "aegis.duplicate_avatar"
    bl_label = "Duplicate with Rig"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        parts = [part for part in (avatar.root, avatar.armature, avatar.skin) if part]
        if not all(part.visible_get() for part in parts):
            raise AddonError("Blender duplicates only visible objects. Show the avatar's armature and skin first.")
        objects.leave_mode()
        objects.select(context, *parts)
        bpy.ops.object.duplicate()


class SetUpRender(bpy.types.Operator):
    """Set the colour management, filters and transparency depth that splats need in EEVEE and Cycles"""

    bl_idname = "aegis.set_up_render"
    bl_label = "Set Up Render"
    bl_options = {"REGISTER", "UNDO"}

    view_transform: EnumProperty(
        name="Colours",
        options={"SKIP_SAVE"},
        items=[
            ("Raw", "Exact", "The Raw view: splats look exactly as in other viewers, and other objects come out dark"),
            ("Standard", "With Other Objects", "The Standard view: splats and other objects both look right"),
        ],
        default="Standard",
    )

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            changed = render_settings.apply(context.scene, self.view_transform)
        except TypeError:
            self.report({"ERROR"}, f"This display or OpenColorIO configuration has no {self.view_transform} view.")
            return {"CANCELLED"}
        for avatar in Avatar.among(context.scene.objects):
            avatar.update_trees()
        self.report({"INFO"}, f"Changed: {', '.join(changed)}." if changed else "The render was already set up.")
        return {"FINISHED"}


CLASSES = (SetFront, ClearFront, PoseBones, EditPoints, DuplicateAvatar, SetUpRender)
