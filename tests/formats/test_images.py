import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image

from aegis.core.error_codes import Code
from aegis.files.images import encode_png, read_image
from refusals import refused_input

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)


def test_a_png_round_trip_is_exact(tmp_path):
    (tmp_path / "é.png").write_bytes(encode_png(PIXELS))
    assert_array_equal(read_image(tmp_path / "é.png"), PIXELS)


def test_a_phones_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(PIXELS).save(tmp_path / "a.png", exif=exif)
    assert_array_equal(read_image(tmp_path / "a.png"), np.rot90(PIXELS, -1))


@pytest.mark.parametrize(
    ("mode", "stored", "shown"), [("RGBA", (9, 9, 9, 0), 255), ("L", 70, 70), ("I;16", 0x8000, 128)]
)
def test_other_modes_read_as_a_viewer_shows_them(tmp_path, mode, stored, shown):
    Image.new(mode, (2, 2), stored).save(tmp_path / "a.png")
    assert_array_equal(read_image(tmp_path / "a.png"), np.full((2, 2, 3), shown))


def test_what_is_no_image_gets_a_message(tmp_path):
    (tmp_path / "a.jpg").write_text("text")
    with refused_input(Code.DAMAGED, r"a\.jpg as an image"):
        read_image(tmp_path / "a.jpg")
