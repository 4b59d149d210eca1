"""Follows faces through footage, to tell which of those that only some recognizers match are the avatar's."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection.detectors import Face

_LONGEST_GAP = 25  # pictures in which a track's face may be missed
_FURTHEST_STEP = 0.75  # face sizes between two pictures
_MOST_GROWTH = 2.0
_MOST_PLACES = 16  # that a track remembers
_MOST_AVATAR_PLACES = 256

_SAME_PLACE_STEP = 0.5  # face sizes
_SAME_SPOT_OVERLAP = 0.7  # a place that overlaps a known one by so much adds nothing
_HEAD_REACH = 1.0  # face sizes from its centre
_OTHER_SET_LEVELS = 24
_OTHER_SET_SHARE = 0.5  # of what lies around the head

# A face that is so clear would be matched by most recognizers if it were the owner's.
_CLEAR_SIZE = 64  # px
_CLEAR_TURN = 0.25  # the nose's distance from the middle between the eyes, in distances between them


@dataclass(frozen=True)
class _Place:
    face: Face  # in its picture's thumbnail, so that a change of size does not move it
    thumbnail: Array

    def is_in_set_of(self, other: "_Place") -> bool:
        """Whether the picture around the head is much the same."""
        differs = np.abs(self.thumbnail - other.thumbnail).max(axis=2) > _OTHER_SET_LEVELS
        is_around = np.ones_like(differs)
        reach = _HEAD_REACH * self.face.size
        left, top = np.maximum(self.face.centre - reach, 0).astype(int)
        right, bottom = np.maximum(self.face.centre + reach, 0).astype(int)
        is_around[top:bottom, left:right] = False
        return bool(differs[is_around].sum() <= _OTHER_SET_SHARE * is_around.sum())


@dataclass(eq=False)
class Track:
    """One face, from its appearance to the next cut."""

    last: Face
    last_seen: int = 0
    shows_avatar: bool = False
    was_seen_clearly: bool = False
    matched_at: deque[_Place] = field(default_factory=lambda: deque(maxlen=_MOST_PLACES))


class FaceTracks:
    def __init__(self, sure_score: float) -> None:
        self._sure_score = sure_score
        self._count = 0
        self._live: list[Track] = []
        self._avatar_places: deque[_Place] = deque(maxlen=_MOST_AVATAR_PLACES)
        self._thumbnail: Array = np.zeros((1, 1, 3))
        self._scale: Array = np.ones(4)

    def follow(self, faces: Sequence[Face], image: Array, thumbnail: Array, is_cut: bool) -> list[Track]:
        """The track of each face in the next picture."""
        self._count += 1
        self._thumbnail = thumbnail
        self._scale = np.tile(np.divide(thumbnail.shape[1::-1], image.shape[1::-1]), 2)
        self._live = [track for track in self._live if not is_cut and self._count - track.last_seen <= _LONGEST_GAP]
        tracks: dict[int, Track] = {}
        steps = [(_step(track.last, face), number, track) for track in self._live for number, face in enumerate(faces)]
        for step, number, track in sorted(steps, key=lambda entry: entry[0]):
            if step <= _FURTHEST_STEP and number not in tracks and track not in tracks.values():
                tracks[number] = track
        for number, face in enumerate(faces):
            if number not in tracks:
                tracks[number] = Track(face)
                self._live.append(tracks[number])
            track = tracks[number]
            track.last = face
            track.last_seen = self._count
            track.was_seen_clearly |= self._is_clear(face)
        return [tracks[number] for number in range(len(faces))]

    def note_avatar(self, track: Track) -> None:
        """The track's face in the last picture is certainly the avatar's."""
        track.shows_avatar = True
        self._remember(track.last, self._avatar_places)

    def note_match(self, track: Track) -> None:
        """Some recognizer matches the track's face in the last picture."""
        self._remember(track.last, track.matched_at)

    def is_avatars(self, track: Track) -> bool:
        """Whether the avatar is on the track, or was in its place at any time. Ask once all pictures are followed.

        Only a clear face in another set, as an interviewer's after a cut, may stand there and be a stranger's.
        """
        return track.shows_avatar or any(
            _step(known.face, place.face) <= _SAME_PLACE_STEP
            and (not track.was_seen_clearly or place.is_in_set_of(known))
            for place in track.matched_at
            for known in self._avatar_places
        )

    def _remember(self, face: Face, places: deque[_Place]) -> None:
        place = _Place(Face(face.box * self._scale, face.landmarks, face.score), self._thumbnail)
        for known in reversed(places):
            if place.face.overlap(known.face) > _SAME_SPOT_OVERLAP and place.is_in_set_of(known):
                return
        places.append(place)

    def _is_clear(self, face: Face) -> bool:
        left_eye, right_eye, nose = face.landmarks[:3]
        across = right_eye - left_eye
        turn = abs((nose - (left_eye + right_eye) / 2) @ across)
        return face.size >= _CLEAR_SIZE and face.score >= self._sure_score and turn < _CLEAR_TURN * (across @ across)


def _step(last: Face, face: Face) -> float:
    """How far a face has moved, in its own sizes."""
    smaller, larger = sorted((last.size, face.size))
    return float(np.linalg.norm(face.centre - last.centre)) / larger if larger < _MOST_GROWTH * smaller else np.inf
