"""Where the owner comes when a gallery of other people is searched with the masked face."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from aegis.core.types import Array
from aegis.recognition.ensemble import Embeddings
from aegis.recognition.gallery.embeddings import Gallery


@dataclass(frozen=True)
class Ranks:
    """Under one recognizer. The first rank is the most alike."""

    people: int  # with the owner
    views: int
    first: int  # views in which the owner ranks first
    last: int
    median: float
    of_mean: int  # for the mean embedding of the views


def rank_owner(
    gallery: Gallery, faces: Embeddings, references: Embeddings, thresholds: Mapping[str, float | None]
) -> tuple[dict[str, Ranks], int]:
    """The ranks for masked faces (V, D), and how many people of the gallery were taken for the owner and left out."""
    people = np.unique(gallery.people)
    scores = {}  # (1 + V + 1, people) each: for the first reference, each view and their mean
    for name, each in faces.items():
        queries = np.vstack([references[name][:1], each, each.mean(axis=0) / np.linalg.norm(each.mean(axis=0))])
        scores[name] = queries, _highest_by_person(gallery, name, queries, people)
    judged = [scores[name][1][0] >= threshold for name, threshold in thresholds.items() if threshold is not None]
    # Left in, the owner's own photos would take the first rank from the owner. One recognizer cannot tell.
    is_owner = np.all(judged, axis=0) if len(judged) > 1 else np.zeros(len(people), bool)
    result, count = {}, int((~is_owner).sum()) + 1
    for name, (queries, others) in scores.items():
        own = (queries[1:] @ references[name].T).max(axis=1, keepdims=True)
        *ranks, of_mean = (1 + (others[1:, ~is_owner] > own).sum(axis=1)).tolist()
        result[name] = Ranks(count, len(ranks), ranks.count(1), ranks.count(count), float(np.median(ranks)), of_mean)
    return result, int(is_owner.sum())


def _highest_by_person(gallery: Gallery, recognizer: str, queries: Array, people: Array) -> Array:  # (Q, people)
    highest = np.full((len(people), len(queries)), -1, np.float32)
    for names, embeddings in gallery.blocks(recognizer):
        np.maximum.at(highest, np.searchsorted(people, names), embeddings @ queries.T)
    return highest.T
