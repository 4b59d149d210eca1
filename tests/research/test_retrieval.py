import tracemalloc
from math import comb

import numpy as np
import pytest

from aegis.research.measures import Score
from aegis.research.retrieval import chance, ranks
from aegis.research.summary import summarise
from aegis.research.tables import encode_csv, measures_table


def test_a_rank_is_the_place_of_the_persons_first_photo():
    random = np.random.default_rng(0)
    gallery, queries = random.normal(size=(60, 8)), random.normal(size=(20, 8))
    owners, people = np.arange(60).astype(str), np.arange(20).astype(str)
    owners[20:40] = people
    similarities = queries @ gallery.T
    own = np.array([row[owners == person].max() for row, person in zip(similarities, people)])
    expected = [owners[np.argsort(-row)].tolist().index(person) + 1 for row, person in zip(similarities, people)]
    assert ranks(queries, people, own, zip(np.split(owners, 3), np.split(gallery, 3))).tolist() == expected


def test_a_tie_does_not_hide_the_person():
    assert ranks(np.eye(1), np.array(["a"]), np.ones(1), [(np.array(["b"]), np.eye(1))]).tolist() == [1]


def test_ranking_holds_one_block_of_a_large_gallery_at_a_time():
    blocks = ((np.full(2000, "other"), np.ones((2000, 512), np.float32)) for _ in range(100))
    tracemalloc.start()
    found = ranks(np.ones((5, 512), np.float32), np.full(5, "me"), np.zeros(5), blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.tolist() == [200_001] * 5
    assert peak < 20e6


@pytest.mark.parametrize(("own", "others"), [(4, 204), (1, 9), (2, 0)])
def test_chance_is_hypergeometric(own, others):
    drawn = [min(k, own + others) for k in range(1, 51)]
    assert chance(own, others) == pytest.approx([1 - comb(others, k) / comb(own + others, k) for k in drawn])


def score(similarity=None, rank=None):
    measures = {} if similarity is None else {"similarities": {"r": similarity}, "ranks": {"r": rank}}
    return Score(name="", person="p", own_photos=1, other_photos=99, **measures)


def test_a_picture_without_a_face_is_not_counted_as_hidden():
    row = summarise("m", "", "r", 0.5, [score(0.5, 1), score(0.2, 50), score(0.1, 51), score(0.9, 1), score()])
    assert (row.pictures, row.without_face, row.match_rate) == (4, 1, 0.5)
    assert (row.rank[0], row.rank[48], row.rank[49]) == (0.5, 0.5, 0.75)
    assert summarise("m", "", "r", None, [score(0.1, 9)]).match_rate is None


def test_one_match_in_many_is_not_rounded_to_none():
    row = summarise("m", "", "r", 0.5, [score(0.9, 1), *[score(0.1, 90)] * 300])
    assert [cell.strip() for cell in measures_table([row])[2].split("|")[3:6]] == ["<1", "<1", "<1"]


def test_a_name_stays_text_in_a_table_and_a_spreadsheet():
    rows = [summarise("=A1|<b>", "", "r", 0.5, [score(-0.25, 1)])]
    assert r"=A1\|\<b>" in measures_table(rows)[2]
    record = encode_csv(rows).decode("utf-8-sig").splitlines()[1].split(",")
    assert record[0] == "'=A1|<b>"
    assert "-0.25" in record
