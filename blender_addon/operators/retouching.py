"""The operators that paint where a mask acts, retouch it, and keep versions of it."""

import bpy
from bpy.props import EnumProperty, StringProperty

from ..errors import AddonError
from ..scene.avatar.avatar import Avatar
from ..scene.retouch import painting, retouching, versions
from ..scene.verdicts import markers
from .avatar_operator import LocalOperator


class PaintArea(LocalOperator):
    """Paint where the mask may act, with Weight Paint's brushes. Press again to keep the area"""

    bl_idname = "aegis.paint_area"
    bl_label = "Paint Area"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        shell = painting.shell_of(avatar)
        if painting.brush_of(shell):
            painting.check_done(avatar)
        if shell is None:
            painting.start(context, avatar)
            return
        count = painting.finish(context, avatar, shell)
        if count:
            self.report({"INFO"}, f"The next mask may change {count:,} Gaussians.")
        else:
            self.report({"WARNING"}, "Nothing is painted, so the next mask may act anywhere.")


class ClearArea(LocalOperator):
    """Forget the painted area, so that the mask may act anywhere"""

    bl_idname = "aegis.clear_area"
    bl_label = "Clear Painted Area"

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        painting.clear(avatar)


class MaskOperator(LocalOperator):
    """Changes the avatar's mask, and then refreshes the timeline's markers of its leaks."""

    def change(self, context: bpy.types.Context, avatar: Avatar) -> None:
        raise NotImplementedError

    def act(self, context: bpy.types.Context, avatar: Avatar) -> None:
        avatar.check_intact()
        if not avatar.has_original():
            raise AddonError("The original colours were discarded. Import the avatar to mask it anew.")
        self.change(context, avatar)
        markers.refresh(context.scene)


class Retouch(MaskOperator):
    """Paint with Weight Paint's brushes; a weight of 0 brings the mask back. Press again to keep the strokes"""

    bl_idname = "aegis.retouch"
    bl_label = "Retouch"

    brush: EnumProperty(
        name="Brush",
        items=[
            ("ERASE", "Erase", "Bring the original colours back where you paint"),
            ("SOFTEN", "Soften", "Blur the mask where you paint, and leave the face's own detail"),
        ],
    )

    def change(self, context: bpy.types.Context, avatar: Avatar) -> None:
        shell = painting.shell_of(avatar)
        if painting.brush_of(shell):
            painting.finish(context, avatar, shell)
            return
        painting.check_done(avatar)
        if not retouching.has_mask(avatar):
            raise AddonError("Protect the avatar first.")
        painting.start(context, avatar, "erased" if self.brush == "ERASE" else "softened")


class ClearRetouching(MaskOperator):
    """Take back all erasing and softening"""

    bl_idname = "aegis.clear_retouching"
    bl_label = "Clear Strokes"

    def change(self, context: bpy.types.Context, avatar: Avatar) -> None:
        painting.check_done(avatar)
        if retouching.has_mask(avatar):
            retouching.clear_strokes(avatar)


class KeepVersion(MaskOperator):
    """Keep this mask with its retouching, shape and verdicts, to come back to"""

    bl_idname = "aegis.keep_version"
    bl_label = "Keep Version"

    name: StringProperty(name="Name", description="Empty for a number", options={"SKIP_SAVE"})

    def change(self, context: bpy.types.Context, avatar: Avatar) -> None:
        painting.check_done(avatar)
        name = versions.keep(avatar, self.name)
        self.report({"INFO"}, f"Kept as {name}.")


class UseVersion(MaskOperator):
    """Switch to this version. A mask that is not kept becomes Previous"""

    bl_idname = "aegis.use_version"
    bl_label = "Use Version"

    name: StringProperty(name="Name")

    def change(self, context: bpy.types.Context, avatar: Avatar) -> None:
        painting.check_done(avatar)
        versions.use(avatar, self.name)


class RemoveVersion(MaskOperator):
    """Remove this version. The avatar keeps the mask that it has now"""

    bl_idname = "aegis.remove_version"
    bl_label = "Remove Version"

    name: StringProperty(name="Name")

    def change(self, context: bpy.types.Context, avatar: Avatar) -> None:
        versions.remove(avatar, self.name)


CLASSES = (PaintArea, ClearArea, Retouch, ClearRetouching, KeepVersion, UseVersion, RemoveVersion)
