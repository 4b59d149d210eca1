"""Small pictures of a masked avatar, for its certificate and for a batch's summary."""

import io

from PIL import Image

from aegis.avatar.gaussians import Gaussians
from aegis.core.types import Array
from aegis.files.pages import data_url
from aegis.render.raster import render_image
from aegis.views.head import Head

_YAWS = (-0.4, 0.0, 0.4)  # within those of the standard check
_PORTRAIT_SIZE = 400  # px
_THUMBNAIL_SIZE = 176
_THUMBNAIL_BORDER = 28


def portraits(masked: Gaussians, head: Head) -> list[str]:
    """From one side, the front and the other side, as data URLs."""
    return [_data_url(render_image(masked, head.camera(yaw, pixels=_PORTRAIT_SIZE))) for yaw in _YAWS]


def thumbnail(masked: Gaussians, head: Head) -> str:
    picture = render_image(masked, head.camera(pixels=_THUMBNAIL_SIZE + 2 * _THUMBNAIL_BORDER))
    return _data_url(picture[_THUMBNAIL_BORDER:-_THUMBNAIL_BORDER, _THUMBNAIL_BORDER:-_THUMBNAIL_BORDER])


def _data_url(picture: Array) -> str:  # (H, W, 3) uint8
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "JPEG", quality=88)
    return data_url(buffer.getvalue(), "jpeg")
