"""From scores to a status, its sentence and its JSON."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from aegis.verification import criteria, wording
from aegis.verification.check import Check
from aegis.verification.document import make_verdict
from aegis.verification.scoring import ViewScores
from aegis.verification.view_sets import CAMERAS, STANDARD, ViewLabel
from aegis.views.fidelity import Fidelity

THRESHOLD = 0.4
BOTH = {"a": THRESHOLD, "b": THRESHOLD}


def seen(before=0.8, after=0.1, b=(0.8, 0.1), lost=False, psnr=33.0):
    """`before` and `after` are the similarities under the recognizer a, and `b` has those under the held-out one."""

    def scores(first, second):
        return {} if first is None else {"a": np.array([first]), "b": np.array([second])}

    fidelity = None if before is None else Fidelity(0.96, psnr, 1.0)
    return ViewScores(scores(before, b[0]), scores(after, b[1]), lost, fidelity)


WIN, LEAK, LOST = seen(b=(0.1, 0.1)), seen(after=0.5, b=(0.1, 0.1)), seen(after=None, b=(0.1, 0.1), lost=True)
EMPTY, UNRECOGNISABLE = seen(None, None), seen(0.2, b=(0.1, 0.1))
UNPAIRED = replace(seen(None), has_unmasked=False)


def verdict(views, thresholds=None, scope=STANDARD, reference="render", optimised=False):
    labels = [ViewLabel(f"frame {frame}", frame, optimised=optimised) for frame in range(len(views))]
    return make_verdict(Check(scope, labels, views, thresholds or {"a": THRESHOLD}, ["b"], reference))


def test_twenty_judged_views_without_a_match_are_protected_against_that_recognizer_only():
    result = verdict([seen()] * 20)
    assert result.protected
    assert result.sentence.startswith("Protected against a only")


def test_a_held_out_recognizer_is_named():
    assert verdict([seen()] * 20, BOTH).sentence == "Protected against a and b (held out)."


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(seen(after=THRESHOLD), id="at the threshold"),
        pytest.param(seen(before=0.2, after=0.5), id="matches only when masked"),
        pytest.param(seen(before=None, after=0.5), id="detected only when masked"),
        pytest.param(seen(after=None, lost=True), id="face lost"),
        pytest.param(seen(before=0.2, after=None, lost=True), id="face lost in a view that is not judged"),
    ],
)
@pytest.mark.parametrize("reference", ["render", "masked_render"])
def test_one_bad_view_in_a_hundred_is_not_protected(view, reference):
    assert verdict([seen()] * 99 + [view], reference=reference).status == "not_protected"


@pytest.mark.parametrize("view", [seen(before=None, after=None), seen(before=0.3)], ids=["no face", "unrecognisable"])
def test_views_that_are_not_judged_never_count_as_wins(view):
    result = verdict([seen()] * 19 + [view] * 81)
    assert (result.status, result.to_json()["recognizers"][0]["judged"]) == ("no_verdict", 19)
    assert verdict([view] * 100).status == "no_verdict"


def test_every_recognizer_must_judge_enough():
    result = verdict([WIN] * 30, BOTH)
    assert result.status == "no_verdict"
    assert "b in only 0" in result.sentence


def test_a_recognizer_without_a_threshold_shows_similarities_and_gives_no_verdict():
    alone = verdict([seen()] * 20, {"b": None})
    assert alone.sentence == "No verdict: there is no threshold for b."
    assert alone.to_json()["recognizers"][0]["similarity_after"] == pytest.approx(0.1)
    assert "against a only" in verdict([seen()] * 20, {"a": THRESHOLD, "b": None}).sentence


def test_a_mask_as_the_reference_gives_no_pass():
    result = verdict([seen()] * 20, reference="masked_render")
    assert (result.status, "itself a mask" in result.sentence) == ("no_verdict", True)


def test_json_is_valid_when_nothing_changed():
    document = json.loads(json.dumps(verdict([seen(after=0.8, psnr=math.inf)] * 20).to_json(), allow_nan=False))
    assert (document["protected"], document["psnr"], document["recognizers"][0]["matched"]) == (False, None, 20)


def test_each_view_gets_its_outcome_and_the_worst_is_named():
    result = verdict([WIN, LOST, LEAK, EMPTY, UNRECOGNISABLE, UNPAIRED], BOTH, CAMERAS).to_json()
    outcomes = ["not_matched", "no_face", "matched", "no_face", "not_recognisable", "not_judged"]
    assert [view["outcome"] for view in result["view_results"]] == outcomes
    assert [view["frame"] for view in result["view_results"] if view["leaks"]] == [1, 2]
    assert (result["status"], result["worst_view"]["frame"]) == ("not_protected", 2)


def test_a_pass_on_shots_says_how_much_was_judged_and_names_no_recognizer_that_judged_nothing():
    assert verdict([WIN, EMPTY, UNRECOGNISABLE], BOTH, CAMERAS).sentence == (
        "Protected against a only: no held-out recognizer gave a verdict. "
        "This covers 3 camera views, of which a judged 1."
    )


@pytest.mark.parametrize("view", [EMPTY, UNRECOGNISABLE, UNPAIRED])
def test_shots_without_a_judged_view_get_no_verdict(view):
    assert verdict([view] * 30, BOTH, CAMERAS).status == "no_verdict"


def test_views_that_the_mask_was_made_on_are_not_called_new():
    assert "made on 2 of these views" in verdict([WIN, WIN], BOTH, CAMERAS, optimised=True).sentence


def test_every_criterion_has_its_wording():
    assert set(wording._REASONS) == set(criteria.CRITERIA)


def test_only_a_pass_is_true_and_its_json_cannot_change_it():
    leak = verdict([LEAK])
    leak.to_json()["status"] = "protected"
    assert (bool(leak), bool(verdict([EMPTY])), bool(verdict([seen()] * 20))) == (False, False, True)
