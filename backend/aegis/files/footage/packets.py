"""Opens a video, and finds where in the file its packets lie. PyAV is slow to load, so functions import it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import IO, Any

import numpy as np

from aegis.files.access import parsing
from aegis.files.contents import PICTURE_START
from aegis.files.footage.medium import LARGEST_PART, SMALLEST_PART, Remainder, Source, Span

_FIX = "Name the file itself, or copy it again. Playlists and references to other files are never followed."
_PLAYLISTS = {"concat", "dash", "hls", "imf", "vobsub", "webm_dash_manifest", "lavfi"}
_NETWORK_STREAMS = {"rtp", "rtsp", "sap", "sdp"}
# These draw text, or take a whole picture file for one packet.
_NO_VIDEO = {"tty", "bin", "xbin", "adf", "idf", "image2", "image2pipe", "ico"}
_PICTURE_CODECS = ("mjpeg", "png", "apng", "gif", "webp")  # each packet is a picture file
_OGG_FIRST_HEADERS = 160  # bytes that the library rewrites
_FONT_STARTS = (b"\0\1\0\0", b"OTTO", b"ttcf", b"true", b"wOF")

_PROBE = 16  # bytes of a packet that are sought at a time
_LONGEST_PIECE = 4096  # bytes that are compared at a time
_REACHES = (1 << 14, 1 << 21)  # how far ahead a piece is sought: at first, and then
_MOST_MISSES = 3  # in a row


@contextmanager
def open_video(source: Source, **options: str) -> Iterator[Any]:
    """Any container that FFmpeg reads, with no way to reach another file or a network."""
    import av

    options |= {"format_whitelist": _formats(), "protocol_whitelist": "none"}
    with (
        parsing(source.path, "a picture or a video", _FIX),
        source.open() as file,
        av.open(file, "r", container_options=options, metadata_errors="replace") as video,
    ):
        yield video


@cache
def _formats() -> str:
    import av

    names = av.formats_available - _PLAYLISTS - _NETWORK_STREAMS - _NO_VIDEO
    return ",".join(name for name in sorted(names) if not name.endswith("_pipe"))


def is_cover(stream: Any) -> bool:
    import av

    return bool(stream.disposition & av.stream.Disposition.attached_pic)


def is_font(stream: Any) -> bool:
    return stream.type == "attachment" and stream.data.startswith(_FONT_STARTS)


class PacketFinder:
    """Seeks each packet's bytes in the file, which needs no knowledge of the container."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._spans: list[Span] = []
        self._unlocated = 0
        self._payloads: dict[int, bytearray] = {}  # by stream: timecode, subtitles, covers, and pictures in packets

    def remainder(self) -> Remainder:
        packets = 0
        with open_video(self._source, ignore_editlist="1", fflags="+noparse+nofillin") as video:
            # The library gives these without their places.
            known = [stream.data for stream in video.streams if is_font(stream)]
            for stream in video.streams:
                if stream.type in ("video", "audio") and stream.codec_context and stream.codec_context.extradata:
                    known.append(stream.codec_context.extradata)
            with self._source.open() as file:
                for data in known:
                    self._keep_picture_in(data, -1)
                    if video.format.name == "ogg":  # whose pages split its codebooks
                        self._locate_pieces(data[_OGG_FIRST_HEADERS:], 0, file)
                for packet in video.demux():
                    if packet.size:
                        packets += 1
                        known += self._account_for(packet, file)
        parts = chain(self._source.parts_between(self._spans, known), map(bytes, self._payloads.values()))
        return Remainder(parts, packets, self._unlocated)

    def _account_for(self, packet: Any, file: IO[bytes]) -> list[bytes]:
        """Notes where a packet lies. One that has no place, such as a cover, is returned."""
        data = bytes(packet)
        stream = packet.stream
        if is_cover(stream):
            self._payloads[stream.index] = bytearray(data)
            return [data]
        if stream.type == "video":
            is_picture = stream.codec_context and stream.codec_context.name in _PICTURE_CODECS
            self._keep_picture_in(data[1:] if is_picture else data, stream.index)
        elif stream.type != "audio" and not (stream.type == "subtitle" and stream.codec_context is None):  # teletext
            self._keep(data, stream.index)
        position = self._locate(data, packet.pos, file)
        for side_data in packet.iter_sidedata():
            if side_data.data_type == "matroska_block_additional":  # the alpha plane, after its 8-byte number
                self._locate(bytes(side_data)[8:], position, file)
        return []

    def _keep_picture_in(self, data: bytes, stream: int) -> None:
        found = PICTURE_START.search(data)
        if found:
            self._keep(data[found.start() :], stream)

    def _keep(self, data: bytes, stream: int) -> None:
        payload = self._payloads.setdefault(stream, bytearray())
        payload += data[: LARGEST_PART + 1 - len(payload)]

    def _locate(self, data: bytes, position: int | None, file: IO[bytes]) -> int:
        """Notes the spans of a packet that starts at or after `position`, and returns its end."""
        if position is None:
            position = self._spans[-1][1] if self._spans else 0
        file.seek(position)
        offset = file.read(len(data) + SMALLEST_PART).find(data)
        if offset < 0 and position + len(data) > file.seek(0, io.SEEK_END):
            return position  # the library has taken what follows the last frame for the start of another
        if offset < 0:
            return self._locate_pieces(data, position, file)
        self._add_span(position + offset, position + offset + len(data))
        return position + offset + len(data)

    def _locate_pieces(self, data: bytes, position: int, file: IO[bytes]) -> int:
        """A transport stream cuts a packet into pieces, and puts other streams' between them."""
        done = 0
        misses = 0
        while done < len(data) and misses < _MOST_MISSES:
            start = _find(file, data[done : done + _PROBE], position)
            if start is None:
                misses += 1
                done += _PROBE
                continue
            file.seek(start)
            length = _common_length(file.read(_LONGEST_PIECE), data[done : done + _LONGEST_PIECE])
            position = start + length
            self._add_span(start, position)
            done += length
            misses = 0
        self._unlocated += max(len(data) - done, 0)
        return position

    def _add_span(self, start: int, end: int) -> None:
        if self._spans and 0 <= start - self._spans[-1][1] < SMALLEST_PART:
            start = self._spans.pop()[0]
        self._spans.append((start, end))


def _find(file: IO[bytes], wanted: bytes, position: int) -> int | None:
    for reach in _REACHES:
        file.seek(position)
        offset = file.read(reach).find(wanted)
        if offset >= 0:
            return position + offset
    return None


def _common_length(first: bytes, second: bytes) -> int:
    length = min(len(first), len(second))
    differs = np.frombuffer(first, np.uint8, length) != np.frombuffer(second, np.uint8, length)
    return int(differs.argmax()) if differs.any() else length
