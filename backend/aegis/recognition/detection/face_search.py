"""Finds the faces that one pass of a detector misses: small ones, very large ones, and those that are not upright.

Passes at several scales and quarter turns propose places. Each is then detected again in an upright close-up.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection.detectors import CLOSE_UP_SIZE, Detector, Face
from aegis.recognition.ensemble import Portrait

_FACE_IN_CLOSE_UP = 104  # px high
_LARGEST_UNREDUCED = 300  # px
_UPRIGHT = 0.2  # radians; a smaller roll is left as it is, as an ordinary pipeline leaves it
_SLANT = 0.65  # radians
_TURNS_TO_SETTLE = 4
# An upside-down face may score nearly as high as an upright one, so a place may keep readings at several rolls.
_SCORE_NOISE, _PROPOSAL_NOISE = 0.02, 0.1
_SAME_PLACE, _SAME_ROLL = 0.3, 0.8  # an overlap, and radians

_LEVEL_RATIO = 6  # between the scales of two passes; detectors cover a tenfold range of sizes
_LAST_LEVEL = 256  # px; a face that fills such a picture is found once it has a border
_ROTATIONS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
_TILE, _TILE_OVERLAP = 2048, 192
_FLAT = 6  # levels of 255
_DIM = 96  # a picture with a smaller range of levels is brightened, as an attacker would


@dataclass(frozen=True)
class Reach:
    """The heights in pixels of the smallest faces that a search looks for."""

    upright: int
    turned: int


FULL_REACH = Reach(16, 22)  # no recognizer that was tried matches most faces below that
QUICK_REACH = Reach(28, 64)


def find_faces(detector: Detector, image: Array, reach: Reach) -> list[Face]:
    """The faces in a picture (H, W, 3)."""
    return confirm_faces(detector, image, propose_faces(detector, image, reach))


def find_in_photo(detector: Detector, image: Array) -> list[Face]:
    """The faces of one pass, or else of a search: a close-up may be too large for one pass."""
    smallest = min(image.shape[:2]) // 8
    reach = Reach(max(smallest, QUICK_REACH.upright), max(smallest, QUICK_REACH.turned))
    return detector.detect(image) or find_faces(detector, image, reach)


def propose_faces(detector: Detector, image: Array, reach: Reach) -> list[Face]:
    """The places that are worth a close-up, the likeliest first."""
    bright = brightened(image, image[::4, ::4])
    proposals = [*_propose(detector, bright, reach.upright, [0]), *_propose(detector, bright, reach.turned, [1, 2, 3])]
    return sorted(proposals, key=lambda face: -face.score)


def confirm_faces(detector: Detector, image: Array, places: Iterable[Face]) -> list[Face]:
    """The faces that close-ups show at these places, in order of falling score."""
    tried: list[Face] = []
    found: list[Face] = []

    def is_outscored(face: Face, by: float) -> bool:
        sure = (other for other in found if other.score >= max(detector.sure_score - 2 * _SCORE_NOISE, face.score + by))
        return any(face.overlap(other) > _SAME_PLACE or _is_within(face, other) for other in sure)

    for place in places:
        if not (is_outscored(place, _PROPOSAL_NOISE) or any(_is_same(place, other) for other in (*found, *tried))):
            tried.append(place)
            if (face := detect_close_up(detector, image, place)) and not any(_is_same(face, it) for it in found):
                found.append(face)
    return sorted((face for face in found if not is_outscored(face, _SCORE_NOISE)), key=lambda face: -face.score)


def detect_close_up(detector: Detector, image: Array, place: Face) -> Face | None:
    """The face at about this place and roll, detected upright and at a size that gives exact landmarks."""
    face = _settled(detector, image, place, place.landmark_roll)
    # On a slanted face, the landmarks often show no slant.
    if face and detector.min_score * 2 / 3 < face.score < detector.sure_score - _SCORE_NOISE:
        slanted = (_settled(detector, image, face, face.roll + turn) for turn in (-_SLANT, _SLANT))
        best = max(filter(None, slanted), key=lambda each: each.score, default=face)
        face = best if best.score > face.score + _SCORE_NOISE else face
    return face if face and face.score >= detector.min_score else None


def detect_again(detector: Detector, image: Array, face: Face) -> Face | None:
    """A face that is already known exactly, in a slightly changed picture."""
    found = _detect_at(detector, image, face)
    return found if found and found.score >= detector.min_score else None


def portrait_of(image: Array, face: Face) -> Portrait:
    """The face as a careful attacker would cut it out: scaled down without aliasing, and brightened if it is dim."""
    part, corner = surroundings(image, face)
    if not part.size:
        return Portrait(image, face)
    part, factor = reduced(part, face.size / _LARGEST_UNREDUCED * 2)
    moved = face.mapped(np.column_stack([np.eye(2), -corner - (factor - 1) / 2]) / factor)
    left, top, right, bottom = moved.box.clip(min=0).astype(int)
    return Portrait(brightened(part, part[top:bottom, left:right]), moved)


def searched_pixels(image: Array) -> int:
    return sum(tile.size // 3 for tile, _ in _tiles(image))


def _settled(detector: Detector, image: Array, place: Face, roll: float) -> Face | None:
    """Repeats the close-up until the face in it is upright and of the right size."""
    face, roll = None, roll if abs(roll) > _UPRIGHT else 0.0
    for _ in range(_TURNS_TO_SETTLE):
        if (seen := _detect_at(detector, image, replace(place, roll=roll))) is None:
            break
        tilt, growth = abs(_angle(seen.landmark_roll - roll)), seen.size / place.size
        face = place = seen
        if tilt <= (_UPRIGHT / 2 if roll else _UPRIGHT) and 0.75 < growth < 1.33:
            break
        roll = seen.landmark_roll if roll or tilt > _UPRIGHT else 0.0
    return face


def _detect_at(detector: Detector, image: Array, place: Face) -> Face | None:
    picture, to_frame = close_up(image, place)
    quarter = CLOSE_UP_SIZE // 4
    near = [
        each
        for each in detector.propose(brightened(picture, picture[quarter:-quarter, quarter:-quarter]))
        if np.abs(each.centre - CLOSE_UP_SIZE / 2).max() < quarter and each.size > _FACE_IN_CLOSE_UP / 3
    ]
    return max(near, key=lambda each: each.score).mapped(to_frame) if near else None


def close_up(image: Array, face: Face, side: int = CLOSE_UP_SIZE) -> tuple[Array, Array]:
    """The face upright in a square (side, side, 3) with room around it, and the map (2, 3) from there to the frame."""
    step = max(face.size, 4) / _FACE_IN_CLOSE_UP * CLOSE_UP_SIZE / side  # in the frame, for a pixel of the square
    turn = step * np.array([[np.cos(face.roll), -np.sin(face.roll)], [np.sin(face.roll), np.cos(face.roll)]])
    to_frame = np.column_stack([turn, face.centre - turn @ np.full(2, side / 2)])
    part, corner = surroundings(image, face)
    if not part.size:
        return np.zeros((side, side, 3), np.uint8), to_frame
    part, factor = reduced(part, step)
    to_part = np.column_stack([turn, to_frame[:, 2] - corner - (factor - 1) / 2]) / factor
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if step < 1 else cv2.INTER_LINEAR)
    return cv2.warpAffine(part, to_part, (side, side), flags=flags), to_frame


def surroundings(image: Array, face: Face) -> tuple[Array, Array]:
    """The part of a picture that any close-up or crop of the face lies in, and its corner (2,), on JPEG's grid."""
    reach = face.size * (1.35 if face.roll else 1.0) + 4
    left, top = corner = (np.maximum(face.centre - reach, 0) // 16 * 16).astype(int)
    right, bottom = np.maximum(face.centre + reach, 0).astype(int)
    return image[top:bottom, left:right], corner


def reduced(image: Array, most: float) -> tuple[Array, int]:
    """The picture averaged down by a whole factor of at most `most`, and that factor. Warping alone would alias."""
    factor = max(min(int(most), *image.shape[:2]), 1)
    if factor == 1:
        return image, 1
    height, width = (side // factor for side in image.shape[:2])
    return cv2.resize(image[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA), factor


def level_range(sample: Array) -> tuple[int, int]:
    """A picture's darkest level and its range of levels, but for a few outliers."""
    shares = np.cumsum(np.bincount(sample.ravel(), minlength=256)) / max(sample.size, 1)
    low, high = np.searchsorted(shares, [0.002, 0.998]).tolist()
    return low, high - low


def brightened(image: Array, sample: Array) -> Array:
    """Stretches the levels of a picture whose `sample` is dim or washed out, as in a fade."""
    low, span = level_range(sample)
    if not _FLAT < span < _DIM:
        return image
    return cv2.LUT(image, ((np.arange(256) - low) * (220 / span) + 10).clip(0, 255).astype(np.uint8))


def _is_same(first: Face, second: Face) -> bool:
    return abs(_angle(first.landmark_roll - second.landmark_roll)) < _SAME_ROLL and first.overlap(second) > _SAME_PLACE


def _is_within(face: Face, other: Face) -> bool:
    return bool(np.linalg.norm(face.centre - other.centre) < 0.4 * other.size)


def _angle(radians: float) -> float:
    return (radians + np.pi) % (2 * np.pi) - np.pi


def _propose(detector: Detector, image: Array, smallest: int, quarter_turns: Sequence[int]) -> Iterator[Face]:
    """Likely faces from `smallest` pixels up, in the picture turned anticlockwise by quarters."""
    scale, size = detector.smallest_face / smallest, np.array(image.shape[1::-1])
    while True:
        scaled = np.maximum(np.rint(size * scale), 1).astype(int)
        source, _ = reduced(image, 1 / scale)
        level = source if source.shape[1::-1] == tuple(scaled) else cv2.resize(source, scaled.tolist())
        is_last = scaled.min() <= _LAST_LEVEL * 0.75
        border = int(scaled.min()) // 3 if is_last else 0
        for tile, corner in _tiles(cv2.copyMakeBorder(level, *[border] * 4, cv2.BORDER_CONSTANT) if border else level):
            height, width = tile.shape[:2]
            unturn = [[[1, 0, 0], [0, 1, 0]], [[0, -1, width], [1, 0, 0]]]
            unturn += [[[-1, 0, width], [0, -1, height]], [[0, 1, 0], [-1, 0, height]]]
            for turns in quarter_turns:
                to_frame = (np.array(unturn[turns]) + np.column_stack([np.zeros((2, 2)), corner - border])) / scale
                turned = cv2.rotate(tile, _ROTATIONS[turns]) if turns else tile
                yield from (face.mapped(to_frame) for face in detector.propose(turned))
        if is_last:
            return
        scale = max(scale / _LEVEL_RATIO, 0.5 * _LAST_LEVEL / size.min())


def _tiles(image: Array) -> Iterator[tuple[Array, Array]]:
    """Overlapping parts with their corners (2,), which bound the detector's memory. Flat borders are cut off."""
    starts = (range(0, max(side - _TILE_OVERLAP, 1), _TILE - _TILE_OVERLAP) for side in image.shape[:2])
    for top, left in product(*starts):
        tile = image[top : top + _TILE, left : left + _TILE]
        edges = cv2.morphologyEx(np.ascontiguousarray(tile[::2, ::2, 1]), cv2.MORPH_GRADIENT, None) > _FLAT
        x, y, width, height = 2 * np.array(cv2.boundingRect(edges.view(np.uint8)))
        if width:
            margin = 16 + max(width, height) // 8
            first_x, first_y = max(x - margin, 0), max(y - margin, 0)
            yield (
                tile[first_y : y + height + margin, first_x : x + width + margin],
                np.add([left, top], [first_x, first_y]),
            )
