"""Rendered frames: a picture, a video, or a folder with any number of both."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.files.access import file_hash, files_under, parsing
from aegis.files.contents import is_litter, shows_nothing, start_of
from aegis.files.images import (
    PICTURE_SUFFIXES,
    UNREADABLE_PICTURE_SUFFIXES,
    count_frames,
    find_thumbnails,
    list_unread,
    read_frames,
)
from aegis.files.limits import check_frames
from aegis.files.video import VIDEO_SUFFIXES, count_video_frames, list_attachments, read_video_frames

FOOTAGE_SUFFIXES = PICTURE_SUFFIXES + UNREADABLE_PICTURE_SUFFIXES + VIDEO_SUFFIXES


@dataclass(frozen=True)
class Frame:
    name: str
    number: int  # from 0
    image: Array  # (H, W, 3) uint8


@dataclass(frozen=True)
class _Source:
    """A picture file, or one stream of a video."""

    path: Path
    name: str  # empty where it is the only one
    count: int
    stream: int | None = None

    def frames(self) -> Iterator[tuple[str, Array]]:
        images = read_frames(self.path) if self.stream is None else read_video_frames(self.path, self.stream)
        is_still = self.stream is None and self.count == 1
        for number, image in enumerate(images):
            yield self.name or self.path.name if is_still else f"{self.name}, frame {number}".removeprefix(", "), image


def is_footage_file(path: Path) -> bool:
    return path.suffix.lower() in FOOTAGE_SUFFIXES and path.is_file()


class Footage:
    """Every frame under a path. Each file in a folder is read, refused, or named in `unread` or `without_pictures`."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(Code.NOT_FOUND, f"{path} does not exist.")
        self.path = path
        self.unread: list[str] = []
        self.without_pictures: list[str] = []  # text and sound
        self.thumbnails: list[tuple[str, bytes]] = []  # named JPEGs in the metadata, which an edit may have outdated
        self._sources: list[_Source] = []
        self.inputs = sorted(files_under(path), key=_natural_order) if path.is_dir() else [path]
        for file in self.inputs:
            self._add(file, file.relative_to(path).as_posix() if path.is_dir() else "")
        self.count = sum(source.count for source in self._sources)
        check_frames(path, self.count)
        if not self.count:
            raise InputError(Code.EMPTY, f"{path} holds no frames.", "Name a picture, a video or a folder of them.")

    @property
    def fingerprint(self) -> object:
        with parsing(self.path, "footage"):
            return self.path, [(file, file_hash(file)) for file in self.inputs]

    def __iter__(self) -> Iterator[Frame]:
        numbers = count()
        return (Frame(name, next(numbers), image) for source in self._sources for name, image in source.frames())

    def _add(self, file: Path, name: str) -> None:
        suffix = file.suffix.lower()
        if file.name.startswith(".") and is_litter(file, start_of(file)):
            return
        if suffix in UNREADABLE_PICTURE_SUFFIXES:
            raise InputError(
                Code.UNSUPPORTED, f"Cannot check {file} as a frame.", "Use PNG, JPEG or EXR frames, or a video."
            )
        if suffix in VIDEO_SUFFIXES:
            for stream, frames in enumerate(streams := count_video_frames(file)):
                label = f"{name}, stream {stream}".removeprefix(", ") if len(streams) > 1 else name
                self._sources.append(_Source(file, label, frames, stream))
            self.unread += [f"{each} in {name or file.name}" for each in list_attachments(file)]
        elif frames := count_frames(file):
            self._sources.append(_Source(file, name, frames))
            self.thumbnails += [(f"the thumbnail in {name or file.name}", each) for each in find_thumbnails(file)]
            self.unread += [f"{each} in {name or file.name}" for each in list_unread(file)]
        elif not is_litter(file, start := start_of(file)):
            (self.without_pictures if shows_nothing(file, start) else self.unread).append(name)


def _natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
