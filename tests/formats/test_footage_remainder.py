"""Whatever a picture or a video holds besides its frames is found, or withholds the pass. Ordinary files do neither."""

import base64
import io
import lzma
import zlib
from fractions import Fraction

import av
import numpy as np
import OpenEXR
import pytest
from PIL import Image, ImageCms, PngImagePlugin
from skimage import data

from aegis.files.footage.reading import Footage
from aegis.files.video import encode_mp4

PICTURE = Image.fromarray(data.coffee()[:128, :160])
FACE = Image.fromarray(data.astronaut()[40:200, 150:310]).resize((48, 48))


def encoded(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def video(container, codec="libx264", sound="aac", subtitles=None, frames=40, **options):
    """Noise, so that no part of it is plain by chance."""
    random = np.random.default_rng(0)
    with av.open(buffer := io.BytesIO(), "w", format=container, options=options) as file:
        file.metadata["timecode"] = "10:00:00:00"
        picture = file.add_stream(codec, 25, width=64, height=48)
        audio = file.add_stream(sound, 48_000, layout="mono")
        text = file.add_mux_stream(subtitles, time_base=Fraction(1, 25)) if subtitles else None
        for number in range(frames):
            noise = random.integers(0, 256, (48, 64, 3), np.uint8)
            file.mux(picture.encode(av.VideoFrame.from_ndarray(noise, format="rgb24")))
            samples = av.AudioFrame.from_ndarray(random.integers(-9999, 9999, (1, 1920), np.int16), "s16", "mono")
            samples.sample_rate, samples.pts = 48_000, 1920 * number
            file.mux(audio.encode(samples))
            if text:
                line = av.Packet("".join(map(chr, random.integers(0x4E00, 0x9000, 20))).encode())
                line.stream, line.pts, line.dts, line.duration, line.time_base = (
                    text,
                    number,
                    number,
                    1,
                    Fraction(1, 25),
                )
                file.mux(line)
        file.mux([*picture.encode(), *audio.encode()])
    return buffer.getvalue()


def exr():
    grey = np.asarray(PICTURE.convert("L"), np.float32) / 255
    channels = {f"ViewLayer.CryptoObject{layer:02}.{letter}": grey for layer in range(8) for letter in "rgba"}
    OpenEXR.File({}, channels).write(buffer := io.BytesIO())
    return buffer.getvalue()


PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ORDINARY = {
    "a.png": lambda: encoded(PICTURE, "PNG", icc_profile=PROFILE),
    "a.jpg": lambda: encoded(
        PICTURE, "JPEG", icc_profile=PROFILE, progressive=True, xmp=b"<rdf:li>A title</rdf:li>" * 99
    ),
    "a.webp": lambda: encoded(PICTURE, "WEBP", save_all=True, append_images=[PICTURE.rotate(9)]),
    "a.tif": lambda: encoded(PICTURE.quantize(), "TIFF", compression="tiff_lzw"),
    "a.gif": lambda: encoded(PICTURE, "GIF", save_all=True, append_images=[PICTURE.rotate(9)]),
    "a.bmp": lambda: encoded(PICTURE.quantize(), "BMP"),
    "a.tga": lambda: encoded(PICTURE, "TGA", rle=True),
    "a.exr": exr,
    "a.mp4": lambda: video("mp4", frames=400),
    "fragments.mp4": lambda: video("mp4", movflags="frag_keyframe+empty_moov"),
    "a.mkv": lambda: video("matroska", subtitles="subrip"),
    "a.ts": lambda: video("mpegts", muxrate="2000000"),
    "a.mxf": lambda: video("mxf", "mpeg2video", "pcm_s16le"),
    "ffv1.mkv": lambda: video("matroska", "ffv1", "flac"),
    "a.avi": lambda: video("avi", "mpeg4", "mp2"),
}
THUMBNAIL = encoded(FACE, "JPEG", quality=90)


def read(folder, name, contents):
    (folder / name).write_bytes(contents)
    return Footage(folder / name)


def faces_in(footage):
    pictures = (frame.image for frame in footage.asides())
    return sum(np.abs(picture.astype(int) - np.asarray(FACE)).mean() < 8 for picture in pictures)


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_is_accounted_for_and_one_with_more_after_its_end_is_not(tmp_path, name):
    contents = ORDINARY[name]()
    plain = read(tmp_path, name, contents + bytes(3000))
    assert (plain.unread, plain.aside_count) == ([], 0)
    assert plain.has_sound == name.endswith(("mp4", "mkv", "ts", "mxf", "avi"))
    assert read(tmp_path, name, contents + lzma.compress(THUMBNAIL)).unread == [f"unknown data in {name}"]


READABLE = {
    "a JPEG": THUMBNAIL,
    "a PNG": encoded(FACE, "PNG"),
    "a video": encode_mp4([np.asarray(FACE)], 25),
    "Base64": base64.encodebytes(THUMBNAIL),
    "Base64 in XML": b"<image>%b</image>" % base64.encodebytes(THUMBNAIL).replace(b"\n", b"&#xA;"),
    "hexadecimal": b"<%b>" % THUMBNAIL.hex("\n", -36).encode(),
}
UNREADABLE = {
    "raw pixels": FACE.tobytes(),
    "dim grey pixels": FACE.convert("L").point(lambda level: 40 + level // 4).tobytes(),
    "pixels as numbers": " ".join(map(str, FACE.tobytes())).encode(),
    "a JPEG without its start": THUMBNAIL[20:],
    "encoded noise": base64.b64encode(np.random.default_rng(0).bytes(900)),
    "a sparse table": np.pad(np.random.default_rng(0).random((3000, 3), np.float32), ((0, 0), (0, 2))).tobytes(),
}


@pytest.mark.parametrize("kind", [*READABLE, *UNREADABLE])
def test_what_a_private_chunk_or_box_holds_is_checked_or_named(tmp_path, kind):
    hidden = (READABLE | UNREADABLE)[kind]
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"prVt", hidden)
    packed = PngImagePlugin.PngInfo()
    packed.add(b"zTXt", b"Note\0\0" + zlib.compress(hidden))
    files = {
        "a.png": encoded(PICTURE, "PNG", pnginfo=chunks),
        "b.png": encoded(PICTURE, "PNG", pnginfo=packed),
        "a.mp4": encode_mp4([np.asarray(PICTURE)], 25) + (8 + len(hidden)).to_bytes(4) + b"free" + hidden,
    }
    for name, contents in files.items():
        footage = read(tmp_path, name, contents)
        assert (faces_in(footage), bool(footage.unread)) == ((1, False) if kind in READABLE else (0, True))


def test_a_picture_in_an_embedded_picture_is_found_too(tmp_path):
    outer = encoded(PICTURE.resize((48, 48)), "JPEG", comment=THUMBNAIL)
    footage = read(tmp_path, "a.jpg", encoded(PICTURE, "JPEG", comment=outer) + THUMBNAIL)
    assert (footage.aside_count, faces_in(footage), footage.unread) == (3, 2, [])


@pytest.mark.parametrize(("mime", "name"), [("image/jpeg", "cover.jpg"), ("font/ttf", "a.ttf")])
def test_an_attached_picture_is_checked_once_whatever_it_is_called(tmp_path, mime, name):
    with av.open(buffer := io.BytesIO(), "w", format="matroska") as file:
        stream = file.add_stream("libx264", 24, width=160, height=128)
        file.add_attachment(name, mime, THUMBNAIL)
        file.mux([*stream.encode(av.VideoFrame.from_image(PICTURE)), *stream.encode()])
    footage = read(tmp_path, "a.mkv", buffer.getvalue())
    assert (footage.count, faces_in(footage), bool(footage.unread)) == (1, 1, False)


def test_rows_that_the_codec_crops_are_read(tmp_path):
    with av.open(buffer := io.BytesIO(), "w", format="mp4") as file:
        stream = file.add_stream("libx264", 24, width=160, height=128, options={"x264-params": "crop-rect=0,0,0,64"})
        file.mux([*stream.encode(av.VideoFrame.from_image(PICTURE)), *stream.encode()])
    with av.open(io.BytesIO(buffer.getvalue())) as as_played:
        assert next(as_played.decode(video=0)).height == 64
    (frame,) = read(tmp_path, "a.mp4", buffer.getvalue())
    assert frame.image.shape == (128, 160, 3)
