"""Import Motion, and clips that play together."""

import zipfile

import numpy as np
import pytest
from mathutils import Quaternion

from addon.blender_helpers import addon, bpy, export, import_avatar, posed, reference

pytestmark = pytest.mark.usefixtures("warm_backend")


@pytest.fixture
def take(tmp_path):
    """A second at 30 frames a second, in which the jaw opens to 1.2 and the head turns right by 0.3."""
    rows = [f"9:00:{at // 30:02}:{2 * at % 60:02},61,{at / 25},0.5,{at / 100}" for at in range(31)]
    (tmp_path / "take.csv").write_text("\n".join(["Timecode,BlendShapeCount,JawOpen,MouthSmileLeft,HeadYaw", *rows]))
    return str(tmp_path / "take.csv")


def actions(avatar):
    owners = (avatar.skin.data.shape_keys, avatar.armature)
    return [
        owner.animation_data and owner.animation_data.action and owner.animation_data.action.name for owner in owners
    ]


def weight(avatar, shape, frame):
    bpy.context.scene.frame_set(frame)
    return avatar.skin.data.shape_keys.key_blocks[shape].value


def turn(avatar, bone, frame):
    bpy.context.scene.frame_set(frame)
    return avatar.armature.pose.bones[bone].rotation_quaternion.normalized().to_exponential_map()[:]


def push_down(owner, start, blend="REPLACE"):
    animation = owner.animation_data
    strip = animation.nla_tracks.new().strips.new("Strip", start, animation.action)
    strip.blend_type, animation.action = blend, None
    return strip


def frame_range():
    return bpy.context.scene.frame_start, bpy.context.scene.frame_end


def test_takes_play_with_body_clips_and_in_the_nla(synthetic, take):
    avatar = import_avatar(synthetic / "lam.zip")
    keys, ops = avatar.skin.data.shape_keys, bpy.ops.aegis
    ops.import_motion(filepath=take)
    assert (weight(avatar, "jawOpen", 25), frame_range()) == (pytest.approx(1.2), (1, 250))
    np.testing.assert_allclose(turn(avatar, "head", 25), (0, -0.2, 0), atol=1e-5)
    ops.play_clip(clip=0, fit_range=False)
    assert actions(avatar) == ["face Shapes", None]  # the take's head went with its face

    keys.key_blocks["eyeBlinkLeft"].value = 0.7
    ops.play_clip(clip=2)
    assert (actions(avatar), frame_range()) == (["face Shapes", "nod Bones"], (1, 250))
    assert keys.key_blocks["eyeBlinkLeft"].value == pytest.approx(0.7)
    options = {"start_frame": 101, "frame_rate": 15, "mirror": True, "strength": 0.5, "head_strength": 0}
    ops.import_motion(filepath=take, **options)
    assert actions(avatar) == ["take.csv 2 Shapes", "nod Bones"]
    assert addon().scene.avatar.clips.playing(avatar.armature, avatar.skin) == {2, 4}
    ops.fit_frame_range()
    assert frame_range() == (1, 149)
    ops.play_clip(clip=4)
    assert (actions(avatar)[1], frame_range()) == ("nod Bones", (101, 149))

    push_down(keys, 101).extrapolation = "HOLD"
    push_down(avatar.armature, 1)
    ops.play_clip(clip=3, fit_range=False)
    push_down(keys, 1).extrapolation = "NOTHING"
    push_down(avatar.armature, 1, "COMBINE")
    shapes = ("jawOpen", "mouthSmileLeft", "mouthSmileRight")
    assert [weight(avatar, shape, 13) for shape in shapes] == pytest.approx([0.6, 0.5, 0])
    assert [weight(avatar, shape, 125) for shape in shapes] == pytest.approx([0.3, 0, 0.25])
    both = Quaternion((0.3, 0, 0)) @ Quaternion((0, -0.1, 0))
    np.testing.assert_allclose(turn(avatar, "neckUpper", 25), both.to_exponential_map(), atol=1e-4)
    ops.fit_frame_range()
    assert frame_range() == (1, 149)
    ops.play_clip(clip=3)
    ops.play_clip(clip=-1)
    assert actions(avatar) == [None, None]


def test_a_flame_motion_takes_the_options_and_keys_only_what_it_moves(synthetic, tmp_path):
    np.savez(tmp_path / "jaw.npz", jaw_pose=[[0, 0, 0], [0.2, 0, 0]])
    avatar, path = import_avatar(synthetic / "flame_avatar"), str(tmp_path / "jaw.npz")
    bpy.ops.aegis.import_motion(filepath=path, start_frame=10, frame_rate=6, strength=0.5, head_strength=0)
    assert actions(avatar) == [None, "jaw.npz Bones"]
    np.testing.assert_allclose([turn(avatar, "jaw", at)[0] for at in (10, 12, 14)], [0, 0.05, 0.1], atol=1e-5)
    avatar.armature.pose.bones["neck"].rotation_quaternion = Quaternion((0, 0.4, 0))
    assert turn(avatar, "neck", 11)[1] == pytest.approx(0.4)
    with pytest.raises(RuntimeError, match="Mirror"):
        bpy.ops.aegis.import_motion(filepath=path, mirror=True)


def test_cancelling_while_keys_are_made_leaves_the_scene_alone(synthetic, take, monkeypatch):
    avatar, clips = import_avatar(synthetic / "lam.zip"), addon().scene.avatar.clips
    make = clips.make

    def cancelled(*arguments, **options):
        for step in make(*arguments, **options):
            if "take.csv Shapes" in bpy.data.actions:
                bpy.ops.aegis.cancel()
            yield step

    def state():
        jaw = avatar.skin.data.shape_keys.key_blocks["jawOpen"]
        return bpy.data.actions.keys(), actions(avatar), clips.names(avatar.armature), jaw.slider_max

    before = state()
    monkeypatch.setattr(clips, "make", cancelled)
    assert bpy.ops.aegis.import_motion(filepath=take) == {"CANCELLED"}
    assert state() == before


def assert_plays_as_exported(avatar, written, frames, first=1, tolerance=2e-5):
    expected = reference(written, frames=frames)
    step = bpy.context.scene.render.fps / expected["fps"]
    for frame, means in zip(frames, expected["means"]):
        np.testing.assert_allclose(posed(avatar, first + frame * step)["means"], means, atol=tolerance)
    return expected["fps"]


def notices():
    return " ".join(text for _, text in addon().operators.jobs.notices)


def test_export_writes_what_a_lam_rig_plays_and_names_what_it_leaves_out(synthetic, take, tmp_path):
    avatar = import_avatar(synthetic / "lam.zip")
    bpy.ops.aegis.play_clip(clip=1)
    with (
        zipfile.ZipFile(export(tmp_path / "own.zip", keep_names=True)) as own,
        zipfile.ZipFile(synthetic / "lam.zip") as source,
    ):
        assert all(own.read(name) == source.read(name) for name in ("avatar/bsData.json", "avatar/animation.glb"))
    assert "performance" not in notices()

    push_down(avatar.armature, 1)
    bpy.ops.aegis.import_motion(filepath=take)
    push_down(avatar.armature, 1, "COMBINE")
    bpy.context.scene.frame_set(7)
    written = export(tmp_path / "take.zip")
    assert (bpy.context.scene.frame_current, len(bpy.data.scenes)) == (7, 1)
    assert "the performance of frames 1 to 25, at 30 fps" in notices()
    assert assert_plays_as_exported(avatar, written, [0, 11, 30]) == 30
    own_clips = (
        reference(path, frames=[5])["means"]
        for path in (export(tmp_path / "without.zip", with_performance=False), synthetic / "lam.zip")
    )
    np.testing.assert_array_equal(*own_clips)

    avatar.armature.animation_data_clear()
    bpy.ops.aegis.play_clip(clip=0)
    export(tmp_path / "other.zip")
    assert "the file lacks take.csv" in notices()
    avatar.armature.data.bones["head"].name = "skull"
    export(tmp_path / "renamed.zip")
    assert "The performance is not written" in notices()


@pytest.fixture
def real_flame(shared, monkeypatch):
    """Takes and sliders need FLAME's own topology."""
    monkeypatch.setenv("AEGIS_FLAME", str(shared / "flame/standin_flame.pkl"))
    return import_avatar(shared / "flame/avatar")


def test_a_take_and_sliders_drive_a_flame_avatar_and_are_exported(real_flame, shared, take, tmp_path):
    avatar = real_flame
    keys = avatar.skin.data.shape_keys.key_blocks
    assert (keys[1].name, keys[5].name, keys[52].name) == ("eyeBlinkLeft", "jawOpen", "expression_00")
    assert (export(tmp_path / "own") / "flame_param.npz").read_bytes() == (
        shared / "flame/avatar/flame_param.npz"
    ).read_bytes()

    bpy.ops.aegis.import_motion(filepath=take, start_frame=11)
    assert turn(avatar, "jaw", 35)[0] > 0.3
    np.testing.assert_allclose(turn(avatar, "neck", 35), (0, -0.3, 0), atol=1e-5)
    assert_plays_as_exported(avatar, export(tmp_path / "take"), [0, 12, 30], first=11)

    still = posed(avatar, 11)["means"]
    keys["eyeBlinkLeft"].value, keys["jawOpen"].value = 1, 0.2
    assert np.abs(posed(avatar, 11)["means"] - still).max() > 0.007
    assert_plays_as_exported(avatar, export(tmp_path / "sliders"), [0], first=11, tolerance=4e-3)


@pytest.mark.parametrize("kind", ["SINGLE_PROP", "CONTEXT_PROP"])
def test_a_slider_that_the_scene_drives_is_exported(synthetic, kind):
    avatar = import_avatar(synthetic / "lam.zip")
    bpy.ops.aegis.play_clip(clip=-1)
    scene = bpy.context.scene
    for frame in (1, 11):
        scene["talk"] = (frame - 1) / 10
        scene.keyframe_insert('["talk"]', frame=frame)
    scene.frame_end = 11
    scene.frame_set(3)
    variable = avatar.skin.data.shape_keys.key_blocks[1].driver_add("value").driver.variables.new()
    variable.id_data.animation_data.drivers[-1].driver.type = "AVERAGE"
    variable.type = kind
    if kind == "SINGLE_PROP":
        variable.targets[0].id_type, variable.targets[0].id = "SCENE", scene
    variable.targets[0].data_path = '["talk"]'
    avatar.armature.pose.bones[0].keyframe_insert("location", frame=2)
    collections = avatar.skin.users_collection
    steps = addon().scene.avatar.performance.sample(lambda: avatar)
    with pytest.raises(StopIteration) as end:
        while True:
            next(steps)
    weights = end.value.value.arrays["performance_shape_weights"]
    np.testing.assert_allclose(weights[[0, 5, 10], 0], [0, 0.5, 1], atol=1e-5)
    assert (scene.frame_current, avatar.skin.users_collection) == (3, collections)


def test_an_earlier_flame_rig_can_be_given_the_sliders(synthetic):
    avatar = import_avatar(synthetic / "flame_avatar")
    keys = avatar.skin.data.shape_keys.key_blocks
    smile = keys["mouthSmileLeft"].data[100].co.copy()
    assert not bpy.ops.aegis.add_sliders.poll()
    for name in list(avatar.armature["aegis_channels"].pop("sliders")):
        avatar.skin.shape_key_remove(keys[name])
    bpy.ops.aegis.add_sliders()
    assert (keys["mouthSmileLeft"].data[100].co - smile).length < 1e-6 < (smile - keys[0].data[100].co).length
