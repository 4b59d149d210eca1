"""Errors and warnings for users. Each keeps its cause apart from its fix, and refers to options by name."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from aegis.core.error_codes import Code


@dataclass(frozen=True)
class Option:
    """An option of settings.py within a fix. The command shows it as a flag, and the panel as its control."""

    name: str
    value: str | None = None

    def as_keyword(self) -> str:
        return f'`{self.name}="{self.value}"`' if self.value else f"`{self.name}`"


@dataclass(frozen=True)
class ShellHint:
    """Part of a fix that only helps at a command line. The panel leaves it out."""

    shell: str


FixPart = str | Option | ShellHint


class Message:
    """What went wrong, and what to do about it. Loggers take one in place of a string."""

    def __init__(self, cause: str, *fix: FixPart) -> None:
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return self.worded(Option.as_keyword)

    def worded(self, name_option: Callable[[Option], str]) -> str:
        return f"{self.cause} {self.worded_fix(name_option)}".rstrip()

    def worded_fix(self, name_option: Callable[[Option], str]) -> str:
        def text(part: FixPart) -> str:
            if isinstance(part, Option):
                return name_option(part)
            return part.shell if isinstance(part, ShellHint) else part

        return "".join(map(text, self.fix)).strip()

    def followed_by(self, sentence: str) -> "Message":
        return Message(self.cause, *self.fix, f" {sentence}")

    def to_json(self) -> dict[str, object]:
        return {"cause": self.cause, "fix": [part if isinstance(part, str) else asdict(part) for part in self.fix]}

    @classmethod
    def from_json(cls, cause: str, fix: list[str | dict[str, str]]) -> "Message":
        def part(entry: str | dict[str, str]) -> FixPart:
            if isinstance(entry, str):
                return entry
            return ShellHint(**entry) if "shell" in entry else Option(**entry)

        return cls(cause, *map(part, fix))

    @classmethod
    def of(cls, logged: object) -> "Message":
        """The `msg` of a log record, which may be a plain string."""
        return logged if isinstance(logged, Message) else cls(str(logged))


class AegisError(Exception):
    """A failure that AEGIS can explain.

    `code` names its kind, `cause` says what went wrong, and `fix` what to do, if anything is known.
    """

    exit_status = 1

    def __init__(self, code: Code, cause: str, *fix: FixPart) -> None:
        super().__init__(code, cause, *fix)
        self.message = Message(cause, *fix)
        self.code = code
        self.cause = cause
        self.fix = self.message.worded_fix(Option.as_keyword)

    def __str__(self) -> str:
        return str(self.message)


class InputError(AegisError):
    """The user's file or option is at fault."""

    exit_status = 2


@contextmanager
def explaining_system_errors() -> Iterator[None]:
    """Turns a lack of memory, or a refusal by the operating system, into an AegisError."""
    try:
        yield
    except MemoryError as error:
        fix = "Close other programs. If the avatar is a whole scene, crop it to the head."
        raise AegisError(Code.OUT_OF_MEMORY, "There is not enough memory.", fix) from error
    except OSError as error:
        kind = InputError if error.errno in (errno.ENAMETOOLONG, errno.EACCES) else AegisError
        raise kind(Code.SYSTEM, f"{error.filename or 'The system refused'}: {error.strerror or error}.") from error
