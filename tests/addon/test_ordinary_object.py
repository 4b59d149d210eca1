"""An avatar is trimmed, has its transform applied and its origin set, as any other object."""

import bmesh
import numpy as np
import pytest
from mathutils import Matrix
from numpy.testing import assert_allclose

from addon.blender_helpers import (
    active_avatar,
    addon,
    bpy,
    discard,
    export,
    headless,
    import_avatar,
    make_up_pass,
    posed,
    psnr,
    recolour,
    reference,
    verdict_changes,
)
from addon.marks import once_is_enough

pytestmark = pytest.mark.usefixtures("warm_backend")


@pytest.fixture
def path(request, synthetic, sample_ply):
    return sample_ply if request.param == "plain" else synthetic / request.param


def evaluated(avatar, name):
    return addon().scene.data.attributes.read(
        avatar.root.evaluated_get(bpy.context.evaluated_depsgraph_get()).data, name
    )


def in_world(avatar):
    points = evaluated(avatar, "position")
    matrix = np.array(avatar.root.matrix_world)
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def delete_points(avatar, is_deleted):
    """By each point's place in the mesh, in Edit Mode."""
    bpy.ops.aegis.edit_points()
    for vertex in bmesh.from_edit_mesh(avatar.mesh).verts:
        vertex.select = bool(is_deleted(vertex.co))
    bpy.ops.mesh.delete(type="VERT")
    bpy.ops.object.mode_set(mode="OBJECT")


def apply_all():
    bpy.ops.object.transform_apply(location=True, rotation=True, scale=True)


def set_origin():
    bpy.ops.object.origin_set(type="ORIGIN_GEOMETRY")


@pytest.mark.parametrize("path", ["plain", "lam.zip", "flame_avatar"], indirect=True)
@pytest.mark.parametrize("with_rig", [False, True])
def test_it_stays_where_it_is(path, with_rig):
    avatar = import_avatar(path)
    root = avatar.root
    root.aegis_crop = True
    hat = bpy.data.objects.new("Hat", None)
    bpy.context.scene.collection.objects.link(hat)
    hat.parent, hat.location = avatar.armature or root, (0, 0.1, 0.2)
    if avatar.armature:
        hat.parent_type, hat.parent_bone = "BONE", avatar.armature.data.bones[1].name
    addon().scene.data.objects.select(bpy.context, root, *(root.children if with_rig and avatar.skin else ()))
    in_file, opacities = posed(avatar, 5), evaluated(avatar, "aegis_opacity")
    for scale, operation in (((2, 2, 2), apply_all), ((1, 1, 1), set_origin), ((-1, 1, 1), apply_all)):
        root.matrix_world = Matrix.LocRotScale((1, 2, 3), Matrix.Rotation(0.5, 3, "Z"), scale) @ root.matrix_world
        before, hat_before = in_world(avatar), np.array(hat.matrix_world)
        operation()
        assert_allclose(in_world(avatar), before, atol=1e-4)
        if min(scale) > 0:
            # Applying a scale to any armature shifts what hangs on its bones.
            columns = 4 if operation is set_origin or not with_rig else 3
            assert_allclose(np.array(hat.matrix_world)[:, :columns], hat_before[:, :columns], atol=1e-4)
        assert_allclose(root.location, before.mean(axis=0) if operation is set_origin else 0, atol=0.05)
        assert_allclose(posed(avatar, 5)["means"], in_file["means"], atol=5e-5)
        assert_allclose(evaluated(avatar, "aegis_opacity"), opacities, atol=0.03)


@pytest.mark.parametrize("path", ["lam.zip", "flame_avatar"], indirect=True)
def test_a_rig_is_kept_whole_through_a_shear_and_through_geometry_to_origin(path):
    avatar = import_avatar(path)
    root = avatar.root
    addon().scene.data.objects.select(bpy.context, root, *root.children)
    in_file = posed(avatar, 5)["means"]
    root.location, root.rotation_euler.z = (0, 0, 2), 0.7
    apply_all()
    root.scale.x = 1.3
    before = in_world(avatar)
    apply_all()
    assert_allclose(in_world(avatar), before, atol=3e-4)  # a shear changes the bones' rolls slightly
    bpy.ops.object.origin_set(type="GEOMETRY_ORIGIN")
    assert_allclose(in_world(avatar).mean(axis=0), 0, atol=0.05)
    assert_allclose(posed(avatar, 5)["means"], in_file, atol=3e-4)


@pytest.mark.parametrize("path", ["plain", "lam.zip"], indirect=True)
def test_moving_points_does_not_take_them_out_of_the_crop(path):
    avatar = import_avatar(path)
    crop = addon().scene.avatar.crop
    avatar.root.aegis_crop = True
    shown, sent = evaluated(avatar, "aegis_opacity"), crop.trim_arrays(avatar)["opacities"]
    assert not sent.all()
    for index in np.flatnonzero(sent == 0):
        avatar.mesh.vertices[index].co.y += 0.3
    np.testing.assert_array_equal(evaluated(avatar, "aegis_opacity"), shown)
    np.testing.assert_array_equal(crop.trim_arrays(avatar)["opacities"], sent)


@pytest.mark.slow
@once_is_enough
def test_it_renders_alike_and_is_seen_alike_by_a_check_after_a_stretch_is_applied(synthetic):
    avatar = import_avatar(synthetic / "flame_avatar")
    avatar.root.scale, avatar.root.rotation_euler.z = (2, 3, 2.5), 1
    headless.add_camera(avatar.root, yaw=1.2)
    headless.set_up_render(96, 96)
    before, to_world = headless.render(), addon().scene.avatar.posing.matrix_world(bpy.context, avatar)
    apply_all()
    assert psnr(headless.render(), before) > 50
    assert_allclose(addon().scene.avatar.posing.matrix_world(bpy.context, avatar), to_world, atol=1e-4)


def test_an_avatar_of_an_earlier_release_stays_too(request):
    bpy.ops.wm.open_mainfile(filepath=str(request.path.parents[1] / "released/0.3.0/masked.blend"))
    avatar = active_avatar()
    before = in_world(avatar)
    apply_all()
    assert_allclose(in_world(avatar), before, atol=1e-5)


@pytest.mark.parametrize("path", ["plain", "lam.zip", "flame_avatar"], indirect=True)
def test_what_is_cropped_or_deleted_is_not_exported_nor_left_by_discard(path, test_models, monkeypatch, tmp_path):
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    avatar = import_avatar(path)
    recolour(avatar, -0.01)
    count, masked = len(avatar.mesh.vertices), avatar.colours()[1]
    delete_points(avatar, lambda place: place.z < -0.07)  # the back of the head
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.mesh.sort_elements(type="REVERSE", elements={"VERT"})
    bpy.ops.object.mode_set(mode="OBJECT")
    make_up_pass(avatar)
    root = avatar.root
    root.aegis_crop = True
    root.aegis_crop_height, root.aegis_crop_softness, root.aegis_crop_sides = 2, 5, 0.2
    assert verdict_changes(avatar)[0][1] == ["the crop"]
    opacities = avatar.by_row(evaluated(avatar, "aegis_opacity"))
    kept = opacities > 0
    assert 0.7 * count < kept.sum() < len(avatar.mesh.vertices) - 50 < count - 500

    def check(written):
        stored = reference(written)
        assert_allclose(stored["opacities"], opacities[kept], atol=1e-4)
        assert_allclose(stored["colours"], masked[kept], atol=1e-6)

    bpy.context.scene.frame_set(4)  # the check takes this pose too
    check(export(tmp_path / f"out{avatar.file['suffix']}"))
    assert root.aegis_verdict["status"] == "not_protected"  # so the file was read back and checked
    if path.suffix == ".zip":
        assert_allclose(
            reference(export(tmp_path / "pose.ply", pose="FRAME"))["means"][0], posed(avatar)["means"][kept], atol=1e-6
        )

    before = posed(avatar, 4)["means"]
    discard()
    assert (len(avatar.mesh.vertices), root.aegis_crop, root.aegis_verdict["status"]) == (
        kept.sum(),
        False,
        "protected",
    )
    assert_allclose(posed(avatar, 4)["means"], before[kept], atol=1e-6)
    check(export(tmp_path / f"discarded{avatar.file['suffix']}"))
    root.aegis_original_file = str(path)
    bpy.ops.aegis.verify()
    assert root.aegis_verdict["status"] == "not_protected"


@pytest.mark.slow
def test_a_trimmed_avatar_is_masked_and_retouched(quick_mask, sample_ply):
    avatar = import_avatar(sample_ply)
    recolour(avatar, 0.01)
    avatar.root.aegis_amount = 0.5
    bpy.ops.aegis.keep_version(name="Whole")
    delete_points(avatar, lambda place: place.z < -0.07)
    avatar.root.aegis_crop = True
    avatar.root.aegis_crop_height = -5
    avatar.root.aegis_amount = 1
    assert not addon().scene.retouch.retouching.needs_finishing(avatar)
    bpy.ops.aegis.mask()
    original, colours = avatar.colours()
    assert ((colours < original).any(), colours[~avatar.has_row()].any()) == (True, False)
    assert avatar.root.aegis_verdict["recognizers"][0]["judged"] == 3
    bpy.ops.aegis.use_version(name="Whole")
    assert_allclose((avatar.colours()[1] - original)[avatar.has_row()], 0.005, atol=1e-5)


def test_a_crop_that_is_applied_still_counts_and_one_that_cannot_be_checked_is_refused(sample_ply, tmp_path):
    avatar = import_avatar(sample_ply)
    root = avatar.root
    root.aegis_crop = True
    crop = root.modifiers[0]
    root.aegis_crop_height, root.aegis_crop_tilt = 100, 0
    root.aegis_crop_softness = 50
    with pytest.raises(RuntimeError, match="leaves nothing"):
        export(tmp_path / "out.ply")
    root.aegis_crop_height = 20
    crop.keyframe_insert("show_render")
    with pytest.raises(RuntimeError, match="is animated"):
        export(tmp_path / "out.ply")
    root.animation_data_clear()
    shown = evaluated(avatar, "aegis_opacity")
    bpy.ops.object.modifier_apply(modifier=crop.name)
    assert_allclose(reference(export(tmp_path / "out.ply"))["opacities"], shown[shown > 0], atol=1e-4)
