"""Where the owner comes when a gallery of other people is searched with the masked face."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from aegis.core.types import Array
from aegis.recognition.ensemble import Embeddings
from aegis.recognition.gallery.embeddings import Gallery

# A rank is frequent if it comes in more than this share of the views, and this many times as often as by chance.
_FREQUENT_SHARE = 0.1
_TIMES_CHANCE = 3


@dataclass(frozen=True)
class Ranks:
    """The owner's ranks under one recognizer. The first rank is the most alike."""

    people: int  # with the owner
    views: int
    first: int  # views in which the owner ranks first
    last: int
    median: float
    of_mean: int  # for the mean embedding of the views

    @property
    def is_often_first(self) -> bool:
        return self._is_frequent(self.first)

    @property
    def is_often_last(self) -> bool:
        return self._is_frequent(self.last)

    def _is_frequent(self, view_count: int) -> bool:
        return view_count > max(_FREQUENT_SHARE, _TIMES_CHANCE / self.people) * self.views


def rank_owner(
    gallery: Gallery, faces: Embeddings, references: Embeddings, thresholds: Mapping[str, float | None]
) -> tuple[dict[str, Ranks], int]:
    """The ranks for masked faces (V, D), and how many people of the gallery were taken for the owner and left out."""
    people = np.unique(gallery.people)
    queries = {}  # (1 + V + 1, D) each: the first reference, the views and their mean
    scores = {}  # (1 + V + 1, people) each
    for name, embeddings in faces.items():
        mean = embeddings.mean(axis=0)
        queries[name] = np.vstack([references[name][:1], embeddings, mean / np.linalg.norm(mean)])
        scores[name] = _highest_by_person(gallery, name, queries[name], people)

    # Left in, the owner's own photos would take the first rank from the owner. One recognizer cannot tell.
    matched = [scores[name][0] >= threshold for name, threshold in thresholds.items() if threshold is not None]
    is_owner = np.all(matched, axis=0) if len(matched) > 1 else np.zeros(len(people), bool)

    ranks = {}
    for name in faces:
        owner_scores = (queries[name][1:] @ references[name].T).max(axis=1, keepdims=True)
        ranks[name] = _rank(owner_scores, scores[name][1:, ~is_owner])
    return ranks, int(is_owner.sum())


def _rank(owner_scores: Array, other_scores: Array) -> Ranks:  # (V + 1, 1), (V + 1, others); the mean comes last
    people = other_scores.shape[1] + 1
    *view_ranks, mean_rank = (1 + (other_scores > owner_scores).sum(axis=1)).tolist()
    return Ranks(
        people=people,
        views=len(view_ranks),
        first=view_ranks.count(1),
        last=view_ranks.count(people),
        median=float(np.median(view_ranks)),
        of_mean=mean_rank,
    )


def _highest_by_person(gallery: Gallery, recognizer: str, queries: Array, people: Array) -> Array:  # (Q, people)
    highest = np.full((len(people), len(queries)), -1, np.float32)
    for names, embeddings in gallery.blocks(recognizer):
        np.maximum.at(highest, np.searchsorted(people, names), embeddings @ queries.T)
    return highest.T
