"""Import, mask, verify and export, with the real backend and a real recognizer."""

import io
import shutil
import subprocess
import zipfile

import numpy as np
import pytest

from addon.blender_helpers import (
    BACKEND_PYTHON,
    active_avatar,
    addon,
    bpy,
    export,
    headless,
    import_avatar,
    leading_verdict,
    paint,
    posed,
    recipe_of,
    recolour,
    reference,
    set_mask,
    shown_colours,
)
from addon.marks import once_is_enough

pytestmark = pytest.mark.slow


@once_is_enough
def test_the_default_method_protects_the_sample_head_in_a_process_of_its_own(tmp_path, test_models, monkeypatch):
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    subprocess.run([BACKEND_PYTHON, "-m", "aegis", "sample", "-o", tmp_path / "sample.ply"], check=True)
    root = import_avatar(tmp_path / "sample.ply").root
    assert bpy.ops.aegis.mask() == {"FINISHED"}
    verdict = root.aegis_verdict
    assert (recipe_of(active_avatar())["settings"]["method"], verdict["status"]) == ("perceptual", "protected")
    assert (verdict["recognizers"][0]["judged"], verdict["recognizers"][0]["matched"]) == (20, 0)
    assert 0.8 < verdict["ssim"] < 1 and verdict["psnr"] > 23  # the stand-in and the push together


@once_is_enough
def test_a_mask_is_shown_exported_and_verified_until_it_is_edited(sample_ply, quick_mask, tmp_path):
    avatar = import_avatar(sample_ply)
    before = shown_colours(avatar)
    assert bpy.ops.aegis.verify() == {"FINISHED"}
    assert leading_verdict(avatar).status == "not_protected"

    quick_mask.method = "momentum"
    assert bpy.ops.aegis.mask() == {"FINISHED"}
    original, masked = avatar.colours()
    masked_on = leading_verdict(avatar)
    assert 0.1 < np.abs(masked.astype(float) - original).max() <= 0.3
    assert not np.allclose(shown_colours(avatar), before)

    avatar.root.aegis_show = "ORIGINAL"
    np.testing.assert_array_equal(shown_colours(avatar), before)
    del avatar.mesh["aegis_verdict"]
    assert export(tmp_path / "out.ply").name == "out.unprotected.ply"
    assert leading_verdict(avatar) == masked_on
    np.testing.assert_array_equal(reference(tmp_path / "out.unprotected.ply")["colours"], masked)

    avatar.mesh.attributes["aegis_colour"].data[0].vector = original[0] + 1
    assert leading_verdict(avatar) is None


@once_is_enough
def test_a_recognizer_that_the_mask_was_made_on_is_never_held_out_later(masked_head, quick_mask):
    recipe = {"settings": {}, "recognizers": ["sface"], "shots": [], "leaks": []}
    set_mask(masked_head, masked_head.colours()[1], recipe)
    quick_mask.recognizers, quick_mask.held_out = "", "sface"
    bpy.ops.aegis.verify()
    assert [
        (recognizer["name"], recognizer["held_out"]) for recognizer in masked_head.root.aegis_verdict["recognizers"]
    ] == [("sface", False)]


@once_is_enough
def test_a_lam_mask_starts_from_the_original_and_keeps_to_the_painted_area(synthetic, quick_mask, tmp_path):
    avatar = import_avatar(synthetic / "lam.zip")
    means = posed(avatar)["means"]
    recolour(avatar, 0.2)
    bpy.ops.aegis.paint_area()
    assert bpy.context.active_object.mode == "WEIGHT_PAINT"
    with pytest.raises(RuntimeError, match="Done Painting"):
        bpy.ops.aegis.mask()
    paint(lambda place: place.x > 0)
    bpy.ops.aegis.paint_area()
    bpy.context.scene.frame_set(8)
    headless.add_camera(avatar.root)
    headless.set_up_render(256, 256)

    bpy.ops.aegis.mask(use_shots=True)
    assert recipe_of(avatar)["shots"] == ["Camera, frame 8"]
    assert "made on 1 of these views" in leading_verdict(avatar).sentence
    original, masked = avatar.colours()
    changed = (original != masked).any(axis=1)
    assert changed[means[:, 0] > 0.01].mean() > 0.1
    assert not changed[means[:, 0] < -0.01].any()
    assert "the earlier mask is gone" in addon().operators.jobs.notices[0][1]
    assert [name for name, *_ in addon().scene.retouch.versions.listed(avatar)] == ["Previous"]

    written = export(tmp_path / "out.zip", keep_names=True)
    np.testing.assert_array_equal(reference(written)["colours"], masked)
    with zipfile.ZipFile(synthetic / "lam.zip") as source, zipfile.ZipFile(written) as output:
        assert source.namelist() == output.namelist()
        differing = [name for name in source.namelist() if source.read(name) != output.read(name)]
    assert [name.rpartition("/")[2] for name in differing] == ["offset.ply"]


def test_a_saved_file_exports_without_its_source_and_warns_when_unmasked(synthetic, warm_backend, tmp_path, capfd):
    shutil.copytree(synthetic / "flame_avatar", tmp_path / "gone")
    import_avatar(tmp_path / "gone")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    shutil.rmtree(tmp_path / "gone")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))

    bpy.ops.aegis.export_avatar(filepath="//out", keep_names=True)
    assert "unmasked" in capfd.readouterr().out
    assert leading_verdict(active_avatar()) is None
    for name in ("point_cloud.ply", "flame_param.npz"):
        assert (tmp_path / "out.unmasked" / name).read_bytes() == (synthetic / "flame_avatar" / name).read_bytes()


@once_is_enough
def test_formats_that_round_colours_are_stored_blank_and_exported_as_shown(sample_ply, quick_mask, tmp_path):
    names = ["head.splat", "head.compressed.ply", "head.spz", "head.sog"]
    script = (
        "from sys import argv; from aegis.cli.main import main; [main(['convert', argv[1], '-o', n]) for n in argv[2:]]"
    )
    subprocess.run([BACKEND_PYTHON, "-c", script, sample_ply, *names], cwd=tmp_path, check=True)
    for name in names:
        avatar = import_avatar(tmp_path / name)
        np.testing.assert_array_equal(avatar.colours()[0], reference(tmp_path / name)["colours"])
        with zipfile.ZipFile(io.BytesIO(avatar.source())) as archive:
            assert not np.ptp(reference(archive.extract(archive.namelist()[0], tmp_path))["colours"], axis=0).any()

    bpy.ops.aegis.mask()
    assert avatar.is_masked()
    masked_on = leading_verdict(avatar)
    output = export(tmp_path / "masked.sog")
    np.testing.assert_array_equal(reference(output)["colours"], avatar.colours()[1])
    assert leading_verdict(avatar).lines == masked_on.lines


def test_the_stored_source_holds_no_colours(sample_ply, tmp_path):
    (tmp_path / "source.zip").write_bytes(import_avatar(sample_ply).source().tobytes())
    with zipfile.ZipFile(tmp_path / "source.zip") as archive:
        assert not reference(archive.extract("avatar.ply", tmp_path))["colours"].any()


@once_is_enough
def test_export_refuses_the_imported_file_and_an_ending_that_it_cannot_write(sample_ply, warm_backend, tmp_path):
    contents = sample_ply.read_bytes()
    recolour(import_avatar(sample_ply))
    with pytest.raises(RuntimeError, match="never overwritten"):
        bpy.ops.aegis.export_avatar(filepath=str(sample_ply))
    with pytest.raises(RuntimeError, match=r"must end in .* \.ply, \.glb"):
        bpy.ops.aegis.export_avatar(filepath=str(tmp_path / "out.zip"))
    assert sample_ply.read_bytes() == contents


@once_is_enough
def test_an_export_that_cannot_be_verified_writes_nothing(sample_ply, quick_mask, tmp_path):
    recolour(import_avatar(sample_ply))
    quick_mask.recognizers = "misspelt"
    with pytest.raises(RuntimeError, match="misspelt"):
        bpy.ops.aegis.export_avatar(filepath=str(tmp_path / "out.ply"))
    assert not list(tmp_path.glob("out*"))


@once_is_enough
def test_no_download_starts_while_blender_is_offline(sample_ply, warm_backend):
    import_avatar(sample_ply)
    assert not bpy.app.online_access
    with pytest.raises(RuntimeError, match=r"online access is off.* with Models Folder in the add-on's preferences\.$"):
        bpy.ops.aegis.verify()
