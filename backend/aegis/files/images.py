"""Photos in, pictures out. Images are RGB arrays (H, W, 3) of uint8."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from aegis.common import Array
from aegis.files.access import parsing


def read_image(path: Path) -> Array:
    """The image as a viewer shows it: upright, with any transparency over white."""
    with parsing(path, "an image", "Save it again as a JPEG or PNG."), Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):
            # Pillow's own conversion clips 16-bit grey instead of scaling it.
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        paper = Image.new("RGBA", upright.size, "white")
        return np.array(Image.alpha_composite(paper, upright.convert("RGBA")).convert("RGB"))


def encode_png(image: Array) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, format="PNG")
    return buffer.getvalue()
