"""A script that was written against the `aegis` command of 0.2.0 keeps working."""

import json
from pathlib import Path

import pytest

from aegis.cli.main import build_parser
from released import surface
from released.commands import COMMANDS, VERIFY

pytestmark = pytest.mark.slow


def stored(name):
    return json.loads(Path(name).read_text(encoding="utf-8"))


def test_every_command_and_flag_is_kept(released):
    assert surface.missing(stored("flags.json"), surface.flags(build_parser())) == []


def test_the_comparison_notices_a_loss_and_allows_an_addition():
    before = {"mask": {"--seed": {"values": None}, "--preset": {"choices": ["a", "b"]}}}
    assert len(surface.missing(before, {"mask": {"--preset": {"choices": ["a"]}}})) == 2
    assert (
        surface.missing(before, {"mask": before["mask"] | {"--preset": {"choices": ["a", "b", "c"]}}, "new": {}}) == []
    )


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "verify"])
def test_json_keys_and_exit_statuses_are_kept(released, aegis, name, monkeypatch):
    monkeypatch.setattr("aegis.verification.view_sets.MAX_VIEWS", 2)  # for time
    line, status = COMMANDS[name]
    run, keys = aegis(*line.split(), "--json"), stored("keys.json")
    assert run.status == status
    assert set(keys[name]) <= surface.key_paths(run.json())
    if "--report" in line:
        assert set(keys["report"]) <= surface.key_paths(stored("report.json"))


def assert_alike(found, expected, path=""):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_alike(found[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        for number, pair in enumerate(zip(found, expected, strict=True)):
            assert_alike(*pair, f"{path}[{number}]")
    else:
        assert found == (pytest.approx(expected, abs=0.01) if isinstance(expected, float) else expected), path


def test_a_file_gets_the_verdict_counts_and_similarities_that_it_got(released, aegis):
    run = aegis(*VERIFY.split(), "--json")
    assert run.status == 0
    assert_alike(run.json(), stored("verdict.json"))


@pytest.mark.parametrize(
    ("line", "status"),
    [("--version", 0), ("info gone.ply", 2), ("info head.spz --no-such-flag", 2), ("doctor --flame head.spz", 1)],
)
def test_exit_statuses_of_failures(released, aegis, line, status):
    assert aegis(*line.split()).status == status


def test_an_interrupt_exits_with_130(released, aegis, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("gzip.open", interrupt)
    assert aegis("info", "head.spz").status == 130
