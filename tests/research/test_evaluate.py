import csv
import shutil

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from aegis.recognition.ensemble import Ensemble


def test_compare_measures_in_the_box_of_the_first_picture(aegis, portraits, save, tmp_path):
    original = portraits["anna"]
    noisy = (original + np.random.default_rng(0).normal(0, 6, original.shape)).clip(0, 255).astype(np.uint8)
    noisy[:10] = 0  # outside the face
    first, second = save(tmp_path / "a.png", original), save(tmp_path / "b.png", noisy)
    result = aegis("compare", first, second, "--json").json()
    left, top, right, bottom = result["box"]
    boxed = original[top:bottom, left:right], noisy[top:bottom, left:right]
    assert 10 < top < bottom < 130
    assert result["ssim"] == pytest.approx(structural_similarity(*boxed, channel_axis=2))
    assert result["psnr"] == pytest.approx(peak_signal_noise_ratio(*boxed))
    assert aegis("compare", first, second, "--whole", "--json").json()["psnr"] < result["psnr"] - 5
    assert aegis("compare", first, first, "--json").json()["psnr"] is None

    blank, small = save(tmp_path / "blank.png", 0 * original), save(tmp_path / "small.png", original[:99])
    for pair, message in (((blank, first), "--whole"), ((first, small), "160 x 99")):
        run = aegis("compare", *pair)
        assert (run.status, message in run.err) == (2, True)


def test_outside_methods_are_scored_from_their_pictures(aegis, people, portraits, save, tmp_path):
    anna = portraits["anna"]
    for method, image in {"clean": anna, "swap": portraits["bela"], "$blank$_": 0 * anna}.items():
        save(tmp_path / method / "anna" / ("1.bmp" if method == "swap" else "1.png"), image)
    pictures = ["--pictures", tmp_path / "swap", "--pictures", tmp_path / "$blank$_"]
    run = aegis(
        "evaluate", *pictures, "--original", tmp_path / "clean", "--gallery", people, "-o", tmp_path / "out", "--json"
    )
    unmasked, swap, blank = run.json()["rows"]
    assert (unmasked["rank"][0], unmasked["match_rate"], unmasked["ssim"]) == (1, 1, 1)
    assert swap["rank"][6] == 0 < swap["rank"][14]  # after all of the other person's photos
    assert swap["chance"][0] == pytest.approx(1 / 3)
    assert (blank["faces_lost"], blank["pictures"], blank["match_rate"]) == (1, 1, 0)
    with (tmp_path / "out" / "evaluation.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["rank_1"]) for row in csv.DictReader(file)][:2] == [1, 0]
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {
        "evaluation-rank.png",
        "evaluation-histogram.png",
    }

    alone = aegis("evaluate", "--pictures", tmp_path / "$blank$_", "--gallery", people, "--json").json()["rows"][0]
    assert (alone["without_face"], alone["match_rate"], alone["rank"]) == (1, None, [])


def test_a_flat_gallery_is_embedded_again_only_where_a_photo_changed(
    aegis, people, portraits, save, tmp_path, monkeypatch
):
    for name in portraits:
        shutil.copy(people / name / f"{name}_0001.jpg", tmp_path / f"{name}.jpg")
    (tmp_path / "identity.txt").write_text("anna.jpg 1\nbela.jpg 2\ncleo.jpg 3\n")
    save(tmp_path / "mine" / "2" / "query.png", portraits["bela"])
    command = (
        "evaluate",
        "--pictures",
        tmp_path / "mine",
        "--gallery",
        tmp_path,
        "--identities",
        tmp_path / "identity.txt",
        "--json",
    )
    assert aegis(*command).json()["rows"][0]["rank"][0] == 1

    embedded, embed = [], Ensemble.embed
    monkeypatch.setattr(Ensemble, "embed", lambda self, faces: embedded.extend(faces) or embed(self, faces))
    shutil.copy(tmp_path / "mine" / "2" / "query.png", tmp_path / "cleo.jpg")
    assert aegis(*command).json()["rows"][0]["rank"][:2] == [0, 1]
    assert len(embedded) == 2  # the query, and the new photo


def test_pictures_that_cannot_be_paired_are_refused(aegis, people, portraits, save, tmp_path):
    save(tmp_path / "mine" / "dora" / "1.png", portraits["anna"])
    for options, message in (((), "no photo of 'dora'"), (("--original", people), "no original of the same name")):
        run = aegis("evaluate", "--pictures", tmp_path / "mine", "--gallery", people, *options)
        assert (run.status, message in run.err) == (2, True)
