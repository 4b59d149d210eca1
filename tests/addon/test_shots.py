"""Checks through Blender's cameras and renders, and what keeps the original colours from leaking."""

import json
import os
import re

import numpy as np
import pytest
from mathutils import Vector

from addon.blender_helpers import (
    active_avatar,
    add_file_output,
    addon,
    backend_camera,
    bpy,
    current_verdicts,
    discard,
    headless,
    import_avatar,
    leading_verdict,
    posed,
    recolour,
    reference,
    shown_colours,
)
from addon.marks import once_is_enough
from addon.sidebar import panel

pytestmark = pytest.mark.slow

LENSES = [
    ({"lens": 50, "shift_x": 0.1, "shift_y": -0.05}, (320, 200, 1)),
    ({"sensor_fit": "VERTICAL", "sensor_height": 30, "shift_y": 0.1}, (320, 200, 1)),
    ({"sensor_fit": "HORIZONTAL", "shift_x": -0.1}, (200, 320, 1)),
    ({"shift_x": 0.1}, (200, 320, 2)),
    ({"type": "ORTHO", "ortho_scale": 1.5, "shift_x": 0.1, "shift_y": 0.05}, (200, 320, 1)),
]


def test_a_gaussian_lands_on_the_same_pixel_in_blender_and_in_the_backend(sample_ply):
    from bpy_extras.object_utils import world_to_camera_view

    avatar, scene = import_avatar(sample_ply), bpy.context.scene
    avatar.root.location, avatar.root.rotation_euler, avatar.root.scale = (1, -2, 0.5), (1.2, 0.4, 2.0), (3, 2, -4)
    means, render, cameras, expected = posed(avatar)["means"][::200], scene.render, [], []
    render.resolution_percentage = 50
    for lens, (width, height, aspect) in LENSES:
        camera = headless.add_camera(avatar.root, yaw=2.4, pitch=0.2)
        camera.scale = (2, 2, 2)
        render.resolution_x, render.resolution_y, render.pixel_aspect_x = 2 * width, 2 * height, aspect
        for name, value in lens.items():
            setattr(camera.data, name, value)
        cameras.append(backend_camera(avatar.root))
        seen = [world_to_camera_view(scene, camera, avatar.root.matrix_world @ Vector(mean)) for mean in means]
        expected.append([(x * width, (1 - y) * height) for x, y, _ in seen])
    for pixels, wanted in zip(reference(sample_ply, cameras=cameras)["pixels"][:, ::200], np.array(expected)):
        in_frame = pixels.any(axis=1)
        assert in_frame.mean() > 0.5
        np.testing.assert_allclose(pixels[in_frame], wanted[in_frame], atol=0.01)


def test_renders_show_which_frame_leaks_and_leave_the_scene_as_it_was(sample_ply, quick_mask, tmp_path):
    avatar, scene = import_avatar(sample_ply), bpy.context.scene
    recolour(avatar, 0.01)
    headless.set_up_render(128, 128)
    front, away = headless.add_camera(avatar.root), headless.add_camera(avatar.root)
    bpy.context.view_layer.update()
    bpy.ops.aegis.set_front()  # from the scene's camera, in the file's axes
    away.rotation_euler.z = 3
    scene.timeline_markers.new("away", frame=1).camera = away
    scene.timeline_markers.new("front", frame=2).camera = front
    scene.frame_end, scene.render.image_settings.file_format, avatar.root.aegis_show = 2, "OPEN_EXR", "DIFFERENCE"
    scene.render.image_settings.color_depth = "16"
    quick_mask.views, quick_mask.frames, quick_mask.use_renders = "CAMERA", "RANGE", True
    add_file_output(scene, tmp_path / "published")

    bpy.ops.aegis.save_report(filepath=str(tmp_path / "report.html"))
    report = json.loads((tmp_path / "report.json").read_text())
    axes = [json.loads(f"[{report['settings'][name]}]") for name in ("front", "up")]
    np.testing.assert_allclose(axes, [(0, 0, 1), (0, 1, 0)], atol=1e-6)
    empty, face = report["view_results"]
    assert (empty["outcome"], face["outcome"], face["camera"]) == ("no_face", "matched", front.name)
    assert face["recognizers"]["sface"]["before"] != face["recognizers"]["sface"]["after"]
    assert (leading_verdict(avatar).status, leading_verdict(avatar).scope) == ("not_protected", "frames")
    markers = [(marker.name, marker.frame, marker.camera) for marker in scene.timeline_markers]
    assert markers == [("away", 1, away), ("front", 2, front), ("AEGIS leak", 2, None)]
    image = scene.render.image_settings
    assert (scene.frame_current, scene.camera, image.file_format, image.color_depth) == (1, away, "OPEN_EXR", "16")
    assert avatar.root.aegis_show == "DIFFERENCE"
    np.testing.assert_allclose(shown_colours(avatar), 0.5 + 5 * 0.01 * 0.28209, atol=1e-4)
    assert not (tmp_path / "published").exists()
    assert (avatar.mesh["aegis_source"].users, bpy.data.filepath) == (1, "")

    bpy.ops.aegis.show_worst_view()
    assert (scene.frame_current, scene.camera) == (2, front)
    scene.render.image_settings.file_format = "PNG"
    headless.render()
    assert (tmp_path / "published").exists()


@once_is_enough
def test_the_comparison_video_has_a_picture_for_each_frame(sample_ply, quick_mask, tmp_path):
    recolour(import_avatar(sample_ply))
    bpy.context.scene.frame_end, quick_mask.frame_step = 5, 2
    bpy.ops.aegis.save_comparison(filepath=str(tmp_path / "both.mp4"))
    video = bpy.data.movieclips.load(str(tmp_path / "both.mp4"))
    assert (video.frame_duration, video.size[0] / video.size[1], video.fps) == (3, 3, 12)


@once_is_enough
def test_a_discarded_original_is_gone_from_the_file(sample_ply, quick_mask, scripted_backend, tmp_path):
    real_backend = os.environ["AEGIS_PYTHON"]
    avatar = import_avatar(sample_ply)
    twin = avatar.root.copy()
    twin.data = avatar.mesh.copy()
    bpy.context.scene.collection.objects.link(twin)
    recolour(avatar, 0.01)
    original, masked = avatar.colours()
    with pytest.raises(RuntimeError, match=f"mask or delete these first: {twin.name}"):
        bpy.ops.aegis.discard_original()
    bpy.data.objects.remove(twin)

    def saved_with_original():
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"), compress=False)
        return original[100].tobytes() in (tmp_path / "shot.blend").read_bytes()

    assert saved_with_original()
    scripted_backend()
    bpy.ops.aegis.verify()
    os.environ["AEGIS_PYTHON"] = real_backend
    bpy.ops.aegis.discard_original()
    assert not saved_with_original()

    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    avatar, settings = active_avatar(), bpy.context.scene.aegis
    assert leading_verdict(avatar).status == "protected"
    for operator in (bpy.ops.aegis.mask, bpy.ops.aegis.verify):
        with pytest.raises(RuntimeError, match="were discarded"):
            operator()
    bpy.ops.aegis.export_avatar(filepath=str(tmp_path / "out.ply"))
    np.testing.assert_array_equal(reference(tmp_path / "out.ply")["colours"], masked)

    headless.set_up_render(256, 256)
    bpy.context.view_layer.objects.active = camera = headless.add_camera(avatar.root)
    camera.select_set(True)
    settings.views, settings.original_file = "SELECTED", str(sample_ply)
    bpy.ops.aegis.verify()
    assert leading_verdict(avatar).leaks == ["Camera, frame 1"]


def test_blenders_own_exporter_does_not_get_the_original_colours(masked_head, tmp_path):
    bpy.ops.wm.ply_export(filepath=str(tmp_path / "points.ply"))
    header = (tmp_path / "points.ply").read_bytes().partition(b"end_header")[0]
    assert b"aegis_opacity" in header
    assert b"aegis_original" not in header


def test_discarding_finds_the_original_colours_in_a_joined_mesh(masked_head):
    twin = masked_head.root.copy()
    bpy.context.scene.collection.objects.link(twin)
    bpy.ops.mesh.primitive_cube_add()
    twin.select_set(True)
    bpy.ops.object.join()
    with pytest.raises(RuntimeError, match="first: Cube"):
        bpy.ops.aegis.discard_original()


@once_is_enough
def test_with_only_a_photo_a_check_shows_a_leak_but_gives_no_pass(masked_head, quick_mask, sample_ply, tmp_path):
    camera = headless.add_camera(masked_head.root)
    headless.set_up_render(256, 256)
    (photo,) = reference(sample_ply, camera=backend_camera(masked_head.root))["pictures"]
    headless.write_picture(photo.astype(np.float32), tmp_path / "owner.png")
    discard()
    quick_mask.reference = str(tmp_path / "owner.png")

    bpy.ops.aegis.verify()  # New Angles, which becomes an orbit
    leak = leading_verdict(masked_head)
    assert (leak.status, leak.checked) == ("not_protected", "25 orbit views")
    assert "yaw +0.00, pitch +0.00" in leak.leaks
    assert "the reference photos" in leak.lines[0]
    assert "not_matched" not in leak.outcomes

    camera.rotation_euler.z, quick_mask.views = 3, "CAMERA"
    bpy.ops.aegis.verify()
    assert [verdict.status for verdict in current_verdicts(masked_head)] == ["not_protected", "no_verdict"]


@once_is_enough
def test_an_orbit_follows_the_posed_head_and_marks_its_frame(synthetic, quick_mask):
    avatar, scene = import_avatar(synthetic / "lam.zip"), bpy.context.scene
    recolour(avatar, 0.01)
    bpy.ops.aegis.play_clip(clip=-1)
    scene.frame_set(3)
    avatar.armature.pose.bones[0].rotation_quaternion = (0.5, 0, 0.866, 0)  # its back is now nearly to the front
    quick_mask.views = "ORBIT"
    bpy.ops.aegis.verify()
    assert (leading_verdict(avatar).status, leading_verdict(avatar).checked) == ("not_protected", "25 orbit views")
    assert "yaw +0.00, pitch +0.00, frame 3" in leading_verdict(avatar).leaks
    assert [marker.frame for marker in scene.timeline_markers] == [3]
    bpy.ops.aegis.show_worst_view()
    assert np.ptp(addon().scene.drawing.face_previews.worst_view().image_pixels_float[:]) > 0.5


@once_is_enough
def test_the_worst_new_angle_is_shown_and_not_saved(masked_head, quick_mask):
    previews = addon().scene.drawing.face_previews
    bpy.ops.aegis.verify()
    assert any(re.fullmatch(r"Worst: (from the front|\d+° [a-z]+(, \d+° [a-z]+)?)", text) for text in panel())
    bpy.ops.aegis.show_worst_view()
    assert np.ptp(previews.worst_view().image_pixels_float[:]) > 0.5
    assert not bpy.data.images
    discard()
    assert previews.worst_view() is None
