"""Rigs as Blender data, against the backend's poses."""

import numpy as np
import pytest

from addon.blender_helpers import (
    active_avatar,
    addon,
    bpy,
    headless,
    import_avatar,
    pose_error,
    posed,
    recolour,
    reference,
)

pytestmark = pytest.mark.slow

HALF_A_MILLIMETRE = 0.0005


def test_flame_follows_the_backend_with_its_correctives(synthetic):
    avatar = import_avatar(synthetic / "flame_avatar")
    assert {bone.name for bone in avatar.armature.pose.bones} == {"root", "neck", "jaw", "eye.L", "eye.R"}
    assert pose_error(avatar, synthetic / "flame_avatar", [0, 3, 5]) < 1e-5

    with_correctives = posed(avatar)["means"]
    drivers = avatar.skin.data.shape_keys.animation_data.drivers
    assert len(drivers) == 36
    assert all(curve.driver.is_simple_expression for curve in drivers)
    for key in avatar.skin.data.shape_keys.key_blocks[-36:]:
        key.mute = True
    assert np.abs(posed(avatar)["means"] - with_correctives).max() > 1e-4


def test_lam_clips_follow_the_backend_at_the_scenes_frame_rate(synthetic):
    bpy.context.scene.render.fps = 60
    avatar = import_avatar(synthetic / "lam.zip")
    assert addon().scene.avatar.clips.names(avatar.armature) == ["face", "turn", "nod"]
    assert pose_error(avatar, synthetic / "lam.zip", [0, 4, 9]) < 1e-5
    bpy.ops.aegis.play_clip(clip=-1)
    bpy.ops.aegis.play_clip(clip=2, fit_range=True)
    assert bpy.context.scene.frame_end == 61
    assert pose_error(avatar, synthetic / "lam.zip", [7, 24], clip="nod") < 1e-5


@pytest.mark.parametrize(("name", "frames"), [("avatars/nyx.zip", [0, 40]), ("flame/avatar", [0, 2, 5])])
def test_real_avatars_follow_the_backend(name, frames, shared, monkeypatch):
    monkeypatch.setenv("AEGIS_FLAME", str(shared / "flame/standin_flame.pkl"))
    assert pose_error(import_avatar(shared / name), shared / name, frames) < HALF_A_MILLIMETRE


def test_a_keyed_smile_moves_the_mouth_and_outlives_a_change_of_clip(synthetic):
    avatar = import_avatar(synthetic / "lam.zip")
    bpy.ops.aegis.play_clip(clip=-1)
    rest = posed(avatar, 1)["means"]
    np.testing.assert_allclose(rest, reference(synthetic / "lam.zip")["means"][0], atol=1e-6)
    keys = avatar.skin.data.shape_keys
    for frame, value in ((1, 0), (10, 1)):
        keys.key_blocks["mouthSmileLeft"].value = value
        keys.key_blocks["mouthSmileLeft"].keyframe_insert("value", frame=frame)
    moves = np.linalg.norm(posed(avatar, 10)["means"] - rest, axis=1)
    assert moves.max() > 0.005
    assert (moves > 1e-5).mean() < 0.2

    smile = keys.animation_data.action
    bpy.ops.aegis.play_clip(clip=0)
    assert smile.users == 1


def test_a_motion_file_drives_a_flame_avatar(synthetic, tmp_path):
    with np.load(synthetic / "flame_avatar/flame_param.npz") as parameters:
        np.savez(tmp_path / "backwards.npz", **{key: values[::-1] for key, values in parameters.items()})
    avatar = import_avatar(synthetic / "flame_avatar")
    last = posed(avatar, 6)["means"]
    assert np.abs(posed(avatar, 1)["means"] - last).max() > 0.001
    bpy.ops.aegis.import_motion(filepath=str(tmp_path / "backwards.npz"))
    np.testing.assert_allclose(posed(avatar, 1)["means"], last, atol=1e-6)


def test_a_flame_model_alone_is_a_rig(synthetic):
    bpy.ops.aegis.import_flame(filepath=str(synthetic / "flame.pkl"))
    armature = bpy.context.active_object
    (skin,) = armature.children

    def vertices():
        return addon().scene.data.attributes.read(
            skin.evaluated_get(bpy.context.evaluated_depsgraph_get()).data, "position"
        )

    rest = vertices()
    assert (len(rest), len(skin.data.shape_keys.key_blocks)) == (5023, 1 + 51 + 100 + 36)
    armature.pose.bones["jaw"].rotation_quaternion = (0.98, 0.2, 0, 0)
    assert np.abs(vertices() - rest).max() > 0.005


def test_import_stands_the_avatar_upright_and_changes_no_setting(synthetic):
    scene = bpy.context.scene

    def settings():
        return (
            scene.render.fps,
            scene.frame_end,
            scene.view_settings.view_transform,
            scene.cycles.transparent_max_bounces,
        )

    before = settings()
    turn = np.array(import_avatar(synthetic / "lam.zip").root.matrix_world.to_3x3())
    np.testing.assert_allclose(turn @ [[0, 0], [1, 0], [0, 1]], [[0, 0], [0, -1], [1, 0]], atol=1e-6)
    assert settings() == before


def test_moving_parenting_and_renaming_leave_the_pose_alone(synthetic):
    avatar = import_avatar(synthetic / "flame_avatar")
    before = posed(avatar, 4)
    avatar.root.parent = bpy.data.objects.new("Body", None)
    bpy.context.scene.collection.objects.link(avatar.root.parent)
    avatar.root.parent.location, avatar.root.rotation_euler, avatar.root.scale = (1, 2, 3), (0.3, 1, 2), (2, 3, 1)
    for part in (avatar.root, avatar.skin, avatar.armature, *avatar.root.modifiers):
        part.name = "Renamed"
    bpy.context.view_layer.objects.active = avatar.armature
    after = posed(active_avatar(), 4)
    np.testing.assert_allclose(after["means"], before["means"], atol=1e-5)
    np.testing.assert_allclose(after["scales"], before["scales"], rtol=5e-3)


def test_a_duplicate_has_its_own_pose_and_colours(synthetic):
    first = import_avatar(synthetic / "flame_avatar")
    before = posed(first, 4)["means"]
    bpy.ops.aegis.duplicate_avatar()
    second = active_avatar()
    second.root.location.x += 1
    np.testing.assert_allclose(posed(second)["means"], before, atol=1e-6)

    bpy.ops.aegis.play_clip(clip=-1)
    recolour(second)
    second.check_intact()
    rest = addon().scene.data.attributes.read(second.mesh, "position")
    np.testing.assert_allclose(posed(second, 4)["means"], rest, atol=1e-6)
    np.testing.assert_array_equal(posed(first)["means"], before)
    assert (first.is_masked(), second.is_masked()) == (False, True)


def test_a_duplicate_of_the_root_alone_shares_the_rig(synthetic):
    first = import_avatar(synthetic / "lam.zip")
    addon().scene.data.objects.select(bpy.context, first.root)
    bpy.ops.object.duplicate()
    second = active_avatar()
    assert second.root != first.root
    np.testing.assert_array_equal(posed(second, 5)["means"], posed(first, 5)["means"])


def test_undo_and_redo_bring_colours_back(sample_ply):
    import_avatar(sample_ply)
    bpy.ops.ed.undo_push(message="Imported")
    recolour(active_avatar())
    bpy.ops.ed.undo_push(message="Masked")
    bpy.ops.ed.undo()
    assert not active_avatar().is_masked()
    bpy.ops.ed.redo()
    assert active_avatar().is_masked()
    active_avatar().check_intact()


def test_a_saved_file_plays_and_renders_without_the_addon(synthetic, tmp_path):
    avatar = import_avatar(synthetic / "flame_avatar")
    recolour(avatar)
    headless.add_camera(avatar.root)
    headless.set_up_render(64, 64)
    bpy.context.scene.frame_set(5)
    expected = headless.render()
    bpy.context.scene.frame_set(1)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.preferences.addon_disable(module=headless.PACKAGE)
    try:
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"), use_scripts=False)
        assert np.abs(headless.render() - expected).max() > 0.1
        bpy.context.scene.frame_set(5)
        np.testing.assert_allclose(headless.render(), expected, atol=1.5 / 255)
    finally:
        bpy.ops.preferences.addon_enable(module=headless.PACKAGE)


def test_a_painted_area_can_be_edited_and_cleared(sample_ply):
    avatar, painted = import_avatar(sample_ply), addon().scene.retouch.painting.painted
    bpy.ops.aegis.paint_area()
    shell = bpy.context.active_object
    shell.vertex_groups[0].add([vertex.index for vertex in shell.data.vertices if vertex.co.y > 1.6], 1, "REPLACE")
    bpy.ops.aegis.paint_area()
    area = painted(avatar)
    assert (area == (posed(avatar)["means"][:, 1] > 1.6)).mean() > 0.95
    assert list(bpy.data.objects) == [avatar.root]

    bpy.ops.aegis.paint_area()
    bpy.ops.aegis.paint_area()
    np.testing.assert_array_equal(painted(avatar), area)
    bpy.ops.aegis.clear_area()
    assert painted(avatar) is None


def test_a_rig_imports_from_edit_mode_and_past_a_hidden_collection(synthetic):
    bpy.ops.mesh.primitive_cube_add(enter_editmode=True)
    bpy.context.scene.collection.children.link(bpy.data.collections.new("Hidden"))
    layer = bpy.context.view_layer.layer_collection.children["Hidden"]
    bpy.context.view_layer.active_layer_collection, layer.hide_viewport = layer, True
    avatar = import_avatar(synthetic / "lam.zip")
    assert avatar.root.visible_get()
    assert len(avatar.armature.pose.bones) == 2
