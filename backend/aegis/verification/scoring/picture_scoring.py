"""Scores a picture as an attacker would: 8-bit image, detect, align, embed, compare with the references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from aegis.core.memory import remembered
from aegis.core.types import Array
from aegis.recognition.detection.detectors import Detector, Face, central_face
from aegis.recognition.detection.face_search import Reach, find_in_photo
from aegis.recognition.ensemble import Embeddings, Ensemble, Portrait
from aegis.recognition.thresholds import Thresholds, matches
from aegis.verification.scoring.tracks import Track
from aegis.views.fidelity import SSIM_WINDOW, Fidelity, measure_fidelity

_SAME_FACE_OVERLAP = 0.3


@dataclass(frozen=True)
class ScoringProtocol:
    """The choices in which a verdict and the paper's evaluation differ."""

    every_face: bool  # otherwise only the face nearest the middle is scored
    align_lost_faces: bool  # scores a face that the detector loses, by its landmarks in the unmasked picture
    reference_renders: int  # near-frontal ones, used without photos; 0 takes the frontal render
    searches: bool = False  # looks again where one pass finds no face, as pictures of any framing need


VERDICT_PROTOCOL = ScoringProtocol(every_face=True, align_lost_faces=False, reference_renders=0)
RESEARCH_PROTOCOL = ScoringProtocol(every_face=False, align_lost_faces=True, reference_renders=4)


@dataclass(frozen=True)
class EmbeddedPicture:
    image: Array  # (H, W, 3) uint8
    faces: Sequence[Face]  # those that the protocol scores
    embeddings: Embeddings


@dataclass(frozen=True)
class StrangerMatch:
    """A face that some recognizers match, and that nothing in its own picture shows to be the avatar's."""

    track: Track
    recognizers: Sequence[str]
    similarities: Mapping[str, Array]  # (references,) each


@dataclass(frozen=True)
class ViewScores:
    """One view's similarities (references,) by recognizer, each the highest over the faces. Empty without a face."""

    unmasked: Mapping[str, Array]
    masked: Mapping[str, Array]
    face_lost: bool = False  # detected in the unmasked picture, and not in the masked one
    fidelity: Fidelity | None = None
    has_unmasked: bool = True
    box: Array | None = field(default=None, repr=False)  # (4,) of the avatar's face in the unmasked picture
    picture: EmbeddedPicture | None = field(default=None, repr=False)  # the masked one, with the avatar's face first
    degraded: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # by degradation and recognizer
    shows_avatar: bool = False  # and not only strangers, or nobody
    # For shots:
    is_known: bool = True  # the face is certainly the avatar's
    is_unmasked: bool = False  # a face that masking did not change is matched
    strangers: Sequence[StrangerMatch] = ()
    is_in_avatars_place: bool = False  # a matched face counts as the avatar's for that reason alone
    reach: Reach | None = None  # of the search for faces
    to_mask: Mapping[str, float] = field(default_factory=dict)  # in an edit: its face's similarity to the masked avatar

    @property
    def possible_strangers(self) -> list[str]:
        """The recognizers that match a face which is not taken for the avatar's."""
        return list(dict.fromkeys(name for match in self.strangers for name in match.recognizers))

    @property
    def can_be_judged(self) -> bool:
        return self.has_unmasked or bool(self.to_mask)

    def proof(self, recognizer: str) -> float | None:
        """The similarity that shows whether the recognizer can see the face: unmasked, or to the masked avatar."""
        return self.to_mask.get(recognizer, self.before(recognizer))

    def before(self, recognizer: str) -> float | None:
        """The highest similarity to any reference, since an attacker needs only one to match."""
        return float(self.unmasked[recognizer].max()) if self.unmasked else None

    def after(self, recognizer: str, change: str = "") -> float | None:
        """The same for the masked picture, as it is or after a degradation."""
        if change:
            return self.degraded.get(change, {}).get(recognizer)
        return float(self.masked[recognizer].max()) if self.masked else None

    def highest(self, recognizer: str) -> float | None:
        """The masked picture's highest similarity, as it is or degraded."""
        similarities = (self.after(recognizer, change) for change in ("", *self.degraded))
        return max((value for value in similarities if value is not None), default=None)

    def judged_by(self, thresholds: Thresholds) -> list[str]:
        return [name for name, threshold in thresholds.items() if matches(self.proof(name), threshold)]

    def matched_by(self, thresholds: Thresholds) -> list[str]:
        return [name for name, threshold in thresholds.items() if matches(self.after(name), threshold)]


@dataclass(frozen=True)
class ViewScorer:
    detector: Detector
    recognizers: Ensemble
    protocol: ScoringProtocol = VERDICT_PROTOCOL

    def embed(self, image: Array) -> EmbeddedPicture:
        """Detects and embeds the faces in a picture."""
        faces = self._detect(image)
        return self._embedded(image, faces if self.protocol.every_face or not faces else [central_face(faces, image)])

    def embed_unmasked(self, image: Array) -> EmbeddedPicture:
        """As `embed`, for a picture that the next job on this avatar will have again."""
        return EmbeddedPicture(image, *self._faces_and_embeddings(image))

    @remembered
    def _faces_and_embeddings(self, image: Array) -> tuple[Sequence[Face], Embeddings]:
        picture = self.embed(image)
        return picture.faces, picture.embeddings  # without the image, which would fill the memory

    def score(self, unmasked: EmbeddedPicture | None, masked: Array, references: Embeddings) -> ViewScores:
        """Compares a masked picture (H, W, 3), and the same view unmasked if there is one, with the references."""
        if unmasked is None or not unmasked.faces:
            picture = self.embed(masked)
            return ViewScores({}, _highest(picture, references), has_unmasked=unmasked is not None, picture=picture)
        similarities = _similarities(unmasked, references)
        # In a scene with other people, the owner's face need not be the detector's first.
        owner = int(np.sum([matrix.max(axis=1) for matrix in similarities.values()], axis=0).argmax())
        picture, lost = (unmasked, False) if masked is unmasked.image else self._find_again(unmasked, owner, masked)
        before = {name: matrix[owner] for name, matrix in similarities.items()}
        face = unmasked.faces[owner]
        fidelity = fidelity_in_box(unmasked.image, masked, face)
        return ViewScores(before, _highest(picture, references), lost, fidelity, box=face.box, picture=picture)

    def _find_again(self, unmasked: EmbeddedPicture, owner: int, masked: Array) -> tuple[EmbeddedPicture, bool]:
        """The masked picture's faces, and whether the owner's face or the detector's first was lost."""
        detected = self._detect(masked)
        same_as_owner, same_as_first = (
            [face for face in detected if face.overlap(unmasked.faces[number]) > _SAME_FACE_OVERLAP]
            for number in (owner, 0)
        )
        others = [face for face in detected if not any(face is same for same in same_as_owner)]
        faces = same_as_owner + others if self.protocol.every_face else same_as_owner[:1]
        if self.protocol.align_lost_faces and not same_as_owner:
            faces = [*faces, unmasked.faces[owner]]
        return self._embedded(masked, faces), not (same_as_owner and same_as_first)

    def _detect(self, image: Array) -> list[Face]:
        return find_in_photo(self.detector, image) if self.protocol.searches else self.detector.detect(image)

    def _embedded(self, image: Array, faces: Sequence[Face]) -> EmbeddedPicture:
        return EmbeddedPicture(image, faces, self.recognizers.embed([Portrait(image, face) for face in faces]))


def _similarities(picture: EmbeddedPicture, references: Embeddings) -> dict[str, Array]:  # (faces, references) each
    return {name: rows @ references[name].T for name, rows in picture.embeddings.items()}


def _highest(picture: EmbeddedPicture, references: Embeddings) -> dict[str, Array]:  # (references,) each
    return {name: matrix.max(axis=0) for name, matrix in _similarities(picture, references).items()}


def fidelity_in_box(unmasked: Array, masked: Array, face: Face) -> Fidelity | None:
    corners = np.rint(face.box).reshape(2, 2).clip(0, unmasked.shape[1::-1])
    return measure_fidelity(unmasked, masked, face.box) if (corners[1] - corners[0]).min() >= SSIM_WINDOW else None
