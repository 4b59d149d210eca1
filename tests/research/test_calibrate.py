import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

from aegis.core.error_codes import Code
from aegis.core.settings import CheckSettings
from aegis.core.types import no_progress
from aegis.recognition.models import load_models
from aegis.research.calibration import Scores, all_pairs, choose
from refusals import refused_input


def normal_scores(genuine, impostor=0.0, counts=(2000, 20000)):
    spreads = (0.1 * norm.ppf((np.arange(count) + 0.5) / count) for count in counts)
    return Scores(*(middle + spread for middle, spread in zip((genuine, impostor), spreads)))


def test_the_points_of_two_normal_distributions():
    scores = normal_scores(0.4)
    equal, at_far = scores.equal_error(), scores.at_far(0.001)
    assert (equal.threshold, equal.far, equal.frr) == pytest.approx((0.2, norm.sf(2), norm.sf(2)), abs=1e-3)
    assert at_far.threshold == pytest.approx(0.1 * norm.isf(0.001), abs=2e-3)
    assert at_far.far <= 0.001 < scores.at(at_far.threshold - 1e-4).far


def test_a_score_at_the_threshold_is_a_match():
    point = Scores(np.array([0.5]), np.array([0.5])).at(0.5)
    assert (point.far, point.frr) == (1, 0)


@pytest.mark.parametrize(("genuine", "expected"), [(0.4, 0.2), (0.6, 0.233), (0.9, 0.233)])
def test_by_default_the_lower_point_is_chosen(genuine, expected):
    point, _, doubt = choose(normal_scores(genuine), 0.01, "lower")
    assert (point.threshold, doubt) == (pytest.approx(expected, abs=2e-3), "")


@pytest.mark.parametrize(
    ("scores", "far", "rule", "reason"),
    [
        (normal_scores(0.9), 0.01, "equal-error", "overlap too little"),
        (normal_scores(0.4), 0.001, "far", "misses the same person in 17.9%"),
        (normal_scores(0.9), 0.0001, "far", "100,000 pairs of two"),
        (normal_scores(0.9, counts=(20, 20000)), 0.01, "lower", "50 pairs of one"),
    ],
)
def test_a_threshold_that_may_be_too_high_is_doubted(scores, far, rule, reason):
    assert reason in choose(scores, far, rule)[2]


def test_many_pairs_are_sampled_and_no_photo_is_paired_with_itself():
    gallery = SimpleNamespace(people=np.array(list("abc" * 20 + "d")))
    assert len({frozenset(pair) for pair in all_pairs(gallery).tolist()}) == 61 * 60 // 2
    first, second = all_pairs(gallery, max_pairs=90).T
    assert (first != second).all()
    assert (gallery.people[first] == gallery.people[second]).sum() == 90 > len(first) - 90 > 40


@pytest.fixture
def models(tmp_path, test_models, aegis):
    """Makes a model folder whose SFace has another threshold line."""

    def make(line):
        shutil.copytree(test_models, tmp_path / "models", dirs_exist_ok=True)
        text = (test_models / "models.toml").read_text()
        (tmp_path / "models" / "models.toml").write_text(text.replace("threshold = 0.363", line))
        return tmp_path / "models"

    yield make
    assert aegis("calibrate", "--forget").status == 0


def in_use(folder):
    loaded = load_models(CheckSettings(models=folder), no_progress)
    return loaded.optimised[0].spec.threshold, loaded.to_json()[1]["threshold_source"]


def test_a_saved_threshold_is_used_only_where_it_is_no_looser(aegis, people, models, test_models, tmp_path):
    run = aegis("calibrate", people, "--far", "10%", "--json", "--plot", tmp_path / "rates.png")
    result = run.json()["recognizers"]["sface"]
    assert (run.status, result["genuine_pairs"], result["impostor_pairs"]) == (0, 63, 147)
    assert result["threshold"] > result["in_use"] == 0.363
    assert (tmp_path / "rates.png").is_file()
    assert in_use(test_models) == (0.363, None)
    for line in ("", "threshold = 0.99"):
        threshold, source = in_use(models(line))
        assert threshold == result["threshold"]
        assert "calibrated for 10% false accepts on 63 pairs" in source
    assert in_use(models("crop = 'box'")) == (None, None)  # another input gives other scores

    Path(result["saved"]).write_text('{"version": 2}')
    with refused_input(Code.DAMAGED, match="--forget"):
        in_use(test_models)


def test_loosening_is_a_choice_that_the_report_names(aegis, people, models, test_models):
    assert "do not overlap" in aegis("calibrate", people, "--far", 0.1, "--allow-higher").out
    threshold, source = in_use(test_models)
    assert threshold > 0.363
    assert "looser than the listed 0.363" in source
    assert aegis("calibrate", "--forget", "--json").json() == {"forgotten": ["sface"]}
    assert in_use(test_models)[0] == 0.363


def test_too_few_listed_pairs_are_scored_and_not_saved(aegis, people, models, tmp_path):
    (tmp_path / "pairs.txt").write_text("1\t2\nanna\t1\t2\nbela\t1\t7\nanna\t1\tcleo\t3\n")
    run = aegis("calibrate", people, "--pairs", tmp_path / "pairs.txt")
    assert run.status == 2
    assert "2 pairs of one person and 1 of two" in run.out
    assert "No threshold was saved" in run.err
    assert in_use(models("")) == (None, None)
