"""Finds and embeds the faces in one picture of a shot, and compares each with the unmasked picture if there is one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option
from aegis.recognition.detection.detectors import Detector, Face
from aegis.recognition.detection.face_search import confirm_faces, detect_again, detect_close_up, portraits_of
from aegis.recognition.ensemble import Embeddings, Ensemble
from aegis.verification.scoring.frame_difference import FaceDifference, changed_places
from aegis.verification.scoring.identities import Identities
from aegis.verification.view_sets import PicturePair

_SAME_FACE_OVERLAP = 0.3
_ON_FACE_DISTANCE = 0.55  # face sizes from its centre, along either axis


@dataclass(frozen=True)
class ShotFace:
    """One face, in the masked picture and in the unmasked one."""

    face: Face
    before: Embeddings  # (portraits, D) each; empty without an unmasked picture
    after: Embeddings
    is_changed: bool
    is_known: bool  # it lies where the avatar's landmarks project to
    is_lost: bool = False


@dataclass(frozen=True)
class FaceFinder:
    detector: Detector
    recognizers: Ensemble
    identities: Identities

    def find(self, pair: PicturePair, places: Sequence[Face]) -> list[ShotFace]:
        """The faces at these places, at the avatar's own, and wherever masking has changed the picture."""
        faces = confirm_faces(self.detector, pair.masked, [pair.projected, *places] if pair.projected else places)
        found: list[ShotFace] = []
        for face in faces:
            # Once a detection is known to be the avatar's face, those at other rolls or on its hair are false.
            if not any(_lies_on(face, earlier.face) and self._is_avatars(earlier) for earlier in found):
                found.append(self._compare(pair, face, None))
        return found + self._missed_faces(pair, faces)

    def _is_avatars(self, found: ShotFace) -> bool:
        if found.before:
            return self.identities.is_owner(found.before)
        return bool(self.identities.to_mask(found.after))

    def _missed_faces(self, pair: PicturePair, faces: Sequence[Face]) -> list[ShotFace]:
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

    def _look_closer(self, pair: PicturePair, places: Sequence[Face]) -> ShotFace | None:
        """Looks for a face in one area: in the unmasked frame, then in the masked one, then without the detector."""
        assert pair.unmasked is not None
        unmasked_faces = confirm_faces(self.detector, pair.unmasked, places)
        if unmasked_faces:
            return self._follow_into_masked(pair, unmasked_faces[0])
        masked_faces = confirm_faces(self.detector, pair.masked, places)
        if masked_faces:
            return self._compare(pair, masked_faces[0], masked_faces[0])
        place = places[0]
        if place is pair.projected and FaceDifference.measure(pair.unmasked, pair.masked, place).level:
            return self._compare(pair, place, place)  # as an attacker would align it by hand
        return None

    def _follow_into_masked(self, pair: PicturePair, unmasked_face: Face) -> ShotFace | None:
        """Compares a face of the unmasked frame with the same place in the masked one, where it may be lost."""
        masked_face = detect_close_up(self.detector, pair.masked, unmasked_face)
        if masked_face:
            return self._compare(pair, masked_face, unmasked_face)
        compared = self._compare(pair, unmasked_face, unmasked_face)
        # A doubtful face that nothing matches may be hair, which any change can take below the threshold.
        is_real = unmasked_face.score >= self.detector.sure_score or self.identities.matched_by(compared.before)
        return replace(compared, is_lost=True) if is_real else None

    def _compare(self, pair: PicturePair, face: Face, unmasked_face: Face | None) -> ShotFace:
        """Embeds a face in both pictures, and decides whether masking has changed it."""
        is_known = pair.projected is not None and face.overlap(pair.projected) > _SAME_FACE_OVERLAP
        after = self.recognizers.embed(portraits_of(pair.masked, face))
        if pair.unmasked is None:
            # With nothing to tell the avatar by, any face may be its.
            return ShotFace(face, {}, after, is_changed=not self.identities.knows_mask, is_known=is_known)
        difference = FaceDifference.measure(pair.unmasked, pair.masked, face)
        if not difference.level:
            return ShotFace(face, before=after, after=after, is_changed=False, is_known=is_known)
        unmasked_face = unmasked_face or detect_again(self.detector, pair.unmasked, face) or face
        before = self.recognizers.embed(portraits_of(pair.unmasked, unmasked_face))
        if pair.from_user and difference.is_other_shot and self.identities.is_owner(before):
            raise other_shot_error(pair)
        # In a small face a codec's noise hides a mask, but only a mask makes a recognizer see another person.
        is_changed = difference.looks_masked or not self.identities.all_match(after, before)
        return ShotFace(face, before, after, is_changed, is_known)


def _lies_on(place: Face, face: Face) -> bool:
    return bool(np.abs(face.centre - place.centre).max() < _ON_FACE_DISTANCE * face.size)


def other_shot_error(pair: PicturePair) -> InputError:
    return InputError(
        Code.FRAMES_DO_NOT_FIT,
        f"The masked {pair.label.label} and its unmasked counterpart are not the same shot.",
        "Render the same frames twice, with the mask as the only difference. For an edit, use ",
        Option("masked_avatar"),
        " instead.",
    )
