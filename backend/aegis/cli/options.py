"""Turns the options of settings.py into flags, and parsed flags back into settings."""

import argparse
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from aegis.core.options import SWITCH, Options, OptionSpec
from aegis.core.settings import CommonSettings

# Adds a command from its name, the module of aegis.cli whose function of that name runs it, and its summary.
AddCommand = Callable[[str, str, str], argparse.ArgumentParser]

AVATAR_HELP = "a splat file such as a .ply, .spz or .glb, a LAM .zip or folder, or a GaussianAvatars folder"

_Settings = TypeVar("_Settings", bound=CommonSettings)


def add_common(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("common options")
    for spec in CommonSettings.specs():
        group.add_argument(spec.flag, **_argument(spec))
    group.add_argument("--json", action="store_true", help="print the result as JSON")


def add_options(
    parser: argparse.ArgumentParser, kind: type[Options], *, only: Collection[str] = (), without: Collection[str] = ()
) -> None:
    """Adds a flag for each option of a settings class, besides the common ones."""
    without = {*without, *(spec.name for spec in CommonSettings.specs())}
    for spec in kind.specs():
        if spec.name not in without and (spec.name in only or not only):
            parser.add_argument(spec.flag, **_argument(spec))


def read_settings(kind: type[_Settings], options: argparse.Namespace, **fixed: Any) -> _Settings:
    given: dict[str, Any] = {spec.name: getattr(options, spec.name, None) for spec in kind.specs()}
    return kind(**given | fixed, sizes=options.sizes).with_environment()


def _argument(spec: OptionSpec) -> dict[str, Any]:
    """The values stay text, since the settings convert and check them for every interface."""
    if spec.kind is SWITCH:
        return {"dest": spec.name, "action": "store_true", "help": spec.help}
    summary = spec.help + (f": {', '.join(spec.choices)}" if spec.choices and spec.repeatable else "")
    if spec.repeatable:
        summary += "; repeatable"
    elif spec.variable or spec.default is not None:
        summary += f" (or {spec.variable})" if spec.variable else f" (default: {spec.default})"
    return {
        "dest": spec.name,
        "action": "append" if spec.repeatable else "store",
        "choices": spec.choices or None,
        "metavar": None if spec.choices and not spec.repeatable else spec.metavar or spec.kind.metavar,
        "help": summary.replace("%", "%%"),
    }
