"""A file without its names holds the same avatar, and the owner's name nowhere."""

import gzip
import io
import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from plyfile import PlyData, PlyElement

from aegis.avatar.extras import ColourCopies
from aegis.avatar.mask import Mask
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.gltf.container import join_glb, split_glb
from aegis.formats.registry import encode_as, open_avatar
from synthetic import lam_members, random_gaussians

NAME = "JaneDoe"
GAUSSIANS = random_gaussians(300, 1)


def encoded(name):
    return encode_as(GAUSSIANS, Path(name))


def members_of(contents):
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def named_zip(members, folder=f"{NAME}/"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = NAME.encode()
        litter = {"._x": NAME, ".DS_Store": NAME, f"{NAME}.json": "[1]", "LICENSE": f"Copyright {NAME}"}
        for name, contents in (members | litter | {"info.json": json.dumps({"subject": NAME})}).items():
            member = zipfile.ZipInfo(folder + name)
            member.comment = NAME.encode()
            member.extra = struct.pack("<HH", 0x9999, len(NAME)) + NAME.encode()
            archive.writestr(member, contents)
    return buffer.getvalue()


def named_ply(contents):
    ply = PlyData.read(io.BytesIO(contents))
    ply["vertex"].comments = [NAME]
    letters = PlyElement.describe(np.array([(code,) for code in NAME.encode()], [("letter", "u1")]), "subject")
    buffer = io.BytesIO()
    PlyData([*ply, letters], comments=[NAME, "Vertical Axis: z"], obj_info=[NAME]).write(buffer)
    return buffer.getvalue()


def named_glb(contents):
    document, chunks = split_glb(contents)
    document["asset"] |= {"copyright": NAME, "generator": NAME, "extras": {NAME: 1}}
    document |= {NAME: 1, "extensions": {"KHR_xmp_json_ld": {"packets": [{"dc:title": NAME}]}}}
    document["extensionsUsed"] = [*document.get("extensionsUsed", ()), "KHR_xmp_json_ld"]
    document["materials"] = [{"name": NAME, "author": NAME, "pbrMetallicRoughness": {"from": [NAME]}}]
    for mesh in document.get("meshes", ()):
        for settings in mesh["primitives"][0].get("extensions", {}).values():
            settings |= {"source": NAME, NAME: 1}
    if "skins" in document:
        document["nodes"][0]["extensions"] = {f"{NAME}_asset": {"talent": NAME}}
    for key in ("scenes", "meshes", "accessors", "bufferViews", "skins", "animations"):
        for entry in document.get(key, ()):
            entry["name"] = f"{NAME} {entry.get('name', key)}"
    for node in document["nodes"]:
        node["name"] = f"{NAME}:{node['name']}" if node.get("name") in ("head", "hip") else f"{NAME}_{node.get('name')}"
    return join_glb(document, chunks)


def named_sog():
    members = members_of(encoded("a.sog"))
    meta = json.loads(members["meta.json"]) | {"asset": {"generator": NAME}, "model": "antialiased"}
    meta["scales"] |= {"note": NAME, "files": [f"{NAME}.webp"]}
    picture = io.BytesIO()
    Image.open(io.BytesIO(members.pop("scales.webp"))).save(picture, "WEBP", lossless=True, xmp=NAME.encode())
    return named_zip(members | {"meta.json": json.dumps(meta), f"{NAME}.webp": picture.getvalue()})


def named_spz():
    buffer = io.BytesIO()
    with gzip.GzipFile(NAME, "wb", fileobj=buffer) as file:
        file.write(gzip.decompress(encoded("a.spz")) + NAME.encode())
    return buffer.getvalue()


def named_lam():
    members = lam_members(300)
    take = json.loads(members["bsData.json"])
    take["metadata"]["audio"] = take["actor"] = take["frames"][0]["note"] = NAME
    members |= {name: named_glb(members[name]) for name in ("skin.glb", "animation.glb")}
    members |= {"offset.ply": named_ply(members["offset.ply"]), "bsData.json": json.dumps(take)}
    return named_zip(members | {"iris_occlusion.json": json.dumps({"left_iris": [[1, 2]], "of": NAME})})


NAMED = {
    "a.ply": lambda: named_ply(encoded("a.ply")),
    "a.compressed.ply": lambda: named_ply(encoded("a.compressed.ply")),
    "a.glb": lambda: named_glb(encoded("a.glb")),
    "a.sog": named_sog,
    "a.spz": named_spz,
    "ply.zip": lambda: named_zip({f"{NAME}.ply": named_ply(encoded("a.ply"))}),
    "lam.zip": named_lam,
}


def all_bytes(contents):
    """With those of whatever it packs."""
    if contents.startswith(b"PK"):
        return contents + b"".join(map(all_bytes, members_of(contents).values()))
    return contents + (gzip.decompress(contents) if contents.startswith(b"\x1f\x8b") else b"")


def rewritten(source, output, flame=None):
    file = open_avatar(source)
    file.strip_names()
    file.write(Mask.of(file.read(FlameFiles(flame))), output)
    return open_avatar(output)


@pytest.mark.parametrize("name", NAMED)
def test_no_name_is_left_and_the_avatar_is_the_same(name, tmp_path):
    source, output, again = (tmp_path / f"{start}{name}" for start in ("", "once ", "twice "))
    source.write_bytes(NAMED[name]())
    assert NAME.encode() in all_bytes(source.read_bytes())
    file = rewritten(source, output)
    assert NAME.encode() not in all_bytes(output.read_bytes())
    before, after = open_avatar(source).read(FlameFiles()), file.read(FlameFiles())
    for part in ("means", "scales", "quats", "dc", "sh_rest"):
        assert_array_equal(getattr(after.gaussians, part), getattr(before.gaussians, part))
    assert {extra.name for extra in file.extras(ColourCopies(after.colours, after.colours))} <= {"materials"}
    rewritten(output, again)
    assert again.read_bytes() == output.read_bytes()


def test_what_viewers_read_is_kept(tmp_path, caplog):
    for name in ("a.ply", "a.sog", "lam.zip"):
        (tmp_path / name).write_bytes(NAMED[name]())
        rewritten(tmp_path / name, tmp_path / f"out {name}")
    assert PlyData.read(tmp_path / "out a.ply").comments == ["Vertical Axis: z"]
    assert json.loads(members_of((tmp_path / "out a.sog").read_bytes())["meta.json"])["model"] == "antialiased"
    members = members_of((tmp_path / "out lam.zip").read_bytes())
    assert "avatar/" in members and json.loads(members["avatar/iris_occlusion.json"]) == {"left_iris": [[1, 2]]}
    assert {"hip", "head"} <= {node["name"] for node in split_glb(members["avatar/skin.glb"])[0]["nodes"]}
    assert "LICENSE is left out" in caplog.text

    before, after = (open_avatar(tmp_path / name).read(FlameFiles()) for name in ("lam.zip", "out lam.zip"))
    for old, new in zip(before.rigging.clips, after.rigging.clips, strict=True):
        moved = after.at_frame(len(new) - 1, new.name).means
        assert_array_equal(moved, before.at_frame(len(old) - 1, old.name).means)
        assert np.abs(moved - after.gaussians.means).max() > 0.005


@pytest.mark.parametrize("name", ["james.zip", "nyx_torso.zip"])
def test_the_joints_shapes_and_clips_of_real_lam_avatars_keep_their_names(shared, tmp_path, name):
    def names(path):
        members = {Path(name).name: contents for name, contents in members_of(path.read_bytes()).items()}
        skin, clips = (split_glb(members[name])[0] for name in ("skin.glb", "animation.glb"))
        joints = [skin["nodes"][number]["name"] for number in skin["skins"][0]["joints"]]
        files = {name for name in members if "." in name}
        return joints, skin["meshes"][0]["extras"], [clip["name"] for clip in clips["animations"]], files

    rewritten(shared / "avatars" / name, tmp_path / name)
    assert names(tmp_path / name) == names(shared / "avatars" / name)


def test_a_member_that_may_show_a_face_is_no_name_and_stays(tmp_path):
    (tmp_path / "a.zip").write_bytes(named_zip({"a.ply": encoded("a.ply"), "photo.jpg": b"\xff\xd8\xff"}))
    rewritten(tmp_path / "a.zip", tmp_path / "out.zip")
    assert list(members_of((tmp_path / "out.zip").read_bytes())) == ["avatar.ply", "photo.jpg"]


def test_flames_parameters_keep_only_their_own_arrays(synthetic_files, tmp_path):
    source = synthetic_files / "flame_avatar"
    own = dict(np.load(source / "flame_param.npz"))
    (tmp_path / "point_cloud.ply").write_bytes(named_ply((source / "point_cloud.ply").read_bytes()))
    np.savez(tmp_path / "flame_param.npz", subject=NAME, **own)
    rewritten(tmp_path, tmp_path / "out", synthetic_files / "flame.pkl")
    assert list(np.load(tmp_path / "out/flame_param.npz")) == list(own)
    assert NAME.encode() not in (tmp_path / "out/point_cloud.ply").read_bytes()


@pytest.mark.parametrize("name", ["a.ply", "a.compressed.ply", "a.glb", "a.sog", "a.spz"])
def test_harmonics_are_dropped_in_every_format(name, tmp_path):
    (tmp_path / name).write_bytes(encoded(name))
    file = open_avatar(tmp_path / name)
    before = file.read(FlameFiles())
    file.drop_harmonics()
    file.write(Mask.of(before), tmp_path / f"out {name}")
    after = open_avatar(tmp_path / f"out {name}").read(FlameFiles())
    assert before.gaussians.has_harmonics and not after.gaussians.has_harmonics
    assert_array_equal(after.colours, before.colours)
