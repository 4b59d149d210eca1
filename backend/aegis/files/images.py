"""Reads and writes pictures. Images are RGB arrays (H, W, 3) of uint8."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from aegis.core.types import Array
from aegis.files.access import parsing
from aegis.files.contents import JPEG_START

if TYPE_CHECKING:
    from PIL import Image

_EXR, _HEIF = ".exr", (".heic", ".heif", ".hif")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".tga", _EXR, *_HEIF)
UNREADABLE_PICTURE_SUFFIXES = (".hdr", ".dpx", ".cin", ".jp2", ".rgb", ".avif")

_FIX = "Save it again as a JPEG or PNG."
# Pillow would run Ghostscript on an EPS, and reads only the first of a PSD's layers.
_FRAME_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "HEIF", "TGA")


@contextmanager
def _opened(path: Path, formats: tuple[str, ...] | None = _FRAME_FORMATS) -> Iterator["Image.Image"]:
    import pillow_heif  # slow to load, and opening an avatar needs only the suffixes
    from PIL import Image

    pillow_heif.register_heif_opener()
    with Image.open(path, formats=formats) as image:
        yield image


def _frames(path: Path) -> Iterator["Image.Image"]:
    from PIL import Image, ImageSequence

    with parsing(path, "an image", _FIX):
        if _is_exr(path):
            from aegis.files import exr

            yield from map(Image.fromarray, exr.read_layers(path))
        else:
            with _opened(path) as image:
                yield from map(_upright, ImageSequence.Iterator(image))


def _is_exr(path: Path) -> bool:
    return path.suffix.lower() == _EXR


def read_image(path: Path) -> Array:
    """The image as a viewer shows it: upright, with any transparency over white."""
    if _is_exr(path):
        return _over_white(next(_frames(path)))
    with parsing(path, "an image", _FIX), _opened(path, formats=None) as image:
        return _over_white(_upright(image))


def count_frames(path: Path) -> int:
    """The frames, pages or layers in a picture file. It is 0 for any other file."""
    from PIL import UnidentifiedImageError

    with parsing(path, "an image", _FIX):
        if _is_exr(path):
            from aegis.files import exr

            return exr.count_layers(path)
        try:
            with _opened(path) as image:
                return getattr(image, "n_frames", 1)
        except UnidentifiedImageError:
            if path.suffix.lower() in PICTURE_SUFFIXES:
                raise
    return 0


def find_thumbnails(path: Path) -> list[bytes]:
    """The JPEG previews in a picture's EXIF and Photoshop metadata."""
    if _is_exr(path):
        return []
    with parsing(path, "an image", _FIX), _opened(path) as image:
        blocks = [image.info.get("exif"), *image.info.get("photoshop", {}).values()]
    starts = ((block, JPEG_START.search(block)) for block in blocks if isinstance(block, bytes))
    return [block[found.start() :] for block, found in starts if found]


def list_unread(path: Path) -> list[str]:
    """The kinds of picture that a file carries beside its frames and its JPEG previews."""
    with parsing(path, "an image", _FIX):
        if _is_exr(path):
            from aegis.files import exr

            return ["the preview"] * exr.has_preview(path)
        with _opened(path) as image:
            kinds = {"thumbnails": "a thumbnail", "depth_images": "a depth map", "aux": "an auxiliary picture"}
            return [name for key, name in kinds.items() if image.format == "HEIF" and image.info.get(key)]


def decode_jpeg(name: str, contents: bytes) -> Array:
    from PIL import Image

    with parsing(name, "an image", _FIX), Image.open(io.BytesIO(contents), formats=["JPEG"]) as image:
        return np.asarray(image.convert("RGB"))


def read_frames(path: Path) -> Iterator[Array]:
    """Every frame or page, with the colours that transparency hides, since an attacker can drop the alpha channel."""
    from PIL import Image

    for frame in _frames(path):
        if frame.has_transparency_data and (frame := frame.convert("RGBA")).getchannel("A").getextrema()[0] != 255:
            pixels = np.array(frame)
            pixels[..., 3][(pixels[..., 0] | pixels[..., 1] | pixels[..., 2]) > 0] = 255
            yield _over_white(Image.fromarray(pixels))
        else:
            yield np.asarray(frame.convert("RGB"))


def _upright(image: "Image.Image") -> "Image.Image":
    """The picture turned as its metadata says, in 8 bits. Pillow's own conversion clips deeper greys."""
    from PIL import Image, ImageOps

    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):
        return Image.fromarray((np.asarray(upright).clip(0, 65535) >> 8).astype(np.uint8))
    if upright.mode == "F":
        grey = np.nan_to_num(np.asarray(upright)).clip(min=0)
        return Image.fromarray((grey * (255 / max(float(grey.max()), 1))).astype(np.uint8))
    return upright


def _over_white(image: "Image.Image") -> Array:
    from PIL import Image

    white = Image.new("RGBA", image.size, "white")
    return np.array(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


def encode_png(image: Array) -> bytes:
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, format="PNG")
    return buffer.getvalue()
