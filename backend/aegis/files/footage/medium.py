"""What a picture file and a video have in common."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from aegis.core.types import Array

Span = tuple[int, int]  # the first byte, and the one after the last

SMALLEST_PART = 256  # bytes; no face fits into fewer
LARGEST_PART = 64 << 20  # no header or index is so large
_SHORTEST_KNOWN = 32  # bytes; shorter data could match by chance
_OWN_SIGNATURE = 16  # bytes at a file's start


@dataclass(frozen=True)
class Frame:
    name: str
    image: Array  # (H, W, 3) uint8
    timecode: str | None = None
    is_interlaced: bool = False  # as its file says
    is_sideways: bool = False  # it was turned upright, so its stored rows are now columns


@dataclass(frozen=True)
class Remainder:
    """The bytes of a file that are neither its frames nor its sound."""

    parts: Iterable[bytes]
    packets: int = 0  # of pictures and sound; each has an entry in an index
    unlocated: int = 0  # bytes of those that were not found in the file as they are, and so lie in the parts


@dataclass(frozen=True)
class Source:
    """A file, or with `contents` one that is embedded in it."""

    path: Path
    name: str = ""  # empty where it is the only one
    contents: bytes | None = None

    def open(self) -> IO[bytes]:
        return self.path.open("rb") if self.contents is None else io.BytesIO(self.contents)

    @property
    def own_name(self) -> str:
        return self.name or self.path.name

    def name_of(self, *words: str) -> str:
        return ", ".join(filter(None, (self.name, *words)))

    def parts_between(self, spans: Iterable[Span], known: Sequence[bytes] = ()) -> Iterator[bytes]:
        """What lies outside the spans, less the `known` data. A part that is too large is cut just over the limit."""
        with self.open() as file:
            size = file.seek(0, io.SEEK_END)
            reached = _OWN_SIGNATURE
            for start, end in [*sorted(spans), (size, size)]:
                if start - reached >= SMALLEST_PART:
                    file.seek(reached)
                    part = file.read(min(start - reached, LARGEST_PART + 1))
                    for data in known if len(part) <= LARGEST_PART else ():
                        part = part.replace(data, b"") if len(data) >= _SHORTEST_KNOWN else part
                    yield part
                reached = max(reached, end)


class Medium(ABC):
    """A picture file or a video."""

    count: int  # of the frames that a player shows
    hidden_count: int = 0  # of those that it skips, and of further streams
    has_sound: bool = False
    unread: Sequence[str] = ()  # phrases for what it is known to hold, and what cannot be checked

    def __init__(self, source: Source) -> None:
        self.source = source

    @abstractmethod
    def frames(self, shown: bool = True, hidden: bool = False) -> Iterator[Frame]: ...

    @abstractmethod
    def remainder(self) -> Remainder: ...
