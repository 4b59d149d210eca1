"""Reads and writes pictures. Images are RGB arrays (H, W, 3) of uint8."""

import io
from pathlib import Path

import numpy as np

from aegis.common import Array
from aegis.files.access import parsing

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".tga")
UNREADABLE_PICTURE_SUFFIXES = (".exr", ".hdr", ".dpx", ".cin", ".jp2", ".rgb", ".avif", ".heic")


def read_image(path: Path) -> Array:
    """The image as a viewer shows it: upright, with any transparency over white."""
    from PIL import Image, ImageOps  # slow to load, and opening an avatar needs only the suffixes

    with parsing(path, "an image", "Save it again as a JPEG or PNG."), Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):
            # Pillow's own conversion clips 16-bit grey instead of scaling it.
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        white = Image.new("RGBA", upright.size, "white")
        return np.array(Image.alpha_composite(white, upright.convert("RGBA")).convert("RGB"))


def encode_png(image: Array) -> bytes:
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, format="PNG")
    return buffer.getvalue()
