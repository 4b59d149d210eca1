"""Turns pixels with transparency, or with more than 8 bits, into RGB that still shows all that they hold."""

from typing import TYPE_CHECKING

import numpy as np

from aegis.core.types import Array

if TYPE_CHECKING:
    from PIL import Image

_KEY_WINDOW = 15  # px
_FLAT_FILL = 2  # levels

_DIM_LEVELS = 32  # with a smaller range, 8 bits lose much of a deeper picture
_BLACK_LEVEL = 1
_BLACK_SHARE = 0.4  # of a picture
_BLACK_WINDOW = 15  # px
_BLACK_GAIN = 24


def over_white(image: "Image.Image") -> Array:
    from PIL import Image

    white = Image.new("RGBA", image.size, "white")
    return np.array(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


def with_hidden_colours(pixels: Array) -> Array:  # (H, W, 4) -> (H, W, 3)
    """Over white, but with the colours that transparency hides, since an attacker can drop the alpha channel.

    Where the colours are flat and the alpha channel is not, that may be the picture, so it is shown over black.
    """
    import cv2
    from PIL import Image

    alpha = pixels[..., 3]
    if alpha.min() == 255:
        return np.ascontiguousarray(pixels[..., :3])
    window = np.ones((_KEY_WINDOW, _KEY_WINDOW), np.uint8)
    is_flat = cv2.morphologyEx(cv2.cvtColor(pixels, cv2.COLOR_RGBA2GRAY), cv2.MORPH_GRADIENT, window) <= _FLAT_FILL
    is_key = is_flat & (cv2.blur(cv2.inRange(alpha, 1, 254), window.shape) > 0)
    keyed = pixels[is_key]  # (pixels, 4)
    lit = np.maximum(keyed[:, :3].astype(np.uint16) * keyed[:, 3:] // 255, keyed[:, :3] > 0)
    pixels[is_key, :3] = lit
    pixels[..., 3][(pixels[..., 0] | pixels[..., 1] | pixels[..., 2]) > 0] = 255
    return over_white(Image.fromarray(pixels))


def may_hide_in_deep_levels(image: Array) -> bool:
    """Whether a picture is flat as a whole, or black in large parts, as a fade under a logo is."""
    sample = image[::8, ::8]
    return int(np.ptp(sample)) < _DIM_LEVELS or (sample.max(axis=2) <= _BLACK_LEVEL).mean() > _BLACK_SHARE


def with_deep_levels(image: Array, deep: Array) -> Array:  # (H, W, 3) uint8 and uint16 -> uint8
    """Stretches a flat picture to all 8 bits. Of any other, it lifts the black parts."""
    import cv2

    low = int(deep.min())
    span = int(deep.max()) - low
    if span < 256 * _DIM_LEVELS:
        return ((deep - low) * np.float32(255 / span)).astype(np.uint8) if span else image
    brightest = cv2.dilate(image.max(axis=2), np.ones((_BLACK_WINDOW, _BLACK_WINDOW), np.uint8))
    lifted = cv2.convertScaleAbs(np.ascontiguousarray(deep), alpha=_BLACK_GAIN / 256)
    return np.where(brightest[..., None] <= _BLACK_LEVEL, lifted, image)
