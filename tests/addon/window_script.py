"""Runs inside a windowed Blender for test_window.py. Each `yield` hands control back to the event loop."""

import importlib
import json
import os
import subprocess
import tempfile
import time
import traceback
from pathlib import Path
from unittest.mock import patch

import bpy
import numpy as np

FOLDER = Path(__file__).parent
PATIENCE = 600  # seconds for any one wait

tempfile.tempdir = str(FOLDER)
os.environ["AEGIS_MODELS"] = str(FOLDER / "models")
bpy.context.preferences.view.show_splash = False
bpy.context.preferences.extensions.repos.new(name="t", module="t", custom_directory=str(FOLDER / "extensions"))
bpy.ops.preferences.addon_enable(module="bl_ext.t.aegis")
addon = importlib.import_module("bl_ext.t.aegis")
jobs, previews = addon.operators.jobs, addon.scene.drawing.viewport._previews
choices = addon.scene.avatar.choices
masks = addon.scene.avatar.masks
posing = addon.scene.avatar.posing
staleness = addon.scene.verdicts.staleness
longest_calls = {}
started = []


class NotedPopen(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        started.append(self)


subprocess.Popen = NotedPopen


def record_durations():
    """Times the add-on's calls: the click, each tick by its stage, and drawing the panel."""

    def timed(name, call, *arguments):
        start = np.array([time.perf_counter(), time.thread_time()])
        try:
            return call(*arguments)
        finally:
            taken = np.rint(1000 * ([time.perf_counter(), time.thread_time()] - start))
            longest_calls[name] = np.maximum(longest_calls.get(name, 0), taken).tolist()

    def stage(operator):
        return f"{operator.bl_label}: {operator._work.step.stage.split(' frame')[0]}"

    operator, panel = jobs.JobOperator, addon.ui.status_panel.StatusPanel
    modal, execute, draw, watch = operator.modal, operator.execute, panel.draw, addon.ui.status_watch._watch
    operator.modal = lambda self, context, event: timed(stage(self), modal, self, context, event)
    operator.execute = lambda self, context: timed(f"{self.bl_label}: the click", execute, self, context)
    panel.draw = lambda self, context: timed("Drawing the status", draw, self, context)
    addon.ui.status_watch._watch = lambda: timed("Watching the scene", watch)


def window():
    return bpy.context.window_manager.windows[0]


def region(kind):
    area = next(area for area in window().screen.areas if area.type == "VIEW_3D")
    return {"area": area, "region": next(region for region in area.regions if region.type == kind)}


def avatar():
    return addon.scene.avatar.avatar.Avatar.active(bpy.context)


def leading_verdict():
    return staleness.leading_verdict(avatar())


def posed_means():
    return posing.gaussians(bpy.context, avatar())["means"]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        yield


def click(operator, **options):
    assert operator("INVOKE_DEFAULT", True, **options) == {"RUNNING_MODAL"}
    return jobs.running()


def press(key):
    for value in ("PRESS", "RELEASE"):
        window().event_simulate(key, value, x=400, y=500)


def worker():
    current = addon.client.worker.Worker._current
    return current.process.pid if current and current.is_alive else None


def children():
    """The worker, and any Blender that renders."""
    return {process.pid for process in started if process.poll() is None}


def ended(job):
    yield from until(lambda: not any(modal.bl_idname.startswith("AEGIS") for modal in window().modal_operators))
    yield from until(lambda: not (addon.operators.models._latest and addon.operators.models._latest.question))
    assert job.has_ended
    assert not list(FOLDER.glob("aegis-job-*"))
    assert not previews
    assert children() <= {worker()}


def picture(name):
    region("UI")["area"].tag_redraw()
    for number in range(40):
        if number == 20:
            print("PICTURE", name, flush=True)
        yield


def a_large_avatar_is_imported_and_checked():
    """For the timings, as is the rigged one."""
    yield from ended(click(bpy.ops.aegis.import_avatar, filepath=str(FOLDER / "large.ply")))
    settings, root = bpy.context.scene.aegis, avatar().root
    assert abs(bpy.context.region_data.view_rotation.to_euler().z) < 1e-5  # from the front
    settings.views, settings.use_renders = "CAMERA", True
    job = click(bpy.ops.aegis.verify)
    yield from until(lambda: job.step.stage.startswith("Rendering"))
    press("ESC")
    yield from ended(job)
    assert len(avatar().source()) > 20e6  # it is back, after the copy was saved without it
    masks.set_colours(avatar(), avatar().colours()[0] + np.float32(0.01))
    settings.frames, bpy.context.scene.frame_end = "RANGE", 5
    with patch.dict(os.environ, AEGIS_PYTHON=str(FOLDER / "scripted-python"), LEAKING_FRAMES="2"):
        yield from ended(click(bpy.ops.aegis.mask, use_shots=True))
    assert leading_verdict().leaking_frames == [2]
    bpy.context.scene.timeline_markers.clear()
    bpy.data.batch_remove([root, root.data])
    yield from ended(click(bpy.ops.aegis.import_avatar, filepath=str(FOLDER / "rigged.zip")))
    parts = [avatar().root, *avatar().root.children]
    bpy.data.batch_remove([*parts, *(part.data for part in parts)])


def set_the_scene():
    bpy.data.batch_remove([bpy.data.objects["Cube"]])
    yield from ended(click(bpy.ops.aegis.import_avatar, filepath=str(FOLDER / "sample.ply")))
    scene = bpy.context.scene
    scene.camera.location, scene.camera.rotation_euler = (0, -0.9, 1.6), (np.pi / 2, 0, 0)
    scene.camera.data.lens, scene.render.resolution_x, scene.render.resolution_y = 85, 256, 256
    scene.render.engine, scene.cycles.samples, scene.frame_end = "CYCLES", 1, 2
    scene.aegis.method, scene.aegis.epsilon, scene.aegis.steps = "pgd", 0.3, 30
    bpy.ops.aegis.set_up_render()
    scene.cycles.use_denoising = False  # some builds have no denoiser
    region("UI")["area"].spaces.active.show_region_ui = True
    yield from picture("imported")
    region("UI")["region"].active_panel_category = "AEGIS"


def a_leaking_shot_is_found_and_fixed():
    settings = bpy.context.scene.aegis
    masks.set_colours(avatar(), avatar().colours()[0] + np.float32(0.01))
    settings.views, settings.frames, settings.use_renders = "CAMERA", "RANGE", True
    job = click(bpy.ops.aegis.verify)
    yield from until(lambda: job.step.stage.startswith("Rendering"))
    assert bpy.data.is_dirty, "saving the copy must not pass for saving the artist's work"
    press("RIGHT_ARROW")  # the window takes keys meanwhile
    yield from until(lambda: bpy.context.scene.frame_current == 2)
    assert (job.step.stage.startswith("Rendering"), avatar().root.aegis_show) == (True, "MASKED")
    yield from ended(job)
    assert (leading_verdict().scope, leading_verdict().leaking_frames) == ("frames", [1, 2])
    assert (avatar().root.aegis_show, len(bpy.context.scene.timeline_markers)) == ("MASKED", 2)
    bpy.ops.aegis.show_worst_view()
    yield from picture("leak")

    before, job = avatar().colours()[1], click(bpy.ops.aegis.mask, use_shots=True, repeat=0)
    yield from until(lambda: previews)
    assert np.array_equal(avatar().colours()[1], before)
    yield from picture("masking")
    yield from ended(job)
    assert (leading_verdict().status, leading_verdict().scope) == ("protected", "cameras")
    assert not len(bpy.context.scene.timeline_markers)
    yield from picture("fixed")
    yield from ended(click(bpy.ops.aegis.verify_again, repeat=0))
    assert [(verdict.scope, verdict.status) for verdict in staleness.current_verdicts(avatar())][-1] == (
        "frames",
        "protected",
    )
    yield from picture("protected")


def the_panel_notices_a_change_by_itself():
    def drawn():
        listing = addon.ui.status_watch.watched.get(window().as_pointer())
        return listing.active_status.changes if listing else []

    def stale():
        return [changed for _, changed in drawn() if changed]

    view = bpy.context.scene.view_settings
    assert not stale()
    view.exposure = 1
    yield from until(lambda: stale() == [["the colour management"]])
    yield from picture("stale")
    view.exposure = 0
    yield from until(lambda: drawn() and not stale())
    with_view = region("WINDOW")["area"].spaces.active.region_3d
    with_view.view_perspective, with_view.view_rotation = "ORTHO", (0.5**0.5, 0.5**0.5, 0, 0)
    yield from picture("front")
    bpy.ops.aegis.set_front()
    chosen = choices.front(avatar())
    assert np.allclose([chosen["front"], chosen["up"]], [(0, 0, 1), (0, 1, 0)], atol=1e-5)
    bpy.ops.aegis.clear_front()


def the_list_selects_and_a_job_scrolls_to_its_progress():
    def mouse(kind, values, depth):
        """In the sidebar's column of names, so many pixels from its top."""
        sidebar = region("UI")["region"]
        place = {"x": sidebar.x + 60, "y": sidebar.y + sidebar.height - depth}
        window().event_simulate("MOUSEMOVE", "NOTHING", **place)
        for value in values:
            yield
            window().event_simulate(kind, value, **place)
        yield from picture("list")

    def top():
        sidebar = region("UI")["region"]
        return round(sidebar.view2d.region_to_view(0, sidebar.height)[1])

    bpy.context.view_layer.objects.active = bpy.data.objects["Light"]
    yield from picture("nothing_selected")
    assert avatar() is None
    yield from mouse("LEFTMOUSE", ["PRESS", "RELEASE"], depth=67)
    assert avatar().name == "sample"

    at_rest = top()
    yield from mouse("WHEELDOWNMOUSE", ["PRESS"] * 5, depth=30)
    assert top() < at_rest
    job = click(bpy.ops.aegis.verify)
    yield from picture("progress")
    assert top() == at_rest
    bpy.ops.aegis.cancel()
    yield from ended(job)


def a_render_of_the_original_warns():
    warning, avatar().root.aegis_show = addon.ui.render_warning, "ORIGINAL"
    bpy.ops.render.render()
    assert warning._waiting
    yield from until(lambda: not warning._waiting)
    yield from picture("warning")
    press("ESC")
    avatar().root.aegis_show = "MASKED"
    yield from picture("switched back")


def cancelling_changes_nothing():
    colours, verdict = avatar().colours()[1], leading_verdict()
    job = click(bpy.ops.aegis.mask)
    yield from until(lambda: previews)
    warm = worker()
    press("ESC")
    yield from ended(job)
    assert worker() == warm

    job = click(bpy.ops.aegis.verify)
    yield from until(lambda: job.step.stage.startswith("Rendering"))
    bpy.ops.aegis.cancel()
    yield from ended(job)
    assert (avatar().root.aegis_show, leading_verdict()) == ("MASKED", verdict)
    assert np.array_equal(avatar().colours()[1], colours)


def a_new_shape_is_previewed_and_its_shots_are_checked_and_undo_takes_it_back():
    settings, before = bpy.context.scene.aegis, posed_means()
    bpy.ops.ed.undo_push(message="before reshaping")
    settings.method, settings.steps, settings.reshape = "perceptual", 12, True
    first = click(bpy.ops.aegis.mask, use_shots=True)
    yield from until(lambda: previews)
    assert next(iter(previews.values())).shape[1] == 6
    assert np.array_equal(posed_means(), before)
    yield from ended(first)
    assert [verdict.scope for verdict in staleness.current_verdicts(avatar())] == ["standard", "cameras"]
    assert np.abs(posed_means() - before).max() > 0.001
    yield from picture("reshaped")
    bpy.ops.ed.undo()
    yield
    assert np.array_equal(posed_means(), before) and not avatar().shape


def discarding_asks_first_and_can_be_undone():
    bpy.ops.ed.undo_push(message="with the original")
    click(bpy.ops.aegis.discard_original)
    yield from picture("discarding")
    assert avatar().has_original()
    press("RET")
    yield from until(lambda: not avatar().has_original())
    yield from ended(jobs.JobOperator.latest)
    assert avatar().name.startswith("avatar-") and leading_verdict().status == "protected"
    bpy.ops.ed.undo()
    yield
    assert avatar().has_original() and avatar().name == "sample"


def undoing_and_deleting_leave_no_wrong_verdict():
    bpy.context.scene.aegis.use_renders = False
    bpy.ops.ed.undo_push(message="masked")
    masks.set_colours(avatar(), avatar().colours()[0] + np.float32(0.02))
    bpy.ops.ed.undo_push(message="recoloured")
    job = click(bpy.ops.aegis.verify)
    yield from until(lambda: job.step.stage.startswith("Verifying"))
    bpy.ops.ed.undo()
    yield from ended(job)
    assert leading_verdict().status == "protected"  # the earlier one, and not that on the undone colours

    bpy.ops.wm.save_as_mainfile(filepath=str(FOLDER / "shot.blend"))
    job = click(bpy.ops.aegis.mask, use_shots=True)
    bpy.data.objects.remove(avatar().root)
    yield from ended(job)


def loading_a_file_ends_the_job():
    for _ in range(2):
        job = jobs.running()
        bpy.ops.wm.open_mainfile(filepath=str(FOLDER / "shot.blend"), load_ui=False)
        yield
        if job:
            yield from ended(job)
        assert leading_verdict().status == "protected"
        job = click(bpy.ops.aegis.mask)
        yield from until(lambda job=job: job.step.stage != "Starting")


def story():
    record_durations()
    yield from a_large_avatar_is_imported_and_checked()
    yield from set_the_scene()
    yield from a_leaking_shot_is_found_and_fixed()
    yield from the_panel_notices_a_change_by_itself()
    yield from the_list_selects_and_a_job_scrolls_to_its_progress()
    yield from a_render_of_the_original_warns()
    yield from cancelling_changes_nothing()
    yield from a_new_shape_is_previewed_and_its_shots_are_checked_and_undo_takes_it_back()
    yield from discarding_asks_first_and_can_be_undone()
    yield from undoing_and_deleting_leave_no_wrong_verdict()
    yield from loading_a_file_ends_the_job()
    ending = {"longest_calls": longest_calls, "worker_at_quit": worker()}
    (FOLDER / "ending.json").write_text(json.dumps(ending))


def tick(steps=story()):  # noqa: B008
    with bpy.context.temp_override(window=window(), **region("WINDOW")):
        try:
            next(steps)
            return 0.05
        except StopIteration:
            pass
        except Exception:
            traceback.print_exc()
    bpy.ops.wm.quit_blender()
    return None


bpy.app.timers.register(tick, first_interval=1, persistent=True)
