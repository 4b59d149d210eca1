"""Rendered frames: a picture, a folder of pictures, or a video."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np

from aegis.common import Array
from aegis.errors import InputError
from aegis.files.access import entries, parsing
from aegis.files.images import PICTURE_SUFFIXES, UNREADABLE_PICTURE_SUFFIXES, read_image
from aegis.files.limits import MAX_FRAMES, check_frames

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v", ".ogv", ".gif")
FOOTAGE_SUFFIXES = PICTURE_SUFFIXES + UNREADABLE_PICTURE_SUFFIXES + VIDEO_SUFFIXES


@dataclass(frozen=True)
class Frame:
    name: str
    number: int  # from 0
    image: Array  # (H, W, 3) uint8


def is_footage_file(path: Path) -> bool:
    return path.suffix.lower() in FOOTAGE_SUFFIXES and path.is_file()


class Footage:
    def __init__(self, path: Path) -> None:
        self._is_video = path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        files = entries(path) if path.is_dir() else [path]
        self.inputs = sorted(filter(is_footage_file, files), key=_natural_order)
        if not self.inputs:
            raise InputError(f"{path} is not a picture, a folder of pictures or a video.")
        # Skipping such a file would leave frames unchecked that the verdict seems to cover.
        odd = [each for each in self.inputs if each.suffix.lower() not in PICTURE_SUFFIXES]
        if odd and not self._is_video:
            raise InputError(
                f"Cannot check {odd[0]} as a frame.", "Use PNG or JPEG frames, and name a video by itself."
            )
        self.count = sum(1 for _ in islice(_decode(path), MAX_FRAMES + 1)) if self._is_video else len(self.inputs)
        check_frames(path, self.count)
        if not self.count:
            raise InputError(f"{path} holds no frames.")

    def __iter__(self) -> Iterator[Frame]:
        if self._is_video:
            return (Frame(f"frame {number}", number, image) for number, image in enumerate(_decode(self.inputs[0])))
        return (Frame(path.name, number, read_image(path)) for number, path in enumerate(self.inputs))


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def _decode(path: Path) -> Iterator[Array]:
    import av  # slow to load, and most commands need no video

    # A playlist under a video's name must not make FFmpeg fetch what it lists.
    containers = {"format_whitelist": "mov,matroska,avi,ogg,gif"}
    with parsing(path, "a video"), path.open("rb") as file, av.open(file, "r", options=containers) as video:
        for frame in video.decode(video=0):
            yield np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))


def encode_mp4(images: Iterable[Array], fps: float) -> bytes:  # (H, W, 3) each, with even sides
    import av

    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as video:
        stream = video.add_stream("libx264", Fraction(fps).limit_denominator(1001), options={"crf": "16"})
        for number, image in enumerate(images):
            if number == 0:
                stream.height, stream.width = image.shape[:2]
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        video.mux(stream.encode())
    return buffer.getvalue()
