"""A video as footage: the frames that a player shows, and those that it does not."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice, pairwise, takewhile
from typing import Any

import numpy as np

from aegis.core.types import Array
from aegis.files.footage.medium import SMALLEST_PART, Frame, Medium, Remainder, Source
from aegis.files.footage.packets import PacketFinder, is_cover, is_font, open_video
from aegis.files.footage.remainder import FILE_START
from aegis.files.footage.timecode import Clock
from aegis.files.limits import MAX_FRAMES
from aegis.files.pixels import may_hide_in_deep_levels, with_deep_levels, with_hidden_colours

_DEFAULT_RATE = 25.0
_LONGEST_FRAME = 10.0  # s; in a transport stream, a longer step is where two recordings were joined
_RATE_TOLERANCE = 0.05
_LARGEST_PADDING = 32  # px that a codec adds to fill its blocks
_MOST_MESSAGES = 100
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own leave the alpha plane out


@dataclass
class _Stream:
    index: int
    is_cropped: bool = False  # its codec hides more than padding
    skipped: set[int] = field(default_factory=set)  # the timestamps of the frames that an edit list hides
    is_hidden: list[bool] = field(default_factory=list)  # for each frame
    has_errors: bool = False


class VideoFile(Medium):
    """A player shows its first picture stream. Sound alone has no frames."""

    def __init__(self, source: Source, report: Callable[[], object] = lambda: None) -> None:
        """`report` is called for each frame, so that a long video can be cancelled."""
        import av

        super().__init__(source)
        with open_video(self.source) as video:
            pictures = [stream for stream in video.streams.video if not is_cover(stream)]
            self._streams = [_Stream(stream.index) for stream in pictures]
            self.has_sound = bool(video.streams.audio)
            unread = list(_list_unread(video))
            stated_rate = float(pictures[0].guessed_rate or 0) if pictures else 0.0
            start = next(filter(None, map(_timecode_in, (video, *video.streams))), None)
            # Transport streams can be joined end to end.
            self._may_be_joined = bool(video.format.flags & av.format.Flags.ts_discont.value)
            if pictures and "mov" in video.format.name:
                self._streams[0].skipped = self._skipped_by_edit_list(video, pictures[0])
        self._messages: set[bytes] = set()  # that encoders put beside key frames
        times = [self._survey(stream, report) for stream in self._streams]
        self._seconds, rate = _running_times(times[0] if times else [], stated_rate, self._may_be_joined)
        self._clock = Clock.starting_at(start, rate)
        self.count = len(self._seconds)
        self.hidden_count = sum(sum(stream.is_hidden) for stream in self._streams)
        if any(stream.has_errors or not stream.is_hidden for stream in self._streams):
            unread.append("frames that cannot be decoded")
        self.unread = unread

    def frames(self, shown: bool = True, hidden: bool = False) -> Iterator[Frame]:
        """As a player shows them: upright, and with square pixels."""
        for place, stream in enumerate(self._streams):
            is_wanted = [hidden if is_hidden else shown for is_hidden in stream.is_hidden]
            if not any(is_wanted):
                continue
            numbers = [0, 0]  # of the next frame that is shown, and of the next hidden one
            for is_hidden, wanted, (frame, pixel_aspect) in zip(stream.is_hidden, is_wanted, self._decode(stream)):
                number = numbers[is_hidden]
                numbers[is_hidden] += 1
                if not wanted:
                    continue
                words = (f"stream {place}",) if len(self._streams) > 1 else ()
                name = self.source.name_of(
                    *words, f"hidden frame {number}" if is_hidden and not place else f"frame {number}"
                )
                timecode = None if is_hidden else self._clock.timecode(self._seconds[number])
                is_sideways = bool(round(frame.rotation / 90) % 2)
                yield Frame(name, _as_shown(frame, pixel_aspect), timecode, bool(frame.interlaced_frame), is_sideways)

    def remainder(self) -> Remainder:
        remainder = PacketFinder(self.source).remainder()
        return replace(remainder, parts=chain(remainder.parts, sorted(self._messages)))

    def _skipped_by_edit_list(self, as_played: Any, stream: Any) -> set[int]:
        """A clip that was trimmed without encoding still holds frames that players skip."""
        played = {packet.pos for packet in as_played.demux(stream) if not packet.is_discard}
        with open_video(self.source, ignore_editlist="1") as whole:
            packets = whole.demux(whole.streams[stream.index])
            return {packet.pts for packet in packets if packet.size and packet.pos not in played}

    def _survey(self, stream: _Stream, report: Callable[[], object]) -> list[float | None]:
        """Decodes a stream once, to learn which frames it has. Returns the times of those that are shown."""
        times = []
        decoded: Counter[int] = Counter()  # by timestamp
        is_interlaced = False
        for frame, _ in islice(self._decode(stream), MAX_FRAMES + 1):
            report()
            is_hidden = stream is not self._streams[0] or frame.pts in stream.skipped
            stream.is_hidden.append(is_hidden)
            decoded[frame.pts] += 1
            is_interlaced |= frame.interlaced_frame
            if not is_hidden:
                times.append(frame.time)
            message = frame.side_data.get("SEI_UNREGISTERED") if frame.key_frame else None
            if message and message.buffer_size >= SMALLEST_PART and len(self._messages) < _MOST_MESSAGES:
                self._messages.add(bytes(message))
        stream.has_errors |= self._may_be_joined and self._has_silent_losses(stream, decoded, is_interlaced)
        return times

    def _has_silent_losses(self, stream: _Stream, decoded: Counter[int], is_interlaced: bool) -> bool:
        """Whether the decoder passed over packets that could hold a face, as it does over those of another codec."""
        with open_video(self.source, ignore_editlist="1", fflags="+noparse+nofillin") as video:
            track = video.streams[stream.index]
            codec = track.codec_context.name if track.codec_context else ""
            packets = [
                (packet.pts, packet.size) for packet in video.demux(track) if packet.size and packet.pts is not None
            ]
        if not packets:
            return False
        lost = Counter(time for time, _ in packets) - decoded
        # A cut may start with frames that are predicted from one before it, and nobody can rebuild those.
        first_time, _ = packets[0]
        for time, _ in takewhile(lambda packet: packet[0] < first_time, packets[1:]):
            del lost[time]
        # The second field of a frame may have a packet of its own.
        if is_interlaced and codec == "h264":
            for (previous, _), (time, _) in pairwise(packets):
                if previous in decoded and time not in decoded:
                    del lost[time]
        return any(time in lost and size >= SMALLEST_PART for time, size in packets)

    def _decode(self, stream: _Stream) -> Iterator[tuple[Any, float]]:
        """Yields each frame with its pixel aspect, and notes the stream's errors and cropping."""
        import av

        with open_video(self.source, ignore_editlist="1") as video:
            track = video.streams[stream.index]
            decoder = track.codec_context
            if decoder is None:
                return
            if track.metadata.get("alpha_mode") or track.metadata.get("ALPHA_MODE"):
                decoder = av.CodecContext.create(_ALPHA_DECODERS.get(decoder.name, decoder.name), "r")
            # A stream that was cut between key frames starts with frames that decoders would drop.
            decoder.options = {"flags2": "+showall+ignorecrop" if stream.is_cropped else "+showall"}
            for packet in video.demux(track):
                try:
                    frames = decoder.decode(packet)
                except av.FFmpegError:
                    stream.has_errors = True
                    continue
                for frame in frames:
                    padding = max(decoder.coded_width - frame.width, decoder.coded_height - frame.height)
                    stream.is_cropped |= padding >= _LARGEST_PADDING
                    yield frame, float(track.sample_aspect_ratio or 1)


def _timecode_in(part: Any) -> str | None:
    """Of a container or a stream."""
    return next((value for key, value in part.metadata.items() if key.lower() == "timecode"), None)


def _list_unread(video: Any) -> Iterator[str]:
    import av

    if video.streams.video and video.format.flags & av.format.Flags.no_timestamps.value:
        yield "whatever lies between the frames of a stream without a container"
    for stream in video.streams:
        if stream.type == "attachment" and not (is_font(stream) or FILE_START.match(stream.data)):
            yield stream.metadata.get("filename", "an attachment")
        elif stream.type == "subtitle" and stream.codec_context and stream.codec_context.codec.bitmap_sub:
            yield "subtitles that are pictures"


def _running_times(times: list[float | None], stated_rate: float, may_be_joined: bool) -> tuple[list[float], float]:
    """Each frame's time since the first, and the rate. Containers often state a wrong one."""
    steps = np.diff(np.array(times, float))  # NaN where a frame has no time
    is_usable = (steps > 0) & (steps < (_LONGEST_FRAME if may_be_joined else np.inf))
    rate = 1 / float(np.median(steps[is_usable])) if is_usable.any() else stated_rate or _DEFAULT_RATE
    if abs(stated_rate / rate - 1) < _RATE_TOLERANCE:  # timestamps may be rounded to milliseconds
        rate = stated_rate
    return [0.0, *np.cumsum(np.where(is_usable, steps, 1 / rate)).tolist()][: len(times)], rate


def _as_shown(frame: Any, pixel_aspect: float) -> Array:  # (H, W, 3) uint8
    width = round(frame.width * pixel_aspect) if 1 / 4 <= pixel_aspect <= 4 else frame.width
    components = frame.format.components
    if any(component.is_alpha for component in components):
        image = with_hidden_colours(frame.to_ndarray(format="rgba", width=width, height=frame.height))
    else:
        image = frame.to_ndarray(format="rgb24", width=width, height=frame.height)
    if components[0].bits > 8 and may_hide_in_deep_levels(image):
        image = with_deep_levels(image, frame.to_ndarray(format="rgb48le", width=width, height=frame.height))
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))
