"""After a failure: the one button, the waiver for the least alike, and the recognizers that keep judging."""

import json
import shutil

import numpy as np
import pytest

from addon.blender_helpers import addon, bpy, export, headless, import_avatar, recipe_of, recolour, set_mask
from addon.marks import once_is_enough
from addon.sidebar import panel

FOUND_BY_SEARCH = ["Protected from matching, but", "a search can find the owner"]


def next_step():
    """The button's label, and what stands below it."""
    after_advice = panel()[5:]
    return " / ".join(text for text in after_advice if text.startswith(("Mask ", "Fix ", "Allow ", "It also ")))


def paint_an_area(avatar):
    attributes = addon().scene.data.attributes
    attributes.write(avatar.mesh, attributes.PAINTED, "FLOAT", np.arange(len(avatar.mesh.vertices)) % 2)


def test_the_button_takes_one_step_after_another(masked_head, scripted_backend):
    settings = bpy.context.scene.aegis
    settings.regions, settings.epsilon = {"nose"}, 0.1
    paint_an_area(masked_head)
    scripted_backend(0)
    bpy.ops.aegis.mask()
    assert "It is far from a pass" in panel()[3]
    labels = []
    while label := next_step():
        labels.append(label)
        bpy.ops.aegis.mask(next_step=True)
    assert labels == [
        "Mask the Whole Head",
        "Mask Without a Colour Limit / It also masks the whole head.",
        "Mask with Strong / It also masks the whole head.",
        "Mask and Reshape / It also masks the whole head.",
        "Mask with Another Seed / It also changes the shape and masks the whole head.",
    ]
    assert (settings.regions, settings.epsilon, settings.preset, settings.seed) == (set(), 0, "strong", 1)
    assert recipe_of(masked_head)["settings"]["reshape"] == 12
    assert addon().scene.retouch.painting.painted(masked_head) is not None  # unused, and not lost
    with pytest.raises(RuntimeError, match="advises a next step"):
        bpy.ops.aegis.mask(next_step=True)


def test_the_button_lets_go_of_a_chosen_face_and_adds_a_recognizer(masked_head, scripted_backend, monkeypatch):
    settings = bpy.context.scene.aegis
    settings.preset, settings.seed, settings.held_out = "strong", 2, "a, b"
    settings.reshape, settings.reshape_limit = True, 12
    monkeypatch.setenv("LEAKS_TO_HELD_OUT", "1")
    scripted_backend(0)
    bpy.ops.aegis.use_face(number=4)
    bpy.ops.aegis.mask()
    assert next_step() == "Mask with Other Faces / It also changes the shape."
    bpy.ops.aegis.mask(next_step=True)
    assert "Recognizers: a, under Advanced" in panel()[4]
    bpy.ops.aegis.mask(next_step=True)
    assert (settings.recognizers, settings.held_out) == ("a", "b")


def test_the_button_says_that_it_replaces_a_retouch_and_keeps_that_as_a_version(masked_head, scripted_backend):
    scripted_backend(0)
    bpy.ops.aegis.mask()
    masked_head.root.aegis_amount = 0.5
    retouched = masked_head.fingerprint()
    bpy.ops.aegis.verify()
    assert next_step() == "Mask Again / It also replaces the retouch."
    bpy.ops.aegis.mask(next_step=True)
    recolour(masked_head)
    bpy.ops.aegis.mask()  # which takes the place of Previous
    bpy.ops.aegis.use_version(name="Version 1")
    assert (masked_head.fingerprint(), masked_head.root.aegis_amount) == (retouched, 0.5)


def test_a_step_after_shots_checks_those_shots_again(masked_head, scripted_backend, monkeypatch):
    headless.add_camera(masked_head.root)
    monkeypatch.setenv("LEAKS_TO_HELD_OUT", "1")
    scripted_backend(1)
    bpy.ops.aegis.mask()
    bpy.context.scene.aegis.views = "CAMERA"
    bpy.ops.aegis.verify()
    assert next_step() == "Mask with Strong"
    bpy.context.scene.aegis.views = "STANDARD"
    bpy.ops.aegis.mask(next_step=True)
    verdict = masked_head.root.aegis_verdict
    assert (verdict["scope"], verdict["next_step"]["name"]) == ("cameras", "reshape")


def test_the_waiver_replaces_that_failure_and_its_pass_ends_with_it(masked_head, scripted_backend, monkeypatch):
    settings = bpy.context.scene.aegis
    monkeypatch.setenv("LEAST_ALIKE", "1")
    scripted_backend()
    bpy.ops.aegis.mask()
    assert panel()[:2] == ["Not protected", "A search can find the owner"]
    assert next_step() == "Mask with Another Seed"
    settings.allow_least_alike = True
    bpy.ops.aegis.verify()
    assert panel()[:2] == FOUND_BY_SEARCH
    settings.allow_least_alike = False
    assert (panel()[0], masked_head.root.aegis_verdict["changed"]) == ("Outdated", ["Allow Least Alike"])

    settings.allow_least_alike = True
    bpy.ops.aegis.mask()
    settings.allow_least_alike = False  # the recipe remembers it
    assert panel()[:2] == FOUND_BY_SEARCH


def test_the_waiver_lets_no_pass_replace_a_match(masked_head, scripted_backend):
    scripted_backend(0)
    bpy.ops.aegis.verify()
    scripted_backend()
    bpy.context.scene.aegis.allow_least_alike = True
    bpy.ops.aegis.verify()
    assert masked_head.root.aegis_verdict["status"] == "not_protected"


def test_a_failure_that_0_3_0_stored_does_not_repeat_its_advice(masked_head, scripted_backend):
    scripted_backend(0)
    bpy.ops.aegis.verify()
    (entry,) = json.loads(masked_head.mesh["aegis_verdict"])
    masked_head.mesh["aegis_verdict"] = json.dumps([entry | {"version": 4, "figures": {}, "advice": "Add it."}])
    assert panel()[4] == "Check again for the next step."


@pytest.mark.slow
@once_is_enough
def test_cameras_exports_and_imports_follow_the_avatars_own_check(quick_mask, sample_ply, tmp_path, monkeypatch):
    def is_failed(avatar):
        verdict = avatar.root.aegis_verdict
        assert verdict["least_alike"]["found"]
        return verdict["status"] == "not_protected"

    quick_mask.method, quick_mask.steps = "momentum", 8
    avatar = import_avatar(sample_ply)
    bpy.ops.aegis.mask()
    assert not is_failed(avatar)  # the method implies the waiver
    waived = export(tmp_path / "waived.ply")

    older = recipe_of(avatar) | {"settings": {"method": "perceptual", "preset": "balanced"}}
    set_mask(avatar, avatar.colours()[1], older)
    del avatar.mesh["aegis_verdict"]
    headless.add_camera(avatar.root)
    quick_mask.views = "CAMERA"
    bpy.ops.aegis.verify()
    assert is_failed(avatar) and next_step() == "Mask Again"

    quick_mask.views, quick_mask.original_file = "STANDARD", str(sample_ply)
    imported = import_avatar(waived)
    bpy.ops.aegis.verify()
    assert not is_failed(imported)


@pytest.mark.slow
@once_is_enough
def test_a_recognizer_that_has_judged_keeps_judging_until_it_is_forgotten(
    masked_head, quick_mask, test_models, tmp_path, monkeypatch
):
    def judges():
        return [recognizer["name"] for recognizer in masked_head.root.aegis_verdict["recognizers"]]

    folder = shutil.copytree(test_models, tmp_path / "models")
    (sface,) = folder.glob("*sface*.onnx")
    (folder / "other.onnx").write_bytes(sface.read_bytes() + b"\x32\x01x")  # a doc string, which changes the hash
    with (folder / "models.toml").open("a") as listing:
        listing.write('\n[recognizers.other]\nfile = "other.onnx"\nchannels = "rgb"\nmean = 0\nstd = 1\n')
    monkeypatch.setenv("AEGIS_MODELS", str(folder))
    quick_mask.held_out = "other"
    bpy.ops.aegis.verify()
    quick_mask.held_out = ""
    recolour(masked_head, 0.02)
    bpy.ops.aegis.forget_verdict(verdict=0)
    bpy.ops.aegis.verify()
    assert judges() == ["sface", "other"]

    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    bpy.ops.aegis.verify()
    assert "earlier_judges_took_part" in addon().scene.verdicts.verdict_store.read(masked_head)[-1].unmet
    bpy.ops.aegis.forget_judges()
    bpy.ops.aegis.verify()
    assert "earlier_judges_took_part" not in addon().scene.verdicts.verdict_store.read(masked_head)[-1].unmet
