"""Runs a detector over a picture at several scales and quarter turns, tile by tile."""

from collections.abc import Iterator, Sequence
from itertools import product

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection.close_ups import downsample
from aegis.recognition.detection.detectors import Detector, Face

_LEVEL_RATIO = 6  # between the scales of two levels; detectors cover a tenfold range of sizes
# The last level's shorter side, in pixels. A face that fills such a picture is found once it has a border.
_LAST_LEVEL_SIDE = 128
_LARGEST_LAST_LEVEL_SIDE = 192

_ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}  # by quarter turns

_TILE_SIDE = 2048  # px
_TILE_OVERLAP = 192
_FLAT_LEVELS = 6  # of 255; smaller steps are no edges
_CONTENT_MARGIN = 16  # px that are kept around a tile's content, and an eighth of its size more


def scan(detector: Detector, image: Array, smallest: int, quarter_turns: Sequence[int]) -> Iterator[Face]:
    """Yields likely faces from `smallest` pixels up, in the picture turned anticlockwise by each of `quarter_turns`."""
    for level, scale, border in _levels(image, detector.smallest_face / smallest):
        for tile, corner in _tiles(level):
            shift = np.column_stack([np.zeros((2, 2)), corner - border])  # (2, 3)
            for turns in quarter_turns:
                to_frame = (_undo_turns(tile, turns) + shift) / scale
                turned = cv2.rotate(tile, _ROTATIONS[turns]) if turns else tile
                for face in detector.propose(turned):
                    yield face.mapped(to_frame)


def searched_pixels(image: Array) -> int:
    """How many of a picture's pixels a scan looks at, which leaves out flat borders."""
    return sum(tile.shape[0] * tile.shape[1] for tile, _ in _tiles(image))


def _levels(image: Array, scale: float) -> Iterator[tuple[Array, float, int]]:
    """Yields ever smaller copies of a picture, from `scale` down, each with its scale and its border's width."""
    size = np.array(image.shape[1::-1])  # width and height
    while True:
        level_size = np.maximum(np.rint(size * scale), 1).astype(int)
        level, _ = downsample(image, 1 / scale)
        if level.shape[1::-1] != tuple(level_size):
            level = cv2.resize(level, level_size.tolist())
        if level_size.min() <= _LARGEST_LAST_LEVEL_SIDE:
            border = int(level_size.min()) // 3
            yield cv2.copyMakeBorder(level, border, border, border, border, cv2.BORDER_CONSTANT), scale, border
            return
        yield level, scale, 0
        scale = max(scale / _LEVEL_RATIO, _LAST_LEVEL_SIDE / size.min())


def _undo_turns(tile: Array, turns: int) -> Array:  # (2, 3)
    """The map back to a tile from its copy that is turned anticlockwise by quarters."""
    height, width = tile.shape[:2]
    maps = [
        [[1, 0, 0], [0, 1, 0]],
        [[0, -1, width], [1, 0, 0]],
        [[-1, 0, width], [0, -1, height]],
        [[0, 1, 0], [-1, 0, height]],
    ]
    return np.array(maps[turns])


def _tiles(image: Array) -> Iterator[tuple[Array, Array]]:
    """Yields overlapping parts with their corners (2,), to bound the detector's memory. Flat borders are cut off."""
    for top, left in product(_tile_starts(image.shape[0]), _tile_starts(image.shape[1])):
        tile = image[top : top + _TILE_SIDE, left : left + _TILE_SIDE]
        x, y, width, height = _content_box(tile)
        if not width:
            continue
        margin = _CONTENT_MARGIN + max(width, height) // 8
        first_x = max(x - margin, 0)
        first_y = max(y - margin, 0)
        content = tile[first_y : y + height + margin, first_x : x + width + margin]
        yield content, np.add([left, top], [first_x, first_y])


def _tile_starts(length: int) -> range:
    return range(0, max(length - _TILE_OVERLAP, 1), _TILE_SIDE - _TILE_OVERLAP)


def _content_box(tile: Array) -> Array:  # (4,) x, y, width and height
    """The box around all of a tile's edges, found at half size. It is empty for a flat tile."""
    green = np.ascontiguousarray(tile[::2, ::2, 1])
    edges = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, None) > _FLAT_LEVELS
    return 2 * np.array(cv2.boundingRect(edges.view(np.uint8)))
