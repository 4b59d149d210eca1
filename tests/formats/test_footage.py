"""Every frame of every container is read, and no file of a folder is passed over in silence."""

import base64
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from aegis.core.error_codes import Code
from aegis.files.footage.reading import Footage
from aegis.files.footage.timecode import Clock
from aegis.files.video import encode_mp4
from aegis.formats.registry import is_footage
from refusals import refused_input

LEVELS = [40, 120, 200]
GREYS = [np.full((32, 48, 3), level, np.uint8) for level in LEVELS]


def levels(path):
    footage = Footage(path)
    found = [round(frame.image.mean() / 40) * 40 for frame in (*footage, *footage.asides())]
    assert len(found) == footage.count + footage.aside_count
    return found


def write_video(path, streams, first_time=0, pixel_aspect=1):
    with av.open(str(path), "w") as video:
        encoders = [video.add_stream("libx264", 24, width=48, height=32) for _ in streams]
        for encoder in encoders:
            encoder.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        for encoder, images in zip(encoders, streams):
            for time, image in enumerate(images, first_time):
                frame = av.VideoFrame.from_ndarray(image, format="rgb24")
                frame.pts = time
                video.mux(encoder.encode(frame))
            video.mux(encoder.encode())
    return path


@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.tif", "a.gif", "a.mpo", "webp.jpg"])
def test_every_frame_of_a_picture_file_counts(tmp_path, name):
    first, *rest = map(Image.fromarray, GREYS)
    first.save(tmp_path / name, "WEBP" if name == "webp.jpg" else None, save_all=True, append_images=rest)
    assert levels(tmp_path / name) == levels(tmp_path) == LEVELS


def test_every_stream_of_a_video_counts(tmp_path):
    path = write_video(tmp_path / "a.mkv", [GREYS[:1], GREYS[1:]])
    assert levels(path) == LEVELS
    assert [frame.name for frame in Footage(path).asides()][-1] == "stream 1, frame 1"


def test_a_videos_attachments_are_named(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as video:
        stream = video.add_stream("libx264", 24, width=48, height=32)
        video.add_attachment("head.ply", "application/octet-stream", b"ply")
        video.mux([*stream.encode(av.VideoFrame.from_ndarray(GREYS[0], format="rgb24")), *stream.encode()])
    assert Footage(tmp_path / "a.mkv").unread == ["head.ply in a.mkv"]


def test_frames_that_an_edit_list_hides_count(tmp_path):
    path = write_video(tmp_path / "trimmed.mp4", [GREYS], first_time=-2)
    with av.open(str(path)) as as_played:
        assert len(list(as_played.decode(video=0))) == 1
    assert levels(path) == [200, 40, 120]
    footage = Footage(path)
    assert (footage.fit_to(2), footage.fit_to(3), footage.aside_count) == (False, True, 0)
    assert [round(frame.image.mean() / 40) * 40 for frame in footage] == LEVELS


def test_anamorphic_video_is_unsqueezed(tmp_path):
    assert next(iter(Footage(write_video(tmp_path / "a.mp4", [GREYS], pixel_aspect=2)))).image.shape == (32, 96, 3)


def test_a_video_keeps_its_frames_and_colours(tmp_path):
    photo = np.ascontiguousarray(data.astronaut()[:256, 100:356])
    (tmp_path / "clip.mp4").write_bytes(encode_mp4([photo, np.full_like(photo, 255)], 29.97))
    first, second = Footage(tmp_path / "clip.mp4")
    assert np.abs(first.image.astype(int) - photo).mean() < 4
    assert second.image.min() > 250


def test_colours_under_transparency_are_read(tmp_path):
    Image.fromarray(np.dstack([GREYS[1], np.zeros((32, 48), np.uint8)])).save(tmp_path / "1.png")
    Image.new("RGBA", (48, 32)).save(tmp_path / "2.png")
    assert levels(tmp_path) == [120, 240]


def test_a_folder_is_read_to_its_depth_whatever_the_names(tmp_path):
    (tmp_path / "old/take 2").mkdir(parents=True)
    for name, image in zip((".hidden.png", "frame.png.bak", "old/take 2/frame"), GREYS):
        Image.fromarray(image).save(tmp_path / name, "PNG")
    write_video(tmp_path / "old/take 10.mp4", [GREYS[:1]])
    (tmp_path / "old/loop").symlink_to(tmp_path)
    assert levels(tmp_path) == [*LEVELS, 40]


def test_other_files_are_named_and_litter_is_not(tmp_path):
    Image.fromarray(GREYS[0]).save(tmp_path / "1.png")
    picture = (tmp_path / "1.png").read_bytes()
    files = {".DS_Store": b"\0\0\0\1Bud1", "._1.png": b"\0\5\26\7", "notes.txt": b"take 3", "sound.wav": b"RIFF\0"}
    files |= {
        "Thumbs.db": b"\0" + picture,
        "old.zip": b"PK\3\4",
        "page.html": b"data:image/png;" + base64.b64encode(picture),
    }
    files |= {
        "cover.mp3": b"ID3" + picture,
        "head.csv": b"0.125,0.25,0.5\n" * 3000,
        "log.txt": "Saved".encode("utf-16"),
    }
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
    footage = Footage(tmp_path)
    assert (footage.count, footage.harmless_files) == (1, ["log.txt", "notes.txt", "sound.wav"])
    assert footage.other_files == ["Thumbs.db", "cover.mp3", "head.csv", "old.zip", "page.html"]


def test_a_damaged_frame_is_refused(tmp_path):
    (tmp_path / "1.png").touch()
    with refused_input(Code.DAMAGED, r"1\.png"):
        Footage(tmp_path)


@pytest.mark.parametrize("container", ["mpegts", "mxf", "flv", "nut", "asf", "mpeg"])
def test_any_container_is_read_whatever_its_name(tmp_path, container):
    with av.open(str(tmp_path / "master"), "w", format=container, options={"muxrate": "999999"}) as video:
        stream = video.add_stream({"flv": "flv", "asf": "wmv2"}.get(container, "mpeg2video"), 25, width=48, height=32)
        for image in GREYS:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        video.mux(stream.encode())
    assert is_footage(tmp_path / "master") and is_footage(tmp_path)
    assert levels(tmp_path / "master") == levels(tmp_path) == LEVELS
    assert [frame.timecode for frame in Footage(tmp_path)] == ["00:00:00:00", "00:00:00:01", "00:00:00:02"]
    assert not Footage(tmp_path).unread


PLAYLISTS = {
    "a.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
    "a.mp4": "ffconcat version 1.0\nfile {}\n",
}


@pytest.mark.parametrize("name", PLAYLISTS)
def test_a_playlist_is_never_followed(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "part.ts", [GREYS])
    (tmp_path / name).write_text(PLAYLISTS[name].format("part.ts"))
    with refused_input(Code.DAMAGED, "never followed"):
        Footage(tmp_path / name)


def test_joined_recordings_may_change_their_size_and_keep_their_times(tmp_path):
    first = write_video(tmp_path / "a.ts", [GREYS]).read_bytes()
    with av.open(str(tmp_path / "b.ts"), "w") as video:
        stream = video.add_stream("libx264", 24, width=96, height=64)
        video.mux([*stream.encode(av.VideoFrame.from_ndarray(GREYS[0], format="rgb24")), *stream.encode()])
    (tmp_path / "both.ts").write_bytes(first + (tmp_path / "b.ts").read_bytes())
    *_, last = Footage(tmp_path / "both.ts")
    assert (last.image.shape, last.timecode) == ((64, 96, 3), "00:00:00:03")


@pytest.mark.parametrize(
    ("start", "rate", "frames", "timecode"),
    [
        (None, 25, 937, "00:00:37:12"),
        ("10:00:00:00", 24000 / 1001, 1441, "10:01:00:01"),
        ("00:00:59;28", 30000 / 1001, 2, "00:01:00;02"),
        ("00:09:59;29", 30000 / 1001, 1, "00:10:00;00"),
        ("00:00:00;00", 60000 / 1001, 215_784, "01:00:00;00"),
    ],
)
def test_timecodes_are_those_of_an_editor(start, rate, frames, timecode):
    assert Clock.starting_at(start, rate).timecode(frames / rate) == timecode


@pytest.mark.parametrize("logo", [0, 65535])
def test_a_dim_picture_keeps_what_its_deeper_levels_hold(tmp_path, logo):
    photo = data.astronaut()[:64, 200:264]
    deep = photo.astype(np.uint16)  # all of it is below one level of 8 bits
    deep[:8, :8] = logo
    cv2.imwrite(str(tmp_path / "a.png"), deep[..., ::-1])
    with av.open(str(tmp_path / "b.mkv"), "w") as video:
        stream = video.add_stream("ffv1", 24, width=64, height=64, pix_fmt="gbrp16le")
        frame = av.VideoFrame.from_ndarray(deep, format="rgb48le")
        video.mux([*stream.encode(frame), *stream.encode()])
    likenesses = [np.corrcoef(frame.image[20:].ravel(), photo[20:].ravel())[0, 1] for frame in Footage(tmp_path)]
    assert likenesses == pytest.approx([1, 1], abs=0.01)


def test_a_picture_in_the_alpha_channel_is_read(tmp_path):
    grey = data.camera()[:200, 150:350]
    Image.fromarray(np.dstack([np.full((200, 200, 3), 255, np.uint8), grey])).save(tmp_path / "key.png")
    (frame,) = Footage(tmp_path)
    assert np.abs(frame.image[..., 0].astype(int) - grey).mean() < 2


def test_a_held_frame_and_a_start_timecode_move_the_next_frames(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as video:
        video.metadata["timecode"] = "23:59:50:00"
        stream = video.add_stream("libx264", 25, width=48, height=32)
        for time in (0, 1, 2, 303):
            frame = av.VideoFrame.from_ndarray(GREYS[0], format="rgb24")
            frame.pts = time
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    assert [frame.timecode for frame in Footage(tmp_path)][2:] == ["23:59:50:02", "00:00:02:03"]


def test_a_joined_recording_in_another_codec_is_not_passed_over(tmp_path):
    parts = []
    for codec in ("libx264", "mpeg2video"):
        with av.open(str(tmp_path / "part.ts"), "w") as video:
            stream = video.add_stream(codec, 25, width=160, height=128)
            for turn in range(3):
                video.mux(stream.encode(av.VideoFrame.from_image(Image.fromarray(data.coffee()).rotate(turn))))
            video.mux(stream.encode())
        parts.append((tmp_path / "part.ts").read_bytes())
    (tmp_path / "both.ts").write_bytes(b"".join(parts))
    assert Footage(tmp_path / "both.ts").unread == ["frames that cannot be decoded in both.ts"]
