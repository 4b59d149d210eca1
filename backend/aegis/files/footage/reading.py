"""Footage: a picture, a video, or a folder with any number of both."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Progress, no_progress
from aegis.files.access import file_hash, files_under, parsing
from aegis.files.contents import is_litter, is_plain_text, shows_nothing, start_of
from aegis.files.footage.medium import Frame, Medium, Source
from aegis.files.footage.packets import open_video
from aegis.files.footage.picture_file import PictureFile
from aegis.files.footage.remainder import Account
from aegis.files.footage.video_file import VideoFile
from aegis.files.images import PICTURE_SUFFIXES, UNREADABLE_PICTURE_SUFFIXES, count_frames
from aegis.files.limits import check_frames

# A file with one of these is footage even if it is damaged. Any other is known by its contents.
_VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v", ".ogv", ".gif", ".mxf", ".mts", ".m2ts", ".mpg")
_FOOTAGE_SUFFIXES = PICTURE_SUFFIXES + UNREADABLE_PICTURE_SUFFIXES + _VIDEO_SUFFIXES
_PLAYLIST_SUFFIXES = (".m3u8", ".m3u", ".mpd", ".ffconcat", ".sdp")


def is_footage_file(path: Path) -> bool:
    if path.suffix.lower() in _FOOTAGE_SUFFIXES + _PLAYLIST_SUFFIXES:
        return True
    with suppress(InputError):
        if count_frames(path):
            return True
        with open_video(Source(path)) as video:
            return bool(video.streams.video)
    return False


class Footage:
    """Every frame under a path. Each file in a folder is read, refused, or named in `other_files` or `harmless_files`.

    Iterating gives the frames that a player shows, and `asides` all other pictures.
    """

    def __init__(self, path: Path, progress: Progress = no_progress) -> None:
        if not path.exists():
            raise InputError(Code.NOT_FOUND, f"{path} does not exist.")
        self.path = path
        self.other_files: list[str] = []  # that may show a face
        self.harmless_files: list[str] = []  # text and sound
        self.unread: list[str] = []  # what the pictures and videos hold that cannot be checked
        self.has_sound = False
        self._media: list[Medium] = []
        self._with_embedded: list[Medium] = []  # those are found again, since a long sequence's would fill the memory
        self._embedded_count = 0
        self._shows_hidden = False
        self.inputs = sorted(files_under(path), key=_natural_order) if path.is_dir() else [path]
        for done, file in enumerate(self.inputs):
            self._report = partial(progress, "Reading the footage", done, len(self.inputs))
            self._report()
            self._add(file, file.relative_to(path).as_posix() if path.is_dir() else "")
        progress("Reading the footage", len(self.inputs), len(self.inputs))
        check_frames(path, self.count + self.aside_count)
        if not self.count:
            fix = "Name a picture, a video or a folder of them. References to other files are never followed."
            raise InputError(Code.EMPTY, f"{path} holds no frames that can be read.", fix)

    @property
    def count(self) -> int:
        return sum(medium.count + medium.hidden_count * self._shows_hidden for medium in self._media)

    @property
    def aside_count(self) -> int:
        return self._embedded_count + (0 if self._shows_hidden else self._hidden_count)

    @property
    def _hidden_count(self) -> int:
        return sum(medium.hidden_count for medium in self._media)

    @property
    def is_one_of_a_sequence(self) -> bool:
        """Whether it is a single picture, beside others whose names differ only in a number."""
        if self.count > 1 or self.path.is_dir():
            return False
        pattern = re.sub(r"\d+", "0", self.path.name)
        return sum(re.sub(r"\d+", "0", other.name) == pattern for other in self.path.parent.glob("*")) > 1

    @property
    def fingerprint(self) -> object:
        with parsing(self.path, "footage"):
            return self.path, self._shows_hidden, [(file, file_hash(file)) for file in self.inputs]

    def fit_to(self, count: int) -> bool:
        """Whether it has so many frames. If that takes the hidden ones, they count as shown from now on."""
        if self.count != count and self.count + self._hidden_count == count:
            self._shows_hidden = True
        return self.count == count

    def __iter__(self) -> Iterator[Frame]:
        for medium in self._media:
            yield from medium.frames(hidden=self._shows_hidden)

    def asides(self) -> Iterator[Frame]:
        """Hidden frames, further streams, covers, thumbnails, and pictures and videos after a file's end."""
        for medium in self._media:
            yield from medium.frames(shown=False, hidden=not self._shows_hidden)
        for medium in self._with_embedded:
            for inner in _account_of(medium).embedded():
                yield from inner.frames(hidden=True)

    def _add(self, file: Path, name: str) -> None:
        if file.name.startswith(".") and is_litter(file, start_of(file)):
            return
        if file.suffix.lower() in UNREADABLE_PICTURE_SUFFIXES:
            raise InputError(
                Code.UNSUPPORTED, f"Cannot check {file} as a frame.", "Use PNG, JPEG or EXR frames, or a video."
            )
        if frames := count_frames(file):
            self._add_medium(PictureFile(Source(file, name), frames))
        elif not name or file.suffix.lower() in _FOOTAGE_SUFFIXES:
            self._add_medium(VideoFile(Source(file, name), self._report))
        else:
            self._add_other(file, name)

    def _add_other(self, file: Path, name: str) -> None:
        """A file in a folder that its name does not show to be footage."""
        start = start_of(file)
        if is_litter(file, start):
            return
        video = None
        if not is_plain_text(start):
            with suppress(InputError):
                video = VideoFile(Source(file, name), self._report)
        if video and (video.count or video.has_sound):
            self._add_medium(video)
            if not video.count:
                self.harmless_files.append(name)
        else:
            (self.harmless_files if shows_nothing(file, start) else self.other_files).append(name)

    def _add_medium(self, medium: Medium) -> None:
        self._media.append(medium)
        self.has_sound |= medium.has_sound
        unread = list(medium.unread)
        account = _account_of(medium)
        counted = self._embedded_count
        for inner in account.embedded():
            self._embedded_count += inner.count + inner.hidden_count
            self.has_sound |= inner.has_sound
            unread += inner.unread
        if self._embedded_count > counted:
            self._with_embedded.append(medium)
        if not (unread or account.is_complete):
            unread.append("unknown data")
        self.unread += [f"{what} in {medium.source.own_name}" for what in unread]


def _account_of(medium: Medium) -> Account:
    path = medium.source.path

    def open_embedded(contents: bytes, number: int) -> Medium | None:
        place = f"{number} in {medium.source.own_name}"
        with suppress(InputError):  # it is then weighed like any other data
            if frames := count_frames(path, contents):
                picture = PictureFile(Source(path, f"embedded picture {place}", contents), frames)
                return picture if sum(1 for _ in picture.frames()) else None
            video = VideoFile(Source(path, f"embedded video {place}", contents))
            return video if video.count else None
        return None

    return Account(medium, open_embedded)


def _natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]
