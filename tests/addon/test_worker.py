"""The worker that stays between jobs: what it remembers, and when it ends."""

import json
import os
import shutil
import signal
import time

import numpy as np
import pytest

from addon.blender_helpers import (
    BACKEND_PYTHON,
    addon,
    bpy,
    discard,
    headless,
    import_avatar,
    on_event,
    posed,
    recolour,
    stored_verdicts,
    worker,
)
from addon.marks import once_is_enough

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses signals")


def cancel_at(monkeypatch, stage):
    on_event(monkeypatch, lambda event: event.get("stage") == stage, bpy.ops.aegis.cancel)


@pytest.fixture
def stages(monkeypatch):
    """The stages that the backend has reported. Clear it at will."""
    seen = set()
    on_event(monkeypatch, lambda event: seen.add(event.get("stage")), None)
    return seen


@pytest.fixture
def own_models(quick_mask, test_models, tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_MODELS", str(shutil.copytree(test_models, tmp_path / "models")))
    return tmp_path / "models"


def verified():
    """All that the backend says of a new check."""
    answers = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(addon().operators.verifying.Check, "finish", lambda _, __, result: answers.append(result.info))
        bpy.ops.aegis.verify()
    return answers[0]["verifications"]


def end_worker():
    addon().client.worker.Worker.end_current()


def test_one_worker_serves_job_after_job_until_the_owner_is_to_be_forgotten(quick_mask, sample_ply, tmp_path):
    import_avatar(sample_ply)
    first = worker().process
    bpy.ops.aegis.mask()
    with pytest.raises(RuntimeError, match="does not exist"):
        import_avatar(tmp_path / "gone.ply")
    assert worker().process is first and first.poll() is None
    discard()
    assert first.poll() is not None

    import_avatar(sample_ply)
    second = worker().process
    headless.empty_scene()  # which loads a file
    assert second.poll() is not None


def test_another_environment_gets_another_worker(warm_backend, sample_ply, tmp_path, monkeypatch):
    import_avatar(sample_ply)
    first = worker().process
    monkeypatch.setenv("AEGIS_CACHE", str(tmp_path))
    import_avatar(sample_ply)
    assert worker().process is not first and first.poll() is not None


@pytest.mark.slow
@once_is_enough
def test_a_warm_mask_is_the_cold_one_also_after_a_cancelled_one(quick_mask, synthetic, monkeypatch):
    quick_mask.method, quick_mask.epsilon, quick_mask.steps = "perceptual", 0, 3
    avatar = import_avatar(synthetic / "lam.zip")
    process = worker().process
    bpy.ops.aegis.mask()
    cold = avatar.colours()[1], stored_verdicts(avatar)
    with monkeypatch.context() as patch:
        quick_mask.steps = 500
        cancel_at(patch, "Masking")
        assert bpy.ops.aegis.mask() == {"CANCELLED"}
    quick_mask.steps = 3
    bpy.ops.aegis.mask()
    assert worker().process is process
    np.testing.assert_array_equal(avatar.colours()[1], cold[0])
    assert stored_verdicts(avatar) == cold[1]


def lower_the_threshold(models):
    listing = models / "models.toml"
    listing.write_text(listing.read_text().replace("threshold = 0.363", "threshold = 0.3"))


def change_the_weights(models):
    (path,) = models.glob("face_recognition_sface*")
    before, contents = path.stat(), bytearray(path.read_bytes())
    contents[len(contents) // 2 : len(contents) // 2 + 4000] = bytes(4000)
    path.write_bytes(contents)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def take_the_photo(avatar, path, yaw):
    headless.add_camera(avatar.root, yaw=yaw)
    headless.set_up_render(160, 160)
    bpy.context.scene.render.filepath = str(path)
    bpy.ops.render.render(write_still=True)


@pytest.mark.slow
@once_is_enough
def test_a_changed_threshold_model_photo_pose_or_shape_is_not_served_from_memory(own_models, synthetic, tmp_path):
    avatar, settings = import_avatar(synthetic / "lam.zip"), bpy.context.scene.aegis
    settings.reference = str(photo := tmp_path / "owner.png")
    take_the_photo(avatar, photo, 0.1)
    recolour(avatar, 0.02)

    def reshape():
        settings.method, settings.steps, settings.reshape = "perceptual", 2, True
        bpy.ops.aegis.mask()

    changes = {
        "threshold": lambda: lower_the_threshold(own_models),
        "weights": lambda: change_the_weights(own_models),
        "photo": lambda: take_the_photo(avatar, photo, -0.2),
        "pose": lambda: posed(avatar, 8),
        "shape": reshape,
    }
    before = verified()
    for name, change in changes.items():
        change()
        warm = verified()
        end_worker()
        assert warm == verified(), name
        assert warm != before, name
        before = warm


def saved_report(path):
    assert bpy.ops.aegis.save_report(filepath=str(path)) == {"FINISHED"}
    return json.loads(path.with_suffix(".json").read_text())


@pytest.mark.slow
@once_is_enough
def test_a_report_reuses_the_check_that_was_just_made_and_no_other(own_models, sample_ply, stages, tmp_path):
    def report():
        stages.clear()
        return saved_report(tmp_path / "report.html"), "Verifying" in stages

    avatar = import_avatar(sample_ply)
    bpy.ops.aegis.mask()
    reused, has_verified = report()
    assert not has_verified
    end_worker()
    assert report() == (reused, True)

    stages.clear()
    bpy.ops.aegis.verify()
    assert "Verifying" in stages
    for change in (lambda: recolour(avatar, 0.02), lambda: lower_the_threshold(own_models)):
        change()
        changed, has_verified = report()
        assert has_verified and changed != reused
        assert report() == (changed, False)
        reused = changed


@pytest.mark.slow
@once_is_enough
def test_a_report_of_shots_reads_them_again_only_if_it_must(own_models, masked_head, sample_ply, tmp_path, monkeypatch):
    cameras, read = addon().scene.shots.cameras, []
    described = cameras.described
    monkeypatch.setattr(cameras, "described", lambda *arguments: read.append(1) or described(*arguments))

    def report():
        read.clear()
        return saved_report(tmp_path / "report.html"), bool(read)

    camera = headless.add_camera(masked_head.root)
    headless.set_up_render(160, 160)
    other = import_avatar(sample_ply)
    recolour(other, 0.02)
    other.root.location.x += 0.01
    bpy.context.view_layer.objects.active = masked_head.root
    bpy.context.scene.aegis.views = "CAMERA"
    bpy.ops.aegis.verify()
    reused, has_read = report()
    assert not has_read and reused["other_avatars"][0]["status"]
    assert masked_head.root.aegis_verdict["changed"] == []
    assert report() == (reused, False)
    end_worker()
    assert report() == (reused, True)

    other.root.aegis_reference = str(tmp_path / "gone.jpg")
    without_other, has_read = report()
    assert has_read and without_other["other_avatars"][0]["status"] is None
    other.root.aegis_reference = ""
    assert report() == (reused, True)
    texture = bpy.data.images.new("Plate", 4, 4)
    texture.filepath, texture.source, texture.use_fake_user = str(tmp_path / "plate_001.png"), "SEQUENCE", True
    (tmp_path / "plate_002.png").write_bytes(b"one picture")
    assert [report(), report()] == [(reused, True), (reused, False)]
    (tmp_path / "plate_002.png").write_bytes(b"another picture")
    assert report() == (reused, True)
    camera.data.lens = 70
    moved, has_read = report()
    assert has_read and moved != reused


@posix_only
def test_a_worker_that_died_between_jobs_is_replaced_unnoticed(sample_ply, monkeypatch):
    import_avatar(sample_ply)
    old = worker()
    old.process.send_signal(signal.SIGSTOP)
    send = old.send
    monkeypatch.setattr(old, "send", lambda folder: (send(folder), old.process.kill()))  # just as the job arrives
    import_avatar(sample_ply)
    assert worker() is not old


@posix_only
def test_a_crash_fails_its_job_only(masked_head, sample_ply, monkeypatch):
    with monkeypatch.context() as patch:
        on_event(patch, lambda event: event["event"] == "started", lambda: worker().process.kill())
        with pytest.raises(RuntimeError, match=r"killed .signal 9"):
            bpy.ops.aegis.mask()
    assert addon().operators.jobs.running() is None
    import_avatar(sample_ply)


@posix_only
def test_a_worker_that_does_not_stop_for_a_cancel_is_killed(sample_ply, tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "never.pkl")  # reading it blocks
    monkeypatch.setenv("AEGIS_PYTHON", BACKEND_PYTHON)
    with monkeypatch.context() as patch:
        cancel_at(patch, "Reading")
        assert bpy.ops.aegis.import_flame(filepath=str(tmp_path / "never.pkl")) == {"CANCELLED"}
    assert not worker().is_alive
    import_avatar(sample_ply)


def test_the_panels_question_and_a_job_share_the_worker(warm_backend, sample_ply):
    models = addon().operators.models

    def ask():
        models.stop()
        models.status()
        models._poll()

    ask()
    import_avatar(sample_ply)
    assert worker().job_count == 2
    ask()
    headless.empty_scene()  # ends the worker under the open question
    while models.status().question and models._poll():
        time.sleep(0.01)
    assert (models.status().problem, bool(models.status().missing)) == ("", True)
    models.stop()
