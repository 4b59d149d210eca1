"""Rank-k retrieval: how far down a gallery, sorted by similarity, the right person's first photo comes."""

from collections.abc import Iterable

import numpy as np

from aegis.core.types import Array

MAX_RANK = 50


def ranks(queries: Array, people: Array, own: Array, gallery: Iterable[tuple[Array, Array]]) -> Array:  # (Q,) from 1
    """The ranks of embeddings (Q, D) of `people` (Q,), whose best similarities to their own photos are `own` (Q,).

    A tie goes to the right person, so that it never looks like privacy.
    """
    ahead = np.zeros(len(queries), int)
    for others, embeddings in gallery:
        ahead += ((queries @ embeddings.T > own[:, None]) & (people[:, None] != others)).sum(axis=1)
    return ahead + 1


def chance(own: int, others: int) -> Array:  # (MAX_RANK,)
    """For each k, the probability that k random photos include one of the person's own."""
    left = np.maximum(others - np.arange(MAX_RANK), 0)
    return 1 - np.cumprod(left / (left + own))
