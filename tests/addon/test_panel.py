"""The sidebar: the list of avatars, the status at its top, and each setting in one place."""

from collections import Counter
from dataclasses import replace

import pytest

from addon.blender_helpers import (
    active_avatar,
    addon,
    bpy,
    headless,
    import_avatar,
    make_up_pass,
    recolour,
    stored_verdicts,
)
from addon.sidebar import draw, listing, panel

SIDEBAR_HEIGHT = 810  # px, on a screen of 1000


@pytest.fixture(autouse=True)
def _models_are_there(job_folders, warm_backend, monkeypatch):
    monkeypatch.setattr(
        addon().operators.models, "status", lambda: addon().operators.models.Status("", {}, (None, None))
    )


def copy_of(avatar, name):
    root = avatar.root.copy()
    root.data, root.name = avatar.mesh.copy(), name
    bpy.context.scene.collection.objects.link(root)
    return type(avatar)(root)


def instance(name, *avatars):
    collection = bpy.data.collections.new(name)
    for avatar in avatars:
        collection.objects.link(avatar.root)
    empty = bpy.data.objects.new(name, None)
    empty.instance_type, empty.instance_collection = "COLLECTION", collection
    bpy.context.scene.collection.objects.link(empty)


def statuses():
    return {row.name: row.status.state.words for row in listing().rows}


def status_panel():
    return draw(addon().ui.status_panel.StatusPanel)


def click(name):
    (row,) = (button for button in status_panel().items("button") if button.text == name)
    bpy.ops.aegis.select_avatar(**vars(row.options))


def sidebar_panels():
    return [kind for kind in addon()._CLASSES if getattr(kind, "bl_region_type", "") == "UI"]


def test_each_row_has_the_status_that_its_verdict_box_has(masked_head, scripted_backend, monkeypatch):
    def seen():
        """The avatar's row while another is active, and its box after a click on that row."""
        click("Other")
        row = statuses()["sample"]
        click("sample")
        assert statuses()["sample"] == row
        return row, panel()[0]

    root = masked_head.root
    copy_of(masked_head, "Other")
    assert seen() == ("Not checked", "Masked, but not checked yet")
    scripted_backend()
    bpy.ops.aegis.verify()
    assert seen() == ("Protected", "Protected from face recognizers")
    root.aegis_show = "ORIGINAL"
    assert seen() == ("Mask is off", "Renders do not show the mask")
    root.aegis_show, root.aegis_reference = "MASKED", __file__
    assert seen() == ("Outdated", "Outdated")

    root.aegis_reference, bpy.context.scene.aegis.allow_least_alike = "", True
    monkeypatch.setenv("LEAST_ALIKE", "1")
    scripted_backend()
    addon().operators.worker_life.end_worker()
    bpy.ops.aegis.verify()
    assert seen() == ("Searchable", "Protected from matching, but")
    scripted_backend(0)
    bpy.ops.aegis.verify()
    assert seen() == ("Not protected", "Not protected")

    del masked_head.mesh["aegis_verdict"]
    recolour(masked_head, 0)
    assert seen() == ("Not masked", "Not masked yet")
    root.aegis_consenting = True
    assert seen() == ("Consenting", "Shown unmasked, with consent")


@pytest.mark.parametrize("is_disabled", [False, True])
def test_a_redraw_hashes_only_the_active_avatar_and_misses_no_change(masked_head, monkeypatch, is_disabled):
    other = copy_of(masked_head, "Other")
    other.root.hide_viewport = is_disabled
    make_up_pass(other)
    assert statuses()["Other"] == "Protected"

    hashed, fingerprint = [], type(other).fingerprint
    monkeypatch.setattr(type(other), "fingerprint", lambda avatar: hashed.append(avatar.name) or fingerprint(avatar))
    statuses()
    assert hashed == ["sample"]
    other.write("aegis_colour", "FLOAT_VECTOR", other.colours()[1] + 0.1)
    assert statuses()["Other"] == "Outdated"


def test_a_change_that_blender_tells_nobody_of_redraws_the_row(masked_head, tmp_path, monkeypatch):
    watch, redraws, photo = addon().ui.status_watch, [], tmp_path / "photo.jpg"
    monkeypatch.setattr(watch, "redraw_sidebars", lambda: redraws.append(statuses()["Other"]))
    other = copy_of(masked_head, "Other")
    photo.write_bytes(b"one")
    other.root.aegis_reference = str(photo)
    make_up_pass(other)
    watch.start(bpy.context.window_manager.windows[0], listing())
    try:
        assert watch._watch() and not redraws
        photo.write_bytes(b"another")
        assert (watch._watch(), redraws) == (None, ["Outdated"])
    finally:
        watch.stop()


def test_a_click_selects_an_instanced_avatar_and_names_an_excluded_one(masked_head):
    other = copy_of(masked_head, "Other")
    make_up_pass(other)
    instance("Set", masked_head, other)
    assert list(statuses().items()) == [
        ("Other", "Protected"),
        ("Other in Set", "Protected"),
        ("sample", "Not checked"),
        ("sample in Set", "Not checked"),
    ]
    for name in ("Other in Set", "sample in Set", "Other"):
        click(name)
        assert active_avatar().name == name
    assert bpy.context.selected_objects == [other.root]

    scene = bpy.context.scene
    scene.collection.objects.unlink(masked_head.root)
    scene.collection.children.link(bpy.data.collections["Set"])
    bpy.context.view_layer.layer_collection.children["Set"].exclude = True
    with pytest.raises(RuntimeError, match="sample is in an excluded collection"):
        click("sample")


def test_the_status_stays_in_sight_however_much_there_is_to_say(masked_head, scripted_backend):
    long = "Very many words. " * 60
    scripted_backend(0)
    bpy.ops.aegis.mask()
    (leak,) = stored_verdicts(masked_head)
    wordy = replace(leak, reason=long, advice=long, sentence=long, warnings=[long] * 5)
    others = [replace(leak, checked=f"{count} views") for count in range(6)]
    addon().scene.verdicts.verdict_store.write(masked_head, [*others, wordy])
    for number in range(30):
        instance(f"Set {number}", masked_head)
    click("sample in Set 1")
    click("sample")
    addon().operators.jobs.notices += [("INFO", "Done."), ("WARNING", long), ("WARNING", long), ("ERROR", "No disk.")]

    status = status_panel()
    assert status.height() < SIDEBAR_HEIGHT
    assert {"All 31 Avatars", "No disk.", "Not protected", "Mask with Strong"} <= set(status.texts())
    assert status.texts()[-1] == "Details, 5 warnings, 4 more checks"
    (read_all,) = (button for button in status.items("button") if button.name == "aegis.read_all")
    assert read_all.options.text.splitlines() == ["No disk.", long, long, "Done."]
    details = draw(addon().ui.verdict.DetailsPopover).texts()
    assert " ".join(details).count("words.") == 6 * 60 and details[-1] == "Not protected: 5 views"

    menu = draw(addon().ui.avatar_list.AvatarMenu).items("button")
    bpy.ops.aegis.select_avatar(**vars(menu[-1].options))
    assert (len(menu), menu[-1].text) == (31, "sample in Set 9: Not protected")
    assert "sample in Set 9" in statuses()


def test_an_error_stays_in_the_panel_until_another_file_is_opened(masked_head):
    with pytest.raises(RuntimeError):
        bpy.ops.aegis.deliver()
    assert "The last job failed" in status_panel().texts()
    headless.empty_scene()
    assert "The last job failed" not in status_panel().texts()


def test_the_first_day_needs_no_closed_panel_and_meets_no_expert_setting(sample_ply):
    import_avatar(sample_ply)
    first, *rest = sidebar_panels()
    assert first.bl_options == {"HIDE_HEADER"}
    is_open = draw(first, *(kind for kind in rest if "DEFAULT_CLOSED" not in getattr(kind, "bl_options", ())))
    assert [button.text for button in is_open.items("button")] == [
        "Import Avatar",
        "sample",
        "Protect",
        "Check",
        "Deliver",
    ]
    assert [control.text for control in is_open.items("control")] == ["Views", "Owner's Photo"]


@pytest.mark.parametrize("views", ["CAMERA", "FOOTAGE"])
def test_each_setting_appears_once_and_none_is_automatic_without_saying_so(masked_head, views):
    settings = bpy.context.scene.aegis
    settings.views, settings.frames, settings.use_renders, settings.reshape = views, "RANGE", True, True
    settings.reference = "//everyone.jpg"
    drawn = draw(*sidebar_panels())
    controls = drawn.items("control")
    assert max(Counter(control.name.removeprefix("aegis_") for control in controls).values()) == 1
    assert all(control.text for control in controls)
    assert all(control.placeholder for control in controls if control.value == "")
    zeros = [control.name for control in controls if control.value == 0 and control.value is not False]
    assert zeros == ["aegis_scene_lights", "seed"]  # which mean just that
    assert "The scene's: everyone.jpg" in drawn.texts()
    bpy.ops.aegis.clear_scene_file(setting="reference")
    assert not addon().scene.avatar.choices.photo(masked_head)


def test_the_tick_boxes_stand_for_the_zeros_that_files_and_scripts_have():
    def shown():
        return {
            control.name: control.value for control in draw(addon().ui.advanced_panel.AdvancedPanel).items("control")
        }

    def sent():
        return settings.mask_settings()["epsilon"], settings.mask_settings()["steps"]

    settings = bpy.context.scene.aegis
    assert shown()["automatic_steps"] and not {"steps", "colour_limit"} & shown().keys()
    settings.epsilon, settings.steps = 0.1, 7
    assert (shown()["automatic_steps"], shown()["steps"], round(shown()["colour_limit"], 1)) == (False, 7, 2.8)
    settings.automatic_steps, settings.colour_limit = False, 14.1
    assert sent() == (0.5, 7)
    settings.automatic_steps = settings.automatic_colour_limit = True
    assert sent() == (None, None)
    settings.automatic_steps = settings.automatic_colour_limit = False
    assert all(sent())
