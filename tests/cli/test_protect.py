import json
import shutil

import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData
from skimage import data

PGD = ("--method", "pgd", "--epsilon", "0.3")


@pytest.fixture(autouse=True)
def _models(test_models, monkeypatch):
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))


def rows(path):
    return PlyData.read(path)["vertex"].data


def test_masking_protects_the_sample_head_and_changes_only_its_colours(aegis, sample_ply, tmp_path):
    output = tmp_path / "new folder" / "masqué.ply"
    masked = aegis("mask", sample_ply, "-o", output, *PGD, "--steps", 40, "--json")
    (sface,) = masked.json()["recognizers"]
    assert (masked.status, sface["judged"], sface["matched"]) == (0, 20, 0)
    assert "Masking" in masked.err
    before, after = rows(sample_ply), rows(output)
    changed = {name for name in before.dtype.names if not np.array_equal(before[name], after[name])}
    assert changed == {"f_dc_0", "f_dc_1", "f_dc_2"}
    assert max(np.abs(after[name].astype(float) - before[name]).max() for name in changed) <= 0.3

    again = aegis("verify", output, "--original", sample_ply, "--seed", 5)
    assert again.status == 0
    assert again.out.splitlines()[-1].startswith("Protected against sface only")


def test_an_unmasked_avatar_is_matched_in_every_view(aegis, sample_ply):
    result = aegis("verify", sample_ply, "--original", sample_ply, "--json")
    assert (result.status, result.json()["status"]) == (3, "not_protected")
    assert result.json()["recognizers"][0]["matched"] == 20


def test_an_orbit_reaches_the_papers_widest_angles(aegis, sample_ply):
    result = aegis("verify", sample_ply, "--original", sample_ply, "--orbit", "--json")
    views = result.json()["view_results"]
    assert (result.status, len(views)) == (3, 25)
    assert max(view["yaw"] for view in views) == pytest.approx(0.8)
    assert min(view["pitch"] for view in views) == pytest.approx(-0.8)


def test_a_mask_that_fails_is_still_written_in_the_inputs_form(aegis, rigged, tmp_path):
    flame = ("--flame", rigged / "flame.pkl", "--flame-masks", rigged / "flame_masks.pkl")
    weak = ("--method", "pgd", "--steps", 1, "--region", "nose", "--report", tmp_path / "report.html")
    result = aegis("mask", rigged / "flame_avatar", "-o", tmp_path / "out", *flame, *weak)
    assert result.status == 3
    assert "Not protected" in result.out
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["settings"]["regions"], report["scope"], report["status"]) == ("nose", "standard", "not_protected")
    before, after = (rows(folder / "point_cloud.ply") for folder in (rigged / "flame_avatar", tmp_path / "out"))
    assert 0 < (before != after).mean() < 0.1
    assert (tmp_path / "out/flame_param.npz").read_bytes() == (rigged / "flame_avatar/flame_param.npz").read_bytes()


def test_the_owners_photo_serves_as_the_reference(aegis, sample_ply, tmp_path):
    Image.fromarray(data.astronaut()[:256, 100:356]).save(tmp_path / "owner.jpg")
    result = aegis("verify", sample_ply, "--original", sample_ply, "--reference", tmp_path / "owner.jpg", "--json")
    assert (result.json()["status"], result.json()["reference"]) == ("not_protected", "the reference photos")


def test_a_strangers_photo_gives_no_verdict(aegis, sample_ply, shared):
    stranger = min((shared / "faces").glob("*/neutral.jpg"))
    result = aegis("verify", sample_ply, "--original", sample_ply, "--reference", stranger, "--json")
    assert (result.status, result.json()["status"]) == (3, "no_verdict")


@pytest.mark.parametrize(("copies", "message"), [(0, "No face was found"), (2, "2 faces were found")])
def test_a_photo_must_show_one_face(aegis, sample_ply, tmp_path, copies, message):
    face = data.astronaut()[:256, 100:356]
    Image.fromarray(np.hstack([face] * copies or [face * 0])).save(tmp_path / "photo.png")
    result = aegis("verify", sample_ply, "--original", sample_ply, "--reference", tmp_path / "photo.png")
    assert result.status == 2
    assert message in result.err


def test_another_avatar_is_not_taken_for_a_masked_copy(aegis, sample_ply, rigged):
    result = aegis("verify", rigged / "lam.zip", "--original", sample_ply)
    assert (result.status, result.out) == (2, "")
    assert "not a recoloured copy" in result.err


def test_a_copy_of_an_optimised_recognizer_cannot_be_held_out(aegis, sample_ply, test_models, tmp_path):
    folder = shutil.copytree(test_models, tmp_path / "models")
    text = (folder / "models.toml").read_text()
    (folder / "models.toml").write_text(text + "[recognizers.twin]" + text.split("[recognizers.sface]")[1])
    result = aegis("verify", sample_ply, "--original", sample_ply, "--models", folder, "--held-out", "twin")
    assert result.status == 2
    assert "same file as sface" in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--epsilon", "-1"), "Epsilon must be"),
        (("--epsilon", "nan"), "Epsilon must be"),
        (("--steps", "0"), "at least 1 step"),
        (("--seed", "-1"), "seed must be"),
        (("--region", "elbow"), "invalid choice"),
        (("--recognizer", "nobody"), "no recognizer 'nobody'"),
        (("--recognizer", "sface", "--held-out", "sface"), "cannot be both"),
        (("--method", "pgd", "--preset", "subtle"), "Presets belong"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(aegis, sample_ply, tmp_path, options, message):
    result = aegis("mask", sample_ply, "-o", tmp_path / "out.ply", *options)
    assert result.status == 2
    assert message in result.err
    assert not list(tmp_path.iterdir())


def test_the_input_is_refused_as_the_output_before_any_work(aegis, sample_ply):
    result = aegis("mask", sample_ply, "-o", sample_ply)
    assert result.status == 2
    assert "never overwritten" in result.err
    assert "Loading models" not in result.err
