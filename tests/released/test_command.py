"""A script that follows the docs of 0.3.0 for the `aegis` command keeps working."""

import json
from pathlib import Path

import pytest

from aegis.cli.main import build_parser
from aegis.core.sizes import Sizes
from released import json_keys, surface
from released.commands import COMMANDS, VERIFY

pytestmark = pytest.mark.slow

FLAGS = Path(__file__).with_name("0.3.0") / "flags.json"  # all that its --help shows


def stored(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def test_every_command_and_flag_is_kept():
    assert surface.missing(stored(FLAGS), surface.flags(build_parser())) == []


def test_the_comparison_notices_a_loss_and_allows_an_addition():
    before = {"mask": {"--seed": {"values": None}, "--preset": {"choices": ["a", "b"]}}}
    assert len(surface.missing(before, {"mask": {"--preset": {"choices": ["a"]}}})) == 2
    assert (
        surface.missing(before, {"mask": before["mask"] | {"--preset": {"choices": ["a", "b", "c"]}}, "new": {}}) == []
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_json_keys_and_exit_statuses_are_kept(released, aegis, name):
    aegis.sizes = Sizes(check_views=2)
    line, status, keys = COMMANDS[name]
    run = aegis(*line.split(), "--json")
    assert run.status == status
    assert keys - surface.key_paths(run.json()) == set()
    if "--report" in line:
        assert json_keys.REPORT - surface.key_paths(stored("report.json")) == set()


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
    run = aegis(*VERIFY.split(), "--allow-least-alike", "--json")  # as the changelog says
    assert run.status == 0
    assert json_keys.VERDICT - surface.key_paths(run.json()) == set()
    expected = stored("verdict.json")
    del expected["verdict"]  # the sentence now says what the waiver leaves open
    assert_alike(run.json(), expected)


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
