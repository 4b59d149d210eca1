"""PLYs as other tools write them. Each is built here from what that tool stores, and not by the format's encoder."""

import io
import zipfile
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plyfile import PlyData, PlyElement

import aegis
from aegis.avatar.extras import ColourCopies
from aegis.avatar.gaussians import SH_C0
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.settings import CommonSettings
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.ply.ply_file import encode_ply
from aegis.formats.registry import open_avatar, open_contents
from aegis.jobs.worker import stored_source
from aegis.pipeline import avatar_io
from aegis.verification.matching.same_avatar import separate_mask
from egg_head import egg_head
from refusals import refused_input
from synthetic import covariances, lam_members, random_gaussians, waves, write_lam

COUNT, BAD_ROWS = 400, [0, 17, 399]
RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 256, (COUNT, 3)) / 255
FILTERS = RANDOM.uniform(0.001, 0.01, COUNT)
HEAD = replace(egg_head(COUNT), opacity_logits=RANDOM.normal(0, 2, COUNT), dc=(RGB - 0.5) / SH_C0)
COLOURS = {
    "sh": (["f_dc_0", "f_dc_1", "f_dc_2"], HEAD.dc.astype("f4")),
    "lam": (["f_dc_0", "f_dc_1", "f_dc_2"], RGB.astype("f4")),
    "bytes": (["red", "green", "blue"], np.rint(255 * RGB).astype("u1")),
    "shorts": (["red", "green", "blue"], np.rint(65535 * RGB).astype("u2")),
    "fractions": (["red", "green", "blue"], RGB.astype("f4")),
    "floats to 255": (["red", "green", "blue"], (255 * RGB).astype("f4")),
}
VARIATIONS = ("flat", "mip", "plain sizes", "plain opacities", "cloudcompare", "nan", "big endian", "zip")


def build(colours="sh", *variations):
    """A file's name and contents, and the Gaussians that it stands for."""
    scales, opacities = HEAD.scales[:, : 2 if "flat" in variations else 3].astype(float), HEAD.opacities
    sizes = scales if "plain sizes" in variations else np.log(scales)
    columns = dict(zip("xyz", HEAD.means.T)) | {f"rot_{n}": each for n, each in enumerate(HEAD.quats.T)}
    columns |= {f"scale_{n}": each for n, each in enumerate(sizes.T)}
    columns["opacity"] = opacities if "plain opacities" in variations else HEAD.opacity_logits
    if "mip" in variations:
        columns["filter_3D"], blurred = FILTERS, np.sqrt(scales**2 + FILTERS[:, None] ** 2)
        scales, opacities = blurred, opacities * scales.prod(axis=1) / blurred.prod(axis=1)
    columns = {name: each.astype("f4") for name, each in columns.items()}
    columns |= dict(zip(COLOURS[colours][0], COLOURS[colours][1].T))
    scales = np.pad(scales, ((0, 0), (0, 3 - scales.shape[1])))
    expected = replace(HEAD, scales=scales, opacity_logits=np.log(opacities / (1 - opacities)))
    if "nan" in variations:
        for name, row in zip(("x", "opacity", "scale_0"), BAD_ROWS):
            columns[name][row] = np.nan
        expected = expected.subset(np.delete(np.arange(COUNT), BAD_ROWS))
    if "cloudcompare" in variations:
        plain = ("x", "y", "z", "red", "green", "blue")
        columns = {name if name in plain else f"scalar_{name}": each for name, each in columns.items()}
    rows = np.rec.fromarrays(list(columns.values()), names=list(columns))
    order = ">" if "big endian" in variations else "<"
    PlyData([PlyElement.describe(rows, "vertex")], "ascii" in variations, order).write(buffer := io.BytesIO())
    if "zip" in variations:
        return Path("a.zip"), zip_of({"capture/gs_a.ply": buffer.getvalue()}), expected
    return Path("a.ply"), buffer.getvalue(), expected


def zip_of(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def opened(name, contents):
    file = open_contents(name, contents)
    return file, file.read(FlameFiles())


def table(contents):
    if contents.startswith(b"PK"):
        contents = zipfile.ZipFile(io.BytesIO(contents)).read("capture/gs_a.ply")
    return PlyData.read(io.BytesIO(contents))["vertex"].data


def assert_same(found, expected):
    assert_allclose(found.means, expected.means, atol=1e-6)
    assert_allclose(covariances(found), covariances(expected), atol=1e-9)
    assert_allclose(found.opacities, expected.opacities, atol=1e-5)
    assert_allclose(found.dc, expected.dc, atol=1e-5)


def mixtures(colours):
    """No variation and all of them. The kinds of colour share out each one alone, and each pair."""
    few = [*combinations(VARIATIONS, 1), *combinations(VARIATIONS, 2), ("ascii", "nan")]
    return [(), VARIATIONS, *few[list(COLOURS).index(colours) :: len(COLOURS)]]


@pytest.mark.parametrize("colours", COLOURS)
def test_each_mixture_is_read_and_a_mask_changes_only_its_colours(colours):
    for variations in mixtures(colours):
        name, contents, expected = build(colours, *variations)
        file, avatar = opened(name, contents)
        assert_same(avatar.gaussians, expected)
        guessed = colours == "lam" or any(each.startswith("plain") for each in variations)
        assert len(file.warnings) == guessed + ("nan" in variations), variations

        new = avatar.colours[::-1].copy()
        (masked,) = file.recoloured(new)
        assert_same(opened(name, masked)[1].gaussians, expected.with_dc(expected.dc[::-1]))
        before, after = table(contents), table(masked)
        assert after.dtype == before.dtype
        for column in before.dtype.names:
            kept = slice(None) if column.removeprefix("scalar_") not in COLOURS[colours][0] else []
            assert_array_equal(after[column][kept], before[column][kept])
        assert "nan" not in variations or after[BAD_ROWS].tobytes() == before[BAD_ROWS].tobytes()


@pytest.mark.parametrize("variations", [["flat", "nan"], ["mip"], VARIATIONS[1:], VARIATIONS], ids=str)
def test_a_new_shape_is_written_in_the_same_dialect(variations, tmp_path):
    name, contents, _ = build("bytes", *variations)
    (tmp_path / name).write_bytes(contents)
    file, original = avatar_io.load(tmp_path / name, CommonSettings())
    reshaping = waves(original)
    file.write(replace(Mask.of(original), reshaping=reshaping), output := tmp_path / f"out-{name}")
    assert_same(avatar_io.load(output, CommonSettings())[1].gaussians, reshaping.after)
    assert table(output.read_bytes()).dtype == table(contents).dtype


def test_a_filter_is_warned_of_until_converting_applies_it(tmp_path):
    _, contents, expected = build("sh", "mip")
    (tmp_path / "a.ply").write_bytes(contents)
    aegis.convert(tmp_path / "a.ply", tmp_path / "b.ply")
    before, after = (open_avatar(tmp_path / name) for name in ("a.ply", "b.ply"))
    (extra,) = before.extras(ColourCopies(RGB, RGB))
    assert "convert the file" in extra.advice and not extra.blocks
    assert not after.extras(ColourCopies(RGB, RGB))
    assert_same(after.stored_gaussians(), expected)


def test_a_guess_is_said_once_and_a_mask_cannot_turn_it(tmp_path, caplog):
    (tmp_path / "a.ply").write_bytes(build("lam", "plain sizes")[1])
    file, avatar = avatar_io.load(tmp_path / "a.ply", CommonSettings())
    assert caplog.text.count("plain RGB, as LAM writes them and sizes without logarithms") == 1
    grey = np.full_like(avatar.colours, 0.4)  # by its values, this would be SH
    assert_allclose(Mask.of(opened(Path("a.ply"), *file.recoloured(grey))[1]).rgb, 0.4)

    pale = replace(HEAD, dc=RGB)  # and this plain RGB
    assert_same(opened(Path("a.ply"), encode_ply(pale))[1].gaussians, pale)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3, 1e5])
def test_standard_values_are_not_taken_for_plain_ones_in_any_unit(unit):
    scaled = replace(HEAD, means=HEAD.means * unit, scales=HEAD.scales * unit)
    contents = encode_ply(scaled)
    assert b"comment" not in contents[:500] and not opened(Path("a.ply"), contents)[0].warnings


def test_a_mask_that_was_made_on_washed_out_colours_is_refused():
    name, contents, _ = build("lam")
    rows = table(contents).copy()
    rows["f_dc_0"] += RANDOM.uniform(-0.2, 0.2, COUNT).astype("f4")  # which leaves 0..1, so it reads as SH
    PlyData([PlyElement.describe(rows, "vertex")]).write(buffer := io.BytesIO())
    with refused_input(Code.ANOTHER_AVATAR, "mask the original again"):
        separate_mask(opened(name, contents)[1], opened(name, buffer.getvalue())[1])


@pytest.mark.parametrize("colours", ["sh", "bytes"])
def test_many_rows_that_cannot_be_drawn_withhold_the_pass_until_stripped(colours):
    name, contents, _ = build(colours, "cloudcompare")
    rows = np.tile(table(contents), 2)
    rows["scalar_opacity"][COUNT:] = np.nan  # mend that, and the unmasked face is back
    PlyData([PlyElement.describe(rows, "vertex")]).write(buffer := io.BytesIO())
    file, avatar = opened(name, buffer.getvalue())
    copies = ColourCopies(RGB, RGB)
    assert [each.name for each in file.extras(copies) if each.blocks] == ["400 Gaussians that cannot be drawn"]
    file.strip_extras(copies)
    assert not file.extras(copies) and file.recoloured(avatar.colours) == [contents]


def test_a_lam_avatar_keeps_a_row_for_each_vertex(tmp_path):
    members = lam_members(COUNT)
    expected = open_avatar(write_lam(tmp_path / "whole.zip", members)).read(FlameFiles())
    rows = table(members["offset.ply"]).copy()
    rows["y"][BAD_ROWS] = np.nan
    PlyData([PlyElement.describe(rows, "vertex")]).write(buffer := io.BytesIO())
    file = open_avatar(write_lam(tmp_path / "a.zip", members | {"offset.ply": buffer.getvalue()}))
    avatar = file.read(FlameFiles())
    assert_array_equal(avatar.at_frame(5).means, np.delete(expected.at_frame(5).means, BAD_ROWS, axis=0))

    file.strip_extras(ColourCopies(avatar.colours, avatar.colours))
    written = table(zipfile.ZipFile(io.BytesIO(*file.recoloured(avatar.colours))).read("avatar/offset.ply"))
    assert_array_equal(np.flatnonzero(np.isnan(written["f_dc_1"])), BAD_ROWS)


@pytest.mark.parametrize("name", ["offset.ply", "renamed.ply", "a.zip"])
def test_lams_offsets_alone_ask_for_their_skin(name, tmp_path):
    offsets = table(build("lam")[1]).copy()
    for axis in "xyz":
        offsets[axis] = RANDOM.normal(0, 0.008, COUNT)
    PlyData([PlyElement.describe(offsets, "vertex")]).write(buffer := io.BytesIO())
    (tmp_path / name).write_bytes(zip_of({"offset.ply": buffer.getvalue()}) if name == "a.zip" else buffer.getvalue())
    with refused_input(Code.MISSING_PART, r"skin\.glb"):
        open_avatar(tmp_path / name).read(FlameFiles())


def test_a_zips_other_members_are_extras_and_its_avatar_can_leave_it(tmp_path):
    contents = build()[1]
    members = {"a.PLY": contents, "__MACOSX/._a.PLY": b"a fork", "cover.jpg": b"\xff\xd8\xff" + bytes(9000)}
    file, avatar = opened(Path("a.zip"), zip_of(members))
    assert ["cover.jpg" in each.name for each in file.extras(ColourCopies(RGB, RGB)) if each.blocks] == [True]
    assert file.unzipped().recoloured(avatar.colours) == [contents]


@pytest.mark.parametrize(
    ("names", "code", "message"),
    [
        (["a.ply", "b.spz"], Code.SEVERAL_AVATARS, r"2 avatar files: a\.ply, b\.spz"),
        (["notes.txt"], Code.NOT_AN_AVATAR, "no avatar file"),
        (["inner.zip"], Code.NOT_AN_AVATAR, "no avatar file"),
        (["run/point_cloud.ply", "run/flame_param.npz"], Code.UNSUPPORTED, "GaussianAvatars folder"),
    ],
)
def test_a_zip_of_anything_else_says_what_it_holds(names, code, message):
    with refused_input(code, f"{message}.*Unzip"):
        opened(Path("a.zip"), zip_of(dict.fromkeys(names, b"")))


@pytest.mark.parametrize("colours", COLOURS)
def test_a_blend_files_colourless_source_keeps_its_dialect(colours, tmp_path):
    name, contents, expected = build(colours, *VARIATIONS[:-1])
    file, avatar = opened(name, contents)
    file.was_misread = False  # as importing does
    source = stored_source.unpack(stored_source.pack(file, len(expected)), tmp_path / "source")
    assert source.read(FlameFiles()).coding == avatar.coding and not source.was_misread
    assert_same(opened(name, *source.recoloured(avatar.colours))[1].gaussians, expected)


@pytest.mark.parametrize(("variation", "was_misread"), [("mip", True), ("plain sizes", True), ("big endian", False)])
def test_a_source_of_release_0_2_tells_whether_blender_shows_it_wrongly(variation, was_misread, tmp_path):
    blob = np.frombuffer(zip_of({"avatar.ply": build("sh", variation)[1]}), np.uint8)
    source = stored_source.unpack(blob, tmp_path / "old")
    assert source.was_misread == was_misread
    assert stored_source.unpack(stored_source.pack(source, COUNT), tmp_path / "again").was_misread == was_misread


@pytest.mark.parametrize(("name", "degree"), [("a.ply", 4), ("a.spz", 4), ("a.glb", 3), ("a.compressed.ply", 3)])
def test_degree_4_is_kept_where_it_fits_and_can_be_verified_where_not(name, degree, tmp_path, caplog):
    (tmp_path / "in.ply").write_bytes(encode_ply(cloud := random_gaussians(200, degree=4)))
    aegis.convert(tmp_path / "in.ply", tmp_path / name)
    original, written = (open_avatar(tmp_path / each).read(FlameFiles()) for each in ("in.ply", name))
    assert_allclose(written.gaussians.sh_rest, cloud.up_to_degree(degree).sh_rest, atol=0.04)
    assert ("up to degree 3" in caplog.text) == (degree == 3)
    assert separate_mask(original, written)[0].gaussians.sh_degree == degree


@pytest.mark.parametrize("name", ["mip", "lam_rgb", "activated"])
def test_the_shared_cases_are_nyx(shared, name):
    nyx = open_avatar(shared / "avatars/nyx.zip").read(FlameFiles()).gaussians
    found = open_avatar(shared / f"cases/files/{name}.ply").read(FlameFiles()).gaussians
    nyx = nyx if len(found) == len(nyx) else nyx.subset(slice(None, None, 20))
    assert_allclose(found.dc, nyx.dc, atol=1e-4)
    assert_allclose(found.scales, nyx.scales, rtol=1e-3)
    assert_allclose(found.opacities, nyx.opacities, atol=1e-3)
