"""What earlier releases stored opens whole, and the names that their documentation gave to scripts keep working."""

import json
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
    leading_verdict,
    posed,
    recipe_of,
    reference,
    stored_verdicts,
)
from released import surface

RELEASED = Path(__file__).parents[1] / "released"
ORIGINAL_HEAD = RELEASED / "0.2.0/head.spz"  # the sample head that both masked.blend files were made from


def test_documented_operators_and_stored_properties_are_kept():
    """blender.json has what the documentation of 0.3.0 names, and what saved files and preferences hold.

    An enum's items have their numbers only where those are stored.
    """
    released = json.loads((RELEASED / "0.3.0/blender.json").read_text(encoding="utf-8"))
    assert released["aegis.mask"]["use_shots"] == {"type": "BOOLEAN", "default": False}
    assert surface.missing(released, surface.blender(bpy, headless.PACKAGE)) == [
        "/aegis.save_report/unmasked_pictures/default: True is now False"  # as the changelog says
    ]


def test_a_blend_of_0_2_0_keeps_its_avatar_settings_verdicts_and_node_groups(warm_backend, tmp_path):
    """masked.blend holds a masked sample head, with a pass on new angles and one through the camera."""
    bpy.ops.wm.open_mainfile(filepath=str(RELEASED / "0.2.0/masked.blend"))
    avatar, settings = active_avatar(), bpy.context.scene.aegis
    assert (settings.method, settings.seed, settings.regions) == ("momentum", 2, {"face", "nose"})
    assert [(verdict.scope, verdict.status) for verdict in stored_verdicts(avatar)] == [
        ("standard", "protected"),
        ("cameras", "protected"),
    ]
    assert (leading_verdict(avatar), avatar.root.aegis_verdict["changed"]) == (None, ["the version of AEGIS"])
    assert (stored_verdicts(avatar)[1].plan.frames, recipe_of(avatar)["recognizers"]) == ([1], ["sface"])
    np.testing.assert_array_equal(avatar.colours()[0], reference(ORIGINAL_HEAD)["colours"])
    assert (avatar.root.aegis_verdict["recognizers"], avatar.root.aegis_verdict["ssim"]) == ([], None)
    assert stored_verdicts(avatar)[1].fingerprints["the camera"]
    masked = headless.render()
    avatar.root.aegis_show = "ORIGINAL"
    assert np.abs(headless.render() - masked).max() > 0.02

    avatar.root.aegis_show = "MASKED"
    assert avatar.root.aegis_scene_lights == 0
    avatar.root.aegis_scene_lights = 0  # which gives it the current nodes
    assert addon().scene.nodes.lighting.has_controls(avatar.root)
    np.testing.assert_array_equal(headless.render(), masked)

    discard()
    np.testing.assert_array_equal(reference(export(tmp_path / "out.spz"))["colours"], avatar.colours()[1])


@pytest.fixture
def retouched_head():
    """The avatar in a .blend that 0.3.0 saved from Blender 4.5.

    It was masked with Reshape Face and kept as the version Full. Then it was erased on one side, softened on the other
    and given an Amount of 0.875, and it passed on new angles and through the camera.
    """
    bpy.ops.wm.open_mainfile(filepath=str(RELEASED / "0.3.0/masked.blend"))
    avatar = active_avatar()
    avatar.check_intact()
    return avatar


def test_a_blend_of_0_3_0_keeps_its_settings_recipe_and_verdicts(retouched_head):
    settings = bpy.context.scene.aegis
    assert (settings.preset, settings.reshape, settings.reshape_limit, settings.views) == ("strong", True, 6, "CAMERA")
    recipe = recipe_of(retouched_head)
    assert (recipe["recognizers"], recipe["seed"]) == (["sface"], 2)
    assert (recipe["settings"]["reshape"], recipe["settings"]["retouched"]) == (6, "yes")

    new_angles, through_camera = stored_verdicts(retouched_head)
    assert (new_angles.scope, new_angles.status) == ("standard", "protected")
    assert (through_camera.scope, through_camera.status, through_camera.plan.frames) == ("cameras", "protected", [1])
    assert new_angles.colours == through_camera.colours == retouched_head.fingerprint()
    shown = retouched_head.root.aegis_verdict
    assert shown["status"] == "stale"  # another release judged them
    assert shown["movement"]["max_mm"] == pytest.approx(5.16, abs=0.01)


@pytest.mark.skipif(bpy.app.version[:2] != (4, 5), reason="each Blender has other properties, so other checksums")
def test_the_scene_of_0_3_0_has_the_fingerprints_that_it_was_saved_with(retouched_head):
    verdict = stored_verdicts(retouched_head)[1]
    present = addon().scene.verdicts.scene_fingerprint.describe(retouched_head.root, (), verdict.plan)
    assert present["the camera"] and present["the avatar's pose or animation"]
    assert present.items() <= verdict.fingerprints.items()


def test_a_blend_of_0_3_0_keeps_its_original_and_its_node_groups(retouched_head):
    original = reference(ORIGINAL_HEAD)
    np.testing.assert_array_equal(retouched_head.colours()[0], original["colours"])
    trees = set(bpy.data.node_groups)
    masked = headless.render()
    assert np.abs(posed(retouched_head)["means"] - original["means"][0]).max() > 0.001

    retouched_head.root.aegis_show = "ORIGINAL"
    np.testing.assert_allclose(posed(retouched_head)["means"], original["means"][0], atol=1e-6)
    assert np.abs(headless.render() - masked).max() > 0.02
    assert addon().scene.nodes.lighting.has_controls(retouched_head.root)
    assert set(bpy.data.node_groups) == trees


def test_a_blend_of_0_3_0_keeps_its_strokes_amount_and_version(retouched_head):
    retouch = addon().scene.retouch
    root = retouched_head.root
    saved = retouched_head.fingerprint()
    layers = retouch.retouching.Layers.of(retouched_head)
    assert root.aegis_amount == 0.875
    assert (layers.erased.max(), layers.softened.max()) == (0.25, 0.5)

    root.aegis_amount = 1
    bpy.ops.aegis.clear_retouching()
    ((name, is_in_use, verdict),) = retouch.versions.listed(retouched_head)
    assert (name, is_in_use, verdict.status) == ("Full", True, "protected")
    retouch.retouching.set_weights(retouched_head, erased=layers.erased, softened=layers.softened)
    root.aegis_amount = 0.875
    assert retouched_head.fingerprint() == saved

    bpy.ops.aegis.use_version(name="Full")
    assert (root.aegis_amount, retouched_head.fingerprint()) == (1, verdict.colours)
    bpy.ops.aegis.use_version(name="Previous")
    assert (root.aegis_amount, retouched_head.fingerprint()) == (0.875, saved)
    assert [verdict.scope for verdict in stored_verdicts(retouched_head)] == ["standard", "cameras"]


def test_a_blend_of_0_3_0_exports_its_mask(retouched_head, warm_backend, tmp_path):
    with pytest.raises(RuntimeError, match="Press Finish"):
        discard()
    bpy.ops.aegis.use_version(name="Full")
    discard()
    exported = reference(export(tmp_path / "out.spz"))
    np.testing.assert_array_equal(exported["colours"], retouched_head.colours()[1])
    np.testing.assert_allclose(exported["means"][0], posed(retouched_head)["means"], atol=1e-6)


def test_an_install_record(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_INSTALL_FOLDER", str(tmp_path))
    backend = addon().preferences.private_backend()
    backend.python.parent.mkdir(parents=True)
    backend.python.touch()
    record = {"base_python": str(backend.python), "torch": "2.13.0+cpu", "wheel_sha256": "0" * 64, "summary": "Passed."}
    (backend.folder / "installed.json").write_text(json.dumps({"version": 1, "record": record}))
    assert (vars(backend.record()), backend.state()) == (record, "outdated")
