"""Blends splats front to back, a tile at a time. The loops over its pixels have no branches, and compile to SIMD."""

import math

import numpy as np
from numba import njit

from aegis.core.types import Array
from aegis.render.projection import ACROSS, DOWN, MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE, OPACITY, REACH, SKEW, X, Y

FRAME_TILE = 8  # pixels a side
CROP_TILE = 4  # each of its pixels reads four of the frame's

_LANES = 64
_BLOCK = CROP_TILE * CROP_TILE
# A lane is one pixel. These are the offsets of the rows of lanes in one flat array, which lets the compiler see that
# they do not overlap. _OPEN is the transmittance until a pixel is opaque, and 0 from then on. _LEFT is the final
# transmittance. _SHARE is a frame pixel's bilinear weight in its crop pixel.
_X, _Y, _OPEN, _LEFT, _WEIGHT, _SHARE, _SUM, _END = range(0, 8 * _LANES, _LANES)
_FETCHED = 16  # splats at a time, so that a dense avatar's do not each wait for the memory in turn

_F, _U = np.float32, np.uint64
_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@njit(inline="always")
def _blend(lanes: Array, splats: Array, i: int, first_lane: np.uint64, end_lane: np.uint64) -> None:
    """Blends one splat into a range of lanes, and stores its weights there."""
    x, y, skew, opacity = splats[i, X], splats[i, Y], splats[i, SKEW], splats[i, OPACITY]
    across, down = splats[i, ACROSS] * _F(1 / 16), splats[i, DOWN] * _F(1 / 16)
    # Unsigned, which spares the loop a check for negative indices.
    xs, ys, opens, lefts, weights = _U(_X), _U(_Y), _U(_OPEN), _U(_LEFT), _U(_WEIGHT)
    for lane in range(first_lane, end_lane):
        dy = lanes[ys + lane] - y
        dx = lanes[xs + lane] - x + skew * dy
        # exp(-8 t) as a series about t = 0.35, squared three times. Beyond 0.72, alpha is too small to count.
        t = across * dx * dx + down * dy * dy
        t = _F(0.35) - (t if t < _F(0.72) else _F(0.72))
        series = _F(1 / 24) + t * (_F(1 / 120) + t * (_F(1 / 720) + t * _F(1 / 5040)))
        falloff = _F(math.exp(-0.35)) * (_F(1) + t * (_F(1) + t * (_F(1 / 2) + t * (_F(1 / 6) + t * series))))
        falloff *= falloff
        falloff *= falloff
        alpha = opacity * falloff * falloff
        alpha = alpha if alpha < _F(MAX_ALPHA) else _F(MAX_ALPHA)
        weight = (alpha if alpha >= _F(MIN_ALPHA) else _F(0)) * lanes[opens + lane]
        behind = lanes[opens + lane] - weight
        weight = weight if behind > _F(MIN_TRANSMITTANCE) else _F(0)
        behind = behind if behind > _F(MIN_TRANSMITTANCE) else _F(0)
        lanes[opens + lane], lanes[weights + lane] = behind, weight
        lanes[lefts + lane] -= weight


@njit(inline="always")
def _fetch(table: Array, members: Array, entry: int, count: int, fetched: Array) -> None:
    """Copies the table's rows for `count` members from `entry` on."""
    for i in range(count):
        member = members[entry + i]
        for column in range(table.shape[1]):
            fetched[i, column] = table[member, column]


@njit(inline="always")
def _is_open(lanes: Array, hidden: np.float32) -> np.bool_:
    """Whether any transmittance is above `hidden`."""
    is_open: np.bool_ = np.bool_(False)
    for lane in range(_LANES):
        is_open |= lanes[_OPEN + lane] > hidden
    return is_open


@njit(inline="always")
def _lanes_reached(splat: Array, top: int) -> tuple[np.uint64, np.uint64]:  # (8,)
    """The first and the end of those in the rows of a frame's tile that the splat can reach."""
    reach = splat[REACH] / math.sqrt(splat[DOWN]) + _F(0.01)
    row = splat[Y] - _F(top) + _F(0.5)
    first_row = min(max(row - reach, _F(0)), _F(FRAME_TILE))
    end_row = min(max(row + reach, _F(0)), _F(FRAME_TILE))
    return _U(first_row) * _U(FRAME_TILE), _U(end_row) * _U(FRAME_TILE)


@_compiled
def blend_tiles(
    splats: Array,  # (M, 8) front to back
    starts: Array,  # (tiles + 1,) into members
    members: Array,  # each tile's splats
    first: int,
    last: int,
    colours: Array,  # (M, C)
    image: Array,  # (H, W, C), written
    transmittance: Array,  # (H, W), written
) -> None:
    height, width, channels = image.shape
    lanes, sums = np.empty(_END, np.float32), np.empty((channels, _LANES), np.float32)
    next_splats, next_colours = np.empty((_FETCHED, 8), np.float32), np.empty((_FETCHED, channels), np.float32)
    for tile in range(first, last):
        row, column = divmod(tile, -(-width // FRAME_TILE))
        top, left = row * FRAME_TILE, column * FRAME_TILE
        for lane in range(_LANES):
            lanes[_X + lane], lanes[_Y + lane] = left + lane % FRAME_TILE + 0.5, top + lane // FRAME_TILE + 0.5
            lanes[_OPEN + lane] = lanes[_LEFT + lane] = 1
        sums[:] = 0
        for entry in range(starts[tile], starts[tile + 1], _FETCHED):
            count = min(_FETCHED, starts[tile + 1] - entry)
            _fetch(splats, members, entry, count, next_splats)
            _fetch(colours, members, entry, count, next_colours)
            for i in range(count):
                first_lane, end_lane = _lanes_reached(next_splats[i], top)
                _blend(lanes, next_splats, i, first_lane, end_lane)
                for channel in range(channels):
                    colour = next_colours[i, channel]
                    for reached in range(first_lane, end_lane):
                        sums[channel, reached] += colour * lanes[_U(_WEIGHT) + reached]
            if not _is_open(lanes, _F(0)):
                break
        for y in range(min(FRAME_TILE, height - top)):
            for x in range(min(FRAME_TILE, width - left)):
                transmittance[top + y, left + x] = lanes[_LEFT + y * FRAME_TILE + x]
                for channel in range(channels):
                    image[top + y, left + x, channel] = sums[channel, y * FRAME_TILE + x]


@njit(inline="always")
def _set_sample_points(lanes: Array, crop_to_frame: Array, top: int, left: int, width: int, height: int) -> None:
    """Sets each lane to one of the frame's pixels from which a tile of the crop is interpolated."""
    for pixel in range(_BLOCK):
        row, column = top + pixel // CROP_TILE, left + pixel % CROP_TILE
        x = crop_to_frame[0, 0] * column + crop_to_frame[0, 1] * row + crop_to_frame[0, 2]
        y = crop_to_frame[1, 0] * column + crop_to_frame[1, 1] * row + crop_to_frame[1, 2]
        for corner in range(4):
            lane, near_x, near_y = corner * _BLOCK + pixel, np.floor(x) + corner % 2, np.floor(y) + corner // 2
            inside = 0 <= near_x < width and 0 <= near_y < height
            share = (1 - abs(x - near_x)) * (1 - abs(y - near_y)) if inside else 0.0
            lanes[_X + lane], lanes[_Y + lane], lanes[_SHARE + lane] = near_x + 0.5, near_y + 0.5, share
            lanes[_OPEN + lane] = lanes[_LEFT + lane] = share > 0


@njit(inline="always")
def _interpolated(lanes: Array, row: int, pixel: int) -> np.float32:
    total = _F(0)
    for corner in range(4):
        total += lanes[row + corner * _BLOCK + pixel] * lanes[_SHARE + corner * _BLOCK + pixel]
    return total


@_compiled
def tile_weights(
    splats: Array,  # (M, 8) front to back
    starts: Array,  # (tiles + 1,) into members
    members: Array,  # each tile's splats
    first: int,
    last: int,
    crop_to_frame: Array,  # (2, 3)
    tiles_across: int,
    width: int,
    height: int,
    hidden: float,
    unit: float,
    rounding: float,
    blocks: Array,  # (room, 16), written as unit * weight + rounding
) -> tuple[Array, Array, Array]:
    """Each tile's first block (tiles + 1,), each block's splat (B,), and the transmittance (tiles, 16)."""
    lanes, count = np.empty(_END, np.float32), 0
    first_blocks, kept = np.zeros(last - first + 1, np.int64), np.empty(len(blocks), np.uint32)
    transmittance = np.empty((last - first, _BLOCK), np.float32)
    next_splats = np.empty((_FETCHED, 8), np.float32)
    for tile in range(first, last):
        _set_sample_points(
            lanes, crop_to_frame, tile // tiles_across * CROP_TILE, tile % tiles_across * CROP_TILE, width, height
        )
        for entry in range(starts[tile], starts[tile + 1]):
            i = (entry - starts[tile]) % _FETCHED
            if i == 0:
                _fetch(splats, members, entry, min(_FETCHED, starts[tile + 1] - entry), next_splats)
            _blend(lanes, next_splats, i, _U(0), _U(_LANES))
            shows: np.bool_ = np.bool_(False)
            for pixel in range(_BLOCK):
                weight = _F(unit) * _interpolated(lanes, _WEIGHT, pixel)
                lanes[_SUM + pixel] = weight + _F(rounding)
                shows |= weight > _F(rounding)
            if shows:
                for pixel in range(_BLOCK):
                    blocks[count, pixel] = lanes[_SUM + pixel]
                kept[count] = members[entry]
                count += 1
            if not _is_open(lanes, _F(hidden)):
                break
        first_blocks[tile - first + 1] = count
        for pixel in range(_BLOCK):
            transmittance[tile - first, pixel] = _interpolated(lanes, _LEFT, pixel)
    return first_blocks, kept[:count], transmittance
