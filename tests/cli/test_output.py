"""Standard output that is redirected, in an encoding that lacks a file name's characters."""

import io
import json
import sys

import pytest

from aegis.cli.main import main


@pytest.mark.parametrize(
    ("encoding", "name", "shown"),
    [
        ("cp1252", "头像 é", r"\u5934\u50cf é"),
        ("cp936", "头像", "头像"),
        ("utf-8", "头像 \udce9", r"头像 \udce9"),  # a byte that is not UTF-8, as Python reads it from a name
    ],
)
def test_a_name_is_escaped_only_where_it_does_not_fit_and_json_stays_exact(monkeypatch, encoding, name, shown):
    monkeypatch.setattr("aegis.pipeline.avatar_io.convert", lambda *arguments: None)  # not every disk takes these names

    def printed(*flags):
        monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding, write_through=True))
        assert main(["convert", "head.ply", "-o", f"{name}.spz", *flags]) == 0
        return stream.buffer.getvalue().decode(encoding).strip()

    assert printed() == f"Wrote {shown}.spz"
    assert json.loads(printed("--json")) == {"output": f"{name}.spz"}
