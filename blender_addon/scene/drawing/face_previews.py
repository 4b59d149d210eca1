"""Pictures of stand-ins and of a worst view. They may show the owner, so they stay in memory and out of the file."""

import bpy
import bpy.utils.previews
import numpy as np
from bpy.utils.previews import ImagePreviewCollection

from ...client.job import Array

_POPUP_UNITS = 26

_stand_ins: ImagePreviewCollection | None = None
_made_for: object = None
_worst_view: ImagePreviewCollection | None = None


def keep(pictures: Array, made_for: object) -> None:  # (count, H, W, 3) uint8
    """Replaces all earlier thumbnails. `made_for` says of which avatar and which settings they are."""
    global _stand_ins, _made_for
    forget()
    _stand_ins = _collect(pictures)
    _made_for = made_for


def thumbnails(made_for: object) -> list[bpy.types.ImagePreview]:
    """Those of the stand-ins from the first on. None, if they are of another avatar or other settings."""
    return list(_stand_ins.values()) if _stand_ins and made_for == _made_for else []


def show_worst_view(picture: Array, title: str) -> None:  # (H, W, 3) uint8
    """Opens a popup with the picture."""
    global _worst_view
    if _worst_view is not None:
        bpy.utils.previews.remove(_worst_view)
    _worst_view = _collect(picture[None])

    def draw(popup: bpy.types.UIPopover, context: bpy.types.Context) -> None:
        popup.layout.label(text=title, translate=False)
        if preview := worst_view():
            popup.layout.template_icon(preview.icon_id, scale=_POPUP_UNITS)

    if not bpy.app.background:
        bpy.context.window_manager.popover(draw, ui_units_x=_POPUP_UNITS + 1)


def worst_view() -> bpy.types.ImagePreview | None:
    return _worst_view["1"] if _worst_view else None


def forget() -> None:
    global _stand_ins, _worst_view
    for collection in (_stand_ins, _worst_view):
        if collection is not None:
            bpy.utils.previews.remove(collection)
    _stand_ins = _worst_view = None


def _collect(pictures: Array) -> ImagePreviewCollection:  # (count, H, W, 3) uint8
    collection = bpy.utils.previews.new()
    for number, picture in enumerate(pictures, 1):
        height, width, _ = picture.shape
        opaque = np.dstack([picture[::-1], np.full((height, width), 255, np.uint8)])  # Blender's rows go upwards
        preview = collection.new(str(number))
        preview.image_size = width, height
        preview.image_pixels.foreach_set(opaque.view(np.int32).ravel())
    return collection


@bpy.app.handlers.persistent
def _on_load(*_: object) -> None:
    forget()


def register() -> None:
    bpy.app.handlers.load_post.append(_on_load)


def unregister() -> None:
    bpy.app.handlers.load_post.remove(_on_load)
    forget()
