"""A new shape is written into every format, and the old one is not."""

import gzip
import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.recfunctions import append_fields
from numpy.testing import assert_allclose, assert_array_equal
from plyfile import PlyData, PlyElement

from aegis.avatar.extras import ColourCopies
from aegis.avatar.mask import Mask
from aegis.core.settings import CommonSettings
from aegis.formats.bundle import Bundle, zipped
from aegis.formats.gltf.accessors import AccessorReader
from aegis.formats.gltf.container import join_glb, split_glb
from aegis.formats.ply.ply_file import encode_ply
from aegis.formats.registry import encode_as
from aegis.pipeline import avatar_io
from egg_head import egg_head
from synthetic import covariances, lam_members, spz_version_4, waves, write_lam


def write_reshaped(path, output, flame=None):
    """The original, its reshaping, and the avatar that was written."""
    file, original = avatar_io.load(path, settings := CommonSettings(flame=flame))
    reshaping = waves(original)
    file.write(replace(Mask.of(original), reshaping=reshaping), output)
    assert_array_equal(avatar_io.read(file, settings).gaussians.means, original.gaussians.means)
    return original, reshaping, avatar_io.load(output, settings)[1]


def assert_holds(written, reshaping, rounding):
    """`rounding` is as a share of the whole change."""
    for part in (lambda each: each.means, covariances):
        before, after = part(reshaping.before), part(reshaping.after)
        assert np.abs(part(written.gaussians) - after).mean() < rounding * np.abs(after - before).mean()
    assert_array_equal(written.gaussians.opacities, reshaping.before.opacities)
    assert_array_equal(written.gaussians.sh_rest, reshaping.before.sh_rest)


@pytest.mark.parametrize("name", ["a.ply", "a.splat", "a.compressed.ply", "a.spz", "v4.spz", "a.sog", "a.glb"])
def test_a_static_format_holds_the_new_shape_and_leaves_the_rest(name, tmp_path):
    contents = encode_as(egg_head(3000), tmp_path / name)
    (tmp_path / name).write_bytes(spz_version_4(contents) if name == "v4.spz" else contents)
    original, reshaping, written = write_reshaped(tmp_path / name, tmp_path / f"out-{name}")
    assert_holds(written, reshaping, rounding=1e-3 if name in ("a.ply", "a.glb") else 0.6)
    assert_allclose(written.gaussians.means, reshaping.after.means, atol=2e-4)
    assert_allclose(written.colours, original.colours, atol=1e-6)
    still = ~(reshaping.changed("means") | reshaping.changed("quats"))
    assert still.sum() > 300
    assert_array_equal(written.gaussians.quats[still], original.gaussians.quats[still])


@pytest.mark.parametrize("pattern", ["james*.spz", "james*.sog"])
def test_files_of_other_writers_hold_it_too(shared, pattern, tmp_path):
    paths = sorted((shared / "formats").glob(pattern))
    assert paths
    for path in paths:
        _, reshaping, written = write_reshaped(path, tmp_path / path.name)
        assert_holds(written, reshaping, rounding=0.6)


@pytest.mark.parametrize("name", ["version-2.spz", "version-3.sog"])
def test_versions_with_other_rotations_hold_it_too(name, tmp_path):
    contents = encode_as(egg_head(3000), tmp_path / name)
    if name.endswith(".spz"):
        stored = gzip.decompress(contents)
        rotations = np.random.default_rng(0).integers(80, 176, 3 * 3000, np.uint8).tobytes()
        contents = gzip.compress(stored[:4] + b"\2" + stored[5 : 16 + 16 * 3000] + rotations)
    else:
        members = Bundle.unzip(tmp_path, io.BytesIO(contents)).members
        contents = zipped({key: each.replace(b'"version": 2', b'"version": 3') for key, each in members.items()})
    (tmp_path / name).write_bytes(contents)
    _, reshaping, written = write_reshaped(tmp_path / name, tmp_path / f"out-{name}")
    assert np.abs((written.gaussians.quats * reshaping.after.quats).sum(axis=1)).mean() > 0.9995
    assert np.abs((reshaping.before.quats * reshaping.after.quats).sum(axis=1)).mean() < 0.999


def test_a_plys_normals_turn_and_a_copy_of_the_positions_is_found_and_stripped(tmp_path):
    head = egg_head(3000)
    rows = PlyData.read(io.BytesIO(encode_ply(head)))["vertex"].data
    rows["nz"] = 1
    others = 1000 * head.means[:, 1], np.random.default_rng(0).random(3000)
    rows = append_fields(rows, ["rest_height", "confidence"], others, usemask=False)
    PlyData([PlyElement.describe(rows, "vertex")]).write(tmp_path / "a.ply")
    original, reshaping, _ = write_reshaped(tmp_path / "a.ply", tmp_path / "out.ply")
    written = PlyData.read(tmp_path / "out.ply")["vertex"]
    normals = np.column_stack([written[name] for name in ("nx", "ny", "nz")])
    assert_allclose(np.einsum("na,nab->nb", normals, reshaping.jacobians[:, :, :2]), 0, atol=1e-6)
    assert_allclose(np.linalg.norm(normals, axis=1), 1, atol=1e-6)

    file, rgb = avatar_io.load(tmp_path / "out.ply", CommonSettings())[0], Mask.of(original).rgb
    assert not file.extras(ColourCopies(rgb, rgb))
    (extra,) = file.extras(copies := ColourCopies(rgb, rgb, (head.means, reshaping.after.means)))
    assert (extra.name, extra.kind) == ("a copy of the original colours or shape in the column rest_height", "unmasked")
    file.strip_extras(copies)
    assert not file.extras(copies)


def test_a_lam_avatar_keeps_its_rig_and_no_member_keeps_the_old_shape(tmp_path):
    members = lam_members(2000)
    document, rest = split_glb(members["skin.glb"])
    attributes = document["meshes"][0]["primitives"][0]["attributes"]
    position = document["accessors"][attributes["POSITION"]]
    # Normals that give the positions away, in bytes of their own.
    view = document["bufferViews"][position["bufferView"]]
    document["bufferViews"].append(view | {"byteOffset": len(rest) - 8})
    document["accessors"].append(position | {"bufferView": len(document["bufferViews"]) - 1})
    attributes["NORMAL"] = len(document["accessors"]) - 1
    rest += rest[8 + view["byteOffset"] :][: view["byteLength"]]
    rest[:4] = (len(rest) - 8).to_bytes(4, "little")
    write_lam(tmp_path / "a.zip", members | {"skin.glb": join_glb(document, rest), "outline.json": b"[0.1, 0.2]"})

    original, reshaping, written = write_reshaped(tmp_path / "a.zip", tmp_path / "out.zip")
    assert_holds(written, reshaping, rounding=1e-3)
    assert_array_equal(written.rigging.rig.shapes, original.rigging.rig.shapes)
    assert [clip.name for clip in written.rigging.clips] == ["face", "turn", "nod"]
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        skin, order = archive.read("avatar/skin.glb"), json.loads(archive.read("avatar/vertex_order.json"))
    rgb, shapes = Mask.of(original).rgb, (reshaping.before.means, reshaping.after.means)
    extras = avatar_io.load(tmp_path / "out.zip", CommonSettings())[0].extras(ColourCopies(rgb, rgb, shapes))
    assert [(each.name, each.kind) for each in extras] == [("outline.json, which is not reshaped", "listed")]
    old, new = original.rigging.rig.vertices, written.rigging.rig.vertices
    assert not any(vertex.tobytes() in skin for vertex in old[(old != new).any(axis=1)][::20])
    assert (np.diff(new[order, 2]) >= 0).all() and sorted(order) == list(range(len(new)))
    reader = AccessorReader.from_glb(skin)
    assert reader.document["accessors"][attributes["POSITION"]]["max"] == new.max(axis=0).tolist()
    outwards = (reader.finite_values(attributes["NORMAL"]) * (new - new.mean(axis=0))).sum(axis=1)
    assert (outwards > 0).mean() > 0.95


def test_neither_flames_shape_nor_its_static_offsets_give_the_original(synthetic_files, tmp_path):
    source, flame, output = synthetic_files / "flame_avatar", synthetic_files / "flame.pkl", tmp_path / "out"
    write_reshaped(source, output, flame)
    original, reshaping, written = write_reshaped(source, output, flame)  # an earlier output may be replaced
    assert_holds(written, reshaping, rounding=1e-2)
    pose = original.clip().pose(5)
    assert_allclose(written.posed(pose).means, reshaping.apply(original).posed(pose).means, atol=1e-5)

    before, after = (dict(np.load(folder / "flame_param.npz")) for folder in (source, output))
    assert {key: (each.shape, each.dtype) for key, each in after.items()} == {
        key: (each.shape, each.dtype) for key, each in before.items()
    }
    assert {key for key in before if not np.array_equal(before[key], after[key])} == {"shape", "static_offset"}
    assert abs(np.corrcoef(before["shape"], after["shape"])[0, 1]) < 0.2
    for dropped in ("static_offset", "shape"):
        np.savez(output / "flame_param.npz", **after | {dropped: 0 * after[dropped]})
        attacked = avatar_io.load(output, CommonSettings(flame=flame))[1]
        assert np.linalg.norm(attacked.gaussians.means - original.gaussians.means, axis=1).mean() > 0.003
