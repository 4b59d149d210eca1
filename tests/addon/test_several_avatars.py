"""Every avatar in a shot counts, and so does every way in which a .blend can hold an owner."""

import shutil

import numpy as np
import pytest

from addon.blender_helpers import (
    active_avatar,
    addon,
    bpy,
    discard,
    headless,
    import_avatar,
    make_up_pass,
    recolour,
    set_mask,
    stored_verdicts,
)
from addon.marks import once_is_enough
from addon.sidebar import panel

pytestmark = pytest.mark.slow


@pytest.fixture
def james(shared, warm_backend, monkeypatch):
    """With a good mask, and a camera on him."""
    monkeypatch.setenv("AEGIS_MODELS", str(shared / "models"))
    mask = import_avatar(shared / "cases/verdict/james_masked.ply")
    colours = mask.colours()[1]
    bpy.data.batch_remove([mask.root, mask.mesh])
    avatar = import_avatar(shared / "avatars/james.ply")
    set_mask(avatar, colours)
    headless.set_up_render(384, 192)
    headless.add_camera(avatar.root).data.lens = 40
    bpy.context.scene.aegis.views = "CAMERA"
    return avatar


def verify(avatar):
    bpy.context.view_layer.objects.active = avatar.root
    bpy.ops.aegis.verify()
    return stored_verdicts(avatar)[-1]


@once_is_enough
def test_a_shot_is_verified_for_each_avatar_in_it(james, shared):
    assert verify(james).status == "protected"
    nyx = import_avatar(shared / "avatars/nyx.ply")
    nyx.root.location.x = 0.35
    assert james.root.aegis_verdict["changed"] == ["another avatar"]
    assert verify(james).sentence.startswith("Not protected: nyx is in the shot unmasked.")

    recolour(nyx, 0.01)
    nyx.root.aegis_reference = str(shared / "avatars/nyx_photo.jpg")
    bpy.context.scene.aegis.use_renders = True
    leak = verify(james)
    assert ("for nyx, which is also in the shot, still recognised" in leak.sentence, leak.leaking_frames) == (True, [1])

    bpy.context.scene.aegis.use_renders = False
    set_mask(nyx, nyx.colours()[0])
    nyx.root.location.x = 5
    assert verify(james).status == "protected"


@once_is_enough
def test_a_consenting_avatar_needs_no_mask_unless_it_shows_a_protected_owner(james, shared):
    nyx = import_avatar(shared / "avatars/nyx.ply")
    nyx.root.location.x = 0.35
    nyx.root.aegis_consenting = True
    passed = verify(james)
    assert (passed.status, "with consent: nyx." in passed.sentence) == ("protected", True)
    nyx.root.aegis_consenting = False
    assert james.root.aegis_verdict["changed"] == ["another avatar"]
    nyx.root.aegis_consenting = True

    copy = import_avatar(shared / "avatars/james.ply")
    copy.root.aegis_consenting = True
    assert "james.001 is marked as consenting, but it shows the owner" in verify(james).sentence
    with pytest.raises(RuntimeError, match=r"james\.001 is marked as consenting, but shows the owner"):
        discard()
    bpy.data.batch_remove([copy.root, copy.mesh])
    discard()
    assert (james.has_original(), nyx.has_original(), nyx.name) == (False, True, "nyx")


@once_is_enough
def test_the_guide_ends_with_a_pass_on_an_edit(james, shared, tmp_path):
    settings = bpy.context.scene.aegis
    make_up_pass(james)
    james.root.aegis_reference = str(shared / "cases/footage/stills/unmasked/0.png")
    assert panel()[0] == "Outdated"

    settings.views, settings.footage = "FOOTAGE", str(shared / "cases/footage/delivery/broadcast.ts")
    edit = verify(james)  # with This Frame, and a scene of 250
    assert (panel()[0], edit.checked, edit.plan.frames) == (
        "Protected from face recognizers",
        "2 rendered frames",
        [],
    )
    assert "Outdated: 20 new views" in panel()
    bpy.ops.aegis.show_worst_view()
    assert tuple(addon().scene.drawing.face_previews.worst_view().image_size) == (320, 320)

    bpy.context.scene.frame_end = 2  # as long as the file, but another shot
    bpy.ops.aegis.save_report(filepath=str(tmp_path / "report.html"))
    assert james.root.aegis_verdict["protected"] and "as an edit" in str(james.root.aegis_verdict["warnings"])

    nyx = import_avatar(shared / "avatars/nyx.ply")
    settings.compare_footage = False
    assert james.root.aegis_verdict["changed"] == ["another avatar's mask or consent"]
    assert verify(james).status == "protected"
    cut = tmp_path / "cut"
    shutil.copytree(shared / "cases/footage/stills/masked", cut, copy_function=shutil.copyfile)
    cut.chmod(0o755)
    shutil.copyfile(shared / "avatars/nyx_photo.jpg", cut / "2.jpg")
    settings.footage = str(cut)
    assert f"{nyx.name} is in the shot unmasked" in verify(james).sentence


def test_hidden_avatars_do_not_count_and_instanced_ones_do(masked_head, sample_ply):
    def others():
        entries = addon().operators.avatar_inputs.other_avatars(bpy.context, masked_head, in_shots=True).entries
        return [(entry["name"], entry["masked"], "problem" in entry) for entry in entries]

    other, scene = import_avatar(sample_ply).root, bpy.context.scene
    other.name = "Bo"
    assert others() == [("Bo", False, False)]
    other.hide_viewport = True
    assert others() == [("Bo", False, True)]
    other.hide_render = True
    assert others() == []
    other.keyframe_insert("hide_render")
    assert len(others()) == 1
    scene.collection.objects.unlink(other)
    scene.collection.objects.link(empty := bpy.data.objects.new("Crowd", None))
    empty.instance_type, empty.instance_collection = "COLLECTION", bpy.data.collections.new("Cast")
    empty.instance_collection.objects.link(other)
    assert others() == [("Bo in Crowd", False, True)]
    other.hide_viewport = False
    assert others() == [("Bo in Crowd", False, False)]
    empty.hide_viewport = True
    assert others() == [("Bo in Crowd", False, True)]
    scene.collection.objects.link(crowd := bpy.data.objects.new("Vertices", bpy.data.meshes.new("Vertices")))
    empty.hide_render, other.parent, crowd.instance_type = True, crowd, "VERTS"
    assert others() == [("An instance of Bo", False, True)]


def test_an_animated_switch_is_refused(masked_head, scripted_backend):
    modifiers = addon().scene.nodes.modifiers
    pose = modifiers.find(masked_head.root, modifiers.POSE)
    key, _ = modifiers.switch_keys(pose)
    if hasattr(pose, "properties"):
        getattr(pose.properties.inputs, key).keyframe_insert("value")
    else:
        pose.keyframe_insert(f'["{key}"]')
    headless.add_camera(masked_head.root)
    bpy.context.scene.aegis.views = "CAMERA"
    scripted_backend()
    with pytest.raises(RuntimeError, match="is animated"):
        bpy.ops.aegis.verify()


def test_rendering_with_the_switch_on_original_warns(masked_head, capfd):
    headless.add_camera(masked_head.root)
    headless.set_up_render(8, 8)
    for masked_head.root.aegis_show in ("MASKED", "ORIGINAL"):
        headless.render()
        assert ("does not show the mask of sample" in capfd.readouterr().err) == (
            masked_head.root.aegis_show != "MASKED"
        )


@pytest.mark.parametrize("how", ["linked", "packed for a prop"])
def test_discarding_finds_original_colours_in_libraries(masked_head, sample_ply, tmp_path, how):
    bpy.ops.mesh.primitive_cube_add()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "library.blend"), compress=True)
    headless.empty_scene()
    recolour(import_avatar(sample_ply))
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    with bpy.data.libraries.load(str(tmp_path / "library.blend"), link=True, relative=True) as (_, wanted):
        wanted.objects = ["sample" if how == "linked" else "Cube"]
    bpy.context.scene.collection.objects.link(wanted.objects[0])
    if how != "linked":
        assert addon().scene.avatar.original_colours.libraries() == ([], ["library.blend"])
        bpy.ops.file.pack_libraries()
        (tmp_path / "library.blend").unlink()
    with pytest.raises(RuntimeError, match=r"linked or packed from library\.blend"):
        bpy.ops.aegis.discard_original()
    assert active_avatar().has_original()


@once_is_enough
def test_an_export_is_called_masked_when_it_is_imported_again(sample_ply, quick_mask, tmp_path, monkeypatch):
    import_avatar(sample_ply)
    bpy.ops.aegis.mask()
    discard()
    bpy.ops.aegis.export_avatar(filepath=str(tmp_path / "marked.ply"))
    bpy.ops.aegis.export_avatar(filepath=str(tmp_path / "bare.ply"), no_mark=True)
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path / "another computer"))
    assert import_avatar(tmp_path / "bare.ply").already_masked == ""
    again = import_avatar(tmp_path / "marked.ply")
    assert again.already_masked == "This avatar is already masked, against sface"
    with pytest.raises(RuntimeError, match="already masked"):
        bpy.ops.aegis.verify()
    again.root.aegis_original_file = str(sample_ply)
    assert verify(again).figures["psnr"] < 60


@once_is_enough
def test_a_copy_of_the_colours_is_named_at_import_and_can_be_stripped(shared, quick_mask, tmp_path, capfd):
    source = shared / "cases/verdict/colour_copy.ply"
    avatar = import_avatar(source)
    assert "Col_r, Col_g, Col_b" in capfd.readouterr().out
    recolour(avatar, np.random.default_rng(0).uniform(-0.1, 0.1, avatar.colours()[0].shape))
    assert "Use Strip Extras in the Import dialog" in verify(avatar).advice
    with pytest.raises(RuntimeError, match="Strip Extras"):
        bpy.ops.aegis.discard_original()
    bpy.ops.aegis.import_avatar(filepath=str(source), strip_extras=True)
    assert b"Col_r" not in active_avatar().source().tobytes()
