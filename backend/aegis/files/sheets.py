"""Lays pictures out in rows, with lines of text."""

from collections.abc import Sequence

import numpy as np

from aegis.core.types import Array

Colour = tuple[int, int, int]

BLACK = (0, 0, 0)
WHITE = (255, 255, 255)

_TEXT_SHARE = 0.55  # of a caption's height
_MARGIN = 12  # px


def caption(text: str, width: int, height: int = 44, ink: Colour = BLACK, paper: Colour = WHITE) -> Array:  # (H, W, 3)
    """One line, in the middle, and smaller where it would not fit."""
    from PIL import Image, ImageDraw, ImageFont  # slow to load

    text = " ".join(text.split())
    size = _TEXT_SHARE * height
    size *= min(1, (width - 2 * _MARGIN) / max(ImageFont.load_default(size).getlength(text), 1))
    picture = Image.new("RGB", (width, height), paper)
    ImageDraw.Draw(picture).text((width / 2, height / 2), text, ink, ImageFont.load_default(max(size, 1)), anchor="mm")
    return np.asarray(picture)


def grid(tiles: Sequence[Array], columns: int, gap: int = 0) -> Array:  # (H, W, 3) each
    """The tiles in rows on white, `gap` pixels apart."""
    tiles = [np.pad(tile, ((gap // 2,) * 2, (gap // 2,) * 2, (0, 0)), constant_values=255) for tile in tiles]
    columns = min(len(tiles), columns)
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[first : first + columns]) for first in range(0, len(tiles), columns)])
