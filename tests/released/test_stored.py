"""What each release stored opens whole. tests/addon/test_released.py has the .blend files and the install record."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import aegis as aegis_api
from aegis.batch.state import OutputFolder
from aegis.pipeline import known_masks
from released.commands import BATCH, STUDY

pytestmark = pytest.mark.slow

FRAMES = ("verify", "people/anna", "--reference", "people/anna/1.jpg", "--json")

EVERY_KEY = """
version = 1
detector = "mine"
optimize = ["first"]
held_out = ["second"]

[detectors.mine]
kind = "yunet"
file = "a.onnx"
sha256 = "{hash}"
licence = "MIT"
commercial = true
url = "https://example.org/a.onnx"

[recognizers.first]
kind = "onnx"
file = "b.onnx"
output = "embedding"
crop = "box"
size = 224
channels = "bgr"
mean = [1, 2, 3]
std = 2.5
threshold = 0.6
threshold_source = "a paper"

[recognizers.second]
kind = "adaface"
file = "c.safetensors"
channels = "rgb"
mean = 127.5
std = [1, 2, 3]

[attributes.years]
file = "d.onnx"
channels = "gray"
mean = [0]
std = 1
labels = ["young", "old"]
traits = ["age"]
margin = 0.25
ages = [20, 60]
logits = true
""".format(hash="0" * 64)


def test_a_model_list_with_every_key(released, aegis):
    Path("models.toml").write_text(EVERY_KEY)
    models = {model["name"]: model for model in aegis("models", "--models", ".", "--json").json()["models"]}
    roles = [(models[name]["role"], models[name]["default"]) for name in ("mine", "first", "second", "years")]
    assert roles == [
        ("detector", "detects"),
        ("recognizer", "optimised on"),
        ("recognizer", "held out"),
        ("attribute", None),
    ]
    assert (models["first"]["threshold"], models["mine"]["commercial"]) == (0.6, True)


def test_a_saved_threshold(released, aegis, monkeypatch):
    monkeypatch.setenv("AEGIS_CACHE", str(released / "calibrated"))
    assert aegis(*FRAMES).json()["recognizers"][0]["threshold"] == 0.4321


def test_the_list_of_masks_moves_out_of_the_cache(released, monkeypatch):
    monkeypatch.setattr(known_masks, "data_folder", lambda: Path("data"))
    masked = aegis_api.load("batch/head.spz").sh[:, 0]
    assert known_masks.is_known_mask(masked)
    shutil.rmtree("cache/masks-v1")
    assert known_masks.is_known_mask(masked)


@pytest.mark.parametrize(("original", "is_mask"), [("batch/head.spz", True), ("head.spz", False)])
def test_the_list_of_masks(released, aegis, original, is_mask):
    assert ("itself a mask" in aegis("verify", "people/anna/1.jpg", "--original", original).err) == is_mask


def summary_row(batch):
    with (batch / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    return row


def resume(aegis, line, batch, status="protected"):
    """Runs a finished batch again, which must keep its mask and its figures. Returns the avatar's row."""
    before = summary_row(batch)
    masked = (batch / before.pop("output")).read_bytes()
    run = aegis(*line.split(), "--json")
    summary = run.json()
    (avatar,) = summary["avatars"]
    assert (summary["version"], summary["counts"], avatar["reused"]) == (1, {status: 1}, True)
    assert run.status == (0 if status == "protected" else 3)
    (written,) = batch.glob("*.spz")
    assert (written.name, written.read_bytes()) == (
        "head.spz" if status == "protected" else "head.unprotected.spz",
        masked,
    )
    after = summary_row(batch)
    # Versions of OpenCV resample crops a little differently.
    assert float(after["sface_highest"]) == pytest.approx(float(before.pop("sface_highest")), abs=0.01)
    figures = {key: value for key, value in before.items() if key not in ("status", "message", "warnings")}
    assert figures.items() <= after.items()
    return avatar


def test_the_state_and_summary_of_a_batch_of_0_2_0(released, aegis):
    avatar = resume(aegis, BATCH, Path("batch"))
    assert all(avatar["verification"]["criteria"].values())  # 0.2.0 stored none, so its pass was checked anew
    assert avatar["headline"] == "Protected, but a search can find the owner"  # its method implies the waiver


def test_the_state_summary_and_mark_of_a_batch_of_0_3_0(batch_of_0_3_0, aegis):
    (record,) = batch_of_0_3_0.glob(".aegis-batch/results/*.json")
    stored = json.loads(record.read_bytes())["outcome"]
    opened = OutputFolder(batch_of_0_3_0).intact_record("head.spz").outcome
    assert {key: getattr(opened, key) for key in stored} == stored | {"warnings": tuple(stored["warnings"])}

    # Its pass is checked anew, and its owner is the least alike.
    line = f"batch avatars -o {batch_of_0_3_0.name}"
    avatar = resume(aegis, line, batch_of_0_3_0, "not_protected")
    verification = avatar["verification"]
    assert (verification["roles"], verification["next_step"]["name"]) == ("mark", "mask_anew")
    assert "It is now head.unprotected.spz: delete that" in avatar["message"]

    checked = record.stat().st_mtime_ns
    assert resume(aegis, line, batch_of_0_3_0, "not_protected") == avatar
    assert record.stat().st_mtime_ns == checked  # and only once

    resume(aegis, f"{line} --allow-least-alike", batch_of_0_3_0)
    page = (batch_of_0_3_0 / "summary.html").read_text(encoding="utf-8")
    assert "1 of 1 protected, but a search can find the owner of 1</h1>" in page


def test_a_mask_of_0_3_0_whose_owner_is_the_least_alike_is_to_be_made_again(batch_of_0_3_0, aegis):
    run = aegis("verify", batch_of_0_3_0 / "head.spz", "--original", "head.spz")
    assert run.status == 3
    assert run.out.endswith("This mask is from an older AEGIS. Mask the original again.\n")


def test_a_studys_results_and_changes_and_the_cached_embeddings(released, aegis):
    table = json.loads(Path("study/optimisers.json").read_bytes())
    result = Path("study/results/head/fgsm_0.1_sface.json")
    assert (
        aegis("study", "optimisers", "-o", "study", "--json").json()["studies"]["optimisers"]["rows"] == table["rows"]
    )

    before = json.loads(Path(shutil.move(result, "moved.json")).read_bytes())
    run = aegis(*STUDY.split())
    assert (run.status, "Masking" in run.err, "Embedding photos" in run.err) == (0, False, False)
    for again, score in zip(json.loads(result.read_bytes())["scores"], before["scores"], strict=True):
        assert again["similarities"] == pytest.approx(score["similarities"], abs=0.01)
        assert (again["name"], again["ranks"], again["face_lost"]) == (
            score["name"],
            score["ranks"],
            score["face_lost"],
        )
