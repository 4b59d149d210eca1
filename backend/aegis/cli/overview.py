"""The text of `aegis --help`, which lists the commands in groups. argparse can list them only as one."""

import textwrap
from collections.abc import Mapping

_WIDTH = 79
_INDENT = 13  # of a command's summary

_PURPOSE = "Hides the identity of 3D Gaussian head avatars from face recognizers."
_EXAMPLE = "To protect an avatar: aegis mask head.zip -o masked.zip"

CLOSING = (
    "`aegis COMMAND --help` explains a command's options.\n"
    "Exit status: 0 done, 2 bad input, 3 not shown to be protected, 1 anything else."
)


def describe(groups: Mapping[str, Mapping[str, str]]) -> str:
    """`groups` has, under each heading, the summaries of its commands by their names."""
    paragraphs = [f"{_PURPOSE}\n{_EXAMPLE}"]
    for heading, summaries in groups.items():
        entries = (_entry(name, summary) for name, summary in summaries.items())
        paragraphs.append("\n".join([f"{heading}:", *entries]))
    return "\n\n".join(paragraphs)


def _entry(name: str, summary: str) -> str:
    return textwrap.fill(summary, _WIDTH, initial_indent=f"  {name} ".ljust(_INDENT), subsequent_indent=" " * _INDENT)
