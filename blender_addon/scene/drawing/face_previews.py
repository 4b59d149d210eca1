"""The thumbnails of an avatar's stand-ins. They show much of the owner, so they stay in memory and out of the file."""

import bpy
import bpy.utils.previews
import numpy as np

from ...client.job import Array

_collection: bpy.utils.previews.ImagePreviewCollection | None = None
_made_for: object = None


def keep(pictures: Array, made_for: object) -> None:  # (count, H, W, 3) uint8
    """Replaces all earlier thumbnails. `made_for` says of which avatar and which settings they are."""
    global _collection, _made_for
    forget()
    _collection = bpy.utils.previews.new()
    _made_for = made_for
    for number, picture in enumerate(pictures, 1):
        height, width, _ = picture.shape
        opaque = np.dstack([picture[::-1], np.full((height, width), 255, np.uint8)])  # Blender's rows go upwards
        thumbnail = _collection.new(str(number))
        thumbnail.image_size = width, height
        thumbnail.image_pixels.foreach_set(opaque.view(np.int32).ravel())


def thumbnails(made_for: object) -> list[bpy.types.ImagePreview]:
    """Those of the stand-ins from the first on. None, if they are of another avatar or other settings."""
    return list(_collection.values()) if _collection and made_for == _made_for else []


def forget() -> None:
    global _collection
    if _collection is not None:
        bpy.utils.previews.remove(_collection)
    _collection = None


@bpy.app.handlers.persistent
def _on_load(*_: object) -> None:
    forget()


def register() -> None:
    bpy.app.handlers.load_post.append(_on_load)


def unregister() -> None:
    bpy.app.handlers.load_post.remove(_on_load)
    forget()
