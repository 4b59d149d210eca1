"""The formats that quantise: .splat, compressed PLY, SPZ and SOG."""

import gzip
import io
import json
import struct
import zipfile
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.recfunctions import drop_fields
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from plyfile import PlyData, PlyElement
from scipy.spatial.transform import Rotation

from aegis.avatar.extras import ColourCopies
from aegis.avatar.gaussians import SH_C0
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.files.limits import MAX_GAUSSIANS
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.compact.sog_encoding import encode_sog
from aegis.formats.compact.splat import SplatFile
from aegis.formats.ply.elements import ply_bytes
from aegis.formats.registry import encode_as, is_footage, open_avatar, open_contents
from aegis.render.sh import sh_basis
from refusals import refused_input
from synthetic import covariances, mask_of, random_gaussians, spz_version_4, waves

NAMES = ["a.splat", "a.compressed.ply", "a.spz", "a.sog"]
COUNTS = [1, 2, 255, 256, 257, 700]


def cloud(seed, count=None):
    """Of any SH degree, with colours that every format can hold, and with both extremes of opacity."""
    gaussians = random_gaussians(count or COUNTS[seed % len(COUNTS)], seed % 4, seed)
    gaussians.opacity_logits[:2] = [-np.inf, np.inf][: len(gaussians)]
    return replace(gaussians, dc=gaussians.dc.clip(-1.7, 1.7), sh_rest=gaussians.sh_rest.clip(-0.99, 0.99))


def opened(name, contents):
    file = open_contents(Path(name), contents)
    return file, file.read(FlameFiles())


def written(name, gaussians):
    return opened(name, encode_as(gaussians, Path(name)))


def step(name, dc):
    """The documented colour step, in SH DC."""
    return {"a.splat": 1 / SH_C0, "a.spz": 1 / 0.15}.get(name, np.ptp(dc)) / 255


def assert_near(found, expected, place, turn, size, opacity, colour, rest):
    assert_allclose(found.means, expected.means, rtol=0, atol=place)
    signs = np.sign((found.quats * expected.quats).sum(axis=1, keepdims=True))
    assert_allclose(signs * found.quats, expected.quats, rtol=0, atol=turn)
    assert_allclose(found.scales, expected.scales, rtol=size)
    assert_allclose(found.opacities, expected.opacities, rtol=0, atol=opacity)
    assert_allclose(found.dc, expected.dc, rtol=0, atol=colour)
    assert_allclose(found.sh_rest, expected.sh_rest, rtol=0, atol=rest)


def assert_same_but_for_colour(found, expected):
    for actual, wanted in zip(astuple(found.with_dc(expected.dc)), astuple(expected)):
        assert_array_equal(actual, wanted)


@pytest.mark.parametrize(
    "name",
    [
        *("james.compressed.ply", "test.ply", "james.sog", "wave_0002.sog", "minimal.splat"),
        *("james_v3.spz", "james_v4.spz", "minimal-v2.spz", "minimal-v3.spz", "minimal-v4.spz"),
    ],
)
def test_other_tools_files_read_as_splat_transform_reads_them_and_keep_their_colours(shared, name):
    file, avatar = opened(name, (shared / "formats" / name).read_bytes())
    expected = open_avatar(shared / "formats/decoded" / f"{name}.ply").read(FlameFiles()).gaussians
    turn = 4e-3 if name.endswith(".splat") else 1e-6  # it divides by 127.5, and the format's author by 128
    assert_near(avatar.gaussians, expected, 1e-7, turn, 1e-5, 1e-6, 1e-6, 1e-7)
    again = opened(name, *file.recoloured(avatar.colours))[1]
    assert_same_but_for_colour(again.gaussians, avatar.gaussians)
    assert_array_equal(again.colours, avatar.colours)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", NAMES)
def test_converting_keeps_every_value_within_the_formats_precision(name, seed):
    gaussians = cloud(seed)
    found = written(name, gaussians)[1].gaussians
    expected = replace(gaussians, sh_rest=gaussians.sh_rest[:, :0]) if name == "a.splat" else gaussians
    assert_near(found, expected, 2e-3, 1e-2, 0.032, 0.5 / 255 + 1e-6, step(name, gaussians.dc) + 1e-6, 0.016)
    assert all(part.dtype == np.float32 for part in astuple(found))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", [*NAMES, "v4.spz"])
def test_a_mask_is_read_back_exactly_and_within_a_step_of_epsilon(name, seed):
    contents = encode_as(cloud(seed), Path(name))
    name, contents = ("a.spz", spz_version_4(contents)) if name == "v4.spz" else (name, contents)
    (file, avatar), random = opened(name, contents), np.random.default_rng(seed)
    epsilon = 10 ** random.uniform(-2, 0.3)
    change = random.choice([-epsilon, 0, epsilon], avatar.colours.shape)
    colours = avatar.coding.shift(avatar.colours, change)
    masked = opened(name, *file.recoloured(colours))[1]
    assert_array_equal(masked.colours, colours)
    assert masked.gaussians.dc.tobytes() == Mask.from_colours(avatar, colours).dc.tobytes()
    assert_same_but_for_colour(masked.gaussians, avatar.gaussians)
    wanted = np.clip(avatar.gaussians.dc + change, *avatar.coding.dc_range())
    assert np.abs(masked.gaussians.dc - wanted).max() <= step(name, wanted) + 1e-6
    assert_array_equal(avatar.coding.shift(avatar.colours, 0 * change), avatar.colours)


@pytest.mark.parametrize("name", NAMES)
def test_a_blanked_file_keeps_nothing_of_the_colours_and_takes_a_mask_as_the_original_does(name):
    gaussians = cloud(5)
    (file, avatar), (other, _) = written(name, gaussians), written(name, gaussians.with_dc(gaussians.dc[::-1] / 2))
    blank = file.recoloured(0 * avatar.colours)
    assert blank == other.recoloured(0 * avatar.colours)
    colours = avatar.coding.shift(avatar.colours, gaussians.dc[::-1] / 4)
    assert opened(name, *blank)[0].recoloured(colours) == file.recoloured(colours)


def test_the_darkest_colour_that_a_mask_may_reach_is_not_clamped_when_drawn():
    darkest = np.float32(written("a.splat", cloud(0))[1].coding.dc_range()[0])
    assert 0 < np.float32(SH_C0) * darkest + np.float32(0.5) < 1e-5


def test_an_early_compressed_ply_has_plain_bytes_for_colours():
    ply = PlyData.read(io.BytesIO(encode_as(cloud(0, 3), Path("a.compressed.ply"))))
    chunks = drop_fields(ply["chunk"].data, [f"{end}_{channel}" for end in ("min", "max") for channel in "rgb"])
    ply["vertex"]["packed_color"] = 0xFF3300CC
    file, avatar = opened("a.ply", ply_bytes(PlyData([PlyElement.describe(chunks, "chunk"), ply["vertex"]])))
    assert_allclose(avatar.colours, [[1, 0.2, 0]] * 3)
    masked = PlyData.read(
        io.BytesIO(*file.recoloured(avatar.coding.shift(avatar.colours, np.full((3, 3), 0.2 / SH_C0))))
    )
    assert_array_equal(masked["vertex"]["packed_color"], 0xFF6633CC)


def test_a_compressed_ply_is_sorted_where_its_order_would_blur_it(caplog):
    gaussians = cloud(0, 2048)
    gaussians.means[::2] += 500
    found = written("a.compressed.ply", gaussians)[1].gaussians
    assert "sorted by place" in caplog.text
    assert_allclose(np.sort(found.means, axis=0), np.sort(gaussians.means, axis=0), atol=2e-3)


def test_spz_stores_half_a_turn_about_x_with_the_sh_turned_too():
    gaussians = random_gaussians(1, degree=4)
    stored = gzip.decompress(encode_as(gaussians, Path("a.spz")))
    place = [int.from_bytes(stored[at : at + 3], "little", signed=True) / 2 ** stored[13] for at in (16, 19, 22)]
    assert_allclose(place, gaussians.means[0] * [1, -1, -1], atol=1e-6)
    rest, rays = np.frombuffer(stored[-72:], np.uint8).reshape(24, 3) / 128 - 1, cloud(1, 20).quats[:, :3]
    assert_allclose(sh_basis(rays * [1, -1, -1]) @ rest, sh_basis(rays) @ gaussians.sh_rest[0], atol=0.02)


def test_spz_extensions_are_kept():
    contents = spz_version_4(encode_as(cloud(5), Path("a.spz")), extensions=b"a record")
    file, avatar = opened("a.spz", contents)
    (masked,) = file.recoloured(1 - avatar.colours)
    assert masked[:40] == contents[:40] and b"a record" in masked[:40]
    assert_allclose(opened("a.spz", masked)[1].colours, 1 - avatar.colours, atol=1e-6)


@pytest.mark.parametrize(
    ("number", "to_ply"),
    [
        (4, [[1, 0, 0], [0, -1, 0], [0, 0, -1]]),  # right, up, back: as without the extension
        (6, np.eye(3)),  # right, down, forward: a PLY's
        (7, [[-1, 0, 0], [0, -1, 0], [0, 0, 1]]),  # left, up, forward: glTF's
        (8, [[1, 0, 0], [0, -1, 0], [0, 0, 1]]),  # right, up, forward: Unity's, which is mirrored
        (12, [[1, 0, 0], [0, 0, -1], [0, 1, 0]]),  # right, forward, up: Blender's
        (15, [[-1, 0, 0], [0, 0, -1], [0, -1, 0]]),  # left, back, up
    ],
)
def test_spz_is_read_and_reshaped_in_the_coordinate_system_that_it_names(number, to_ply):
    plain = encode_as(random_gaussians(30, degree=4), Path("a.spz"))
    records = struct.pack("<II", 7, 2000) + bytes(2000) + struct.pack("<III", 0xADBE0003, 4, number)
    file, avatar = opened("a.spz", spz_version_4(plain, records))
    turn, usual, found = np.array(to_ply) * [1, -1, -1], opened("a.spz", plain)[1].gaussians, avatar.gaussians
    assert_allclose(found.means, usual.means @ turn.T, atol=1e-6)
    assert_allclose(covariances(found), turn @ covariances(usual) @ turn.T, atol=1e-6)
    rays = Rotation.random(30, 0).apply([0, 0, 1])
    assert_allclose(sh_basis(rays @ turn.T) @ found.sh_rest, sh_basis(rays) @ usual.sh_rest, atol=1e-5)

    file.strip_extras(ColourCopies(avatar.colours, avatar.colours))
    reshaping = waves(avatar, height=0.05)
    (masked,) = file.reshaped(reshaping).recoloured(avatar.colours)
    assert bytes(2000) not in masked
    assert_allclose(opened("a.spz", masked)[1].gaussians.means, reshaping.after.means, atol=1e-4)


def test_an_unknown_coordinate_system_is_not_guessed():
    with refused_input(Code.UNSUPPORTED, "unknown coordinate system 17"):
        opened("a.spz", spz_version_4(encode_as(cloud(2), Path("a.spz")), struct.pack("<III", 0xADBE0003, 4, 17)))


@pytest.mark.parametrize(("at", "value", "message"), [(4, 5, "SPZ version 5"), (12, 5, "SH degree 5")])
def test_a_later_kind_of_spz_is_named(at, value, message):
    stored = bytearray(gzip.decompress(encode_as(cloud(0), Path("a.spz"))))
    stored[at] = value
    with refused_input(Code.UNSUPPORTED, message):
        opened("a.spz", gzip.compress(stored))


def test_spz_refuses_sizes_that_it_cannot_hold():
    with refused_input(Code.DOES_NOT_FIT_FORMAT, "Scale it to metres"):
        encode_as(replace(cloud(2), scales=cloud(2).scales * 1e-6), Path("a.spz"))


@pytest.fixture
def sog_folder(tmp_path):
    zipfile.ZipFile(io.BytesIO(encode_as(cloud(5), Path("a.sog")))).extractall(tmp_path / "in")
    return tmp_path / "in"


def change_meta(folder, **changes):
    (folder / "meta.json").write_text(json.dumps(json.loads((folder / "meta.json").read_text()) | changes))


@pytest.mark.parametrize(("name", "output"), [("", "out"), ("meta.json", "out.sog"), ("meta.json", "out/meta.json")])
def test_an_unbundled_sog_is_the_same_and_is_written_either_way(sog_folder, tmp_path, name, output):
    file, expected = open_avatar(sog_folder / name), written("a.sog", cloud(5))[1]
    file.write(mask_of(-expected.colours), tmp_path / output)
    found = open_avatar(tmp_path / output).read(FlameFiles())
    assert_same_but_for_colour(found.gaussians, expected.gaussians)
    assert_array_equal(found.colours, -expected.colours)
    assert not is_footage(sog_folder)


def test_sog_version_3_has_rotation_vectors_and_squared_opacities(sog_folder):
    change_meta(sog_folder, version=3, extras={"take": 3})
    for name, pixel in (("quats", (128, 128 + 64, 128 - 32)), ("sh0", (0, 0, 0, 102))):
        Image.new("RGBA"[: len(pixel)], (28, 28), pixel).save(sog_folder / f"{name}.webp", lossless=True)
    file = open_avatar(sog_folder)
    avatar = file.read(FlameFiles())
    turn = Rotation.from_quat(avatar.gaussians.quats[9], scalar_first=True)
    assert_allclose(turn.as_rotvec(), np.pi * np.array([0, 64, -32]) / 127, atol=1e-6)
    assert_allclose(avatar.gaussians.opacities, 0.25, rtol=1e-6)
    meta = json.loads(zipfile.ZipFile(io.BytesIO(*file.recoloured(avatar.colours))).read("meta.json"))
    assert (meta["version"], meta["extras"]) == (3, {"take": 3})


@pytest.mark.parametrize(
    ("changes", "code", "message"),
    [
        ({"version": 4}, Code.UNSUPPORTED, "SOG version 4"),
        ({"count": 5000}, Code.DAMAGED, "pixels for 5000 Gaussians"),
        ({"quats": {"files": ["absent.webp"]}}, Code.MISSING_PART, "lists absent.webp"),
        ({"quats": {"files": ["../in/quats.webp"]}}, Code.MISSING_PART, "does not lie beside it"),
        (
            {"scales": {"files": ["scales.webp"], "codebook": [None] * 256}},
            Code.INVALID_NUMBERS,
            "scale of row 0 is not a finite number",
        ),
    ],
)
def test_a_faulty_sog_is_explained(sog_folder, changes, code, message):
    change_meta(sog_folder, **changes)
    with refused_input(code, message):
        open_avatar(sog_folder).read(FlameFiles())


def test_more_gaussians_than_the_sog_palette_holds_share_with_their_like():
    gaussians, random = cloud(1, 1024), np.random.default_rng(0)
    shades = random.permutation(np.linspace(-1, 1, 1024, dtype=np.float32))[:, None, None]
    gaussians = replace(gaussians, sh_rest=shades * gaussians.sh_rest[:1])
    found = opened("a.sog", encode_sog(gaussians, palette_size=64))[1].gaussians.sh_rest
    assert len(np.unique(found, axis=0)) <= 64
    assert_allclose(found, gaussians.sh_rest, atol=0.02)


def test_a_bad_number_in_a_splat_file_is_located():
    contents = bytearray(encode_as(cloud(2), Path("a.splat")))
    struct.pack_into("<f", contents, 32 + 12, np.nan)
    file, avatar = opened("a.splat", bytes(contents))
    assert "scale of row 1 is nan" in file.warnings[0] and len(avatar.gaussians) == 254
    (masked,) = file.recoloured(1 - avatar.colours)
    assert masked[32:64] == contents[32:64]
    assert_allclose(opened("a.splat", masked)[1].colours, 1 - avatar.colours, atol=1e-6)

    struct.pack_into("<f", contents, 32 + 12, -1)
    with refused_input(Code.INVALID_NUMBERS, "scale of row 1 is negative"):
        opened("a.splat", bytes(contents))


def test_an_oversized_splat_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.splat").open("wb") as stream:
        stream.truncate(32 * (MAX_GAUSSIANS + 1))
    with (tmp_path / "a.splat").open("rb", buffering=0) as stream, refused_input(Code.TOO_LARGE):
        stream.read = lambda size=-1: bytes(size) if 0 <= size <= 32 else pytest.fail("It was read.")
        SplatFile(tmp_path / "a.splat", stream)
