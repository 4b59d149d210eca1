"""The mark that tells a masked file from an original. It says nothing about the owner."""

import re
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from aegis import __version__

_PREFIX = "aegis-mask"
# Version 2 adds this word. A mark without it is written as version 1, from which 0.3.0 can read the recognizers.
_WAIVER = "allow-least-alike"
_PATTERN = re.compile(
    rf"{_PREFIX} [12] (?P<aegis>[\w.+]+)(?P<waiver> {_WAIVER})?(?P<recognizers>(?: [\w.~%-]+:[0-9a-f]*)*)",
    re.ASCII,
)
_OLDER_RELEASES = ("0.1.", "0.2.", "0.3.")
_HASH_DIGITS = 16


@dataclass(frozen=True)
class Mark:
    # The name and the start of the SHA-256 of each recognizer that the mask was made on. None where that is unknown.
    recognizers: tuple[tuple[str, str], ...] | None = None
    aegis: str = __version__
    allows_least_alike: bool = False

    @classmethod
    def made_on(cls, hashes: dict[str, str]) -> "Mark":
        """From each recognizer's SHA-256 by its name. A hash that is not known is empty."""
        return cls(tuple((name, sha256[:_HASH_DIGITS]) for name, sha256 in hashes.items()))

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.recognizers or ()]

    @property
    def is_of_older_release(self) -> bool:
        """Whether it is from before masks were kept from making the owner the least alike."""
        return self.aegis.startswith(_OLDER_RELEASES)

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
        if earlier.recognizers is None:
            return replace(self, recognizers=None)
        return replace(self, recognizers=tuple(dict(earlier.recognizers + self.recognizers).items()))

    def encode(self) -> str:
        """One line of ASCII, such as `aegis-mask 1 0.2.0 sface:0ba9fbfa01b5270c`."""
        recognizers = (f"{quote(name, safe='')}:{start}" for name, start in self.recognizers or ())
        start = ["2", self.aegis, _WAIVER] if self.allows_least_alike else ["1", self.aegis]
        return " ".join([_PREFIX, *start, *recognizers])

    @classmethod
    def decode(cls, text: object) -> "Mark | None":
        """None for any other text. A mark of a later version still tells that the file is masked."""
        if not isinstance(text, str) or text.split()[:1] != [_PREFIX]:
            return None
        parts = _PATTERN.fullmatch(text.strip())
        if parts is None:
            return cls(aegis="unknown")
        pairs = (entry.split(":") for entry in parts["recognizers"].split())
        recognizers = tuple((unquote(name), start) for name, start in pairs)
        return cls(recognizers or None, parts["aegis"], allows_least_alike=bool(parts["waiver"]))

    def to_json(self) -> dict[str, object]:
        names = None if self.recognizers is None else self.names
        return {"aegis": self.aegis, "recognizers": names, "allow_least_alike": self.allows_least_alike}
