"""What leaves Blender: a delivery, a discarded .blend, and a finished mask."""

import hashlib
import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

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
    recolour,
    reference,
    set_mask,
)
from addon.marks import once_is_enough

OWNER = re.compile(rb"jane[\W_]?doe|passport", re.I)


def notices():
    return " ".join(text for _, text in addon().operators.jobs.notices)


def retouching():
    return addon().scene.retouch.retouching


@pytest.fixture
def named_zip(synthetic, tmp_path):
    path = tmp_path / "Jane Doe" / "Jane_Doe_with_a_long_name_from_her_passport.zip"
    path.parent.mkdir()
    with zipfile.ZipFile(synthetic / "lam.zip") as source, zipfile.ZipFile(path, "w") as archive:
        for name in source.namelist()[2:]:
            contents = source.read(name).replace(b'"neckUpper"', b'"JaneDoe_n"')
            archive.writestr(name.replace("avatar", "Jane Doe"), contents)
        archive.writestr("Jane Doe/info.json", json.dumps({"subject": "Jane Doe"}))
    return path


def test_a_discarded_file_names_nobody_and_keeps_its_passes(named_zip, warm_backend, scripted_backend, tmp_path):
    real_backend = os.environ["AEGIS_PYTHON"]
    import_avatar(shutil.copy(named_zip, tmp_path / "passport.zip"))
    bpy.ops.object.delete()
    avatar, scene = import_avatar(named_zip), bpy.context.scene
    with zipfile.ZipFile(named_zip) as archive:
        (tmp_path / "JaneDoe take.json").write_bytes(archive.read("Jane Doe/bsData.json"))
    bpy.ops.aegis.import_motion(filepath=str(tmp_path / "JaneDoe take.json"))
    recolour(avatar)
    headless.write_picture(np.zeros((4, 4, 3), np.float32), photo := tmp_path / "jane.doe.png")
    avatar.root.aegis_reference = scene.aegis.reference = scene.aegis.original_file = str(photo)
    bpy.data.images.load(str(tmp_path / "Jane Doe/../jane.doe.png")).use_fake_user = True
    headless.add_camera(avatar.root).name = "camJaneDoe"
    scene.name, scene.render.filepath, scene.render.stamp_note_text = "Jane Doe 10", "//Doe_Jane/", "Jane Doe"
    avatar.skin.vertex_groups.new(name="Jane_Doe")
    avatar.armature.animation_data_create().nla_tracks.new().name = "jane doe"
    avatar.root["Jane Doe"] = {"talent": "Jane Doe"}
    avatar.root.constraints.new("COPY_LOCATION").name = "Follow Jane Doe"
    scripted_backend()
    for scene.aegis.views in ("STANDARD", "CAMERA"):
        bpy.ops.aegis.verify()
    bpy.ops.aegis.play_clip(clip=2, fit_range=False)
    nodding = posed(avatar, 20)["means"]
    bpy.ops.aegis.play_clip(clip=0, fit_range=False)
    bpy.ops.aegis.verify()

    bpy.ops.aegis.discard_original()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"), compress=False)
    saved = (tmp_path / "shot.blend").read_bytes()
    assert OWNER.findall(saved) == [] and b"_long_name" not in saved
    assert not bpy.data.images and "old name" not in notices()
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    avatar = active_avatar()
    assert [(verdict.scope, changed) for verdict, changed in addon().scene.verdicts.staleness.changes(avatar)] == [
        ("standard", []),
        ("cameras", []),
    ]
    key = Path(os.environ["AEGIS_CACHE"], "delivery-key.csv").read_text(encoding="utf-8-sig")
    assert f"{avatar.name},{named_zip.stem},{named_zip}" in key
    bpy.ops.aegis.play_clip(clip=-1, fit_range=False)
    bpy.ops.aegis.play_clip(clip=0, fit_range=False)
    bpy.ops.aegis.play_clip(clip=2, fit_range=False)
    np.testing.assert_allclose(posed(avatar, 20)["means"], nodding, atol=1e-6)  # by the renamed bone

    os.environ["AEGIS_PYTHON"] = real_backend
    assert [export(tmp_path / name).name for name in ("out.zip", "out.spz")] == ["out.zip", "out.unprotected.spz"]


@once_is_enough
def test_only_a_pass_is_delivered_also_after_discarding(named_zip, quick_mask, scripted_backend, tmp_path):
    real_backend, client = os.environ["AEGIS_PYTHON"], tmp_path / "client"
    avatar = import_avatar(named_zip)
    recolour(avatar, 0.01)
    with pytest.raises(RuntimeError, match=r"Nothing was delivered\. Not protected"):
        bpy.ops.aegis.deliver(directory=str(client))
    assert not client.exists()
    with pytest.raises(RuntimeError, match="has no pass"):
        bpy.ops.aegis.discard_original()

    recolour(avatar, 0.02)
    scripted_backend()
    bpy.ops.aegis.verify()
    bpy.ops.aegis.discard_original()
    os.environ["AEGIS_PYTHON"] = real_backend
    for _ in range(2):
        bpy.ops.aegis.deliver(directory=str(client))
    alias = avatar.name
    assert sorted(path.name for path in client.iterdir()) == [alias, f"{alias}-2"]
    delivered, certificate = sorted((client / alias).iterdir())
    np.testing.assert_array_equal(reference(delivered)["colours"], avatar.colours()[1])
    page = certificate.read_bytes()
    assert hashlib.sha256(delivered.read_bytes()).hexdigest().encode() in page
    assert page.count(b"data:image/jpeg") == 3 and b"No independent recognizer" in page
    with zipfile.ZipFile(delivered) as archive:
        assert not OWNER.search(page + delivered.read_bytes() + b"".join(map(archive.read, archive.namelist())))


def test_discarding_names_what_it_cannot_change_and_wipes_it_once_that_is_changed(warm_backend, sample_ply, tmp_path):
    recolour(import_avatar(shutil.copy(sample_ply, tmp_path / "Jane_Doe_scan_v03.ply")))
    headless.write_picture(np.zeros((4, 4, 3), np.float32), picture := tmp_path / "Jane_Doe_backdrop.png")
    image = bpy.data.images.load(str(picture))
    image.use_fake_user = True
    bpy.context.scene.collection.children.link(collection := bpy.data.collections.new("Jane close-ups"))
    discard()
    assert '"GRJane close-ups"' in notices() and "Jane_Doe_backdrop.png" in notices()
    assert "not seen or heard in" in notices()

    image.filepath, collection.name = "//a.png", "Close-ups"
    bpy.ops.aegis.discard_original()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"), compress=False)
    assert "old name" not in notices() and b"Jane" not in (tmp_path / "shot.blend").read_bytes()
    assert image.filepath == "//a.png"


def test_discarding_removes_a_thumbnail_and_says_what_erased_areas_still_hold(warm_backend, masked_head, tmp_path):
    erased = (posed(masked_head)["means"][:, 0] > 0.06).astype(np.float32)
    retouching().set_weights(masked_head, erased=erased)
    thumbnail = masked_head.root.preview_ensure()
    thumbnail.image_size, thumbnail.image_pixels = (4, 4), [int.from_bytes(b"FACE", "little")] * 16
    discard()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"), compress=False)
    assert b"FACEFACE" not in (tmp_path / "shot.blend").read_bytes()
    assert f"still holds the original: {erased.mean():.1%}" in notices()


@pytest.mark.parametrize("weakening", ["amount", "erased", "softened"])
def test_a_mask_that_is_weakened_all_over_is_not_discarded_with(warm_backend, masked_head, weakening):
    original, _ = masked_head.colours()
    set_mask(masked_head, original + np.random.default_rng(0).normal(0, 0.1, original.shape).astype(np.float32))
    if weakening == "amount":
        masked_head.root.aegis_amount = 0.02
    else:
        retouching().set_weights(masked_head, **{weakening: np.full(len(original), 0.2, np.float32)})
    make_up_pass(masked_head)
    with pytest.raises(RuntimeError, match="Press Finish"):
        bpy.ops.aegis.discard_original()
    assert masked_head.has_original()


@pytest.mark.slow
@once_is_enough
def test_two_exports_of_one_mask_do_not_give_the_original_back(sample_ply, quick_mask, tmp_path):
    avatar = import_avatar(sample_ply)
    bpy.ops.aegis.mask()
    original, full = avatar.colours()
    avatar.root.aegis_amount = 0.5
    second = reference(export(tmp_path / "half.ply"))["colours"]
    np.testing.assert_array_equal(second, avatar.colours()[1])
    assert avatar.root.aegis_amount == 1 and not retouching().needs_finishing(avatar)
    step = (second - full).ravel()
    nearest = (full - original).ravel() - (full - original).ravel() @ step / (step @ step) * step
    assert np.linalg.norm(nearest) > 0.4 * np.linalg.norm(full - original)


@pytest.mark.slow
@once_is_enough
def test_harmonics_that_show_the_owner_leave_blender_with_no_mask(shared, quick_mask, tmp_path):
    source = shutil.copy(shared / "cases/leaks/sh_original.ply", tmp_path)
    avatar = import_avatar(source)
    bpy.ops.aegis.mask()
    attributes = addon().scene.data.attributes
    assert not attributes.read(avatar.mesh, attributes.sh(1)).any()
    made = avatar.root.aegis_verdict
    assert made["status"] != "stale"
    discard()
    avatar.root.aegis_original_file = str(source)
    assert reference(export(tmp_path / "out.ply"))["colours"].tobytes() == avatar.colours()[1].tobytes()
    assert "nothing_unmasked_delivered" not in addon().scene.verdicts.verdict_store.read(avatar)[-1].unmet
    again = avatar.root.aegis_verdict["recognizers"][0]
    assert again["similarity_after"] == pytest.approx(made["recognizers"][0]["similarity_after"], abs=0.01)
