import json
import os
import sys
from html.parser import HTMLParser
from urllib.parse import unquote

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name == "href"]

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text(studio, capsys):
    in_table = {
        "=1+1.ply": "'=1+1.ply",
        " @SUM(1).ply": "' @SUM(1).ply",
        "-2.ply": "'-2.ply",
        "a;+1.ply": "a;'+1.ply",
        'Zoë, "李" #1?.ply': 'Zoë, "李" #1?.ply',
        "<script>{{ 7 * 7 }}.ply": "<script>{{ 7 * 7 }}.ply",
    }
    studio.add(*in_table, "<i>.fbx")
    assert studio.run("--reports", "--json")[0] == 0
    assert {row["avatar"] for row in json.loads(capsys.readouterr().out)["avatars"]} == set(in_table)
    assert {row["output"] for row in studio.rows().values()} == set(studio.rows()) == set(in_table.values())
    assert studio.rows()["'-2.ply"]["sface_highest"] == "-0.25"

    page = Page(studio.out / "summary.html")
    assert {*in_table, "<i>.fbx"} <= set(page.texts)
    assert not {"script", "i"} & page.tags
    assert len(page.links) == len(in_table)
    assert all(not set("#?") & set(link) and (studio.out / unquote(link)).is_file() for link in page.links)


def test_the_jobs_get_the_tries_and_the_summary_says_how_many_each_took(studio):
    studio.add("a.ply")
    studio.run("--tries", 5)
    assert studio.started()[0]["job"]["settings"]["tries"] == 5
    assert studio.rows()["a.ply"]["tries"] == "2"
    assert "Tries: 2" in "".join(Page(studio.out / "summary.html").texts)


def test_names_that_cannot_be_written_fail_alone(studio):
    studio.add("A.ply", "a.ply", os.fsdecode(b"latin\xe9.ply"))
    (studio.avatars / "reports").mkdir()
    studio.add("reports/point_cloud.ply")
    status, masked = studio.run()
    assert (status, len(masked)) == (2, 1)
    assert sorted(studio.statuses().values()) == ["bad_input"] * 3 + ["protected"]
    assert "Unicode" in studio.rows()["latin?.ply"]["message"]
    assert "taken" in studio.rows()["reports/"]["message"]
