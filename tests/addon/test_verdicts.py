"""The panel must never call a leak, or a scene that has changed, protected."""

import json
from pathlib import Path

import numpy as np
import pytest

from addon.blender_helpers import (
    active_avatar,
    add_file_output,
    addon,
    bpy,
    current_verdicts,
    discard,
    export,
    headless,
    import_avatar,
    leading_verdict,
    on_event,
    recipe_of,
    recolour,
    reference,
    stale_verdicts,
    stored_verdicts,
    verdict_changes,
)
from addon.sidebar import panel


def lead():
    """The leading verdict's status and views."""
    first, _, checked, *_ = panel()
    views = checked.removeprefix("Checked ").split(":")[0].rstrip(".")
    return f"{first.removesuffix(' from face recognizers')}: {views}"


def check(frames, **options):
    bpy.context.scene.aegis.views, bpy.context.scene.aegis.frames = "CAMERA", frames
    bpy.ops.aegis.verify(**options)


def markers():
    return [marker.frame for marker in bpy.context.scene.timeline_markers]


@pytest.fixture
def shot(masked_head):
    bpy.context.scene.frame_end = 4
    return headless.add_camera(masked_head.root)


def test_a_pass_on_one_frame_does_not_hide_a_leak_in_the_range(shot, masked_head, scripted_backend):
    scripted_backend(3)
    check("RANGE")
    check("CURRENT")
    bpy.context.scene.aegis.views = "STANDARD"
    bpy.ops.aegis.verify()
    assert (lead(), markers()) == ("Not protected: 4 camera views", [3])

    shot.location.x += 0.1
    check("CURRENT")
    assert (lead(), markers()) == ("Not protected: 4 camera views", [3])
    assert "Changed since: the camera." in panel()

    recolour(masked_head)
    check("CURRENT")
    assert lead() == "Outdated: 4 camera views"
    assert "These views leaked. Changed since: the colours." in panel()

    scripted_backend()
    bpy.context.scene.aegis.views = "SELECTED"  # and no camera is
    bpy.ops.aegis.verify_again(repeat=0)
    assert markers() == []
    assert panel()[:3] == [
        "Protected from face recognizers",
        "People can still recognise the face",
        "Checked 4 camera views: Active camera, frames 1 to 4.",
    ]
    assert not any(verdict.found_leak for verdict in stored_verdicts(masked_head))


def test_a_script_reads_the_verdict_that_the_panel_leads_with(shot, masked_head, scripted_backend):
    def read(*keys):
        return tuple(masked_head.root.aegis_verdict[key] for key in ("status", "protected", *keys))

    assert (shot.aegis_verdict, read()) == (None, ("not_verified", False))
    keys = set(masked_head.root.aegis_verdict)
    scripted_backend()
    bpy.ops.aegis.verify()
    check("RANGE")
    assert read("scope", "ssim") == ("protected", True, "cameras", 0.9)
    assert set(json.loads(json.dumps(masked_head.root.aegis_verdict))) == keys

    masked_head.root.aegis_show = "ORIGINAL"
    assert read() == ("stale", False)
    masked_head.root.aegis_show = "MASKED"
    shot.data.lens = 30  # the pass on new angles still holds, and must not speak for the shot
    assert read("changed", "verdict") == ("stale", False, ["the camera"], None)

    scripted_backend(3)
    check("RANGE")
    check("CURRENT")
    assert read("leaking_frames", "leaks") == ("not_protected", False, [3], ["Camera, frame 3"])
    recolour(masked_head)
    bpy.context.scene.aegis.views = "STANDARD"
    bpy.ops.aegis.verify()
    assert read("changed") == ("stale", False, ["the colours"])


@pytest.mark.parametrize("views", ["STANDARD", "CAMERA"])
def test_a_leak_outlasts_a_laxer_check_of_the_same_views(views, shot, masked_head, scripted_backend):
    bpy.context.scene.aegis.views = views
    for frames in ((0, 1), ()):
        scripted_backend(*frames)
        bpy.ops.aegis.verify()
    assert lead() == f"Not protected: {'20 new views' if views == 'STANDARD' else '1 camera view'}"
    with pytest.raises(RuntimeError, match="out of date"):
        bpy.ops.aegis.forget_verdict(verdict=0)
    recolour(masked_head)
    bpy.ops.aegis.forget_verdict(verdict=0)
    assert (len(stored_verdicts(masked_head)), leading_verdict(masked_head), markers()) == (1, None, [])


def test_a_pass_does_not_cover_a_photo_that_was_chosen_later(masked_head, scripted_backend):
    settings = bpy.context.scene.aegis
    scripted_backend()
    bpy.ops.aegis.verify()
    settings.reference = "//owner.jpg"
    assert (lead(), panel()[3]) == ("Outdated: 20 new views", "Changed since: the owner's photo.")
    scripted_backend(0)
    bpy.ops.aegis.verify_again(repeat=0)
    scripted_backend()
    for settings.reference in ("", "//stranger.jpg"):
        bpy.ops.aegis.verify()
        assert lead() == "Not protected: 20 new views"


def test_a_pass_goes_stale_with_what_it_was_judged_by(masked_head, scripted_backend, tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_MODELS", str(tmp_path))
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path))
    listing = '[recognizers.a]\nfile = "a.onnx"\nchannels = "rgb"\nmean = 0\nstd = 1\nthreshold = 0.3\n'
    files = {"models.toml": listing, "a.onnx": "weights", "owner.jpg": "one person", "thresholds/a.json": "0.3"}
    (tmp_path / "thresholds").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    settings, masked_head.root.aegis_reference = bpy.context.scene.aegis, str(tmp_path / "owner.jpg")
    scripted_backend()
    bpy.ops.aegis.verify()
    settings.reference = "//the default, which this avatar does not use.jpg"
    edits = [
        ("owner.jpg", "two people", ["the owner's photo"]),
        ("models.toml", listing.replace("0.3", "0.2"), ["the face models"]),
        ("models.toml", f"# a comment\n{listing}".replace("\n", "\r\n"), []),
        ("a.onnx", "other weights", ["the face models"]),
        ("thresholds/a.json", "0.25", ["the calibrated thresholds"]),
    ]
    for name, text, changed in edits:
        (tmp_path / name).write_text(text)
        assert masked_head.root.aegis_verdict["changed"] == changed
        (tmp_path / name).write_text(files[name])
    settings.held_out = "b"
    assert masked_head.root.aegis_verdict["status"] == "stale"


@pytest.mark.parametrize("change", ["new threshold", "edited threshold", "other models"])
def test_what_changes_during_a_check_makes_it_stale(change, masked_head, scripted_backend, tmp_path, monkeypatch):
    changes = {
        "new threshold": lambda: (tmp_path / "thresholds/b.json").write_text("0.1"),
        "edited threshold": lambda: (tmp_path / "thresholds/a.json").write_text("0.15"),
        "other models": lambda: monkeypatch.setenv("AEGIS_MODELS", str(tmp_path / "other")),
    }
    (tmp_path / "thresholds").mkdir()
    (tmp_path / "thresholds/a.json").write_text("0.3")
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path))
    monkeypatch.setenv("AEGIS_MODELS", str(tmp_path))
    scripted_backend()
    on_event(monkeypatch, lambda event: event["event"] == "ended", changes[change])
    bpy.ops.aegis.verify()
    assert masked_head.root.aegis_verdict["status"] == "stale"


def test_a_pass_is_stale_where_the_backend_has_other_thresholds(
    masked_head, scripted_backend, _warm_pythons, tmp_path, monkeypatch
):
    scripted_backend()
    bpy.ops.aegis.verify()
    (tmp_path / "thresholds").mkdir()
    (tmp_path / "thresholds/a.json").write_text("0.1")
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path))
    monkeypatch.setenv("AEGIS_PYTHON", str(_warm_pythons["real"]))
    models = addon().operators.models
    models.stop()
    models.status().question.wait()  # as drawing the panel asks it
    models.stop()
    assert masked_head.root.aegis_verdict["changed"] == ["the calibrated thresholds"]


def test_a_verdict_names_no_home_folder(masked_head, scripted_backend, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "anna"))
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path / "anna/data"))
    scripted_backend()
    bpy.ops.aegis.verify()
    assert "anna" not in masked_head.mesh["aegis_verdict"]
    addon().scene.verdicts.judging_fingerprint.note_thresholds_folder("")  # as in the next Blender
    (tmp_path / "anna/data/thresholds").mkdir(parents=True)
    (tmp_path / "anna/data/thresholds/a.json").write_text("0.1")
    assert masked_head.root.aegis_verdict["changed"] == ["the calibrated thresholds"]


def test_the_reason_of_a_verdict_from_before_version_5_is_taken_from_its_sentence(masked_head, scripted_backend):
    scripted_backend(0)
    bpy.ops.aegis.verify()
    (verdict,) = stored_verdicts(masked_head)
    assert verdict.reason.startswith("still recognised by a in 20 of 20 views.")
    assert verdict.advice.startswith("The settings of this mask are not known here.")
    (entry,) = json.loads(masked_head.mesh["aegis_verdict"])
    old = {key: entry[key] for key in entry.keys() - {"reason", "model_files", "thresholds_folder"}} | {"version": 4}
    (migrated,) = addon().scene.verdicts.verdicts.decode(json.dumps([old]))
    assert (migrated.sentence, migrated.reason) == (verdict.sentence, verdict.reason)


def test_shots_are_offered_a_fix_only_where_it_can_help(shot, scripted_backend, monkeypatch):
    scripted_backend(3)
    check("RANGE")
    assert "Fix These Shots" in panel()
    monkeypatch.setenv("LEAKS_TO_HELD_OUT", "1")
    check("RANGE")
    assert "Fix These Shots" not in panel()


def test_the_panel_steps_through_the_frames_without_a_judged_face(shot, scripted_backend, monkeypatch):
    monkeypatch.setenv("UNJUDGED_FRAMES", "2 4")
    scripted_backend()
    check("RANGE")
    assert "No face judged in 2 of them" in panel()
    visited = []
    for backwards in (False, False, False, True):
        bpy.ops.aegis.show_unjudged_view(backwards=backwards)
        visited.append(bpy.context.scene.frame_current)
    assert visited == [2, 4, 2, 4]


def test_a_report_of_other_views_recalls_a_leak(shot, masked_head, scripted_backend, tmp_path, capfd):
    scripted_backend(3)
    check("RANGE")
    bpy.context.scene.aegis.frames = "CURRENT"
    for finding in ("Not protected: still recognised", "They leaked with other colours"):
        bpy.ops.aegis.save_report(filepath=str(tmp_path / "report.html"))
        assert f"In the 4 camera views checked earlier: {finding}" in capfd.readouterr().out
        recolour(masked_head)


def test_a_range_is_read_as_it_plays_and_from_one_state_of_the_scene(shot, scripted_backend, monkeypatch):
    shot.data.keyframe_insert("lens", frame=1)
    shot.data.lens = 5  # not keyed, so no frame of the animation has it
    cameras, lenses = addon().scene.shots.cameras, []
    described = cameras.described

    def noting(context, camera, *avatar):
        lenses.append(camera.data.lens)
        if len(lenses) == 6:
            camera.data.shift_x = 1
        return described(context, camera, *avatar)

    monkeypatch.setattr(cameras, "described", noting)
    scripted_backend()
    check("RANGE")
    assert (lenses, lead()) == ([85] * 4, "Protected: 4 camera views")
    check("RANGE")
    shot.data.shift_x = 0
    assert lead() == "Outdated: 4 camera views"


def test_fixing_takes_the_shots_that_leaked_whatever_is_chosen_now(shot, masked_head, scripted_backend):
    scripted_backend(3)
    check("RANGE")
    bpy.context.scene.aegis.frames = "CURRENT"
    bpy.ops.aegis.mask(use_shots=True, repeat=0)
    assert stored_verdicts(masked_head)[-1].plan.frames == [1, 2, 3, 4]


def test_a_pass_goes_stale_with_whatever_changes_the_picture(synthetic, scripted_backend, tmp_path, monkeypatch):
    avatar, scene = import_avatar(synthetic / "flame_avatar"), bpy.context.scene
    recolour(avatar)
    camera = headless.add_camera(avatar.root)
    headless.set_up_render(32, 32)
    bpy.ops.object.light_add()
    lamp = bpy.context.object
    aim = lamp.constraints.new("LOCKED_TRACK")
    bpy.ops.mesh.primitive_cube_add()
    cube = bpy.context.object
    cube.data.materials.append(paint := bpy.data.materials.new("Paint"))
    writer = add_file_output(scene, tmp_path)
    bpy.context.view_layer.objects.active = avatar.root
    for frame in (1, 3):
        camera.location.x, camera.data.lens, lamp.data.energy = 0.01 * frame, 80 + frame, frame
        camera.keyframe_insert("location", index=0, frame=frame)
        camera.data.keyframe_insert("lens", frame=frame)
        lamp.data.keyframe_insert("energy", frame=frame)
    scene.frame_end, scene.aegis.use_renders = 3, True
    scene.frame_set(1)
    scripted_backend()
    monkeypatch.setattr(addon().scene.shots.stills, "render", lambda *_: (done for done in ()))
    bpy.ops.aegis.verify()
    check("RANGE")

    curves = addon().scene.data.animation._action_curves
    edits = [
        (camera.data, "shift_x", 0.1, "the camera"),
        (camera, "location", (0.01, -5, 0), "the camera"),
        (curves(camera.animation_data)[0].keyframe_points[1], "co", (3, 1), "the camera"),
        (camera.data, "lens", 20, "a pose that is not keyed"),
        (scene.render, "resolution_x", 64, "the camera"),
        (scene, "frame_end", 9, "the frame range"),
        (avatar.root, "scale", (2, 2, 2), "the avatar's pose or animation"),
        (curves(avatar.armature.animation_data)[5].keyframe_points[2], "co", (3, 1), "the avatar's pose or animation"),
        (avatar.skin.data.shape_keys.key_blocks[1], "mute", True, "the avatar's pose or animation"),
        (avatar.skin, "show_only_shape_key", True, "the avatar's pose or animation"),
        (aim, "lock_axis", "LOCK_X", "the lighting"),
        (lamp.data, "color", (1, 0, 0), "the lighting"),
        (scene.world.node_tree.nodes["Background"].inputs[1], "default_value", 3, "the lighting"),
        (scene.view_settings, "view_transform", "AgX", "the colour management"),
        (scene.view_settings, "exposure", 1, "the colour management"),
        (cube, "hide_render", True, "another object"),
        (paint, "diffuse_color", (1, 0, 0, 1), "another object"),
        (writer, "mute", True, "the render settings"),
        (scene.cycles, "samples", 7, "the render settings"),
    ]
    for owner, name, value, part in edits:
        assert lead() == "Protected: 3 rendered frames", f"before {name}"
        before = getattr(owner, name)
        before = tuple(before) if isinstance(value, tuple) else before
        setattr(owner, name, value)
        assert lead() == "Outdated: 3 rendered frames", name
        assert part in panel()[3]
        setattr(owner, name, before)
    for step, heading in ((1, "Outdated: 3 rendered frames"), (-1, "Protected: 3 rendered frames")):
        cube.data.vertices[0].co.x += step
        assert lead() == heading
    cut = scene.timeline_markers.new("cut", frame=2)
    cut.camera = camera
    assert [verdict.scope for verdict in stale_verdicts(avatar)] == ["frames"]
    scene.timeline_markers.remove(cut)
    bpy.ops.aegis.set_front()
    assert leading_verdict(avatar) is None
    bpy.ops.aegis.clear_front()

    scene.frame_set(2)
    scene.render.filepath, camera.name, avatar.root.name, scene.aegis.preset = "//elsewhere", "A", "B", "strong"
    cube.select_set(False)
    headless.add_camera(avatar.root)
    scene.camera = camera
    bpy.ops.aegis.discard_original()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    assert [changed for _, changed in verdict_changes(active_avatar())] == [[], []]


def test_a_file_of_the_first_release_opens_whole(warm_backend, tmp_path):
    """released.blend is from version 0.1.0: 50 Gaussians, masked, with a pass on new angles and through the camera."""
    bpy.ops.wm.open_mainfile(filepath=str(Path(__file__).with_name("released.blend")))
    avatar = active_avatar()
    assert [verdict.scope for verdict in stale_verdicts(avatar)] == ["standard", "cameras"]
    assert current_verdicts(avatar) == []
    assert lead() == "Outdated: 2 camera views"
    assert recipe_of(avatar)["recognizers"] == ["sface"]
    masked = headless.render()
    avatar.root.aegis_show = "ORIGINAL"
    assert np.abs(headless.render() - masked).max() > 0.02

    discard()
    np.testing.assert_array_equal(reference(export(tmp_path / "out.ply"))["colours"], avatar.colours()[1])
    assert [verdict.scope for verdict in stored_verdicts(avatar)] == ["standard"]  # the outdated ones are gone
