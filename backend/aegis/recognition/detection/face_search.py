"""Finds the faces that one pass of a detector misses: small ones, very large ones, and those that are not upright.

Passes at several scales and quarter turns propose places. Each is then detected again in an upright close-up.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection import pyramid
from aegis.recognition.detection.close_ups import (
    FACE_HEIGHT_IN_CLOSE_UP,
    brightened_surroundings,
    close_up,
    downsample,
    sample_face,
    surroundings,
)
from aegis.recognition.detection.detectors import CLOSE_UP_SIZE, Detector, Face
from aegis.recognition.detection.levels import brighten, equalise, is_faint
from aegis.recognition.ensemble import Portrait

_LARGEST_PORTRAIT_FACE = 300  # px; a larger one is downsampled
_SMALLEST_EQUALISED = 64  # px
_SMALLEST_FACE_IN_PHOTO = 8  # the photo's shorter side is at most this many times as long

_UPRIGHT_ROLL = 0.2  # radians; a smaller roll is left as it is, as an ordinary pipeline leaves it
_TRIED_SLANT = 0.65  # radians
_MAX_REFINEMENTS = 4
_SETTLED_GROWTH = (0.75, 1.33)  # the range of a face's size in a close-up, as a multiple of the expected one

_SCORE_NOISE = 0.02
_PROPOSAL_SCORE_NOISE = 0.1
# An upside-down face may score nearly as high as an upright one, so a place may keep detections at several rolls.
_SAME_PLACE_OVERLAP = 0.3
_SAME_ROLL = 0.8  # radians
_INSIDE_DISTANCE = 0.4  # face sizes from a face's centre


@dataclass(frozen=True)
class Reach:
    """The heights in pixels of the smallest faces that a search looks for."""

    upright: int
    turned: int
    dim: int | None = None  # upright, and dim or flat in a picture that is not


FULL_REACH = Reach(16, 22, 22)  # no recognizer that was tried matches most faces below that
QUICK_REACH = Reach(28, 64, 44)


def find_faces(detector: Detector, image: Array, reach: Reach) -> list[Face]:
    """The faces in a picture (H, W, 3)."""
    return confirm_faces(detector, image, propose_faces(detector, image, reach))


def find_in_photo(detector: Detector, image: Array) -> list[Face]:
    """The faces of one pass, or else of a search: a close-up may be too large for one pass."""
    smallest = min(image.shape[:2]) // _SMALLEST_FACE_IN_PHOTO
    reach = Reach(max(smallest, QUICK_REACH.upright), max(smallest, QUICK_REACH.turned))
    return detector.detect(image) or find_faces(detector, image, reach)


def propose_faces(detector: Detector, image: Array, reach: Reach) -> list[Face]:
    """The places that are worth a close-up, the likeliest first."""
    bright = brighten(image, sample=image[::4, ::4])
    upright = pyramid.scan(detector, bright, reach.upright, quarter_turns=[0])
    turned = pyramid.scan(detector, bright, reach.turned, quarter_turns=[1, 2, 3])
    dim = _propose_in_dim_parts(detector, image, reach.dim) if reach.dim else []
    return _best_first([*upright, *turned, *dim])


def _propose_in_dim_parts(detector: Detector, image: Array, smallest: int) -> list[Face]:
    """Upright faces that are dim or flat while the picture is not, as under a title."""
    small, factor = downsample(
        image, min(min(image.shape[:2]) / _SMALLEST_EQUALISED, smallest / detector.smallest_face)
    )
    faces = pyramid.scan(detector, equalise(small), smallest // factor, quarter_turns=[0])
    enlarged = (face.mapped(factor * np.eye(2, 3)) for face in faces)
    return [face for face in enlarged if brightened_surroundings(image, face)]


def confirm_faces(detector: Detector, image: Array, places: Iterable[Face]) -> list[Face]:
    """The faces that close-ups show at these places, in order of falling score."""
    tried: list[Face] = []
    found: list[Face] = []

    def is_outscored(face: Face, by: float) -> bool:
        """Whether a face that the detector is sure of lies at the same place, with a score that is `by` higher."""
        least_score = max(detector.sure_score - 2 * _SCORE_NOISE, face.score + by)
        return any(other.score >= least_score and _lies_on(face, other) for other in found)

    for place in places:
        if is_outscored(place, _PROPOSAL_SCORE_NOISE) or _is_duplicate(place, [*found, *tried]):
            continue
        tried.append(place)
        face = detect_close_up(detector, image, place)
        if face and not _is_duplicate(face, found):
            found.append(face)
    return _best_first(face for face in found if not is_outscored(face, _SCORE_NOISE))


def detect_close_up(detector: Detector, image: Array, place: Face) -> Face | None:
    """The face at about this place and roll, detected upright and at a size that gives exact landmarks."""
    face = _refine(detector, image, place, place.landmark_roll)
    if face is None:
        return None
    is_doubtful = detector.min_score * 2 / 3 < face.score < detector.sure_score - _SCORE_NOISE
    if is_doubtful:
        face = _try_slants(detector, image, face)
    return face if face.score >= detector.min_score else None


def detect_again(detector: Detector, image: Array, face: Face) -> Face | None:
    """Detects a face whose place is known exactly, in a slightly changed picture."""
    found = _detect_at(detector, image, face)
    return found if found and found.score >= detector.min_score else None


def portrait_of(image: Array, face: Face) -> Portrait:
    """The face as a careful attacker would cut it out: scaled down without aliasing, and brightened if it is dim."""
    return portraits_of(image, face)[0]


def portraits_of(image: Array, face: Face) -> list[Portrait]:
    """That portrait and, if it is brightened, the face as it is too. Recognizers get nothing from a faint one."""
    bright = brightened_surroundings(image, face)
    plain = None if bright and is_faint(sample_face(image, face)) else surroundings(image, face)
    portraits = []
    for part, corner in filter(None, (bright, plain)):
        if not part.size:
            return [Portrait(image, face)]
        small, factor = downsample(part, face.size / _LARGEST_PORTRAIT_FACE * 2)
        to_small = np.column_stack([np.eye(2), -corner - (factor - 1) / 2]) / factor
        portraits.append(Portrait(small, face.mapped(to_small)))
    return portraits


def _try_slants(detector: Detector, image: Array, face: Face) -> Face:
    """Looks again at a slant to either side, since the landmarks of a slanted face often show none."""
    attempts = [_refine(detector, image, face, face.roll + slant) for slant in (-_TRIED_SLANT, _TRIED_SLANT)]
    best = max(filter(None, attempts), key=lambda attempt: attempt.score, default=face)
    return best if best.score > face.score + _SCORE_NOISE else face


def _refine(detector: Detector, image: Array, place: Face, roll: float) -> Face | None:
    """Repeats the close-up until the face in it is upright and of the right size."""
    roll = roll if abs(roll) > _UPRIGHT_ROLL else 0.0
    least_growth, most_growth = _SETTLED_GROWTH
    face = None
    for _ in range(_MAX_REFINEMENTS):
        detected = _detect_at(detector, image, replace(place, roll=roll))
        if detected is None:
            break
        face = detected
        tilt = abs(_wrap_angle(face.landmark_roll - roll))
        allowed_tilt = _UPRIGHT_ROLL / 2 if roll else _UPRIGHT_ROLL
        if tilt <= allowed_tilt and least_growth < face.size / place.size < most_growth:
            break
        place = face
        if roll or tilt > _UPRIGHT_ROLL:
            roll = face.landmark_roll
    return face


def _detect_at(detector: Detector, image: Array, place: Face) -> Face | None:
    """The best face in the middle of one close-up, in the frame's pixels."""
    picture, to_frame = close_up(image, place, brightens=True)
    quarter = CLOSE_UP_SIZE // 4
    central = [
        face
        for face in detector.propose(picture)
        if np.abs(face.centre - CLOSE_UP_SIZE / 2).max() < quarter and face.size > FACE_HEIGHT_IN_CLOSE_UP / 3
    ]
    if not central:
        return None
    return max(central, key=lambda face: face.score).mapped(to_frame)


def _best_first(faces: Iterable[Face]) -> list[Face]:
    return sorted(faces, key=lambda face: -face.score)


def _is_duplicate(face: Face, others: Sequence[Face]) -> bool:
    """Whether one of the others has about the same place and roll."""
    for other in others:
        roll_difference = abs(_wrap_angle(face.landmark_roll - other.landmark_roll))
        if roll_difference < _SAME_ROLL and face.overlap(other) > _SAME_PLACE_OVERLAP:
            return True
    return False


def _lies_on(face: Face, other: Face) -> bool:
    if face.overlap(other) > _SAME_PLACE_OVERLAP:
        return True
    return bool(np.linalg.norm(face.centre - other.centre) < _INSIDE_DISTANCE * other.size)


def _wrap_angle(radians: float) -> float:
    """The same angle between -pi and pi."""
    return (radians + np.pi) % (2 * np.pi) - np.pi
