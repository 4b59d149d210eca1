"""How an option is declared, and how its value is read from a command line, a Python call or JSON.

settings.py has the options themselves. `--help` reads both, so they import nothing heavy.
"""

import operator
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, cast

from aegis.core.error_codes import Code
from aegis.core.errors import InputError, Option

StrPath = str | os.PathLike[str]
Direction = tuple[float, float, float]


@dataclass(frozen=True)
class Kind:
    """A type of value."""

    read: Callable[[Any], object]  # takes text or a Python value; raises ValueError or TypeError
    expected: str
    metavar: str


def _read_switch(value: object) -> bool:
    if value not in (True, False):
        raise TypeError
    return bool(value)


def _read_name(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _read_direction(value: str | Iterable[float]) -> Direction:
    if isinstance(value, str) and (axis := re.fullmatch(r"([+-]?)([xyz])", value.strip().lower())):
        value = [float(f"{axis[1]}1") if name == axis[2] else 0 for name in "xyz"]
    x, y, z = map(float, value.split(",") if isinstance(value, str) else value)
    return x, y, z


SWITCH = Kind(_read_switch, "True or False", "")
NAME = Kind(_read_name, "a name", "NAME")
PATH = Kind(Path, "a path", "FILE")
NUMBER = Kind(float, "a number", "X")
INTEGER = Kind(lambda value: int(value) if isinstance(value, str) else operator.index(value), "a whole number", "N")
DIRECTION = Kind(_read_direction, "an axis such as z or -y, or three numbers such as 1,0,0.5", "AXIS")


@dataclass(frozen=True)
class OptionSpec:
    name: str
    default: object  # () makes it repeatable
    kind: Kind
    help: str
    metavar: str = ""  # if not the kind's
    singular: str = ""  # the flag of a repeatable option, if not its name
    choices: tuple[str, ...] = ()
    variable: str = ""  # the environment variable that gives its default

    @property
    def flag(self) -> str:
        return "--" + (self.singular or self.name).replace("_", "-")

    @property
    def repeatable(self) -> bool:
        return self.default == ()

    def read(self, value: object) -> object:
        """The value as the settings hold it. None means the default."""
        if value is None:
            return self.default
        if not self.repeatable:
            return self._read_one(value)
        is_several = isinstance(value, Iterable) and not isinstance(value, str)
        return tuple(map(self._read_one, cast(Iterable[object], value) if is_several else [value]))

    def _read_one(self, given: object) -> object:
        try:
            value = self.kind.read(given)
        except (TypeError, ValueError):
            fix = Option(self.name), f" must be {self.kind.expected}."
            raise InputError(Code.INVALID_VALUE, f"The value {given!r} cannot be used.", *fix) from None
        if self.choices and value not in self.choices:
            noun = self.singular or self.name
            raise InputError(
                Code.UNKNOWN_NAME, f"There is no {noun} {value!r}.", f"Choose from: {', '.join(self.choices)}."
            )
        return value


def option(kind: Kind, help: str, default: object = None, **details: Any) -> Any:
    """Declares a field of an `Options` class. `details` are the optional fields of OptionSpec."""
    return field(default=default, metadata={"kind": kind, "help": help, **details})


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base of the classes in settings.py. It converts and checks every value on construction."""

    def __post_init__(self) -> None:
        for spec in self.specs():
            object.__setattr__(self, spec.name, spec.read(getattr(self, spec.name)))

    @classmethod
    def specs(cls) -> list[OptionSpec]:
        options = [declared for declared in fields(cls) if declared.metadata]
        return [OptionSpec(declared.name, declared.default, **declared.metadata) for declared in options]

    def with_environment(self) -> Self:
        """A copy in which the environment variables fill in the options that are not set."""
        unset = (spec for spec in self.specs() if spec.variable and getattr(self, spec.name) is None)
        found: dict[str, Any] = {spec.name: os.environ.get(spec.variable) or None for spec in unset}
        return replace(self, **found)

    def to_json(self) -> dict[str, Any]:
        """Keywords that give the same settings in another process, so with absolute paths."""

        def plain(value: object) -> object:
            if isinstance(value, tuple):
                return [plain(item) for item in value]
            return str(value.resolve()) if isinstance(value, Path) else value

        return {spec.name: plain(getattr(self, spec.name)) for spec in self.specs()}
