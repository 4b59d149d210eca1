"""The benchmark's three searches must find an owner who stands out in their way."""

import pytest

from benchmarks.protection.searches import search_ranks

STRANGERS = [-1.0, 0.0, 1.0]


@pytest.mark.parametrize(
    ("made_on", "other", "first_in"),
    [(5, 5, {"plain"}), (-3, -3, {"reversed"}), (-0.9, 0.9, {"difference"}), (0.5, 0.2, set())],
)
def test_each_search_finds_its_kind_of_owner(made_on, other, first_in):
    z = {"pair": [made_on, *STRANGERS], "other": [other, -0.9, 0.1, 1.1]}
    ranks = search_ranks(z, 0, ["pair"], ["other"])
    assert {search for search, rank in ranks.items() if rank == 1} == first_in
