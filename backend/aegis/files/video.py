"""Reads and writes video. PyAV is slow to load, and most commands need none, so each function imports it."""

import io
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from aegis.core.types import Array
from aegis.files.access import parsing
from aegis.files.limits import MAX_FRAMES

VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v", ".ogv", ".gif")

_SAMPLE_RATE = 48_000
_OPTIONS = {
    # A playlist under a video's name must not make FFmpeg fetch what it lists.
    "format_whitelist": "mov,matroska,avi,ogg,gif",
    # A clip that was trimmed without encoding still holds frames that players skip.
    "ignore_editlist": "1",
}


def count_video_frames(path: Path) -> list[int]:
    """For each video stream. A cover picture is one too."""
    import av

    with parsing(path, "a video"), path.open("rb") as file, av.open(file, "r", options=_OPTIONS) as video:
        streams = len(video.streams.video)
    return [sum(1 for _ in islice(_decode(path, stream), MAX_FRAMES + 1)) for stream in range(streams)]


def list_attachments(path: Path) -> list[str]:
    """The files that a video carries, but for its subtitles' fonts."""
    import av

    with parsing(path, "a video"), path.open("rb") as file, av.open(file, "r", options=_OPTIONS) as video:
        names = [each.metadata.get("filename", "an attachment") for each in video.streams if each.type == "attachment"]
    return [name for name in names if not name.lower().endswith((".ttf", ".otf", ".ttc"))]


def read_video_frames(path: Path, stream: int) -> Iterator[Array]:  # (H, W, 3) uint8 each
    """A stream's frames as a player shows them: upright, and with square pixels."""
    for frame, pixel_aspect in _decode(path, stream):
        width = round(frame.width * pixel_aspect) if pixel_aspect and 1 / 4 <= pixel_aspect <= 4 else frame.width
        image = frame.to_ndarray(format="rgb24", width=width, height=frame.height)
        yield np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))


def _decode(path: Path, number: int) -> Iterator[tuple[Any, Fraction | None]]:
    import av

    with parsing(path, "a video"), path.open("rb") as file, av.open(file, "r", options=_OPTIONS) as video:
        stream = video.streams.video[number]
        pixel_aspect = stream.sample_aspect_ratio
        for frame in video.decode(stream):
            yield frame, pixel_aspect


def encode_mp4(images: Iterable[Array], fps: float, sound: Path | None = None) -> bytes:
    """The images are (H, W, 3) each, with even sides."""
    import av

    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as video:
        stream = video.add_stream("libx264", Fraction(fps).limit_denominator(1001), options={"crf": "16"})
        audio = video.add_stream("aac", _SAMPLE_RATE) if sound else None
        for number, image in enumerate(images):
            if number == 0:
                stream.height, stream.width = image.shape[:2]
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        video.mux(stream.encode())
        if audio:
            with av.open(str(sound), format="wav") as recording:
                for frame in recording.decode(audio=0):
                    video.mux(audio.encode(frame))
            video.mux(audio.encode())
    return buffer.getvalue()
