"""Measures one mask on new views: matches, the scores for searches, and how much the face has changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np

from aegis.avatar.mask import Mask
from aegis.core import parallel
from aegis.core.types import Array
from aegis.pipeline.session import AvatarSession
from aegis.recognition.attributes import AttributeModel
from aegis.recognition.ensemble import Embeddings, Portrait
from aegis.recognition.models import Models
from aegis.views.fidelity import foreign_colours, psnr_in_box
from aegis.views.references import frontal_render
from aegis.views.sampling import RandomStream, View
from benchmarks.protection.conditions import VIEW_SEED
from benchmarks.protection.searches import z_scores

VIEWS = 30


@dataclass(frozen=True)
class Judges:
    models: Models
    people: list[str]
    gallery: Embeddings  # (people, D)
    attributes: Sequence[AttributeModel]


@dataclass(frozen=True)
class _Pictures:
    uncoloured: Array  # (H, W, 3) the mask's shape in the original colours
    masked: Portrait
    is_face_lost: bool


def score_mask(session: AvatarSession, mask: Mask, name: str, judges: Judges) -> dict[str, Any]:
    """The owner is the gallery's person of this name. Where there is none, the frontal render joins the gallery."""
    models = judges.models
    views = islice(session.subject.views(RandomStream.CHECK.random(VIEW_SEED)), VIEWS)
    frontal, *pictures = parallel.each(lambda view: _take(view, mask, models), [session.subject.frontal(), *views])
    embeddings = models.recognizers.embed([taken.masked for taken in pictures])
    unmasked = frontal_render(session.subject, models.detector)
    render = models.recognizers.embed([unmasked])
    if name in judges.people:
        gallery, owner = judges.gallery, judges.people.index(name)
    else:
        gallery = {key: np.vstack([judges.gallery[key], render[key]]) for key in render}
        owner = len(judges.people)

    def matched(references: Embeddings, row: int) -> dict[str, int]:
        thresholds = models.recognizers.thresholds
        return {key: int((embeddings[key] @ references[key][row] >= thresholds[key]).sum()) for key in embeddings}

    return {
        "matched": matched(gallery, owner),
        "matched_to_render": matched(render, 0),
        "faces_lost": sum(taken.is_face_lost for taken in pictures),
        "z": z_scores(embeddings, gallery),
        "owner": owner,
        "psnr": fmean(psnr_in_box(it.uncoloured, it.masked.image, it.masked.face.box) for it in pictures),
        "foreign_colours": foreign_colours(frontal.uncoloured, frontal.masked.image, frontal.masked.face.box),
        "attributes": [_attributes(portrait, judges.attributes) for portrait in (unmasked, frontal.masked)],
    }


def _take(view: View, mask: Mask, models: Models) -> _Pictures:
    """A face that the detector loses is aligned as the unmasked one, as an attacker would do by hand."""
    unmasked, uncoloured, masked = view.render_stages(mask)
    faces = models.detector.detect(masked)
    face = (faces or models.detector.detect(unmasked))[0]
    return _Pictures(uncoloured, Portrait(masked, face), not faces)


def _attributes(portrait: Portrait, models: Sequence[AttributeModel]) -> dict[str, float]:
    return {trait: value for model in models for trait, value in model.read(portrait.image, portrait.face).items()}
