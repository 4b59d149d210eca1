"""Previewing the stand-ins, and masking with a chosen one."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from addon.blender_helpers import active_avatar, addon, bpy, discard, import_avatar, recipe_of, recolour
from addon.marks import once_is_enough


@pytest.fixture
def settings(quick_mask):
    quick_mask.method = "perceptual"
    yield quick_mask
    addon().scene.drawing.face_previews.forget()
    addon().operators.models.stop()


def thumbnails():
    key = addon().operators.choosing_face.previews_key(active_avatar(), bpy.context.scene)
    return addon().scene.drawing.face_previews.thumbnails(key)


def show_previews():
    key = addon().operators.choosing_face.previews_key(active_avatar(), bpy.context.scene)
    addon().scene.drawing.face_previews.keep(np.zeros((2, 8, 8, 3), np.uint8), key)


def panel():
    """Its texts, and those of the buttons that are down."""
    layout = MagicMock()
    context = SimpleNamespace(
        region=SimpleNamespace(width=9999), scene=bpy.context.scene, preferences=bpy.context.preferences
    )
    addon().ui.face_choice.draw_face_choice(layout, context, active_avatar())
    addon().ui.face_choice.draw_tries(layout, active_avatar())
    calls = [call.kwargs for call in layout.mock_calls if call.kwargs.get("text")]
    return [call["text"] for call in calls], [call["text"] for call in calls if call.get("depress")]


def test_previews_are_shown_and_reach_neither_the_blend_nor_the_disk(settings, sample_ply, job_folders, tmp_path):
    avatar = import_avatar(sample_ply)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "before.blend"), copy=True, compress=False)
    assert bpy.ops.aegis.choose_face(count=2) == {"FINISHED"}
    first, second = (np.array(thumbnail.image_pixels, np.int32) for thumbnail in thumbnails())
    assert (first != second).any()
    texts, down = panel()
    assert {"Face 1", "Face 2"} < set(texts) and down == ["Automatic"]
    assert "not protected yet" in texts[-1]
    assert not avatar.is_masked()

    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "after.blend"), copy=True, compress=False)
    growth = (tmp_path / "after.blend").stat().st_size - (tmp_path / "before.blend").stat().st_size
    assert growth < first.nbytes / 100
    assert not [path for path in job_folders.rglob("*") if path.suffix in (".npy", ".png")]


def test_previews_are_only_for_their_avatar_and_settings_and_go_with_the_original(settings, sample_ply, tmp_path):
    recolour(import_avatar(sample_ply))
    show_previews()
    for name, other in (("seed", 1), ("preset", "strong")):
        own = getattr(settings, name)
        setattr(settings, name, other)
        assert not thumbnails()
        setattr(settings, name, own)
    assert len(thumbnails()) == 2
    recolour(import_avatar(sample_ply))
    assert not thumbnails()

    show_previews()
    discard()
    assert not thumbnails()
    show_previews()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "other.blend"), copy=True)
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "other.blend"))
    assert addon().scene.drawing.face_previews._stand_ins is None


@once_is_enough
def test_mask_uses_the_saved_choice_and_says_when_another_seed_rules_it_out(settings, sample_ply, tmp_path):
    import_avatar(sample_ply)
    bpy.ops.aegis.use_face(number=4)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "chosen.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "chosen.blend"))
    bpy.ops.aegis.mask()
    assert recipe_of(active_avatar())["settings"]["stand_in"] == 4
    assert panel()[0] == ["Face 4 Chosen", "Automatic", "Masked with face 4, in 1 try"]
    assert not addon().operators.jobs.notices

    bpy.context.scene.aegis.seed = 1
    assert any("Face 4 was chosen with Balanced, Seed 0" in text for text in panel()[0])
    bpy.ops.aegis.mask()
    assert recipe_of(active_avatar())["settings"]["stand_in"] == 1
    assert "Face 4 was chosen" in addon().operators.jobs.notices[0][1]
    bpy.ops.aegis.use_face(number=0)
    assert panel()[0] == ["Choose Face", "Masked with face 1, in 1 try"]


def test_only_a_version_that_the_artist_kept_counts_as_kept(masked_head):
    versions = addon().scene.retouch.versions
    versions.keep_previous(masked_head)
    assert not versions.is_kept(masked_head)
    versions.keep(masked_head)
    assert versions.is_kept(masked_head)
    recolour(masked_head)
    assert not versions.is_kept(masked_head)


def test_subtle_has_no_faces_to_choose_from(settings, sample_ply):
    import_avatar(sample_ply)
    settings.preset = "subtle"
    with pytest.raises(RuntimeError, match="Only Balanced and Strong"):
        bpy.ops.aegis.choose_face()
