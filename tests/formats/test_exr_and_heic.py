import numpy as np
import OpenEXR
import pillow_heif
import pytest
from numpy.testing import assert_allclose
from skimage import data

from aegis.core.error_codes import Code
from aegis.files.footage.reading import Footage
from aegis.files.images import read_image
from refusals import refused_input

PICTURE = np.ascontiguousarray(data.astronaut()[30:190, 150:310])
LIGHT = np.where(PICTURE <= 10, PICTURE / 255 / 12.92, ((PICTURE / 255 + 0.055) / 1.055) ** 2.4).astype(np.float32)


def write_exr(path, *parts, **header):
    """Each part is its channels by name."""
    parts = [{name: np.ascontiguousarray(each) for name, each in part.items()} for part in parts]
    OpenEXR.File([OpenEXR.Part(dict(header), part, f"part {n}") for n, part in enumerate(parts)]).write(str(path))
    return path


def layer(prefix, pixels, letters="RGB"):
    return {prefix + letter: pixels[..., number] for number, letter in enumerate(letters)}


def likeness(image):
    return np.corrcoef(image.ravel(), PICTURE.ravel())[0, 1]


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_linear_light_is_shown_in_srgb(tmp_path, kind):
    assert_allclose(read_image(write_exr(tmp_path / "é.EXR", layer("", LIGHT.astype(kind)))), PICTURE, atol=1)


@pytest.mark.parametrize("exposure", [1e-4, 8, 1000])
def test_no_exposure_hides_a_face(tmp_path, exposure):
    image = read_image(write_exr(tmp_path / "a.exr", layer("", LIGHT * exposure)))
    assert likeness(image) > 0.8 and image.std() > 30


def test_a_bright_sky_and_bad_pixels_leave_the_rest_as_it_is(tmp_path):
    light = np.vstack([np.full((60, 160, 3), 50, np.float32), np.zeros((40, 160, 3), np.float32), LIGHT])
    light[0, :3] = np.nan, np.inf, -np.inf
    assert_allclose(read_image(write_exr(tmp_path / "a.exr", layer("", light)))[100:], PICTURE, atol=1)


@pytest.mark.parametrize("alpha", [0, 0.25])
def test_a_frames_colours_count_under_any_alpha(tmp_path, alpha):
    light = LIGHT.clip(min=1e-3)
    channels = layer("", light * (alpha or 1)) | {"A": np.full((160, 160), alpha, np.float32)}
    (frame,) = Footage(write_exr(tmp_path / "a.exr", channels))
    assert_allclose(frame.image, PICTURE, atol=4)


def test_every_layer_and_part_is_a_frame_with_the_combined_one_first(tmp_path):
    first = layer("View.Albedo.", LIGHT[::-1]) | layer("View.Combined.", LIGHT)
    second = layer("View.Normal.", PICTURE / np.float32(128) - 1, "XYZ") | {"View.Depth.Z": 5 + LIGHT[..., 0]}
    second["View.Depth.Z"][0] = 1e10
    footage = Footage(path := write_exr(tmp_path / "a.exr", first, second))
    combined, albedo, *passes = (frame.image for frame in footage)
    assert footage.count == 4 and not footage.unread
    assert likeness(combined) == likeness(read_image(path)) == pytest.approx(likeness(albedo[::-1])) == pytest.approx(1)
    assert len(passes) == 2 and all(likeness(each) > 0.75 for each in passes)


@pytest.mark.parametrize("kept", [0, 100, -2000])
def test_a_cut_exr_is_refused(tmp_path, kept):
    path = write_exr(tmp_path / "a.exr", layer("", LIGHT))
    path.write_bytes(path.read_bytes()[:kept])
    with refused_input(Code.DAMAGED, r"a\.exr is damaged"):
        list(Footage(path))


def test_a_heic_is_read_with_every_picture_in_it(tmp_path):
    heif = pillow_heif.from_bytes("RGB", (160, 160), PICTURE.tobytes())
    heif.add_frombytes("RGB", (160, 160), PICTURE[::-1].tobytes())
    heif.save(tmp_path / "é.HEIC", enc_params={"preset": "ultrafast"})
    first, second = Footage(tmp_path)
    assert min(map(likeness, (read_image(tmp_path / "é.HEIC"), first.image, second.image[::-1]))) > 0.98


def test_previews_that_are_not_read_are_named(tmp_path):
    heif = pillow_heif.from_bytes("RGB", (160, 160), PICTURE.tobytes())
    heif.info["thumbnails"] = [64]
    heif.save(tmp_path / "a.heic", enc_params={"preset": "ultrafast"})
    write_exr(tmp_path / "b.exr", layer("", LIGHT), preview=OpenEXR.PreviewImage(8, 8))
    assert Footage(tmp_path).unread == ["a thumbnail in a.heic", "the preview in b.exr"]
