"""What 0.2.0 stored opens whole. tests/addon/test_released.py has the .blend files and the install record."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import aegis as aegis_api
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
    models = {each["name"]: each for each in aegis("models", "--models", ".", "--json").json()["models"]}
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


def test_a_batchs_state_and_summary(released, aegis):
    def table():
        with Path("batch/summary.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    (before,), masked = table(), Path("batch/head.spz").read_bytes()
    summary = aegis(*BATCH.split(), "--json").json()
    assert (summary["version"], summary["counts"], summary["avatars"][0]["reused"]) == (1, {"protected": 1}, True)
    assert Path("batch/head.spz").read_bytes() == masked
    (after,) = table()
    # Versions of OpenCV resample crops a little differently.
    assert float(after["sface_highest"]) == pytest.approx(float(before.pop("sface_highest")), abs=0.01)
    assert before.items() - {("warnings", "")} <= after.items()
    assert all(summary["avatars"][0]["verification"]["criteria"].values())  # its pass was checked anew


def test_a_studys_results_and_changes_and_the_cached_embeddings(released, aegis):
    table, result = (
        json.loads(Path("study/optimisers.json").read_bytes()),
        Path("study/results/head/fgsm_0.1_sface.json"),
    )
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
