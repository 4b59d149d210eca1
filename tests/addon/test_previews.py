"""The Previews button."""

import pytest

from addon.blender_helpers import addon, bpy, headless, import_avatar, leading_verdict, recolour

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_backend")]


@pytest.fixture
def avatar(synthetic, test_models, monkeypatch):
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    avatar = import_avatar(synthetic / "lam.zip")
    recolour(avatar, -0.01)
    return avatar


def test_each_kind_is_named_for_its_leaks_and_the_panel_keeps_them(avatar, tmp_path):
    scene = bpy.context.scene
    scene.frame_end, scene.render.resolution_x, scene.render.resolution_y = 2, 1280, 720
    with pytest.raises(RuntimeError, match="no camera"):
        bpy.ops.aegis.save_previews(filepath=str(tmp_path / "shots.png"), kind="CAMERAS")
    for yaw in (0, 3.1):
        headless.add_camera(avatar.root, yaw).data.lens = 45
    bpy.ops.aegis.save_previews(filepath=str(tmp_path / "shots.png"), kind="CAMERAS")
    assert headless.read_picture(tmp_path / "shots.unprotected.png").shape == (64 + 2 * (360 + 72), 2 * 648, 3)
    assert leading_verdict(avatar).leaks == ["Camera, frame 1", "Camera, frame 2"]

    bpy.ops.aegis.save_previews(filepath=str(tmp_path / "angles.png"))
    assert (leading_verdict(avatar).scope, leading_verdict(avatar).leaks[0]) == ("standard", "Neutral, front")
    bpy.ops.aegis.save_previews(filepath=str(tmp_path / "turn.mp4"))
    written = sorted(path.name for path in tmp_path.glob("*.*"))
    assert written == ["angles.unprotected.png", "shots.unprotected.png", "turn.unprotected.mp4"]


def test_an_imported_mask_has_previews_and_with_its_original_verdicts(avatar, synthetic, tmp_path):
    bpy.ops.aegis.export_avatar(filepath=str(tmp_path / "masked.zip"))
    imported = import_avatar(tmp_path / "masked.unprotected.zip")
    bpy.ops.aegis.save_previews(filepath=str(tmp_path / "alone.png"))
    assert "without a check" in addon().operators.jobs.notices[-1][1]
    assert (leading_verdict(imported), (tmp_path / "alone.unprotected.png").exists()) == (None, True)
    imported.root.aegis_original_file = str(synthetic / "lam.zip")
    bpy.ops.aegis.save_previews(filepath=str(tmp_path / "checked.png"))
    assert leading_verdict(imported).found_leak
