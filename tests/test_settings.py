"""An option is declared once, and messages refer to it by name."""

import argparse
import ast
import json
import re
from dataclasses import dataclass
from pathlib import Path

import aegis
from aegis.batch.fingerprints import job_fingerprint
from aegis.cli.options import add_options, read_settings
from aegis.core.errors import Option
from aegis.core.options import NUMBER, option
from aegis.core.settings import MaskSettings, ModelSettings, as_flag
from aegis.core.sizes import FULL_SIZES
from aegis.formats.registry import open_avatar
from aegis.jobs.protocol import Request

SOURCES = sorted(Path(aegis.__file__).parent.rglob("*.py"))
ONLY_FOR_THE_COMMAND = {"cli", "batch", "research", "settings.py", "options.py"}
ONLY_FOR_THE_PANEL = {"worker", "scene"}


@dataclass(frozen=True, kw_only=True)
class WithShine(MaskSettings):
    shine_level: float = option(NUMBER, "how much it shines, in %", 0.0)


def test_a_new_option_reaches_the_command_a_job_and_a_batchs_fingerprint(sample_ply, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_options(parser := argparse.ArgumentParser(), WithShine)
    assert "how much it shines, in % (default: 0.0)" in parser.format_help()
    parser.set_defaults(sizes=FULL_SIZES)
    settings = read_settings(WithShine, parser.parse_args(["--shine-level", "2.5", "--up", "y", "--report", "a.html"]))
    sent = Request(tmp_path, "mask", json.loads(json.dumps(settings.to_json())), {}).settings_as(WithShine)
    assert sent == WithShine(shine_level=2.5, up=(0, 1, 0), report=tmp_path / "a.html")

    file = open_avatar(sample_ply)
    before, unset, chosen = (
        job_fingerprint(file, each, "") for each in (MaskSettings(), WithShine(), WithShine(shine_level=1))
    )
    assert before == unset != chosen


def test_a_keyword_comes_before_the_environment(monkeypatch):
    monkeypatch.setenv("AEGIS_MODELS", "from the environment")
    found = [ModelSettings(models=models).with_environment().models for models in (None, "named")]
    assert found == [Path("from the environment"), Path("named")]


def calls(tree, name):
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call) and getattr(node.func, "id", "") == name]


def test_every_option_that_a_message_names_exists():
    def named_in(paths):
        names = [call.args[:1] for path in paths for call in calls(ast.parse(path.read_bytes()), "Option")]
        return {name.value for found in names for name in found if isinstance(name, ast.Constant)}

    named = named_in(path for path in SOURCES if path.parent.name not in ONLY_FOR_THE_PANEL)
    assert {"device", "front"} <= named
    panel = ast.walk(ast.parse((Path(__file__).parents[1] / "blender_addon/settings.py").read_bytes()))
    controls = {node.target.id for node in panel if isinstance(node, ast.AnnAssign)}
    assert all(as_flag(Option(name)).startswith("--") for name in named | (named_in(SOURCES) - controls))


def test_no_message_that_can_reach_the_panel_spells_out_a_flag_or_a_command():
    texts = []
    for path in (path for path in SOURCES if not ONLY_FOR_THE_COMMAND & set(path.parts[-3:])):
        tree = ast.parse(path.read_bytes())
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        exempt = docstrings | {node for call in calls(tree, "ShellHint") for node in ast.walk(call)}
        texts += [str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in exempt]
    assert "Name a file." in texts
    assert [text for text in texts if re.search(r"(?<![\w-])--[a-z]|`aegis |`python ", text)] == []
