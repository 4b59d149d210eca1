"""Scripts that were written against the add-on of 0.2.0 keep working, and what it stored opens whole."""

import json
from pathlib import Path

import numpy as np

from addon.blender_helpers import (
    active_avatar,
    addon,
    bpy,
    headless,
    leading_verdict,
    recipe_of,
    reference,
    stored_verdicts,
)
from released import surface

RELEASED = Path(__file__).parents[1] / "released/0.2.0"


def test_every_operator_and_property_is_kept():
    released = json.loads((RELEASED / "blender.json").read_text(encoding="utf-8"))
    assert released["aegis.mask"]["use_shots"] == {"type": "BOOLEAN", "default": False}
    assert surface.missing(released, surface.blender(bpy, headless.PACKAGE)) == []


def test_a_blend_keeps_its_avatar_settings_verdicts_and_node_groups(warm_backend, tmp_path):
    """masked.blend holds a masked sample head, with a pass on new angles and one through the camera."""
    bpy.ops.wm.open_mainfile(filepath=str(RELEASED / "masked.blend"))
    avatar, settings = active_avatar(), bpy.context.scene.aegis
    assert (settings.method, settings.seed, settings.regions) == ("momentum", 2, {"face", "nose"})
    assert [(each.scope, each.status) for each in stored_verdicts(avatar)] == [
        ("standard", "protected"),
        ("cameras", "protected"),
    ]
    assert (leading_verdict(avatar), avatar.root.aegis_verdict["changed"]) == (None, ["the version of AEGIS"])
    assert (stored_verdicts(avatar)[1].plan.frames, recipe_of(avatar)["recognizers"]) == ([1], ["sface"])
    np.testing.assert_array_equal(avatar.colours()[0], reference(RELEASED / "head.spz")["colours"])
    assert (avatar.root.aegis_verdict["recognizers"], avatar.root.aegis_verdict["ssim"]) == ([], None)
    assert stored_verdicts(avatar)[1].fingerprints["the camera"]
    masked = headless.render()
    avatar.root.aegis_show = "ORIGINAL"
    assert np.abs(headless.render() - masked).max() > 0.02

    avatar.root.aegis_show = "MASKED"
    assert avatar.root.aegis_scene_lights == 0
    avatar.root.aegis_scene_lights = 0  # which gives it today's nodes
    assert addon().scene.nodes.lighting.has_controls(avatar.root)
    np.testing.assert_array_equal(headless.render(), masked)

    bpy.ops.aegis.discard_original()
    bpy.ops.aegis.export_avatar(filepath=str(tmp_path / "out.spz"))
    np.testing.assert_array_equal(reference(tmp_path / "out.spz")["colours"], avatar.colours()[1])


def test_an_install_record(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_INSTALL_FOLDER", str(tmp_path))
    backend = addon().preferences.private_backend()
    backend.python.parent.mkdir(parents=True)
    backend.python.touch()
    record = {"base_python": str(backend.python), "torch": "2.13.0+cpu", "wheel_sha256": "0" * 64, "summary": "Passed."}
    (backend.folder / "installed.json").write_text(json.dumps({"version": 1, "record": record}))
    assert (vars(backend.record()), backend.state()) == (record, "outdated")
