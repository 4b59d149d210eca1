"""Scene Lights, depth and normals, and the warning against Cycles' defaults."""

import numpy as np
import pytest

from addon.blender_helpers import addon, bpy, headless, import_avatar, psnr
from addon.marks import once_is_enough

pytestmark = pytest.mark.slow

SIZE = 48
LEFT, RIGHT, MIDDLE = np.s_[20:28, 15:20], np.s_[20:28, 28:33], np.s_[16:32, 18:30]
ENGINES = pytest.mark.parametrize("engine", ["CYCLES", pytest.param("BLENDER_EEVEE", marks=once_is_enough)])


@pytest.fixture
def head(warm_backend, sample_ply):
    root = import_avatar(sample_ply).root
    headless.add_camera(root).data.clip_end = 100
    return root


def set_up(engine):
    headless.set_up_render(SIZE, SIZE, engine)
    bpy.ops.aegis.set_up_render(view_transform="Standard")


@ENGINES
def test_lights_and_shadows_act_by_the_amount(head, engine):
    set_up(engine)
    scene = bpy.context.scene
    scene.world.node_tree.nodes["Background"].inputs["Strength"].default_value = 0
    headless.add_sun((1, -0.2, 0))
    unlit = headless.render()
    head.aegis_scene_lights = 1
    lit = headless.render()
    assert lit[RIGHT].mean() > 0.6 * unlit[RIGHT].mean() and lit[LEFT].mean() < 0.3 * unlit[LEFT].mean()

    bpy.ops.mesh.primitive_cube_add(size=1, location=(2, -0.4, scene.camera.location.z))
    head.aegis_scene_lights = 0.75
    shadowed = headless.render()
    assert shadowed[RIGHT].mean() / unlit[RIGHT].mean() == pytest.approx(0.25 ** (1 / 2.1), abs=0.06)


@ENGINES
def test_the_depth_has_no_holes_and_the_normals_turn(head, engine):
    set_up(engine)
    scene, layer = bpy.context.scene, bpy.context.view_layer
    layer.use_pass_z = layer.use_pass_normal = True
    head.aegis_scene_lights = float(bpy.app.version < (4, 5))  # before then, unlit quads keep their flat normals
    depth, normals = headless.render_passes("Depth", "Normal")
    assert np.abs(depth[MIDDLE] - (-scene.camera.location.y - 0.09)).max() < 0.05
    assert normals[LEFT][..., 0].mean() < -0.3 and normals[RIGHT][..., 0].mean() > 0.3


@once_is_enough
def test_eevee_keeps_a_face_sharp_that_is_in_focus(head):
    set_up("BLENDER_EEVEE")
    camera, sharp = bpy.context.scene.camera, headless.render()
    focus = camera.data.dof
    focus.use_dof, focus.aperture_fstop, focus.focus_distance = True, 0.7, -camera.location.y - 0.07
    assert psnr(headless.render()[MIDDLE], sharp[MIDDLE]) > 35


def test_cycles_defaults_are_warned_of_until_the_render_is_set_up(head, capfd):
    scene, problems = bpy.context.scene, addon().scene.drawing.render_problems
    assert problems.of_scene(scene) == []
    scene.render.engine, scene.render.resolution_percentage, scene.cycles.samples = "CYCLES", 1, 1
    scene.cycles.use_denoising = False
    headless.render()
    assert problems.BLACKENED in capfd.readouterr().err
    bpy.ops.aegis.set_up_render()
    assert (problems.of_scene(scene), scene.view_settings.view_transform) == ([], "Standard")


def test_only_checks_of_renders_go_stale_with_the_amount(head, scripted_backend):
    settings = bpy.context.scene.aegis
    scripted_backend()
    settings.views = "CAMERA"
    bpy.ops.aegis.verify()
    plan = addon().scene.verdicts.plan.Plan("frames", [1], [None])
    before = addon().scene.verdicts.scene_fingerprint.describe(head, (), plan)
    head.aegis_scene_lights, head.aegis_as_rendered = 0.5, True
    after = addon().scene.verdicts.scene_fingerprint.describe(head, (), plan)
    assert [name for name in after if after[name] != before[name]] == ["the lighting"]
    assert head.aegis_verdict["protected"]
    bpy.ops.aegis.verify()  # which still finds the Gaussians beside the quads
