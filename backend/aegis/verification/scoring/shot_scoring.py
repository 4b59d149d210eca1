"""Scores a frame of a shot, in which the avatar may be anywhere, at any size, and among other people."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count as count_from

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.recognition.detection import face_search
from aegis.recognition.detection.detectors import Detector, Face
from aegis.recognition.detection.face_search import (
    QUICK_REACH,
    Reach,
    confirm_faces,
    detect_again,
    detect_close_up,
    portrait_of,
)
from aegis.recognition.ensemble import Embeddings, Ensemble
from aegis.recognition.thresholds import is_majority, matching
from aegis.verification.scoring.frame_difference import FaceDifference, changed_places, shows_other_content, thumbnail
from aegis.verification.scoring.picture_scoring import EmbeddedPicture, ViewScores, fidelity_in_box
from aegis.verification.scoring.search_budget import SearchBudget
from aegis.verification.view_sets import PicturePair
from aegis.views.fidelity import Fidelity

_SAME_FACE_OVERLAP = 0.3
_ON_FACE_DISTANCE = 0.55  # face sizes from its centre, along either axis
_FRAMES_PER_FIDELITY = 5  # among those with a quick search; only its mean is reported


@dataclass(frozen=True)
class _SearchedFrame:
    pair: PicturePair
    reach: Reach | None  # None if the avatar is alone in it, so that it needs no search
    proposals: Sequence[Face]


@dataclass(frozen=True)
class _FacePair:
    """One face in both frames."""

    face: Face
    before: Embeddings  # (1, D) each; empty without an unmasked frame
    after: Embeddings
    is_changed: bool
    is_known: bool  # it lies where the avatar's landmarks project to
    is_lost: bool = False


class ShotScorer:
    """Takes a shot's frames in order, since the faces of one are looked for again in the next."""

    def __init__(self, detector: Detector, recognizers: Ensemble, references: Embeddings, count: int) -> None:
        self._detector = detector
        self._recognizers = recognizers
        self._references = references
        self._thresholds = recognizers.thresholds
        self._budget = SearchBudget(count)
        self._last_faces: Sequence[Face] = ()

    def score(self, pairs: Iterable[PicturePair]) -> Iterator[tuple[PicturePair, ViewScores]]:
        """Yields each frame with its scores. The next frame is read and searched while this one's are computed."""
        frames = map(self._search, pairs)
        with ThreadPoolExecutor(1, thread_name_prefix="aegis-search") as searcher:
            upcoming = searcher.submit(next, frames, None)
            for number in count_from(1):
                frame = upcoming.result()
                if frame is None:
                    return
                upcoming = searcher.submit(next, frames, None)
                yield frame.pair, self._score_frame(frame, number)

    def _search(self, pair: PicturePair) -> _SearchedFrame:
        small = thumbnail(pair.masked)
        if pair.from_user and pair.unmasked is not None and shows_other_content(thumbnail(pair.unmasked), small):
            raise _other_shot_error(pair)
        if pair.avatar_alone:
            return _SearchedFrame(pair, None, [])
        reach = self._budget.next_reach(pair.masked, small)
        return _SearchedFrame(pair, reach, face_search.propose_faces(self._detector, pair.masked, reach))

    def _score_frame(self, frame: _SearchedFrame, number: int) -> ViewScores:
        pair = frame.pair
        places = [*frame.proposals, *self._last_faces]
        if pair.projected:
            places.insert(0, pair.projected)
        faces = confirm_faces(self._detector, pair.masked, places)
        compared: list[_FacePair] = []
        for face in faces:
            # Once a detection is known to be the owner's face, those at other rolls or on its hair are false.
            if not any(_lies_on(face, earlier.face) and self._is_owner(earlier.before) for earlier in compared):
                compared.append(self._compare(pair, face, None))
        compared += self._missed_faces(pair, faces)
        self._last_faces = [found.face for found in compared if not found.is_lost and self._matched_by(found.after)]
        measure_fidelity = frame.reach != QUICK_REACH or number % _FRAMES_PER_FIDELITY == 0
        return replace(self._summarise(pair, compared, measure_fidelity), reach=frame.reach)

    def _missed_faces(self, pair: PicturePair, faces: Sequence[Face]) -> list[_FacePair]:
        """Looks for the avatar where the search found no face: at its projected landmarks, and where frames differ."""
        if pair.unmasked is None:
            return []
        areas = changed_places(pair.unmasked, pair.masked)
        if pair.projected:
            areas.insert(0, [pair.projected])
        known = list(faces)
        missed = []
        for places in areas:
            if any(_lies_on(places[0], face) for face in known):
                continue
            found = self._look_closer(pair, places)
            if found:
                missed.append(found)
                known.append(found.face)
        return missed

    def _look_closer(self, pair: PicturePair, places: Sequence[Face]) -> _FacePair | None:
        """Looks for a face in one area: in the unmasked frame, then in the masked one, then without the detector."""
        assert pair.unmasked is not None
        unmasked_faces = confirm_faces(self._detector, pair.unmasked, places)
        if unmasked_faces:
            return self._follow_into_masked(pair, unmasked_faces[0])
        masked_faces = confirm_faces(self._detector, pair.masked, places)
        if masked_faces:
            return self._compare(pair, masked_faces[0], masked_faces[0])
        place = places[0]
        if place is pair.projected and FaceDifference.measure(pair.unmasked, pair.masked, place).level:
            return self._compare(pair, place, place)  # as an attacker would align it by hand
        return None

    def _follow_into_masked(self, pair: PicturePair, unmasked_face: Face) -> _FacePair | None:
        """Compares a face of the unmasked frame with the same place in the masked one, where it may be lost."""
        masked_face = detect_close_up(self._detector, pair.masked, unmasked_face)
        if masked_face:
            return self._compare(pair, masked_face, unmasked_face)
        compared = self._compare(pair, unmasked_face, unmasked_face)
        # A doubtful face that nothing matches may be hair, which any change can take below the threshold.
        is_real = unmasked_face.score >= self._detector.sure_score or self._matched_by(compared.before)
        return replace(compared, is_lost=True) if is_real else None

    def _compare(self, pair: PicturePair, face: Face, unmasked_face: Face | None) -> _FacePair:
        """Embeds a face in both frames, and decides whether masking has changed it."""
        is_known = pair.projected is not None and face.overlap(pair.projected) > _SAME_FACE_OVERLAP
        after = self._recognizers.embed([portrait_of(pair.masked, face)])
        if pair.unmasked is None:
            return _FacePair(face, before={}, after=after, is_changed=True, is_known=is_known)
        difference = FaceDifference.measure(pair.unmasked, pair.masked, face)
        if not difference.level:
            return _FacePair(face, before=after, after=after, is_changed=False, is_known=is_known)
        unmasked_face = unmasked_face or detect_again(self._detector, pair.unmasked, face) or face
        before = self._recognizers.embed([portrait_of(pair.unmasked, unmasked_face)])
        if pair.from_user and difference.is_other_shot and self._is_owner(before):
            raise _other_shot_error(pair)
        # In a small face a codec's noise hides a mask, but only a mask makes a recognizer see another person.
        similarities = {name: float((before[name] @ after[name].T)[0, 0]) for name in after}
        seems_another_person = len(matching(similarities, self._thresholds)) < self._judge_count
        is_changed = difference.looks_masked or seems_another_person
        return _FacePair(face, before, after, is_changed, is_known)

    def _summarise(self, pair: PicturePair, compared: Sequence[_FacePair], measure_fidelity: bool) -> ViewScores:
        """The frame's scores, from the avatar's faces. If it has none, from the faces that nothing matches."""
        avatar_faces = self._most_alike_first(found for found in compared if self._is_avatar(found))
        other_faces = [found for found in compared if not self._is_avatar(found)]
        strangers = tuple(dict.fromkeys(name for found in other_faces for name in self._matched_by(found.after)))
        view = ViewScores({}, {}, has_unmasked=pair.unmasked is not None, is_known=False, possible_strangers=strangers)
        unmatched_faces = [found for found in other_faces if not self._matched_by(found.after)]
        scored = avatar_faces or self._most_alike_first(unmatched_faces)
        if not scored:
            return view
        first = scored[0]
        # Those that are degraded next: the avatar's face, and its reflection in a mirror.
        faces_to_degrade = [found.face for found in avatar_faces if found is first or self._matched_by(found.before)]
        after = {name: np.concatenate([found.after[name] for found in scored]) for name in first.after}
        return replace(
            view,
            unmasked=self._similarities(first.before),
            masked=self._similarities(after),
            face_lost=any(found.is_lost for found in avatar_faces),
            fidelity=_fidelity(pair, first.face) if avatar_faces and measure_fidelity else None,
            box=first.face.box,
            is_known=first.is_known,
            is_unmasked=any(self._matched_by(found.after) and not found.is_changed for found in avatar_faces),
            picture=EmbeddedPicture(pair.masked, faces_to_degrade, after) if avatar_faces else None,
        )

    def _is_avatar(self, found: _FacePair) -> bool:
        """Whether a face counts as the avatar's. One recognizer's match alone may be a stranger's chance."""
        if found.is_changed or found.is_known:
            return True
        return self._judge_count > 1 and (self._is_owner(found.before) or self._is_owner(found.after))

    @property
    def _judge_count(self) -> int:
        return sum(threshold is not None for threshold in self._thresholds.values())

    def _similarities(self, embeddings: Embeddings) -> dict[str, Array]:  # (references,) each, the highest
        return {name: (faces @ self._references[name].T).max(axis=0) for name, faces in embeddings.items()}

    def _matched_by(self, embeddings: Embeddings) -> list[str]:
        """The recognizers that match any of these faces to any reference."""
        highest = {name: similarities.max() for name, similarities in self._similarities(embeddings).items()}
        return matching(highest, self._thresholds)

    def _is_owner(self, embeddings: Embeddings) -> bool:
        return is_majority(self._matched_by(embeddings), self._thresholds)

    def _most_alike_first(self, faces: Iterable[_FacePair]) -> list[_FacePair]:
        def likeness(found: _FacePair) -> float:
            by_recognizer = self._similarities(found.before or found.after)
            return float(sum(similarities.max() for similarities in by_recognizer.values()))

        return sorted(faces, key=likeness, reverse=True)


def _lies_on(place: Face, face: Face) -> bool:
    return bool(np.abs(face.centre - place.centre).max() < _ON_FACE_DISTANCE * face.size)


def _fidelity(pair: PicturePair, face: Face) -> Fidelity | None:
    return None if pair.unmasked is None else fidelity_in_box(pair.unmasked, pair.masked, face)


def _other_shot_error(pair: PicturePair) -> InputError:
    cause = f"The masked {pair.label.label} and its unmasked counterpart are not the same shot."
    return InputError(
        Code.FRAMES_DO_NOT_FIT, cause, "Render the same frames twice, with the mask as the only difference."
    )
