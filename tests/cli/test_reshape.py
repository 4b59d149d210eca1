from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from aegis import load
from aegis.avatar.mask import Mask
from aegis.core.settings import CheckSettings, CommonSettings
from aegis.core.sizes import Sizes
from aegis.core.types import no_progress
from aegis.pipeline import avatar_io, extras
from aegis.pipeline.known_masks import is_mask
from aegis.recognition.models import load_models
from synthetic import waves

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _few_views(aegis, monkeypatch, test_models):
    monkeypatch.setenv("AEGIS_MODELS", str(test_models))
    aegis.sizes = Sizes(pool_views=4, visibility_views=2, fidelity_views=2, check_views=3, search_trials=2)


def test_the_shape_alone_lowers_the_similarity_and_the_file_is_marked_and_verified(aegis, sample_ply, tmp_path):
    masked, report = tmp_path / "masked.ply", tmp_path / "report.html"
    made = aegis("mask", sample_ply, "-o", masked, "--reshape", 6, "--epsilon", 0, "--steps", 16, "--json").json()
    masked = Path(made["output"])
    assert np.array_equal(load(masked).colours, load(sample_ply).colours)
    assert made["recognizers"][0]["similarity_after"] < made["recognizers"][0]["similarity_before"] - 0.15
    assert 0.5 < made["movement"]["mean_mm"] < made["movement"]["max_mm"] <= made["reshape"] == 6
    assert (made["ssim"], made["roles"]) == (1, "mark"), "fidelity is that of the colours, on the reshaped head"

    checked = aegis("verify", masked, "--original", sample_ply, "--report", report)
    figure = f"{made['movement']['mean_mm']:.1f} mm on average"
    assert figure in checked.out and figure in report.read_text()
    assert "has not changed a face" not in checked.out

    # The list of masks knows it without its mark, and does not take the original for it.
    aegis("convert", masked, "-o", tmp_path / "masked.splat")
    aegis("convert", sample_ply, "-o", tmp_path / "plain.splat")
    paths = masked, tmp_path / "masked.splat", sample_ply, tmp_path / "plain.splat"
    avatars = [replace(avatar_io.load(path, CommonSettings())[1], mark=None) for path in paths]
    assert list(map(is_mask, avatars)) == [True, True, False, False]


def test_a_reshaped_copy_without_the_second_head_is_verified(aegis, shared, tmp_path):
    source = shared / "cases/verdict/two_heads.ply"
    settings = CheckSettings().with_environment()
    file, avatar = extras.strip_extras(
        *avatar_io.load(source, settings), settings, load_models(settings, no_progress).detector
    )
    file.write(replace(Mask.of(avatar), reshaping=waves(avatar, 0.008)), tmp_path / "out.ply")
    assert aegis("verify", tmp_path / "out.ply", "--original", source, "--json").json()["movement"]["max_mm"] < 8.5


def test_the_limit_holds_after_a_formats_rounding(aegis, sample_ply, tmp_path):
    plain, masked = tmp_path / "plain.compressed.ply", tmp_path / "masked.compressed.ply"
    aegis("convert", sample_ply, "-o", plain)
    assert aegis("mask", plain, "-o", masked, "--reshape", 1, "--steps", 6).status == 3
    masked = tmp_path / "masked.unprotected.compressed.ply"
    assert 0.0004 < np.linalg.norm(load(masked).means - load(plain).means, axis=1).max() <= 0.001


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--reshape", -1), "by 0 to 20 mm"),
        (("--reshape", "nan"), "by 0 to 20 mm"),
        (("--reshape", 80), "by 0 to 20 mm"),
        (("--reshape", 8, "--method", "pgd"), "Leave out --reshape, or use --method perceptual."),
    ],
)
def test_what_cannot_be_reshaped_is_refused(aegis, sample_ply, tmp_path, options, message):
    result = aegis("mask", sample_ply, "-o", tmp_path / "out.ply", *options)
    assert (result.status, message in result.err, list(tmp_path.iterdir())) == (2, True, [])
