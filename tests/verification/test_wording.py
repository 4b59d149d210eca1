"""What the worker tells artists."""

import ast
import re
from pathlib import Path

import aegis
from aegis.worker.wording import in_panel_words

PACKAGES = ("avatar", "formats", "render", "faces", "masking", "evaluation", "jobs")
COMMAND_LINE = re.compile(r"(?<![\w-])--[a-z]|`aegis |`python ")


def texts(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]


def test_no_message_that_can_reach_the_panel_names_a_flag_or_a_command():
    paths = [path for package in PACKAGES for path in (Path(aegis.__file__).parent / package).glob("*.py")]
    messages = [text for path in paths for text in texts(path) if isinstance(text, str) and COMMAND_LINE.search(text)]
    assert messages
    assert [text for text in map(in_panel_words, messages) if COMMAND_LINE.search(text)] == []


def test_a_files_name_is_left_alone():
    message = "/scans/head--front/--front.ply does not exist."
    assert in_panel_words(message) == message
