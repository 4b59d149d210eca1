"""Scores a frame of a shot, in which the avatar may be anywhere, at any size, and among other people."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.recognition.detection import face_search
from aegis.recognition.detection.detectors import Detector, Face
from aegis.recognition.detection.face_search import (
    FULL_REACH,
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
from aegis.verification.view_sets import PicturePair
from aegis.views.fidelity import Fidelity

_SAME_FACE = 0.3  # an overlap

# A full search of a busy frame takes three times as long, so a long shot gets it at each cut and now and then.
_ALWAYS_FULL_PIXELS = 350_000
_FULL_SEARCHES_AT_ONCE, _FRAMES_FOR_A_FULL_SEARCH = 6, 25
_FRAMES_FOR_FIDELITY = 5  # of the rest; only its mean is reported


@dataclass(frozen=True)
class _FacePair:
    """One face in both frames."""

    face: Face
    before: Embeddings  # (1, D) each; empty without an unmasked frame
    after: Embeddings
    is_changed: bool
    is_known: bool  # it lies where the avatar's landmarks project to
    is_lost: bool


class ShotScorer:
    """Takes a shot's frames in order, since the faces of one are looked for again in the next."""

    def __init__(self, detector: Detector, recognizers: Ensemble, references: Embeddings, count: int) -> None:
        self._detector, self._recognizers, self._references = detector, recognizers, references
        self._thresholds = recognizers.thresholds
        self._frames_left, self._full_searches = count, float(_FULL_SEARCHES_AT_ONCE)
        self._last_thumbnail: Array | None = None
        self._last_faces: Sequence[Face] = ()

    def score(self, pairs: Iterable[PicturePair]) -> Iterator[tuple[PicturePair, ViewScores]]:
        """Reads and searches the next frame while this one's faces are compared."""
        searched = map(self._search, pairs)
        with ThreadPoolExecutor(1, thread_name_prefix="aegis-search") as searcher:
            coming, number = searcher.submit(next, searched, None), 0
            while found := coming.result():
                coming, number = searcher.submit(next, searched, None), number + 1
                yield found[0], self._score(*found, number)

    def _search(self, pair: PicturePair) -> tuple[PicturePair, Reach | None, list[Face]]:
        small = thumbnail(pair.masked)
        if pair.from_user and pair.unmasked is not None and shows_other_content(thumbnail(pair.unmasked), small):
            raise _other_shot(pair)
        reach = None if pair.avatar_alone else self._choose_reach(pair.masked, small)
        return pair, reach, face_search.propose_faces(self._detector, pair.masked, reach) if reach else []

    def _score(self, pair: PicturePair, reach: Reach | None, proposals: Sequence[Face], number: int) -> ViewScores:
        hints = [*([pair.projected] if pair.projected else []), *proposals, *self._last_faces]
        faces = confirm_faces(self._detector, pair.masked, hints)
        compared: list[_FacePair] = []
        for face in faces:
            # Once a reading is known to be the owner's face, those at other rolls or on its hair are false.
            if not any(_lies_on(face, each.face) and self._is_owner(each.before) for each in compared):
                compared.append(self._compare(pair, face, None))
        compared += self._missed(pair, faces)
        self._last_faces = [each.face for each in compared if not each.is_lost and self._matches(each.after)]
        measure_fidelity = reach != QUICK_REACH or number % _FRAMES_FOR_FIDELITY == 0
        return replace(self._scores(pair, compared, measure_fidelity), reach=reach)

    def _choose_reach(self, image: Array, small: Array) -> Reach:
        last, self._last_thumbnail = self._last_thumbnail, small
        self._frames_left -= 1
        self._full_searches += 1 / _FRAMES_FOR_A_FULL_SEARCH
        if face_search.searched_pixels(image) <= _ALWAYS_FULL_PIXELS:
            return FULL_REACH
        is_cut = last is None or shows_other_content(last, small)
        is_due = self._full_searches >= min(_FULL_SEARCHES_AT_ONCE, self._frames_left + 1)
        if self._full_searches < 1 or not (is_cut or is_due):
            return QUICK_REACH
        self._full_searches -= 1
        return FULL_REACH

    def _missed(self, pair: PicturePair, faces: Sequence[Face]) -> list[_FacePair]:
        """The avatar's face where the search found none: at its projected landmarks, or where the frames differ."""
        if pair.unmasked is None:
            return []
        found: list[_FacePair] = []
        for places in [*([[pair.projected]] if pair.projected else []), *changed_places(pair.unmasked, pair.masked)]:
            known = [*faces, *(each.face for each in found)]
            if any(_lies_on(places[0], face) for face in known):
                continue
            if before := confirm_faces(self._detector, pair.unmasked, places):
                after = detect_close_up(self._detector, pair.masked, before[0])
                compared = self._compare(pair, after or before[0], before[0])
                # A doubtful face that nothing matches may be hair, which any change can take below the threshold.
                is_real = before[0].score >= self._detector.sure_score or bool(self._matches(compared.before))
                found += [replace(compared, is_lost=after is None)] if after or is_real else []
            elif after_only := confirm_faces(self._detector, pair.masked, places):
                found.append(self._compare(pair, after_only[0], after_only[0]))
            elif places[0] is pair.projected and FaceDifference.measure(pair.unmasked, pair.masked, places[0]).level:
                found.append(self._compare(pair, places[0], places[0]))  # as an attacker would align it by hand
        return found

    def _compare(self, pair: PicturePair, face: Face, unmasked_face: Face | None) -> _FacePair:
        is_known = pair.projected is not None and face.overlap(pair.projected) > _SAME_FACE
        after = self._recognizers.embed([portrait_of(pair.masked, face)])
        if pair.unmasked is None:
            return _FacePair(face, {}, after, True, is_known, False)
        difference = FaceDifference.measure(pair.unmasked, pair.masked, face)
        if not difference.level:
            return _FacePair(face, after, after, False, is_known, False)
        unmasked_face = unmasked_face or detect_again(self._detector, pair.unmasked, face) or face
        before = self._recognizers.embed([portrait_of(pair.unmasked, unmasked_face)])
        if pair.from_user and difference.is_other_shot and self._is_owner(before):
            raise _other_shot(pair)
        # In a small face a codec's noise hides a mask, but only a mask makes a recognizer see another person.
        alike = matching({name: float((before[name] @ after[name].T)[0, 0]) for name in after}, self._thresholds)
        is_changed = difference.looks_masked or len(alike) < self._judge_count
        return _FacePair(face, before, after, is_changed, is_known, False)

    def _scores(self, pair: PicturePair, compared: Sequence[_FacePair], measure_fidelity: bool) -> ViewScores:
        def counts(each: _FacePair) -> bool:
            by_most = self._judge_count > 1 and (self._is_owner(each.before) or self._is_owner(each.after))
            return each.is_changed or each.is_known or by_most

        counted = sorted(filter(counts, compared), key=self._likeness, reverse=True)
        others = [each for each in compared if not counts(each)]
        strangers = tuple(dict.fromkeys(name for each in others for name in self._matches(each.after)))
        scored = counted or sorted(
            (each for each in others if not self._matches(each.after)), key=self._likeness, reverse=True
        )
        view = ViewScores({}, {}, has_unmasked=pair.unmasked is not None, is_known=False, possible_strangers=strangers)
        if not scored:
            return view
        first = scored[0]
        # Those that are degraded next: the avatar's, and its like in a mirror.
        faces = [each.face for each in counted if each is first or self._matches(each.before)]
        after = {name: np.concatenate([each.after[name] for each in scored]) for name in first.after}
        return replace(
            view,
            unmasked=self._similarities(first.before),
            masked=self._similarities(after),
            face_lost=any(each.is_lost for each in counted),
            fidelity=_fidelity(pair, first.face) if counted and measure_fidelity else None,
            box=first.face.box,
            is_known=first.is_known,
            is_unmasked=any(self._matches(each.after) and not each.is_changed for each in counted),
            picture=EmbeddedPicture(pair.masked, faces, after) if counted else None,
        )

    @property
    def _judge_count(self) -> int:
        return sum(threshold is not None for threshold in self._thresholds.values())

    def _similarities(self, embeddings: Embeddings) -> dict[str, Array]:  # (references,) each, the highest
        return {name: (each @ self._references[name].T).max(axis=0) for name, each in embeddings.items()}

    def _matches(self, embeddings: Embeddings) -> list[str]:
        return matching({name: each.max() for name, each in self._similarities(embeddings).items()}, self._thresholds)

    def _is_owner(self, embeddings: Embeddings) -> bool:
        return is_majority(self._matches(embeddings), self._thresholds)

    def _likeness(self, compared: _FacePair) -> float:
        return float(sum(each.max() for each in self._similarities(compared.before or compared.after).values()))


def _lies_on(place: Face, face: Face) -> bool:
    return bool(np.abs(face.centre - place.centre).max() < 0.55 * face.size)


def _fidelity(pair: PicturePair, face: Face) -> Fidelity | None:
    return None if pair.unmasked is None else fidelity_in_box(pair.unmasked, pair.masked, face)


def _other_shot(pair: PicturePair) -> InputError:
    cause = f"The masked {pair.label.label} and its unmasked counterpart are not the same shot."
    return InputError(
        Code.FRAMES_DO_NOT_FIT, cause, "Render the same frames twice, with the mask as the only difference."
    )
