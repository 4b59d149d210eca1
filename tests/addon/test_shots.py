"""Checks through Blender's cameras and renders, and what keeps the original colours from leaking."""

import json
from dataclasses import replace

import numpy as np
import pytest
from mathutils import Vector

from addon.blender_helpers import (
    active_avatar,
    addon,
    backend_camera,
    bpy,
    headless,
    import_avatar,
    posed,
    recolour,
    reference,
    shown_colours,
)

LENSES = [
    ({"lens": 50, "shift_x": 0.1, "shift_y": -0.05}, (320, 200, 1)),
    ({"sensor_fit": "VERTICAL", "sensor_height": 30, "shift_y": 0.1}, (320, 200, 1)),
    ({"sensor_fit": "HORIZONTAL", "shift_x": -0.1}, (200, 320, 1)),
    ({"shift_x": 0.1}, (200, 320, 2)),
    ({"type": "ORTHO", "ortho_scale": 1.5, "shift_x": 0.1, "shift_y": 0.05}, (200, 320, 1)),
]

once_is_enough = pytest.mark.skipif(bpy.app.version >= (5, 0), reason="mostly the backend's work; runs on bpy 4.5")


def verdict_on(avatar, status, scope):
    found = {"status": status, "scope": scope, "verdict": "", "lines": [], "checked": "", "worst_view": None}
    module = addon().scene.avatar
    return module.Verdict.from_backend(found | {"view_results": []}, module.fingerprint(*avatar.colours()))


def add_file_output(scene, folder):
    if bpy.app.version < (5, 0):
        scene.use_nodes = True
        tree = scene.node_tree
        writer = tree.nodes.new("CompositorNodeOutputFile")
        writer.base_path = str(folder)
    else:
        tree = scene.compositing_node_group = bpy.data.node_groups.new("Compositor", "CompositorNodeTree")
        writer = tree.nodes.new("CompositorNodeOutputFile")
        writer.directory = str(folder)
        writer.file_output_items.new("RGBA", "Image")
    tree.links.new(tree.nodes.new("CompositorNodeRLayers").outputs[0], writer.inputs[0])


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
    away.rotation_euler.z = 3
    scene.timeline_markers.new("away", frame=1).camera = away
    scene.timeline_markers.new("front", frame=2).camera = front
    scene.frame_end, scene.render.image_settings.file_format, avatar.root.aegis_show = 2, "OPEN_EXR", "DIFFERENCE"
    scene.render.image_settings.color_depth = "16"
    quick_mask.views, quick_mask.frames, quick_mask.use_renders = "CAMERA", "RANGE", True
    add_file_output(scene, tmp_path / "published")

    bpy.ops.aegis.save_report(filepath=str(tmp_path / "report.html"))
    empty, face = json.loads((tmp_path / "report.json").read_text())["view_results"]
    assert (empty["outcome"], face["outcome"], face["camera"]) == ("no_face", "matched", front.name)
    assert face["recognizers"]["sface"]["before"] != face["recognizers"]["sface"]["after"]
    assert (avatar.verdict.status, avatar.verdict.scope) == ("not_protected", "frames")
    markers = [(marker.name, marker.frame, marker.camera) for marker in scene.timeline_markers]
    assert markers == [("away", 1, away), ("front", 2, front), ("AEGIS leak", 2, None)]
    image = scene.render.image_settings
    assert (scene.frame_current, scene.camera, image.file_format, image.color_depth) == (1, away, "OPEN_EXR", "16")
    assert avatar.root.aegis_show == "DIFFERENCE"
    np.testing.assert_allclose(shown_colours(avatar), 0.5 + 5 * 0.01 * 0.28209, atol=1e-4)
    assert not (tmp_path / "published").exists()

    bpy.ops.aegis.show_worst_view()
    assert (scene.frame_current, scene.camera) == (2, front)
    scene.render.image_settings.file_format = "PNG"
    headless.render()
    assert (tmp_path / "published").exists()


def test_a_pass_in_some_views_does_not_hide_a_leak_in_others(sample_ply):
    avatar = import_avatar(sample_ply)
    leak = verdict_on(avatar, "not_protected", "cameras")
    for verdict in (leak, verdict_on(avatar, "protected", "standard")):
        avatar.set_verdict(verdict)
    assert avatar.verdict == leak
    avatar.set_verdict(replace(leak, status="protected"))
    assert avatar.verdict.status == "protected"
    recolour(avatar)
    assert [len(verdicts) for verdicts in avatar.verdicts()] == [0, 2]


@once_is_enough
def test_the_comparison_video_has_a_picture_for_each_frame(sample_ply, quick_mask, tmp_path):
    recolour(import_avatar(sample_ply))
    bpy.context.scene.frame_end, quick_mask.frame_step = 5, 2
    bpy.ops.aegis.save_comparison(filepath=str(tmp_path / "both.mp4"))
    video = bpy.data.movieclips.load(str(tmp_path / "both.mp4"))
    assert (video.frame_duration, video.size[0] / video.size[1], video.fps) == (3, 3, 12)


@once_is_enough
def test_a_discarded_original_is_gone_from_the_file(sample_ply, quick_mask, tmp_path):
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
    avatar.set_verdict(verdict_on(avatar, "protected", "standard"))
    bpy.ops.aegis.discard_original()
    assert not saved_with_original()

    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    avatar, settings = active_avatar(), bpy.context.scene.aegis
    assert avatar.verdict.status == "protected"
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
    assert avatar.verdict.leaks == ["Camera, frame 1"]
