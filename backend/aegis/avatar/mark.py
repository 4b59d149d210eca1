"""The mark that tells a masked file from an original. It says nothing about the owner."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from aegis import __version__

_PREFIX = "aegis-mask"
_VERSION = 1
_HASH_DIGITS = 16


@dataclass(frozen=True)
class Mark:
    # The name and the start of the SHA-256 of each recognizer that the mask was made on. None where that is unknown.
    recognizers: tuple[tuple[str, str], ...] | None = None
    aegis: str = __version__

    @classmethod
    def made_on(cls, hashes: dict[str, str]) -> "Mark":
        """From each recognizer's SHA-256 by its name. A hash that is not known is empty."""
        return cls(tuple((name, sha256[:_HASH_DIGITS]) for name, sha256 in hashes.items()))

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.recognizers or ()]

    def includes(self, name: str, sha256: str) -> bool:
        return any(name == known or sha256[:_HASH_DIGITS] == start for known, start in self.recognizers or ())

    def missing_from(self, hashes: dict[str, str]) -> list[str]:
        """The names of its recognizers that are none of these, given as each one's SHA-256 by its name."""
        return [
            name
            for name, start in self.recognizers or ()
            if not any(Mark(((name, start),)).includes(*each) for each in hashes.items())
        ]

    def after(self, earlier: "Mark | None") -> "Mark":
        """The mark of a mask that was made on top of another."""
        if earlier is None or self.recognizers is None:
            return self
        return Mark(
            None if earlier.recognizers is None else tuple(dict(earlier.recognizers + self.recognizers).items())
        )

    def encode(self) -> str:
        """One line of ASCII, such as `aegis-mask 1 0.2.0 sface:0ba9fbfa01b5270c`."""
        recognizers = (f"{quote(name, safe='')}:{start}" for name, start in self.recognizers or ())
        return " ".join([_PREFIX, str(_VERSION), self.aegis, *recognizers])

    @classmethod
    def decode(cls, text: object) -> "Mark | None":
        """None for any other text. A mark of a later version still tells that the file is masked."""
        if not isinstance(text, str) or text.split()[:1] != [_PREFIX]:
            return None
        parts = re.fullmatch(rf"{_PREFIX} {_VERSION} ([\w.+]+)((?: [\w.~%-]+:[0-9a-f]*)*)", text.strip(), re.ASCII)
        if parts is None:
            return cls(aegis="unknown")
        pairs = (entry.split(":") for entry in parts[2].split())
        return cls(tuple((unquote(name), start) for name, start in pairs) or None, parts[1])

    def to_json(self) -> dict[str, object]:
        return {"aegis": self.aegis, "recognizers": None if self.recognizers is None else self.names}
