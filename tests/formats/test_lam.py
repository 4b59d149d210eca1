import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import synthetic
from aegis.avatar.gaussians import SH_C0
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import open_avatar
from egg_head import egg_head
from refusals import refused_input
from synthetic import mask_of

COUNT = 1500


def read(path):
    return open_avatar(path).read(FlameFiles())


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {member.filename: archive.read(member) for member in archive.infolist()}


@pytest.fixture(scope="module")
def members():
    return synthetic.lam_members(COUNT)


@pytest.fixture
def zipped(members, tmp_path):
    """Writes the avatar with some members replaced, or left out where they are None."""

    def write(changes=()):
        kept = {name: data for name, data in (members | dict(changes)).items() if data is not None}
        return synthetic.write_lam(tmp_path / "lam.zip", kept)

    return write


def test_offsets_add_to_vertices_and_colours_are_rgb(zipped):
    avatar, head = read(zipped()), egg_head(COUNT)
    assert_allclose(avatar.gaussians.means, head.means, atol=3e-7)
    assert_allclose(avatar.gaussians.scales, head.scales, rtol=1e-5)
    assert_allclose(avatar.gaussians.dc, head.dc, atol=1e-6)
    assert_allclose(avatar.colours, SH_C0 * head.dc + 0.5, atol=1e-6)


def test_the_rig_has_the_weighted_joints_with_parents_first(zipped):
    rig = read(zipped()).rigging.rig
    assert rig.joint_names == ("neckUpper", "head")
    assert_array_equal(rig.parents, [-1, 0])
    assert_allclose(rig.joints, [synthetic.LAM_JOINTS[name] for name in rig.joint_names], atol=1e-6)
    assert rig.shape_names == tuple(synthetic.LAM_SHAPES)
    for shape, (centre, reach, move) in zip(rig.shapes, synthetic.LAM_SHAPES.values()):
        near = np.linalg.norm(rig.vertices - synthetic.HEAD_CENTRE - centre, axis=1) < reach
        assert_array_equal(shape @ move > 0, near)


def test_the_face_clip_drives_shapes_by_name(zipped):
    avatar = read(zipped())
    assert (avatar.clip().name, avatar.clip().fps, len(avatar.clip())) == ("face", 30, synthetic.FACE_FRAMES)
    jaw, left, right, _ = avatar.rigging.rig.shapes
    moved = avatar.at_frame(synthetic.FACE_FRAMES - 1).means - avatar.gaussians.means
    assert_allclose(moved, jaw + (left + right) / 2, atol=3e-7)


@pytest.mark.parametrize("name", synthetic.LAM_CLIPS)
def test_a_skeletal_clip_turns_the_head_about_its_joint(zipped, name):
    avatar, (joint, rotation) = read(zipped()), synthetic.LAM_CLIPS[name]
    assert (avatar.clip(name).fps, len(avatar.clip(name))) == (24, 25)
    rest, posed = avatar.gaussians, avatar.at_frame(12, name)
    turn, pivot, rigid = Rotation.from_rotvec(rotation) ** 0.5, synthetic.LAM_JOINTS[joint], rest.means[:, 1] > 1.53
    assert_allclose(posed.means[rigid], turn.apply(rest.means[rigid] - pivot) + pivot, atol=2e-6)
    before, after = (Rotation.from_quat(each.quats[rigid], scalar_first=True) for each in (rest, posed))
    assert after.approx_equal(turn * before, atol=1e-5).all()


def test_a_missing_frame_or_clip_names_those_there_are(zipped):
    avatar = read(zipped())
    for frame in (-1, synthetic.FACE_FRAMES):
        with refused_input(Code.NO_SUCH_POSE, "frames 0 to 9"):
            avatar.at_frame(frame)
    with refused_input(Code.UNKNOWN_NAME, "face, turn, nod"):
        avatar.at_frame(0, "dance")
    with refused_input(Code.NO_SUCH_POSE, "no animation"):
        read(zipped({"bsData.json": None, "animation.glb": None})).at_frame(0)


def test_a_posed_avatar_wears_its_new_colours(zipped):
    avatar = read(zipped())
    black = Mask.from_colours(avatar, np.zeros((COUNT, 3), np.float32)).apply(avatar)
    assert_allclose(SH_C0 * black.at_frame(3).dc, -0.5, rtol=1e-6)


def test_writing_changes_only_the_colours_of_offset_ply(zipped, tmp_path):
    source, output = zipped({"photo.HEIC": b"the person"}), tmp_path / "out.zip"
    with zipfile.ZipFile(source, "a") as archive:
        archive.comment = b"take 3"
    colours = 1 - read(source).colours
    open_avatar(source).write(mask_of(colours), output)

    expected = contents(source)
    header, body = expected["avatar/offset.ply"].split(b"end_header\n")
    table = np.frombuffer(body, "<f4").reshape(COUNT, -1).copy()
    table[:, 6:9] = colours
    expected["avatar/offset.ply"] = header + b"end_header\n" + table.tobytes()
    assert list(contents(output).items()) == list(expected.items())
    with zipfile.ZipFile(output) as archive:
        assert archive.comment == b"take 3"


@pytest.mark.parametrize("folder", ["", "a/b/c/", "made in PowerShell\\"])
def test_members_are_found_at_any_depth(members, tmp_path, folder):
    with zipfile.ZipFile(tmp_path / "a.ZIP", "w") as archive:
        for name, data in members.items():
            archive.writestr(folder + name, data)
    assert len(read(tmp_path / "a.ZIP").rigging.clips) == 3


def recording(names=("jawOpen",), weights=([0.5],), **metadata):
    return json.dumps({"names": names, "frames": [{"weights": row} for row in weights], "metadata": metadata})


@pytest.mark.parametrize(
    "data", [recording().encode("utf-8-sig"), recording().encode("utf-16"), recording(["JawOpen"])]
)
def test_a_recording_from_another_tool_is_read(zipped, data):
    assert_array_equal(read(zipped({"bsData.json": data})).clip().shape_weights, [[0.5, 0, 0, 0]])


def test_the_bundled_recording_has_a_frame_for_each_row_and_a_still_head(zipped):
    frames = [{"weights": [weight], "time": time} for weight, time in ((0.2, 0), (0.4, 0.04), (1.5, 0.2))]
    document = {"names": ["jawOpen"], "frames": frames, "head_pose": [[0.1, 0, 0]] * 3}
    clip = read(zipped({"bsData.json": json.dumps(document)})).clip()
    assert (clip.fps, clip.shape_weights[:, 0].tolist(), clip.rotations.any()) == (30, [0.2, 0.4, 1.5], False)


def test_a_recording_of_other_shapes_gets_a_warning(zipped, caplog):
    read(zipped({"bsData.json": recording(["viseme_aa"])}))
    assert "names none of the avatar's shapes" in caplog.text


@pytest.mark.parametrize(
    ("changes", "code", "message"),
    [
        ({"offset.ply": None}, Code.NOT_AN_AVATAR, "not a LAM avatar"),
        ({"second/offset.ply": b""}, Code.SEVERAL_AVATARS, "2 avatars"),
        ({"offset.ply": b"text"}, Code.DAMAGED, "offset.ply in .* is damaged"),
        ({"skin.glb": None}, Code.MISSING_PART, "no skin.glb"),
        ({"skin.glb": b"text"}, Code.DAMAGED, "skin.glb in .* glTF"),
        ({"skin.glb": synthetic.GlbWriter().encode(nodes=[{}])}, Code.DAMAGED, "no skinned mesh"),
        ({"animation.glb": b"text"}, Code.DAMAGED, "animation.glb in"),
        ({"bsData.json": "{"}, Code.DAMAGED, "bsData.json in"),
        ({"bsData.json": "{}"}, Code.DAMAGED, "it has no '(frames|names)'"),
        ({"bsData.json": recording(weights=[])}, Code.EMPTY, "no frames"),
        ({"bsData.json": recording(weights=[[0], [0, 1]])}, Code.DAMAGED, "frame 1 has 2 weights for 1 names"),
        ({"bsData.json": recording(weights=[[None]])}, Code.DAMAGED, "not a finite number"),
        ({"bsData.json": recording(fps=0)}, Code.DAMAGED, "frame rate"),
        ({"bsData.json": recording(fps=float("inf"))}, Code.DAMAGED, "frame rate"),
    ],
)
def test_a_damaged_member_is_named(zipped, changes, code, message):
    with refused_input(code, message):
        read(zipped(changes))


def test_members_of_two_avatars_do_not_mix(zipped):
    with refused_input(Code.PARTS_DO_NOT_FIT, f"{COUNT} Gaussians and skin.glb 500 vertices"):
        read(zipped({"skin.glb": synthetic.lam_members(500)["skin.glb"]}))


@pytest.mark.parametrize("name", ["avatar/offset.ply", "avatar/skin.glb", "avatar", ""])
@pytest.mark.parametrize("output", ["out", "out.zip", "out/offset.ply"])
def test_an_unzipped_avatar_is_the_same_and_is_written_either_way(members, zipped, tmp_path, name, output):
    source = zipped({"photo.jpg": b"the person"})
    with zipfile.ZipFile(source) as archive:
        archive.extractall(tmp_path / "in")
    expected, file = read(source), open_avatar(tmp_path / "in" / name)
    file.write(mask_of(1 - expected.colours), tmp_path / output)
    written = read(tmp_path / output)
    assert_array_equal(written.colours, 1 - expected.colours)
    assert_array_equal(written.at_frame(3).means, expected.at_frame(3).means)
    names = contents(tmp_path / output) if output == "out.zip" else (tmp_path / "out").iterdir()
    assert {Path(name).name for name in names} - {"avatar"} == set(members)
    with refused_input(Code.WOULD_OVERWRITE):
        file.write(mask_of(expected.colours), tmp_path / "in/avatar")


def test_members_that_point_out_of_the_zip_are_never_written_to_disk(members, tmp_path):
    (folder := tmp_path / "a" / "b").mkdir(parents=True)
    with zipfile.ZipFile(folder / "in.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(f"../{name}", data)
    open_avatar(folder / "in.zip").write(mask_of(read(folder / "in.zip").colours), folder / "out.zip")
    assert {path.name for path in tmp_path.rglob("*")} == {"a", "b", "in.zip", "out.zip"}


@pytest.mark.parametrize("name", ["james", "nyx"])
def test_real_avatars_match_their_static_exports(shared, name):
    rigged, static = (read(shared / "avatars" / f"{name}.{suffix}").gaussians for suffix in ("zip", "ply"))
    for field in ("means", "scales", "dc", "opacities"):
        assert_allclose(getattr(rigged, field), getattr(static, field), atol=1e-5)


@pytest.mark.parametrize("name", ["james", "ink", "statue", "nyx_torso"])
def test_real_avatars_animate_and_keep_their_members(shared, tmp_path, name):
    file = open_avatar(shared / "avatars" / f"{name}.zip")
    avatar = file.read(FlameFiles())
    assert {"jawOpen", "eyeBlinkLeft", "mouthSmileRight"} < set(avatar.rigging.rig.shape_names)
    # A mistake about the root's scale or turn would throw the head by metres.
    for clip in avatar.rigging.clips:
        moved = avatar.at_frame(len(clip) // 2, clip.name).means - avatar.gaussians.means
        assert 0.001 < np.linalg.norm(moved, axis=1).max() < 0.2, clip.name
    file.write(mask_of(avatar.colours), tmp_path / "out.zip")
    assert contents(tmp_path / "out.zip") == contents(file.inputs[0])
