"""Writes video. footage/ reads it."""

import io
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from aegis.core.types import Array

_SAMPLE_RATE = 48_000


def encode_mp4(images: Iterable[Array], fps: float, sound: Path | None = None) -> bytes:
    """The images are (H, W, 3) each, with even sides."""
    import av  # slow to load, and most commands need none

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
