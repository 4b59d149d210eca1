import json
import shutil
import subprocess
import sys

import pytest

from aegis import AegisError, __version__
from aegis.core.error_codes import Code
from aegis.formats.ply.ply_file import encode_ply
from aegis.recognition.catalogue import store
from egg_head import egg_head


def test_failures_do_not_stop_the_rest_and_are_tried_again(studio):
    studio.add("a.ply", "crash.ply", "leak.ply", "z.ply")
    (studio.avatars / "cut.ply").write_bytes(studio.ply[:-9])
    (studio.control / "crash crash.ply").touch()
    assert studio.run() == (1, ["a.ply", "crash.ply", "leak.ply", "z.ply"])
    assert list(studio.statuses().values()) == ["protected", "failed", "bad_input", "not_protected", "protected"]
    assert "Out of luck" in studio.rows()["crash.ply"]["message"]
    assert sorted(path.name for path in studio.out.glob("*.ply")) == ["a.ply", "leak.unprotected.ply", "z.ply"]

    (studio.control / "crash crash.ply").unlink()
    assert studio.run() == (2, ["crash.ply"])
    (studio.avatars / "cut.ply").unlink()
    assert studio.run() == (3, [])
    (studio.avatars / "leak.ply").unlink()
    (studio.out / "leak.unprotected.ply").unlink()
    assert studio.run() == (0, [])


def test_whatever_else_is_in_the_output_is_listed_and_counts(studio):
    studio.add("leak.ply", "b.ply")
    studio.run()
    (studio.avatars / "leak.ply").rename(studio.avatars / "a.ply")
    (studio.avatars / "b.ply").unlink()
    assert studio.run() == (3, ["a.ply"])
    assert studio.statuses() == {"a.ply": "protected", "b.ply": "protected", "leak.unprotected.ply": "not_protected"}
    assert "no longer among the avatars" in studio.rows()["leak.unprotected.ply"]["warnings"]
    (studio.out / "leak.unprotected.ply").rename(studio.out / "renamed.ply")
    assert (studio.run(), studio.statuses()["renamed.ply"]) == ((3, []), "no_verdict")


def test_another_versions_pass_is_verified_again_or_else_does_not_count(studio):
    studio.add("a.ply", "gone.ply", "leak.ply")
    (studio.control / "version").write_text("0.3.9")
    studio.run()
    (studio.avatars / "gone.ply").unlink()
    (studio.control / "version").write_text(__version__)
    assert studio.run() == (3, ["a.ply"])
    assert studio.started()[-1]["job"]["options"]["earlier_mask"] == str(studio.out / "a.ply")
    assert studio.statuses() == {"a.ply": "protected", "gone.ply": "no_verdict", "leak.ply": "not_protected"}
    assert studio.run() == (3, [])


def test_only_a_batch_with_something_to_mask_needs_the_landmarker(studio, monkeypatch):
    def refuse(name, *_):
        raise AegisError(Code.DOWNLOAD_FAILED, f"Cannot download {name}.")

    monkeypatch.setattr(store, "download", refuse)
    studio.add("a.ply")
    (studio.control / "version").write_text("0.3.9")
    studio.run()
    studio.models = shutil.copytree(studio.models, studio.root / "models", ignore=shutil.ignore_patterns("*.tflite"))
    (studio.control / "version").write_text(__version__)
    assert studio.run() == (0, ["a.ply"])
    assert studio.started()[-1]["job"]["options"]["earlier_mask"]
    studio.add("b.ply")
    assert studio.fail().cause == "Cannot download mediapipe."


def test_the_summary_names_no_folder_of_this_computer(studio, capsys):
    studio.avatars = studio.avatars.rename(studio.root / "Jane Doe's scans")
    studio.add("a.ply")
    (studio.avatars / "cut.ply").write_bytes(studio.ply[:-9])
    (studio.root / "the photos").mkdir()
    for options in ((), ("--photos", studio.root / "the photos")):
        studio.run("--json", *options)
        texts = [(studio.out / name).read_text(encoding="utf-8") for name in ("summary.csv", "summary.html")]
        texts.append(json.dumps(json.loads(capsys.readouterr().out)["avatars"]))
        assert [text for text in texts if studio.root.name in text or "cut.ply" not in text] == []


def test_a_killed_run_resumes_and_kept_a_second_one_out(studio):
    studio.add("a.ply", "b.ply", "c.ply")
    (studio.control / "hold b.ply").touch()
    script = f"{studio.stand_in_source}; from aegis.cli.main import main; main()"
    with subprocess.Popen([sys.executable, "-c", script, *studio.arguments()]) as first:
        try:
            studio.wait_for_jobs(2)
            error = studio.fail()
        finally:
            first.kill()
    assert (error.code, error.exit_status) == (Code.BATCH_RUNNING, 1)
    assert studio.statuses() == {"a.ply": "protected", "b.ply": "waiting", "c.ply": "waiting"}
    assert not (studio.out / "b.ply").exists()  # its job had written it, but not verified it
    finished = (studio.out / "a.ply").read_bytes()

    (studio.control / "hold b.ply").unlink()
    assert studio.run() == (0, ["b.ply", "c.ply"])
    assert (studio.out / "a.ply").read_bytes() == finished
    assert not (studio.out / ".aegis-batch/work").exists()


def _record(studio):
    return next(studio.out.glob(".aegis-batch/results/*.json"))


@pytest.mark.parametrize(
    "change",
    [
        lambda studio: (studio.avatars / "a.ply").write_bytes(encode_ply(egg_head(51))),
        lambda studio: (studio.out / "a.ply").write_bytes(studio.ply),
        lambda studio: (studio.out / "a.ply").unlink(),
        lambda studio: _record(studio).write_text("{"),
        lambda studio: _record(studio).write_text(json.dumps(json.loads(_record(studio).read_text()) | {"version": 2})),
    ],
    ids=["input", "output", "no output", "damaged record", "newer record"],
)
def test_a_changed_file_is_not_reused(studio, change):
    studio.add("a.ply")
    studio.run()
    change(studio)
    assert studio.run() == (0, ["a.ply"])


@pytest.mark.parametrize("options", ["--preset strong", "--steps 3", "--seed 1", "--region nose", "--reports"])
def test_other_settings_are_not_reused(studio, options):
    studio.add("a.ply")
    studio.run()
    assert studio.run(*options.split()) == (0, ["a.ply"])


def test_a_batch_resumes_after_a_move_but_not_with_another_threshold(studio):
    studio.add("a.ply")
    studio.run()
    studio.avatars, studio.out = (path.rename(f"{path} moved") for path in (studio.avatars, studio.out))
    moved, other = (shutil.copytree(studio.models, studio.root / name) for name in ("moved", "other"))
    assert studio.run("--models", moved, "--device", "cpu") == (0, [])
    listing = other / "models.toml"
    listing.write_text(listing.read_text().replace("0.363", "0.2"))
    assert studio.run("--models", other) == (0, ["a.ply"])


def test_each_avatar_gets_its_owners_photos(studio):
    studio.add("ann.ply", "bo.b.ply", "cy.ply")
    photos = studio.root / "photos"
    (photos / "bo.b").mkdir(parents=True)
    for name in ("Ann.JPG", "anna.jpg", "bo.b/1.png", "bo.b/2.jpeg", "bo.b/._1.png", "bo.b/Thumbs.db"):
        (photos / name).write_text(name)
    assert studio.run("--photos", photos) == (2, ["ann.ply", "bo.b.ply"])
    assert [started["job"]["settings"]["references"] for started in studio.started()] == [
        [str(photos / name) for name in names] for names in (["Ann.JPG"], ["bo.b/1.png", "bo.b/2.jpeg"])
    ]
    assert "no photo" in studio.rows()["cy.ply"]["message"]
    (photos / "Ann.JPG").write_text("another photo")
    assert studio.run("--photos", photos) == (2, ["ann.ply"])


def test_nothing_from_an_earlier_run_speaks_for_a_new_one(studio):
    studio.add("a.ply", "b.ply")
    studio.run("--reports")
    (studio.control / "crash b.ply").touch()
    studio.run("--steps", "3")
    assert not (studio.out / "reports/a.ply.html").exists()
    row = studio.rows()["b.ply"]
    assert (row["status"], row["output"], row["report"]) == ("failed", "", "")
    assert "earlier run" in row["warnings"]


def test_folders_that_would_lose_an_avatar_are_refused(studio):
    studio.add("a.ply")
    other = shutil.copytree(studio.avatars, studio.root / "other")
    # The two have one code, so only the words tell the user which it is.
    for out, cause in ((studio.avatars, "never overwritten"), (other, "not written by a batch")):
        error = studio.fail("-o", out)
        assert (error.code, error.exit_status) == (Code.WOULD_OVERWRITE, 2)
        assert cause in error.cause
        assert [path.read_bytes() for path in out.iterdir()] == [studio.ply]


def test_masks_are_never_taken_for_originals(studio):
    studio.add("a.ply")
    studio.out = studio.avatars / "masked"
    assert studio.run() == (0, ["a.ply"])
    assert studio.run() == (0, [])
    studio.avatars, studio.out = studio.out, studio.root / "twice"
    error = studio.fail()
    assert (error.code, error.exit_status) == (Code.NOT_A_BATCH, 2)


def test_a_new_limit_verifies_a_mask_again_and_keeps_its_report(studio):
    studio.add("a.ply")
    studio.run("--reports")
    stricter = shutil.copytree(studio.models, studio.root / "stricter")
    listing = stricter / "models.toml"
    listing.write_text(listing.read_text().replace("threshold = 0.363", "threshold = 0.363\nleast_alike = 0"))
    assert studio.run("--models", stricter) == (0, ["a.ply"])
    options = studio.started()[-1]["job"]["options"]
    assert (options["earlier_mask"], options["report"]) == (str(studio.out / "a.ply"), True)


def test_a_change_of_the_waiver_masks_again_since_the_mark_holds_it(studio):
    studio.add("a.ply")
    for options in ([], ["--allow-least-alike"], []):
        assert studio.run(*options) == (0, ["a.ply"])
        assert studio.started()[-1]["job"]["options"]["earlier_mask"] is None
