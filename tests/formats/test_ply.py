import io
from dataclasses import astuple

import numpy as np
import pytest
from numpy.lib.recfunctions import append_fields, drop_fields, repack_fields
from numpy.testing import assert_allclose, assert_array_equal
from plyfile import PlyData, PlyElement

from aegis.core.error_codes import Code
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.ply.ply_file import encode_ply
from aegis.formats.registry import open_avatar
from refusals import refused_input
from synthetic import mask_of, random_gaussians

COLOUR = ["f_dc_0", "f_dc_1", "f_dc_2"]


def read(path):
    return open_avatar(path).read(FlameFiles())


def write_rows(path, rows, *more, **options):
    PlyData([PlyElement.describe(rows, "vertex"), *more], **options).write(path)
    return path


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "cloud é.ply"
    path.write_bytes(encode_ply(random_gaussians(20, degree=1)))
    return path


@pytest.fixture
def rows(path):
    return PlyData.read(path, mmap=False)["vertex"].data


@pytest.mark.parametrize("degree", range(5))
def test_every_degree_survives_a_round_trip(path, degree):
    gaussians = random_gaussians(50, degree)
    path.write_bytes(encode_ply(gaussians))
    found = read(path).gaussians
    assert found.sh_degree == degree
    for actual, expected in zip(astuple(found), astuple(gaussians)):
        assert actual.dtype == np.float32
        assert_allclose(actual, expected, rtol=1e-6)


def test_columns_mean_what_3dgs_means(path, rows):
    rows[0] = (1, 2, 3, 0, 0, 0, 0.1, 0.2, 0.3, *range(9), np.log(3), 0, np.log(2), -np.inf, 0, 0, 3, 4)
    gaussians = read(write_rows(path, rows)).gaussians
    assert_allclose(gaussians.means[0], [1, 2, 3])
    assert_allclose(gaussians.dc[0], [0.1, 0.2, 0.3])
    assert_array_equal(gaussians.sh_rest[0], [[0, 3, 6], [1, 4, 7], [2, 5, 8]])
    assert_allclose(gaussians.opacities[0], 0.75)
    assert_allclose(gaussians.scales[0], [1, 2, 0])
    assert_allclose(gaussians.quats[0], [0, 0, 0.6, 0.8])


def test_infinite_logits_and_zero_rotations_are_usable(path, rows):
    rows["opacity"][:2] = np.inf, -np.inf
    for axis in range(4):
        rows[f"rot_{axis}"][0] = 0
    gaussians = read(write_rows(path, rows)).gaussians
    assert_array_equal(gaussians.opacities[:2], [1, 0])
    assert_array_equal(gaussians.quats[0], [1, 0, 0, 0])


@pytest.mark.parametrize("degree", range(5))
def test_only_colour_bytes_change(path, tmp_path, degree):
    path.write_bytes(before := encode_ply(random_gaussians(50, degree)))
    colours = read(path).colours + np.float32(0.25)
    open_avatar(path).write(mask_of(colours), tmp_path / "out.ply")

    header, body = before.split(b"end_header\n")
    table = np.frombuffer(body, "<f4").reshape(50, -1).copy()
    table[:, 6:9] = colours
    assert (tmp_path / "out.ply").read_bytes() == header + b"end_header\n" + table.tobytes()
    assert path.read_bytes() == before


@pytest.mark.parametrize("options", [{}, {"byte_order": ">"}, {"text": True}], ids=["little", "big", "ascii"])
def test_an_unusual_file_keeps_everything_else(path, rows, tmp_path, options):
    expected = read(path).gaussians
    rows = append_fields(rows, "segment", np.arange(len(rows), dtype="u1"), usemask=False)
    rows = repack_fields(rows[list(rows.dtype.names[::-1])])
    camera = PlyElement.describe(np.array([(35.0,)], [("focal", "f8")]), "camera")
    nothing = PlyElement.describe(np.zeros(0, [("unused", "f4")]), "empty")
    file = open_avatar(write_rows(path, rows, camera, nothing, comments=["made by a studio"], **options))
    avatar = file.read(FlameFiles())
    assert_array_equal(avatar.gaussians.sh_rest, expected.sh_rest)

    file.write(mask_of(-avatar.colours), tmp_path / "out.ply")
    written = PlyData.read(tmp_path / "out.ply")
    assert written.header == PlyData.read(path).header
    assert written["camera"]["focal"] == [35]
    for column in rows.dtype.names:
        assert_array_equal(written["vertex"][column], -rows[column] if column in COLOUR else rows[column])


@pytest.mark.parametrize("text", [False, True], ids=["binary", "ascii"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"\n", b"\r\n"),
        (b"\n", b" \n"),
        (b"ply\n", b"\xef\xbb\xbfply\n"),
        (b"1.0\n", "1.0\ncomment C:\\José end_header\n".encode()),
    ],
    ids=["crlf", "spaces", "bom", "accents"],
)
def test_a_header_as_other_programs_write_it_gives_the_same_avatar(path, rows, tmp_path, text, old, new):
    expected = read(path).gaussians
    header, end, body = write_rows(path, rows, text=text).read_bytes().partition(b"end_header\n")
    path.write_bytes((header + end).replace(old, new) + (body.replace(old, new) if text else body))
    open_avatar(path).write(mask_of(read(path).colours), tmp_path / "OUT.PLY")
    for actual, wanted in zip(astuple(read(tmp_path / "OUT.PLY").gaussians), astuple(expected)):
        assert_array_equal(actual, wanted)


@pytest.mark.parametrize(("kind", "old", "new"), [("u1", 7, [0, 128, 255]), ("f4", 0.25, [0, 0.5, 1])])
def test_a_copy_of_the_colours_for_point_cloud_viewers_follows_the_mask(path, rows, tmp_path, kind, old, new):
    names = ["red", "green", "blue"]
    write_rows(path, append_fields(rows, names, [np.full(len(rows), old, kind)] * 3, usemask=False))
    colours = read(path).colours
    colours[1] = -9, 0, 9
    open_avatar(path).write(mask_of(colours), tmp_path / "out.ply")
    written = PlyData.read(tmp_path / "out.ply")["vertex"].data[names]
    assert [list(row) for row in written[:3]] == [[old] * 3, new, [old] * 3]


def test_a_mesh_is_named_from_its_header_alone(path):
    elements = "element vertex 9000000\nproperty float x\nelement face 9000000\nproperty list uchar int vertex_indices"
    path.write_text(f"ply\nformat ascii 1.0\n{elements}\nend_header\n")
    with refused_input(Code.NOT_AN_AVATAR, "is a mesh"):
        read(path)


def test_untouched_doubles_keep_their_bytes(path, rows, tmp_path):
    doubles = rows.astype([(column, "f8") for column in rows.dtype.names])
    doubles["f_dc_0"] += 1e-12
    colours = read(write_rows(path, doubles)).colours
    colours[0, 0] = 2
    open_avatar(path).write(mask_of(colours), tmp_path / "out.ply")
    assert_array_equal(PlyData.read(tmp_path / "out.ply")["vertex"]["f_dc_0"], [2, *doubles["f_dc_0"][1:]])


def test_a_file_can_be_written_twice_and_after_its_source_is_gone(path, tmp_path):
    before, file = path.read_bytes(), open_avatar(path)
    path.write_bytes(b"")
    colours = file.read(FlameFiles()).colours
    file.write(mask_of(colours + 1), tmp_path / "out.ply")
    file.write(mask_of(colours), tmp_path / "out.ply")
    assert (tmp_path / "out.ply").read_bytes() == before


@pytest.mark.parametrize("colours", [np.zeros((19, 3)), np.zeros((20, 2)), np.full((20, 3), np.nan)])
def test_unusable_colours_are_not_written(path, tmp_path, colours):
    with refused_input(Code.INVALID_NUMBERS, "20 Gaussians"):
        open_avatar(path).write(mask_of(colours), tmp_path / "out.ply")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "code", "message"),
    [
        (lambda rows: rows[:0], Code.EMPTY, None),
        (lambda rows: repack_fields(rows[["x", "y", "z"]]), Code.NOT_AN_AVATAR, "plain point cloud"),
        (lambda rows: drop_fields(rows, "opacity"), Code.NOT_AN_AVATAR, "lacks the Gaussian properties opacity"),
        (lambda rows: drop_fields(rows, "f_rest_8"), Code.UNSUPPORTED, "8 f_rest properties"),
        (lambda rows: rows.astype([(column, "i4") for column in rows.dtype.names]), Code.UNSUPPORTED, "integers"),
        (lambda rows: np.zeros(3, [("packed_position", "u4")]), Code.DAMAGED, "compressed PLY"),
    ],
)
def test_another_kind_of_ply_is_named(path, rows, change, code, message):
    with refused_input(code, message):
        read(write_rows(path, change(rows)))


@pytest.mark.parametrize(
    ("column", "value"),
    [("y", np.inf), ("f_dc_1", np.nan), ("opacity", np.nan), ("scale_2", 500), ("rot_0", np.nan), ("f_dc_0", 3e38)],
)
def test_a_row_with_a_bad_number_is_located_and_left_as_it_is(path, rows, column, value):
    expected = read(path).gaussians.means
    rows[column][7] = value
    file = open_avatar(write_rows(path, rows))
    avatar = file.read(FlameFiles())
    assert "1 of 20 Gaussians" in file.warnings[0] and f"{column} of row 7" in file.warnings[0]
    assert_array_equal(avatar.gaussians.means, np.delete(expected, 7, axis=0))
    (masked,) = file.recoloured(-avatar.colours)
    written = PlyData.read(io.BytesIO(masked))["vertex"].data
    assert written[7].tobytes() == rows[7].tobytes()
    assert_array_equal(np.delete(written, 7)["f_dc_2"], -np.delete(rows, 7)["f_dc_2"])

    rows[column][7:] = value
    with refused_input(Code.INVALID_NUMBERS, r"13 of 20 Gaussians.*training failed"):
        read(write_rows(path, rows))


@pytest.mark.parametrize("kept", [0, 30, -10])
def test_a_truncated_file_is_refused(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    with refused_input(Code.DAMAGED):
        read(path)


@pytest.mark.parametrize(
    "name", ["avatars/james.ply", "formats/decoded/james_v3.spz.ply", "formats/decoded/wave_0002.sog.ply"]
)
def test_other_tools_files_come_back_byte_for_byte(shared, name):
    assert open_avatar(shared / name).recoloured(read(shared / name).colours) == [(shared / name).read_bytes()]
