"""Reads and writes pictures. Images are RGB arrays (H, W, 3) of uint8."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from aegis.core.types import Array
from aegis.files.access import parsing
from aegis.files.pixels import may_hide_in_deep_levels, over_white, with_deep_levels, with_hidden_colours

if TYPE_CHECKING:
    from PIL import Image

_EXR, _HEIF = ".exr", (".heic", ".heif", ".hif")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".tga", _EXR, *_HEIF)
UNREADABLE_PICTURE_SUFFIXES = (".hdr", ".dpx", ".cin", ".jp2", ".rgb", ".avif")

_FIX = "Save it again as a JPEG or PNG."
# Pillow would run Ghostscript on an EPS, and reads only the first of a PSD's layers.
_FRAME_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "HEIF")


@contextmanager
def open_picture(path: Path, file: IO[bytes] | None = None, any_format: bool = False) -> Iterator["Image.Image"]:
    """`file` is read in place of the path."""
    import pillow_heif  # slow to load, and opening an avatar needs only the suffixes
    from PIL import Image

    pillow_heif.register_heif_opener()
    # A TGA has no signature, so some videos would pass for one.
    formats = (*_FRAME_FORMATS, "TGA") if ".tga" in path.name.lower() else _FRAME_FORMATS
    with Image.open(file or path, formats=None if any_format else formats) as image:
        yield image


def _frames(path: Path, contents: bytes | None = None) -> Iterator["Image.Image"]:
    from PIL import Image, ImageSequence

    with parsing(path, "an image", _FIX):
        if contents is None and is_exr(path):
            from aegis.files import exr

            yield from map(Image.fromarray, exr.read_layers(path))
        else:
            with open_picture(path, io.BytesIO(contents) if contents else None) as image:
                yield from map(_upright, ImageSequence.Iterator(image))


def is_exr(path: Path) -> bool:
    return path.suffix.lower() == _EXR


def read_image(path: Path) -> Array:
    """The image as a viewer shows it: upright, with any transparency over white."""
    if is_exr(path):
        return over_white(next(_frames(path)))
    with parsing(path, "an image", _FIX), open_picture(path, any_format=True) as image:
        return over_white(_upright(image))


def count_frames(path: Path, contents: bytes | None = None) -> int:
    """The frames, pages or layers in a picture file, or in `contents` that are embedded in it. 0 for any other file."""
    from PIL import UnidentifiedImageError

    with parsing(path, "an image", _FIX):
        if contents is None and is_exr(path):
            from aegis.files import exr

            return exr.count_layers(path)
        try:
            with open_picture(path, io.BytesIO(contents) if contents else None) as image:
                return getattr(image, "n_frames", 1)
        except UnidentifiedImageError:
            return 0


def list_unread(path: Path) -> list[str]:
    """The further pictures that a file declares, and that are not read."""
    with parsing(path, "an image", _FIX):
        if is_exr(path):
            from aegis.files import exr

            return ["the preview"] * exr.has_preview(path)
        with open_picture(path) as image:
            kinds = {"thumbnails": "a thumbnail", "depth_images": "a depth map", "aux": "an auxiliary picture"}
            return [name for key, name in kinds.items() if image.format == "HEIF" and image.info.get(key)]


def read_frames(path: Path, contents: bytes | None = None) -> Iterator[Array]:
    """Every frame or page, with all that an attacker could bring out of it."""
    for number, frame in enumerate(_frames(path, contents)):
        if frame.has_transparency_data:
            image = with_hidden_colours(np.array(frame.convert("RGBA")))
        else:
            image = np.asarray(frame.convert("RGB"))
        deep = _read_deep_page(path, number) if contents is None and may_hide_in_deep_levels(image) else None
        yield image if deep is None or deep.shape != image.shape else with_deep_levels(image, deep)


def _read_deep_page(path: Path, number: int) -> Array | None:  # (H, W, 3) uint16
    """None unless it is a PNG or TIFF of 16 bits, of which Pillow keeps only 8."""
    import cv2

    if path.suffix.lower() not in (".png", ".tif", ".tiff"):
        return None
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    _, pages = cv2.imdecodemulti(np.fromfile(path, np.uint8), flags, range=(number, number + 1))
    return pages[0][..., ::-1] if pages and pages[0].dtype == np.uint16 else None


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


def encode_png(image: Array) -> bytes:
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, format="PNG")
    return buffer.getvalue()
