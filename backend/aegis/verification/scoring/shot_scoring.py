"""Scores the frames of a shot or an edit, in which the avatar may be anywhere, at any size, and among other people."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from itertools import count as count_from

import numpy as np

from aegis.core.types import Array
from aegis.recognition.detection import face_search
from aegis.recognition.detection.detectors import Detector, Face
from aegis.recognition.detection.face_search import QUICK_REACH, Reach
from aegis.recognition.ensemble import Ensemble
from aegis.verification.scoring.fields import fields_of
from aegis.verification.scoring.frame_difference import shows_other_content, thumbnail
from aegis.verification.scoring.identities import Identities
from aegis.verification.scoring.picture_scoring import EmbeddedPicture, StrangerMatch, ViewScores, fidelity_in_box
from aegis.verification.scoring.search_budget import SearchBudget
from aegis.verification.scoring.shot_faces import FaceFinder, ShotFace, other_shot_error
from aegis.verification.scoring.tracks import FaceTracks, Track
from aegis.verification.view_sets import PicturePair
from aegis.views.fidelity import Fidelity

_FRAMES_PER_FIDELITY = 5  # among those with a quick search; only its mean is reported


@dataclass(frozen=True)
class _SearchedFrame:
    pair: PicturePair
    thumbnail: Array
    is_cut: bool
    reach: Reach | None  # None if the avatar is alone in it, so that it needs no search
    pictures: Sequence[tuple[PicturePair, Sequence[Face]]]  # its fields, if any, and itself, with their proposals


class ShotScorer:
    """Takes the frames in order, since the faces of one are looked for again in the next."""

    def __init__(self, detector: Detector, recognizers: Ensemble, identities: Identities, count: int) -> None:
        self._detector = detector
        self._identities = identities
        self._finder = FaceFinder(detector, recognizers, identities)
        self._budget = SearchBudget(count)
        self._tracks = FaceTracks(detector.sure_score)
        self._last_faces: Sequence[Face] = ()
        self._last_thumbnail: Array | None = None

    def score(self, pairs: Iterable[PicturePair]) -> Iterator[tuple[PicturePair, list[ViewScores]]]:
        """Yields each frame with the scores of its fields, if any, and its own. The next is searched meanwhile."""
        frames = map(self._search, pairs)
        with ThreadPoolExecutor(1, thread_name_prefix="aegis-search") as searcher:
            upcoming = searcher.submit(next, frames, None)
            for number in count_from(1):
                frame = upcoming.result()
                if frame is None:
                    return
                upcoming = searcher.submit(next, frames, None)
                yield frame.pair, self._score_frame(frame, number)

    def settle_strangers(self, views: Sequence[ViewScores]) -> list[ViewScores]:
        """Once all frames are scored, counts the matches of the faces that turned out to be the avatar's."""
        is_avatars = cache(self._tracks.is_avatars)
        settled = []
        for view in views:
            claimed = [match.similarities for match in view.strangers if is_avatars(match.track)]
            if claimed:
                scored = [*claimed, view.masked] if view.masked else claimed
                masked = {name: np.max([face[name] for face in scored], axis=0) for name in claimed[0]}
                strangers = [match for match in view.strangers if not is_avatars(match.track)]
                view = replace(view, masked=masked, strangers=strangers, is_in_avatars_place=True)
            settled.append(view)
        return settled

    def _search(self, pair: PicturePair) -> _SearchedFrame:
        small = thumbnail(pair.masked)
        if pair.from_user and pair.unmasked is not None and shows_other_content(thumbnail(pair.unmasked), small):
            raise other_shot_error(pair)
        is_cut = self._last_thumbnail is None or shows_other_content(self._last_thumbnail, small)
        self._last_thumbnail = small
        if pair.avatar_alone:
            return _SearchedFrame(pair, small, is_cut, None, [(pair, [])])
        reach = self._budget.next_reach(pair.masked, is_cut)
        pictures = [
            (picture, face_search.propose_faces(self._detector, picture.masked, reach))
            for picture in (*fields_of(pair), pair)
        ]
        return _SearchedFrame(pair, small, is_cut, reach, pictures)

    def _score_frame(self, frame: _SearchedFrame, number: int) -> list[ViewScores]:
        measure_fidelity = frame.reach != QUICK_REACH or number % _FRAMES_PER_FIDELITY == 0
        views: list[ViewScores] = []
        for picture, proposals in frame.pictures:
            faces = self._finder.find(picture, [*proposals, *self._last_faces])
            self._last_faces = [found.face for found in faces if self._is_worth_following(found)]
            is_cut = frame.is_cut and not views
            tracks = self._tracks.follow([found.face for found in faces], picture.masked, frame.thumbnail, is_cut)
            view = self._summarise(picture, faces, tracks, measure_fidelity)
            is_woven = bool(views) and picture is frame.pair  # its stripes, and not the mask, may hide a face
            views.append(replace(view, reach=frame.reach, face_lost=view.face_lost and not is_woven))
        return views

    def _is_worth_following(self, found: ShotFace) -> bool:
        identities = self._identities
        return not found.is_lost and bool(identities.matched_by(found.after) or identities.to_mask(found.after))

    def _summarise(
        self, pair: PicturePair, faces: Sequence[ShotFace], tracks: Sequence[Track], measure_fidelity: bool
    ) -> ViewScores:
        """The picture's scores, from the avatar's faces. If it has none, from the faces that nothing matches."""
        identities = self._identities
        avatar_faces = []
        unmatched_faces = []
        strangers = []
        for found, track in zip(faces, tracks):
            if self._is_certainly_avatars(found):
                self._tracks.note_avatar(track)
                avatar_faces.append(found)
            elif found.is_changed:
                avatar_faces.append(found)
            elif names := identities.matched_by(found.after):
                self._tracks.note_match(track)
                strangers.append(StrangerMatch(track, names, identities.similarities(found.after)))
            else:
                unmatched_faces.append(found)
        view = ViewScores({}, {}, has_unmasked=pair.unmasked is not None, is_known=False, strangers=strangers)
        scored = sorted(avatar_faces or unmatched_faces, key=self._likeness, reverse=True)
        if not scored:
            return view
        first = scored[0]
        after = {name: np.concatenate([found.after[name] for found in scored]) for name in first.after}
        view = replace(
            view,
            unmasked=identities.similarities(first.before),
            masked=identities.similarities(after),
            box=first.face.box,
            is_known=first.is_known,
        )
        if not avatar_faces:
            return view
        # Those that are degraded next: the avatar's face, and its reflection in a mirror.
        faces_to_degrade = [
            found.face
            for found in scored
            if found is first or identities.matched_by(found.before) or identities.to_mask(found.after)
        ]
        return replace(
            view,
            to_mask=identities.to_mask(after),
            face_lost=any(found.is_lost for found in scored),
            fidelity=_fidelity(pair, first.face) if measure_fidelity else None,
            is_unmasked=any(map(self._is_unmasked, scored)),
            picture=EmbeddedPicture(pair.masked, faces_to_degrade, after),
        )

    def _is_certainly_avatars(self, found: ShotFace) -> bool:
        """One recognizer's match to the owner may be a stranger's chance."""
        identities = self._identities
        if found.is_known or identities.to_mask(found.after):
            return True
        if identities.judge_count < 2:
            return False
        if identities.is_owner(found.before) or identities.is_owner(found.after):
            return True
        return not found.is_changed and identities.is_owner_from_aside(found.after)

    def _is_unmasked(self, found: ShotFace) -> bool:
        identities = self._identities
        return bool(identities.matched_by(found.after)) and not (found.is_changed or identities.to_mask(found.after))

    def _likeness(self, found: ShotFace) -> float:
        by_recognizer = self._identities.similarities(found.before or found.after)
        return float(sum(similarities.max() for similarities in by_recognizer.values()))


def _fidelity(pair: PicturePair, face: Face) -> Fidelity | None:
    return None if pair.unmasked is None else fidelity_in_box(pair.unmasked, pair.masked, face)
