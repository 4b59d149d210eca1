"""What a file holds besides its Gaussians, the mark, and the files that an output would replace."""

import base64
import colorsys
import gzip
import io
import json
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.recfunctions import append_fields
from plyfile import PlyData, PlyElement

from aegis.avatar.extras import ColourCopies
from aegis.avatar.mark import Mark
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import encode_as, open_avatar, open_contents
from egg_head import egg_head
from refusals import refused_input
from synthetic import lam_members, random_gaussians, spz_version_4, write_lam

HEAD = egg_head(2000)
RGB = (0.28209479 * HEAD.dc + 0.5).clip(0, 1)
BYTES = np.rint(255 * RGB).astype(np.uint8)
PACKED = BYTES.astype(np.uint32) @ np.uint32([1 << 16, 1 << 8, 1])
PNG = b"\x89PNG\r\n\x1a\n" + np.random.default_rng(0).bytes(2000)
MARK = Mark.made_on({"sface": "0ba9fbfa01b5270c96", "my net: é\nend_header": ""})


def delivered(file, output, strip=False, flame=None):
    """Masks with noise and writes the file. Returns what is found in that, as names by kind."""
    original = file.read(FlameFiles(flame))
    before = Mask.of(original).rgb
    if strip:
        file.strip_extras(ColourCopies(before, before))
    file.write(Mask.from_dc_change(original, np.random.default_rng(0).uniform(-0.1, 0.1, before.shape)), output)
    written = open_avatar(output)
    extras = written.extras(ColourCopies(before, Mask.of(written.read(FlameFiles(flame))).rgb))
    return {kind: [each.name for each in extras if each.kind == kind] for kind in {each.kind for each in extras}}


def ply_with(columns=(), elements=(), comments=(), name="a.ply"):
    ply = PlyData.read(io.BytesIO(encode_as(HEAD, Path(name))))
    rows = ply["vertex"].data.copy()
    for column, values in dict(columns).items():
        if column in rows.dtype.names:
            rows[column] = values
        else:
            rows = append_fields(rows, column, values, usemask=False)
    parts = [PlyElement.describe(rows, "vertex") if each.name == "vertex" else each for each in ply]
    PlyData([*parts, *elements], comments=list(comments)).write(buffer := io.BytesIO())
    return open_contents(Path(name), buffer.getvalue())


COPIES = {
    "fractions": dict(zip(("Col_r", "Col_g", "Col_b"), RGB.T)),
    "linear light": dict(zip("abc", RGB.T**2.2)),
    "bytes": dict(zip(("diffuse_red", "diffuse_green", "diffuse_blue"), BYTES.T)),
    "a backup of the coefficients": dict(zip(("f_dc_0_old", "f_dc_3", "rot_old"), HEAD.dc.T)),
    "in the normals": dict(zip(("nx", "ny", "nz"), RGB.T)),
    "grey": {"intensity": RGB.mean(axis=1)},
    "packed": {"rgba": PACKED},
    "packed as PCL does": {"rgb": PACKED.view(np.float32)},
    "hsv": dict(zip("hsv", np.float32([colorsys.rgb_to_hsv(*each) for each in RGB]).T)),
    "of the face alone": {"paint": RGB[:, 0] * (HEAD.means[:, 2] > 0.05)},
}


@pytest.mark.parametrize("columns", COPIES.values(), ids=COPIES)
def test_a_copy_of_the_colours_is_found_whatever_its_name_and_coding(columns, tmp_path):
    (found,) = delivered(ply_with(columns), tmp_path / "out.ply")["unmasked"]
    assert found.endswith(", ".join(columns))
    assert delivered(ply_with(columns), tmp_path / "out.ply", strip=True) == {}
    assert "nx" in PlyData.read(tmp_path / "out.ply")["vertex"]


def test_the_masks_own_change_is_a_copy_too():
    change = np.random.default_rng(0).uniform(-0.03, 0.03, RGB.shape)
    assert ColourCopies(RGB, RGB + change).holds_copy(change[:, 0])


def test_other_columns_and_the_viewers_copy_that_follows_the_mask_are_kept(tmp_path):
    columns = dict(zip(("red", "green", "blue"), BYTES.T)) | dict(zip(("nx", "ny", "nz"), HEAD.means.T))
    columns |= {"label": np.arange(len(HEAD), dtype=np.int32), "filter_3D": HEAD.scales[:, 0]}
    for strip in (False, True):
        assert delivered(ply_with(columns), tmp_path / "out.ply", strip) == {"listed": ["Mip-Splatting's filter"]}
        assert set(columns) <= set(PlyData.read(tmp_path / "out.ply")["vertex"].data.dtype.names)


@pytest.mark.parametrize("name", ["a.ply", "a.compressed.ply"])
def test_comments_are_listed_and_large_elements_block(name, tmp_path):
    def file():
        tables = {"camera": np.zeros(16, [("value", "f4")]), "backup": np.zeros(500, [("value", "f4")])}
        return ply_with((), [PlyElement.describe(rows, key) for key, rows in tables.items()], ["scan of Jane"], name)

    assert delivered(file(), tmp_path / name) == {
        "listed": ['the comment "scan of Jane"'],
        "unchecked": ["the element backup"],
    }
    assert delivered(file(), tmp_path / name, strip=True) == {}


@pytest.fixture(scope="module")
def members():
    return lam_members(600)


def lam_with(members, tmp_path, more):
    write_lam(tmp_path / "in.zip", members | more)
    return open_avatar(tmp_path / "in.zip")


def as_json(value):
    return json.dumps(value).encode()


BLOCKING = {
    "offset.ply.bak": b"ply\n",
    "thumb": PNG,
    "._photo.jpg": PNG,
    "Thumbs.db": b"\0" + PNG,
    "notes.bin": b"\1\2\3",
    "renamed.json": PNG,
    "preview.json": as_json({"a": [{"b": base64.b64encode(PNG).decode()}]}),
    "triples.json": as_json({"a": RGB[:500].tolist()}),
    "rows.json": as_json({str(row): each for row, each in enumerate(BYTES[:500].tolist())}),
    "hex.json": as_json([f"#{each:06x}" for each in PACKED.tolist()]),
    "flat.json": as_json(BYTES.ravel().tolist()),
}
HARMLESS = {
    "LICENSE.txt": b"Permission is hereby granted",
    ".DS_Store": b"\0\0\0\1Bud1",
    "._offset.ply": b"\0\5\26\7",
    "vertex_order.json": as_json(np.random.default_rng(0).permutation(600).tolist()),
    "outline.json": as_json({f"{each:.4f}": each / 9 for each in np.linspace(1, 2, 900).tolist()}),
    "take 2.json": as_json(
        {"frames": [{"weights": each} for each in np.random.default_rng(0).random((99, 52)).tolist()]}
    ),
}


def test_an_archives_unknown_members_block_and_litter_and_plain_json_do_not(members, tmp_path):
    colours = lam_with(members, tmp_path, {}).read(FlameFiles()).colours
    blocking = BLOCKING | {"scaled.json": as_json({"a": (5 * colours.T - 2).tolist()})}
    found = delivered(lam_with(members, tmp_path, blocking | HARMLESS), tmp_path / "out.zip")
    assert found == {"unchecked": [f"the member avatar/{name}" for name in blocking]}
    assert delivered(lam_with(members, tmp_path, blocking | HARMLESS), tmp_path / "out.zip", strip=True) == {}
    assert {Path(name).name for name in zipfile.ZipFile(tmp_path / "out.zip").namelist()} >= {*members, *HARMLESS}


def test_a_texture_in_the_rig_is_found_and_erased(members, tmp_path):
    skin = members["skin.glb"]
    end = 20 + struct.unpack_from("<I", skin, 12)[0]
    document, binary = json.loads(skin[20:end]), skin[end + 8 :]
    document["images"] = [{"bufferView": len(document["bufferViews"]), "mimeType": "image/png"}]
    document["bufferViews"].append({"buffer": 0, "byteOffset": len(binary), "byteLength": len(PNG)})
    text, binary = as_json(document).ljust(-(-len(as_json(document)) // 4) * 4), binary + PNG
    body = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN\0") + binary
    textured = {"skin.glb": struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body}
    assert "textures" in delivered(lam_with(members, tmp_path, textured), tmp_path / "out.zip")["unchecked"][0]
    assert delivered(lam_with(members, tmp_path, textured), tmp_path / "out.zip", strip=True) == {}
    assert PNG[:64] not in zipfile.ZipFile(tmp_path / "out.zip").read("avatar/skin.glb")


def test_an_unknown_array_beside_the_flame_parameters(synthetic_files, tmp_path):
    folder, flame = shutil.copytree(synthetic_files / "flame_avatar", tmp_path / "in"), synthetic_files / "flame.pkl"
    np.savez(folder / "flame_param.npz", **dict(np.load(folder / "flame_param.npz")), tex=BYTES)
    assert delivered(open_avatar(folder), tmp_path / "out", flame=flame) == {
        "unchecked": ["tex.npy in flame_param.npz"]
    }
    assert delivered(open_avatar(folder), tmp_path / "out", strip=True, flame=flame) == {}


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(("record", "kind"), [(b"a camera", "listed"), (PNG, "unchecked")], ids=["small", "large"])
def test_spz_extensions(version, record, kind, tmp_path):
    plain = encode_as(HEAD, Path("a.spz"))
    contents = spz_version_4(plain, record) if version == 4 else gzip.compress(gzip.decompress(plain) + record)
    assert list(delivered(open_contents(Path("a.spz"), contents), tmp_path / "out.spz")) == [kind]
    assert "unchecked" not in delivered(open_contents(Path("a.spz"), contents), tmp_path / "out.spz", strip=True)


@pytest.mark.parametrize("name", ["james.zip", "nyx.zip", "nyx_torso.zip", "ink.zip", "statue.zip", "nyx.ply"])
def test_real_avatars_hold_no_extras(shared, name, tmp_path):
    assert delivered(open_avatar(shared / "avatars" / name), tmp_path / name) == {}


@pytest.mark.parametrize("name", ["a.ply", "a.compressed.ply", "a.spz", "a.sog", "a.zip"])
def test_the_mark_is_written_once_and_can_be_left_out(name, members, tmp_path):
    file = (
        lam_with(members, tmp_path, {}) if name == "a.zip" else open_contents(Path(name), encode_as(HEAD, Path(name)))
    )
    colours = file.read(FlameFiles()).colours
    (bare,) = file.recoloured(colours)
    for mark in (MARK, Mark(MARK.recognizers, allows_least_alike=True), Mark(), None):
        file.mark = mark
        file = open_contents(Path(name), *file.recoloured(colours))
        assert (file.mark, file.extras(ColourCopies(colours, colours))) == (mark, [])
        np.testing.assert_array_equal(file.read(FlameFiles()).colours, colours)
    assert file.recoloured(colours) == [bare]


def test_a_mark_of_a_later_version_still_tells_a_mask():
    assert Mark.decode("aegis-mask 2 {anything}").recognizers is None
    assert Mark.decode("aegis-masked by hand") is None


@pytest.mark.parametrize("kind", ["GaussianAvatars", "LAM", "SOG", "training run"])
def test_an_output_folder_replaces_an_earlier_mask_and_no_other_avatar(kind, synthetic_files, tmp_path):
    def folder(name, seed):
        path, cloud = tmp_path / name, random_gaussians(20, seed=seed)
        if kind == "GaussianAvatars":
            shutil.copytree(synthetic_files / "flame_avatar", path)
            ply = PlyData.read(path / "point_cloud.ply", mmap=False)
            ply["vertex"]["x"] += seed
            ply.write(path / "point_cloud.ply")
        elif kind == "SOG":
            zipfile.ZipFile(io.BytesIO(encode_as(cloud, Path("a.sog")))).extractall(path)
        else:
            files = lam_members(600 + seed) if kind == "LAM" else {"point_cloud.ply": encode_as(cloud, Path("a.ply"))}
            path.mkdir()
            for each, contents in files.items():
                (path / each).write_bytes(contents)
        return open_avatar(path)

    for _ in range(2):
        delivered(folder(f"first {_}", 0), tmp_path / "out", flame=synthetic_files / "flame.pkl")
    with refused_input(Code.WOULD_OVERWRITE, "belongs to another avatar"):
        folder("second", 1).check_output(tmp_path / "out")
