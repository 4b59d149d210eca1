"""Blender's pictures against the backend's rasteriser."""

import subprocess

import numpy as np
import pytest

from addon.blender_helpers import (
    BACKEND_PYTHON,
    active_avatar,
    addon,
    backend_camera,
    bpy,
    headless,
    import_avatar,
    posed,
    psnr,
    recolour,
    reference,
    write_cloud,
)
from addon.marks import once_is_enough

pytestmark = pytest.mark.slow

ENGINES = ["CYCLES", pytest.param("BLENDER_EEVEE", marks=once_is_enough)]
TARGET_DB = 35


def turned_flame_avatar(synthetic):
    """SH degree 3, away from the origin, seen from the side through a shifted lens."""
    avatar = import_avatar(synthetic / "flame_avatar")
    avatar.root.location, avatar.root.rotation_euler, avatar.root.scale = (1, -2, 0.5), (1.2, 0.4, 2.0), (3, 3, 3)
    camera = headless.add_camera(avatar.root, yaw=2.4, pitch=0.2)
    camera.data.shift_x, camera.data.shift_y = 0.05, -0.03
    return avatar


@once_is_enough
@pytest.mark.parametrize("engine", ["CYCLES", pytest.param("BLENDER_EEVEE", marks=pytest.mark.repeat)])
def test_nyx_renders_as_in_the_backend(engine, shared):
    avatar = import_avatar(shared / "avatars/nyx.zip")
    headless.add_camera(avatar.root, yaw=0.3)
    headless.set_up_render(192, 192, engine)
    (expected,) = reference(shared / "avatars/nyx.zip", frames=[0], camera=backend_camera(avatar.root))["pictures"]
    assert psnr(headless.render(), expected) > TARGET_DB


@once_is_enough
def test_cycles_skips_none_of_the_sample_head_from_straight_ahead(tmp_path):
    path = tmp_path / "sample.ply"
    subprocess.run([BACKEND_PYTHON, "-m", "aegis", "sample", "-o", path], check=True)
    root = import_avatar(path).root
    headless.add_camera(root)
    headless.set_up_render(96, 96)
    (expected,) = reference(path, camera=backend_camera(root))["pictures"]
    assert psnr(headless.render(), expected) > TARGET_DB + 15


@pytest.mark.parametrize("engine", ENGINES)
def test_an_animation_of_degree_3_renders_as_in_the_backend(engine, synthetic, tmp_path):
    avatar, scene = turned_flame_avatar(synthetic), bpy.context.scene
    headless.set_up_render(160, 120, engine)
    scene.frame_end, scene.frame_step, scene.render.filepath = 6, 5, str(tmp_path / "frame#")
    bpy.ops.render.render(animation=True)
    expected = reference(synthetic / "flame_avatar", frames=[0, 5], camera=backend_camera(avatar.root))["pictures"]
    assert psnr(*expected) < TARGET_DB - 5
    for frame, picture in zip((1, 6), expected):
        assert psnr(headless.read_picture(tmp_path / f"frame{frame}.png"), picture) > TARGET_DB + 10


def drawn_by_the_viewport_shader(avatar, size):
    import gpu

    scene = bpy.context.scene
    headless.set_up_render(*size, "BLENDER_WORKBENCH")
    if hasattr(gpu, "init"):
        gpu.init()
    else:
        headless.render()  # which starts the GPU
    depsgraph = bpy.context.evaluated_depsgraph_get()
    shader = addon().scene.drawing.splat_shader
    to_view = scene.camera.matrix_world.inverted() @ avatar.root.matrix_world
    projection = scene.camera.calc_matrix_camera(depsgraph, x=size[0], y=size[1])
    layer = shader.Splats(avatar.root.evaluated_get(depsgraph).data, posed(avatar)["means"]).render(
        to_view, projection, size
    )
    pixels = np.array(layer.colours.read().to_list())[::-1]  # (H, W, 4) premultiplied
    del layer
    shader.release()
    return (pixels[..., :3] + 1 - pixels[..., 3:]).clip(0, 1)


def test_the_viewport_shader_draws_as_the_backend(synthetic):
    picture = drawn_by_the_viewport_shader(avatar := turned_flame_avatar(synthetic), (160, 120))
    (expected,) = reference(synthetic / "flame_avatar", frames=[0], camera=backend_camera(avatar.root))["pictures"]
    assert psnr(picture, expected) > TARGET_DB + 10


def test_quads_follow_a_cut_to_an_orthographic_camera(sample_ply, tmp_path):
    avatar, scene = import_avatar(sample_ply), bpy.context.scene
    headless.set_up_render(96, 96)
    orthographic = headless.add_camera(avatar.root, yaw=1.2)
    orthographic.data.type, orthographic.data.ortho_scale = "ORTHO", 0.3
    (expected,) = reference(sample_ply, camera=backend_camera(avatar.root))["pictures"]
    scene.timeline_markers.new("front", frame=1).camera = headless.add_camera(avatar.root)
    scene.timeline_markers.new("side", frame=2).camera = orthographic
    scene.frame_end, scene.render.filepath = 2, str(tmp_path / "frame#")
    bpy.ops.render.render(animation=True)
    assert psnr(headless.read_picture(tmp_path / "frame2.png"), expected) > TARGET_DB


def test_motion_blur_does_not_smear_a_still_avatar_between_sort_orders(sample_ply):
    scene, camera = bpy.context.scene, headless.add_camera(import_avatar(sample_ply).root)
    headless.set_up_render(64, 64)
    for frame in (0, 2):
        camera.rotation_euler.z = frame * 0.002
        camera.keyframe_insert("rotation_euler", frame=frame)
    sharp = headless.render()
    scene.render.use_motion_blur = True
    assert psnr(headless.render(), sharp) > TARGET_DB


def test_renders_follow_the_switch_and_the_view_transform(sample_ply):
    avatar = import_avatar(sample_ply)
    headless.add_camera(avatar.root)
    headless.set_up_render(64, 64)
    original = headless.render()
    recolour(avatar, -1)
    assert psnr(headless.render(), original) < 20
    avatar.root.aegis_show = "ORIGINAL"
    np.testing.assert_array_equal(headless.render(), original)

    bpy.context.scene.view_settings.view_transform = "Standard"
    assert 22 < psnr(headless.render(), original) < 60


@pytest.mark.skipif(bpy.app.version < (5, 3), reason="native splats came with Blender 5.3")
def test_native_splats_look_like_the_quads(synthetic):
    avatar = turned_flame_avatar(synthetic)
    headless.set_up_render(256, 256)
    bpy.ops.aegis.set_up_render(view_transform="Standard")
    bpy.context.scene.frame_set(5)
    quads, means = headless.render(), posed(avatar)["means"]
    avatar.root.aegis_native = True
    geometry = avatar.root.evaluated_get(bpy.context.evaluated_depsgraph_get()).evaluated_geometry()
    assert geometry.pointcloud.type == "GAUSSIAN_SPLAT"
    bpy.context.scene.cycles.samples = 32  # native splats are sampled at random
    assert psnr(headless.render(), quads) > 28
    np.testing.assert_array_equal(posed(avatar)["means"], means)

    avatar.root.aegis_native, bpy.context.scene.cycles.samples = False, 1
    np.testing.assert_array_equal(headless.render(), quads)


@pytest.mark.parametrize("degree", [1, pytest.param(2, marks=pytest.mark.repeat), 4])
def test_other_sh_degrees_and_other_up_axes_render_as_in_the_backend(degree, tmp_path):
    path = tmp_path / "cloud.ply"
    write_cloud(path, 50, degree)
    bpy.ops.aegis.import_avatar(filepath=str(path), up="-Y")
    root = bpy.context.active_object
    headless.add_camera(root, yaw=1, pitch=0.5)
    headless.set_up_render(48, 64)
    np.testing.assert_allclose(root.matrix_world.to_3x3().col[1], (0, 0, -1), atol=1e-6)
    (expected,) = reference(path, camera=backend_camera(root))["pictures"]
    assert psnr(headless.render(), expected) > TARGET_DB + 10
    if degree == 4:
        assert psnr(drawn_by_the_viewport_shader(active_avatar(), (48, 64)), expected) > TARGET_DB + 10


@pytest.mark.parametrize("engine", ["CYCLES", pytest.param("BLENDER_EEVEE", marks=pytest.mark.repeat)])
@pytest.mark.parametrize("camera_type", ["PERSP", pytest.param("ORTHO", marks=pytest.mark.repeat)])
def test_a_dark_beard_looks_under_the_default_view_as_in_the_viewport(engine, camera_type, shared, monkeypatch):
    monkeypatch.setenv("AEGIS_FLAME", str(shared / "flame/standin_flame.pkl"))
    avatar = import_avatar(shared / "flame/avatar")
    camera = headless.add_camera(avatar.root, yaw=0.2).data
    camera.type, camera.lens, camera.ortho_scale = camera_type, 170, 0.22
    headless.set_up_render(160, 160, engine)
    bpy.ops.aegis.set_up_render()
    assert bpy.context.scene.view_settings.view_transform == "Standard"
    (expected,) = reference(shared / "flame/avatar", frames=[0], camera=backend_camera(avatar.root))["pictures"]
    inside = np.s_[20:115, 55:100]  # from the brows to the beard
    assert psnr(headless.render()[inside], expected[inside]) > TARGET_DB
