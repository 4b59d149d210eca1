"""Import Motion, and clips that play together."""

import numpy as np
import pytest
from mathutils import Quaternion

from addon.blender_helpers import addon, bpy, import_avatar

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


def test_a_flame_motion_takes_the_options_and_keys_only_what_it_moves(synthetic, take, tmp_path):
    np.savez(tmp_path / "jaw.npz", jaw_pose=[[0, 0, 0], [0.2, 0, 0]])
    avatar, path = import_avatar(synthetic / "flame_avatar"), str(tmp_path / "jaw.npz")
    bpy.ops.aegis.import_motion(filepath=path, start_frame=10, frame_rate=6, strength=0.5, head_strength=0)
    assert actions(avatar) == [None, "jaw.npz Bones"]
    np.testing.assert_allclose([turn(avatar, "jaw", at)[0] for at in (10, 12, 14)], [0, 0.05, 0.1], atol=1e-5)
    avatar.armature.pose.bones["neck"].rotation_quaternion = Quaternion((0, 0.4, 0))
    assert turn(avatar, "neck", 11)[1] == pytest.approx(0.4)
    for options, message in (({"filepath": take}, "only LAM avatars"), ({"filepath": path, "mirror": True}, "Mirror")):
        with pytest.raises(RuntimeError, match=message):
            bpy.ops.aegis.import_motion(**options)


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
