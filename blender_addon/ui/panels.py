"""What the panels of the sidebar's AEGIS tab share."""

import bpy

from ..messages import SIDEBAR_TAB
from ..scene.avatar.avatar import Avatar


class SidebarPanel(bpy.types.Panel):
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = SIDEBAR_TAB


class AvatarPanel(SidebarPanel):
    """A closed panel that is there only while an avatar is active."""

    bl_options = {"DEFAULT_CLOSED"}

    def draw_avatar(self, context: bpy.types.Context, avatar: Avatar) -> None:
        raise NotImplementedError

    @staticmethod
    def applies_to(avatar: Avatar) -> bool:
        return True

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        avatar = Avatar.active(context)
        return avatar is not None and cls.applies_to(avatar)

    def draw(self, context: bpy.types.Context) -> None:
        if avatar := Avatar.active(context):
            self.draw_avatar(context, avatar)


def main_button(layout: bpy.types.UILayout, operator: str, icon: str, is_ready: bool) -> bpy.types.OperatorProperties:
    """The large button of one of the four steps."""
    row = layout.row()
    row.scale_y = 1.4
    row.enabled = is_ready
    return row.operator(operator, icon=icon)


def use_labels(layout: bpy.types.UILayout) -> None:
    """Puts each control's label in a column at its left."""
    layout.use_property_split = True
    layout.use_property_decorate = False


def is_read_only(root: bpy.types.Object) -> bool:
    return bool(root.library or (root.override_library and root.override_library.is_system_override))
