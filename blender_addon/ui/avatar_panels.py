"""The panels that pose, trim and render the active avatar."""

from typing import Any

import bpy

from ..messages import paragraph
from ..scene.avatar import rig
from ..scene.avatar.avatar import Avatar
from ..scene.avatar.rig import CORRECTIVE_PREFIX
from ..scene.drawing import render_problems
from ..scene.nodes import lighting, native, updating
from .panels import AvatarPanel, is_read_only


class ShapeList(bpy.types.UIList):
    bl_idname = "AEGIS_UL_shapes"

    def draw_item(
        self,
        context: bpy.types.Context,
        layout: bpy.types.UILayout,
        keys: Any,
        shape: Any,
        icon: int,
        active: Any,
        active_name: str,
    ) -> None:
        layout.prop(shape, "value", text=shape.name, translate=False, slider=True)

    def filter_items(self, context: bpy.types.Context, keys: Any, name: str) -> tuple[list[int], list[int]]:
        wanted = [
            shape != keys.reference_key
            and not shape.name.startswith(CORRECTIVE_PREFIX)
            and self.filter_name.lower() in shape.name.lower()
            for shape in getattr(keys, name)
        ]
        # Named sliders come first, also where they were added later.
        avatar = Avatar.active(context)
        sliders = rig.slider_names(avatar.armature) if avatar and avatar.armature else []
        places = [(index, (shape.name not in sliders, index)) for index, shape in enumerate(getattr(keys, name))]
        order = bpy.types.UI_UL_list.sort_items_helper(places, lambda place: place[1])
        return [self.bitflag_filter_item if is_wanted else 0 for is_wanted in wanted], order


class PosePanel(AvatarPanel):
    bl_idname = "AEGIS_PT_pose"
    bl_label = "Pose"

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        layout = self.layout
        skin, armature = avatar.skin, avatar.armature
        if skin is None or armature is None:
            layout.label(text="This avatar has no rig")
            return
        row = layout.row(align=True)
        row.menu("AEGIS_MT_clips")
        row.operator("aegis.pose_bones", depress=armature.mode == "POSE")
        if rig.is_flame(armature) and not rig.slider_names(armature):
            layout.operator("aegis.add_sliders", icon="SHAPEKEY_DATA")
        if keys := skin.data.shape_keys:
            layout.template_list("AEGIS_UL_shapes", "", keys, "key_blocks", skin, "active_shape_key_index", rows=6)
        layout.operator("aegis.duplicate_avatar", icon="DUPLICATE")


class TrimPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_trim"
    bl_label = "Trim"

    @staticmethod
    def applies_to(avatar: Avatar) -> bool:
        return avatar.is_local

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        layout = self.layout
        root = avatar.root
        if avatar.mesh.is_editmode:
            paragraph(layout, context, "Select points, and press X to delete them. Then press Tab.")
            return
        row = layout.row()
        row.prop(root, "aegis_crop")
        row.operator("aegis.edit_points")
        if root.aegis_crop:
            column = layout.column(align=True)
            for name in ("height", "tilt", "sides", "softness"):
                column.prop(root, f"aegis_crop_{name}")


class RenderPanel(AvatarPanel):
    bl_idname = "AEGIS_PT_render"
    bl_label = "Render"

    def draw_header_preset(self, context: bpy.types.Context) -> None:
        """Warns while the panel is closed."""
        avatar = Avatar.active(context)
        if avatar and render_problems.of_avatar(context.scene, avatar):
            self.layout.alert = True
            self.layout.label(text="Needs attention", icon="ERROR")

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        layout = self.layout
        root = avatar.root
        scene = context.scene
        for problem in render_problems.of_avatar(scene, avatar):
            paragraph(layout, context, problem, alert=True)
        # Native splats convert their own colours to linear light, so Raw would show them dark.
        suitable_transforms = ("Standard",) if native.is_used(root) else ("Raw", "Standard")
        if scene.view_settings.view_transform not in suitable_transforms:
            paragraph(layout, context, "With this view transform, splats come out dull.")
        if "EEVEE" in scene.render.engine and context.view_layer.use_pass_normal:
            paragraph(layout, context, "The normal pass makes EEVEE's splats grainy. Give it a view layer of its own.")
        if updating.is_outdated(root) and avatar.is_local:
            paragraph(layout, context, "An earlier AEGIS imported this avatar. Set Up Render gives it truer colours.")
        row = layout.row(align=True)
        row.operator("aegis.set_up_render", icon="RENDER_STILL")
        row.operator("aegis.save_playblast", icon="RENDER_ANIMATION")
        if is_read_only(root):
            paragraph(layout, context, "To light this avatar here, make an editable library override of it.")
        elif root.override_library and not lighting.has_controls(root):
            paragraph(layout, context, "To light this avatar, press Set Up Render in its own file.")
        elif not native.is_used(root):
            layout.prop(root, "aegis_scene_lights")
            layout.prop(root, "aegis_as_rendered")
        if native.is_available() or native.is_used(root):
            layout.prop(root, "aegis_native")


CLASSES = (ShapeList, PosePanel, TrimPanel, RenderPanel)
