"""Avatars that a shot file links, overrides or instances, and frames that are already rendered."""

import json

import numpy as np
import pytest
from mathutils import Matrix
from numpy.testing import assert_allclose

from addon.blender_helpers import (
    active_avatar,
    addon,
    bpy,
    current_verdicts,
    discard,
    headless,
    import_avatar,
    leading_verdict,
    posed,
    recolour,
    stored_verdicts,
)
from addon.marks import once_is_enough

PLACE = Matrix.Translation((0.02, 0.1, 0.01)) @ Matrix.Rotation(0.1, 4, "Z")


def save_asset(avatar, path):
    asset = bpy.data.collections.new("Asset")
    asset.use_fake_user = True
    for part in (avatar.root, *avatar.root.children):
        asset.objects.link(part)
    camera = headless.add_camera(avatar.root)
    bpy.context.view_layer.update()
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    return camera.matrix_world.copy()


def open_shot(asset, how, camera_place):
    """Makes the object that the artist would click the active one."""
    headless.empty_scene()
    with bpy.data.libraries.load(str(asset), link=True) as (_, loaded):
        loaded.collections = ["Asset"]
    scene, layer, (collection,) = bpy.context.scene, bpy.context.view_layer, loaded.collections
    if how == "instanced":
        scene.collection.objects.link(active := bpy.data.objects.new("Guest", None))
        active.instance_type, active.instance_collection, active.matrix_world = "COLLECTION", collection, PLACE
    else:
        scene.collection.children.link(collection)
        if how == "overridden":
            linked, collection = collection, collection.override_hierarchy_create(scene, layer, do_fully_editable=True)
            if linked in scene.collection.children[:]:
                scene.collection.children.unlink(linked)
        active = next(part for part in collection.objects if part.parent is None)
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.collection.objects.link(scene.camera)
    scene.camera.data.lens, scene.camera.matrix_world = 85, camera_place
    layer.update()
    layer.objects.active = active


def test_the_shot_file_keeps_the_verdict(warm_backend, synthetic, scripted_backend, tmp_path):
    avatar = import_avatar(synthetic / "lam.zip")
    recolour(avatar)
    avatar.root.aegis_reference = "//owner.jpg"
    means, place = posed(avatar, 3)["means"], avatar.root.matrix_world.copy()
    (tmp_path / "assets").mkdir()
    camera_place = save_asset(avatar, asset := tmp_path / "assets/asset.blend")
    scripted_backend()
    bpy.ops.aegis.verify()
    bpy.ops.wm.save_mainfile()
    contents = asset.read_bytes()

    for how in ("linked", "overridden", "instanced"):
        open_shot(asset, how, camera_place)
        avatar, scene = active_avatar(), bpy.context.scene
        assert_allclose(posed(avatar, 3)["means"], means, atol=1e-6)
        expected = PLACE @ place if how == "instanced" else place
        assert_allclose(addon().scene.avatar.posing.matrix_world(bpy.context, avatar), expected, atol=1e-6)
        assert addon().scene.avatar.choices.photo(avatar) == str(tmp_path / "assets/owner.jpg")
        assert bpy.context.object.aegis_verdict["scope"] == "standard"
        with pytest.raises(RuntimeError, match="linked from another file"):
            bpy.ops.aegis.mask()

        scene.aegis.views, scene.aegis.frames, scene.frame_end = "CAMERA", "RANGE", 3
        scripted_backend(2)
        bpy.ops.aegis.verify()
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
        verdict = bpy.context.object.aegis_verdict
        assert (verdict["status"], verdict["leaking_frames"], verdict["changed"]) == ("not_protected", [2], []), how
    bpy.context.object.location.x += 0.1
    assert bpy.context.object.aegis_verdict["changed"] == ["the avatar's pose or animation"]
    assert asset.read_bytes() == contents
    bpy.context.object.name = "Renamed"
    assert bpy.context.object.aegis_verdict["leaking_frames"] == [2]
    bpy.context.object.instance_collection.override_hierarchy_create(bpy.context.scene, bpy.context.view_layer)
    bpy.data.objects.remove(bpy.data.objects["Renamed"])
    (avatar,) = addon().scene.avatar.avatar.Avatar.among(bpy.context.scene.objects)
    assert (avatar.instancers, avatar.root.aegis_verdict["status"]) == ((), "not_protected")


def test_an_assets_leak_shows_in_the_shot_until_it_is_checked_there(
    warm_backend, masked_head, scripted_backend, tmp_path
):
    camera_place = save_asset(masked_head, asset := tmp_path / "asset.blend")
    scripted_backend(1)
    bpy.ops.aegis.verify()
    bpy.context.scene.aegis.views = "CAMERA"
    bpy.ops.aegis.verify()
    bpy.ops.wm.save_mainfile()
    open_shot(asset, "instanced", camera_place)
    assert bpy.context.object.aegis_verdict["status"] == "not_protected"
    scripted_backend()
    bpy.ops.aegis.verify_again(repeat=1)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))

    bpy.ops.wm.open_mainfile(filepath=str(asset))
    discard()
    bpy.ops.wm.save_mainfile()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    assert bpy.context.object.aegis_verdict["protected"]  # also under the asset's new name
    assert "cameras" in [verdict.scope for verdict in current_verdicts(active_avatar())]


def test_an_instance_of_two_avatars_is_as_protected_as_the_worse(
    warm_backend, masked_head, sample_ply, scripted_backend
):
    scene, cast = bpy.context.scene, bpy.data.collections.new("Cast")
    for root in (masked_head.root, other := import_avatar(sample_ply).root):
        cast.objects.link(root)
    scene.collection.objects.link(both := bpy.data.objects.new("Both", None))
    both.instance_type, both.instance_collection, bpy.context.view_layer.objects.active = "COLLECTION", cast, both
    scripted_backend()
    bpy.ops.aegis.verify()
    assert (leading_verdict(active_avatar()).status, both.aegis_verdict["status"]) == ("protected", "not_verified")
    scene.aegis.member = 2
    assert active_avatar().root == other


def test_a_turned_instance_is_warned_of(warm_backend, masked_head, tmp_path):
    open_shot(tmp_path / "asset.blend", "instanced", save_asset(masked_head, tmp_path / "asset.blend"))
    scene, problems = bpy.context.scene, addon().scene.drawing.render_problems.of_scene
    bpy.context.object.location = 0, 0, 0
    bpy.context.view_layer.update()
    assert problems(scene) == []
    bpy.context.object.rotation_euler.z = 0.5
    bpy.context.view_layer.update()
    assert "in Guest is turned or moved too far" in problems(scene)[0]


@once_is_enough
def test_rendered_frames_of_an_instance_are_checked_against_the_scene(quick_mask, masked_head, tmp_path):
    bpy.context.view_layer.update()
    camera_place = save_asset(masked_head, tmp_path / "asset.blend")
    bpy.ops.aegis.set_front()
    for change, name in ((0.1, "later"), (0.2, "asset")):
        recolour(masked_head, change)
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / f"{name}.blend"))
    open_shot(tmp_path / "asset.blend", "instanced", camera_place)
    scene, settings, folder = bpy.context.scene, bpy.context.scene.aegis, tmp_path / "frames"
    headless.set_up_render(128, 128)
    folder.mkdir()
    headless.write_picture(np.ones((128, 128, 3), np.float32), folder / "0001.png")
    headless.write_picture(headless.render(), folder / "0002.png")
    scene.collection.objects["Guest"].keyframe_insert("location", frame=8)
    scene.collection.objects["Guest"].location.x = 5
    scene.collection.objects["Guest"].keyframe_insert("location", frame=7)
    settings.recognizers, settings.views, settings.footage = "sface", "FOOTAGE", str(folder)
    scene.frame_start, scene.frame_end, scene.cycles.samples, settings.render_samples = 7, 8, 100_000, 1
    bpy.ops.aegis.save_report(filepath=str(tmp_path / "report.html"))
    views = json.loads((tmp_path / "report.json").read_text())["view_results"]
    assert [(view["frame"], view["judged"], view["leaks"]) for view in views] == [(7, False, False), (8, True, True)]
    assert 20 < bpy.context.object.aegis_verdict["psnr"] < 30  # so the other render was of the original
    assert bpy.context.object.aegis_verdict["changed"] == []
    (folder / "0001.png").unlink()
    assert bpy.context.object.aegis_verdict["changed"] == ["the rendered file"]

    scene.frame_start = 8
    (tmp_path / "later.blend").replace(tmp_path / "asset.blend")
    with pytest.raises(RuntimeError, match="has changed on the disk"):
        bpy.ops.aegis.verify()

    settings.compare_footage = False
    bpy.ops.aegis.verify()
    assert (stored_verdicts(active_avatar())[-1].leaks, stored_verdicts(active_avatar())[-1].leaking_frames) == (
        ["0002.png"],
        [],
    )
