"""Performances written into rigged files, and LAM's FLAME export."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import synthetic
from aegis.avatar.mask import Mask
from aegis.avatar.rig import Clip
from aegis.core.settings import CommonSettings
from aegis.formats.flame.motion import motion_arrays
from aegis.formats.gltf.container import join_glb, split_glb
from aegis.pipeline import avatar_io

FRAMES = 7
PIVOTS = {"neck": [0, 1.5, -0.03], "jaw": [0, 1.58, 0.01]}


def lam_flame_members():
    """As LAM exports it: the shapes in no order, and the true pivots only in bone_tree.json."""
    members = synthetic.lam_members()
    document, chunks = split_glb(members["skin.glb"])
    document["meshes"][0]["extras"]["targetNames"] = ["expr2", "expr0", "expr10", "expr1"]
    document["nodes"][1]["name"], document["nodes"][2]["name"] = PIVOTS
    bones = {"name": "neck", "position": PIVOTS["neck"], "children": [{"name": "jaw", "position": PIVOTS["jaw"]}]}
    motion = {key: values.tolist() for key, values in synthetic.flame_parameters().items() if key != "static_offset"}
    return {
        "offset.ply": members["offset.ply"],
        "skin.glb": join_glb(document, chunks),
        "bone_tree.json": json.dumps({"bones": [bones], "by": "Jane Doe"}),
        "lbs_weight_20k.json": json.dumps([[0, 0.25, 0.75, 0, 0]] * synthetic.GAUSSIAN_COUNT),
        "flame_params.json": json.dumps(motion),
    }


@pytest.fixture
def load(synthetic_files):
    return lambda path, **more: avatar_io.load(path, CommonSettings(flame=synthetic_files / "flame.pkl", **more))


@pytest.fixture
def source(request, synthetic_files, tmp_path):
    if request.param == "lam flame":
        return synthetic.write_lam(tmp_path / "in.zip", lam_flame_members())
    if request.param == "lam without clips":
        members = synthetic.lam_members()
        return synthetic.write_lam(tmp_path / "in.zip", {name: members[name] for name in ("offset.ply", "skin.glb")})
    return synthetic_files / request.param


def performance_for(rig, seed=0):
    random = np.random.default_rng(seed)
    translations = np.zeros((FRAMES, *rig.joints.shape))
    translations[:, 0] = random.normal(0, 0.01, (FRAMES, 3))
    rotations = random.normal(0, 0.1, translations.shape)
    if rig.joint_names[0] == "neck":
        rotations[:, 0] = 0  # this made-up rig lacks a root
    return Clip(
        "performance",
        30.0,
        random.uniform(0, 1, (FRAMES, len(rig.shapes))),
        rotations,
        translations * (rig.joint_names[0] != "neck"),
    )


def with_performance(load, source, performance, output):
    file, avatar = load(source)
    file.strip_names()
    assert file.set_performance(performance, avatar.rigging.rig, avatar.rigging.clips)
    output = output.with_suffix(file.suffix)
    file.write(Mask.of(avatar), output)
    return output


@pytest.mark.parametrize("source", ["lam.zip", "lam without clips", "lam flame", "flame_avatar"], indirect=True)
def test_a_performance_is_the_default_clip_of_the_written_file_and_replaces_an_earlier_one(source, load, tmp_path):
    _, avatar = load(source)
    output = source
    for seed in (1, 2):
        performance = performance_for(avatar.rigging.rig, seed)
        output = with_performance(load, output, performance, tmp_path / f"out{seed}")
        file, written = load(output)
        assert (written.clip().fps, len(written.clip())) == (30, FRAMES)
        for frame in (0, 3, FRAMES - 1):
            assert_allclose(written.at_frame(frame).means, avatar.posed(performance.pose(frame)).means, atol=5e-6)
        assert [clip.name for clip in written.rigging.clips[1:]] == [clip.name for clip in avatar.rigging.clips[1:]]
        assert not file.set_performance(performance, written.rigging.rig, written.rigging.clips)


def test_a_face_alone_takes_an_earlier_performances_head_away(synthetic_files, load, tmp_path):
    rig = load(synthetic_files / "lam.zip")[1].rigging.rig
    first = with_performance(load, synthetic_files / "lam.zip", performance_for(rig), tmp_path / "first")
    face = performance_for(rig, 1)
    face = replace(face, rotations=0 * face.rotations, translations=0 * face.translations)
    clips = load(with_performance(load, first, face, tmp_path / "second"))[1].rigging.clips
    assert [(clip.name, clip.moves_joints) for clip in clips] == [("face", False), ("turn", True), ("nod", True)]


def test_a_performance_fits_a_real_lam_skeleton(shared, load, tmp_path):
    _, avatar = load(shared / "avatars/james.zip")
    performance = performance_for(avatar.rigging.rig)
    _, written = load(with_performance(load, shared / "avatars/james.zip", performance, tmp_path / "out"))
    assert_allclose(written.at_frame(4).means, avatar.posed(performance.pose(4)).means, atol=2e-5)


def test_gaussian_avatars_gets_a_dynamic_offset_for_each_frame(shared, tmp_path):
    def load(path):
        return avatar_io.load(path, CommonSettings(flame=shared / "flame/standin_flame.pkl"))

    performance = performance_for(load(shared / "flame/avatar")[1].rigging.rig)
    with np.load(
        with_performance(load, shared / "flame/avatar", performance, tmp_path / "out") / "flame_param.npz"
    ) as stored:
        assert (stored["dynamic_offset"].shape, stored["expr"].dtype) == ((FRAMES, 5143, 3), np.float32)


@pytest.mark.parametrize("source", ["lam flame"], indirect=True)
def test_lams_flame_export_plays_its_clip_and_takes_other_motion(source, load, synthetic_files, tmp_path, caplog):
    motion = synthetic.flame_parameters()
    file, avatar = load(source)
    clip = avatar.clip()
    assert (clip.name, clip.fps, len(clip)) == ("motion", 30, synthetic.FLAME_FRAMES)
    assert_allclose(clip.shape_weights, motion["expr"][:, [2, 0, 10, 1]])
    assert_allclose(clip.rotations[:, 1], motion["jaw_pose"])
    assert_allclose(avatar.rigging.rig.joints, list(PIVOTS.values()))

    (tmp_path / "motion.json").write_text(json.dumps({"expr": [[0.5, 0.25]], "eyes_pose": [[0.1] * 6]}))
    assert_allclose(load(source, motion=tmp_path / "motion.json")[1].clip().shape_weights, [[0, 0.5, 0, 0.25]])
    assert "the avatar's rig lacks: eye.L, eye.R" in caplog.text
    assert len(load(source, motion=synthetic_files / "flame_avatar/flame_param.npz")[1].clip()) == len(clip)

    file.strip_names()
    file.write(Mask.of(avatar), tmp_path / "out.zip")
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        assert {name.removeprefix("avatar/") for name in archive.namelist()} == {"", *lam_flame_members()}
        assert "shape" not in json.loads(archive.read("avatar/flame_params.json"))
        assert b"Jane" not in archive.read("avatar/bone_tree.json")
    assert_allclose(load(tmp_path / "out.zip")[1].at_frame(4).means, avatar.at_frame(4).means)


def test_a_turn_that_flame_has_no_joint_for_is_named(load, synthetic_files, caplog):
    rig = load(synthetic_files / "lam.zip")[1].rigging.rig
    rig = replace(rig, shape_names=(), shapes=rig.shapes[:0], joint_shapes=rig.joint_shapes[:0])
    rotations = np.zeros((1, *rig.joints.shape))
    rotations[0, :, 0] = 0.4 * rig.head_shares()
    motion_arrays(Clip("nod", 30, np.zeros((1, 0)), rotations, 0 * rotations), rig)
    assert "fewer joints" not in caplog.text
    rig = replace(rig, joint_names=(*rig.joint_names[:-1], "collar"))
    rotations[0, -1, 1] = 0.6
    motion_arrays(Clip("turn", 30, np.zeros((1, 0)), rotations, 0 * rotations), rig)
    assert "as it does: collar." in caplog.text
