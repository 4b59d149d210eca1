"""The entries in Blender's menus, drag and drop, and the list of clips."""

import bpy

from ..operators.files import AVATAR_SUFFIXES
from ..scene.avatar import clips
from ..scene.avatar.avatar import Avatar

_FILE_TYPES = "Gaussian Avatar (.ply, .zip, .splat, .spz, .sog, .glb)"


class DropAvatar(bpy.types.FileHandler):
    bl_idname = "AEGIS_FH_avatar"
    bl_label = "Gaussian Avatar (AEGIS)"
    bl_import_operator = "aegis.import_avatar"
    bl_file_extensions = ";".join(AVATAR_SUFFIXES)

    @classmethod
    def poll_drop(cls, context: bpy.types.Context) -> bool:
        return context.area is not None and context.area.type in ("VIEW_3D", "OUTLINER")


class ClipMenu(bpy.types.Menu):
    bl_idname = "AEGIS_MT_clips"
    bl_label = "Clips"

    def draw(self, context: bpy.types.Context) -> None:
        avatar = Avatar.active(context)
        if not (avatar and avatar.armature and avatar.skin):
            return
        layout = self.layout
        playing = clips.playing(avatar.armature, avatar.skin)
        for number, name in enumerate(["Rest Pose", *clips.names(avatar.armature)], start=-1):
            icon = "CHECKMARK" if number in playing else "BLANK1"
            entry = layout.operator("aegis.play_clip", text=name, translate=False, icon=icon)
            entry.clip = number
            entry.fit_range = False
        layout.separator()
        layout.operator("aegis.fit_frame_range", icon="PREVIEW_RANGE")
        layout.operator_context = "INVOKE_DEFAULT"
        layout.operator("aegis.import_motion", text="Import Motion...", icon="IMPORT")


def _import_entries(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.operator("aegis.import_avatar", text=_FILE_TYPES)
    menu.layout.operator("aegis.import_flame", text="FLAME Model (.pkl)")


def _export_entry(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.operator("aegis.export_avatar", text=_FILE_TYPES)


def _playblast_entry(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    if Avatar.among(context.scene.objects):
        menu.layout.operator(
            "aegis.save_playblast", text="Viewport Render Animation with Avatars", icon="RENDER_ANIMATION"
        )


def register() -> None:
    bpy.types.VIEW3D_MT_view.append(_playblast_entry)
    bpy.types.TOPBAR_MT_file_import.append(_import_entries)
    bpy.types.TOPBAR_MT_file_export.append(_export_entry)


def unregister() -> None:
    bpy.types.VIEW3D_MT_view.remove(_playblast_entry)
    bpy.types.TOPBAR_MT_file_import.remove(_import_entries)
    bpy.types.TOPBAR_MT_file_export.remove(_export_entry)


CLASSES = (DropAvatar, ClipMenu)
