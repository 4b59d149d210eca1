"""Export in other formats, as posed, and as a sequence."""

import pytest
from numpy.testing import assert_allclose

from addon.blender_helpers import (
    addon,
    bpy,
    export,
    headless,
    import_avatar,
    on_event,
    posed,
    recolour,
    reference,
    stored_verdicts,
)
from addon.marks import once_is_enough


def notices():
    return " ".join(text for _, text in addon().operators.jobs.notices)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.ply", "a_0007.ply"), ("a.b.compressed.PLY", "a.b_0007.compressed.PLY"), ("#1 take.##.glb", "#1 take.07.glb")],
)
def test_frames_are_numbered_as_blender_does(name, expected):
    assert addon().operators.exporting.numbered(name, 7) == expected


@once_is_enough
def test_a_pose_and_a_sequence_are_written_and_verified(synthetic, quick_mask, tmp_path):
    avatar, scene, folder = import_avatar(synthetic / "lam.zip"), bpy.context.scene, tmp_path / "out"
    recolour(avatar, 0.01)
    rest, late = reference(synthetic / "lam.zip")["means"][0], posed(avatar, 8)["means"]
    assert abs(late - rest).max() > 1e-3
    assert_allclose(reference(export(tmp_path / "posed.glb", pose="FRAME"))["means"][0], late, atol=1e-6)
    assert "Exported posed.unprotected.glb. Not protected" in notices()
    assert avatar.root.aegis_verdict["status"] == "not_protected"

    folder.mkdir()
    (folder / "head_0009.unprotected.spz").touch()
    scene.frame_start, scene.frame_end, scene.frame_step = 1, 8, 7
    bpy.ops.aegis.export_avatar(filepath=str(folder / "head.spz"), pose="ANIMATION")
    assert sorted(file.name for file in folder.iterdir()) == [f"head_000{n}.unprotected.spz" for n in (1, 8, 9)]
    assert_allclose(reference(folder / "head_0008.unprotected.spz")["means"][0], late, atol=2e-4)
    assert "such as head_0009.unprotected.spz, which were not checked" in notices()
    assert {label.rpartition(", ")[2] for label in stored_verdicts(avatar)[-1].leaks} == {"frame 1", "frame 8"}
    assert import_avatar(folder / "head_0008.unprotected.spz").already_masked


def test_a_pass_on_new_angles_does_not_make_up_for_the_leak_of_a_shot(
    warm_backend, masked_head, scripted_backend, tmp_path
):
    headless.add_camera(masked_head.root)
    bpy.context.scene.aegis.views = "CAMERA"
    scripted_backend(1)
    bpy.ops.aegis.verify()
    bpy.ops.aegis.export_avatar(filepath=str(tmp_path / "out.spz"), pose="REST")
    assert "but an earlier check found the owner" in notices()
    assert "In the 1 camera view checked earlier: Not protected: still recognised by a" in notices()
    assert [verdict.scope for verdict in stored_verdicts(masked_head)] == ["cameras"]


@once_is_enough
def test_a_conversion_rests_and_a_cancelled_sequence_leaves_nothing(synthetic, warm_backend, tmp_path, monkeypatch):
    avatar, folder = import_avatar(synthetic / "lam.zip"), tmp_path / "out"
    posed(avatar, 8)
    bpy.ops.aegis.export_avatar(filepath=str(folder / "rest.ply"))
    assert_allclose(
        reference(folder / "rest.unmasked.ply")["means"], reference(synthetic / "lam.zip")["means"], atol=1e-6
    )
    assert "unmasked" in notices()

    def has_written_a_file(event):
        return event.get("stage") == "Writing" and event["done"] > 0

    on_event(monkeypatch, has_written_a_file, bpy.ops.aegis.cancel)
    bpy.context.scene.frame_end = 40
    assert bpy.ops.aegis.export_avatar(filepath=str(folder / "new/head.ply"), pose="ANIMATION") == {"CANCELLED"}
    assert [file.name for file in folder.iterdir()] == ["rest.unmasked.ply"]


@once_is_enough
def test_a_sequence_replaces_only_its_own_avatars_files(synthetic, sample_ply, warm_backend, tmp_path):
    def export_frames():
        bpy.ops.aegis.export_avatar(filepath=str(tmp_path / "unmasked.ply"), pose="ANIMATION")
        return (tmp_path / "unmasked_0002.ply").read_bytes()

    import_avatar(sample_ply)
    bpy.context.scene.frame_end = 2
    first = export_frames()
    assert export_frames() == first
    import_avatar(synthetic / "lam.zip")
    bpy.context.scene.frame_end = 2
    with pytest.raises(RuntimeError, match="would be replaced"):
        export_frames()
    assert (tmp_path / "unmasked_0002.ply").read_bytes() == first
