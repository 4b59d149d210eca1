import json
import math

import pytest

from aegis.verification.scoring import ViewScores
from aegis.verification.verdict import Verification, tally
from aegis.views.fidelity import Fidelity

THRESHOLD = 0.4


def seen(before=0.8, after=0.1, names=("a",), lost=False, psnr=33.0):
    def each(value):
        return {} if value is None else dict.fromkeys(names, value)

    return ViewScores(each(before), each(after), lost, None if before is None else Fidelity(0.96, psnr, 1.0))


def verified(sightings, recognizers=(("a", THRESHOLD, False),)):
    return Verification(sightings, [tally(*recognizer, sightings) for recognizer in recognizers], "the reference")


def test_twenty_judged_views_without_a_match_are_protected_against_that_recognizer_only():
    result = verified([seen()] * 20)
    assert result.protected
    assert result.verdict.startswith("Protected against a only")


def test_a_held_out_recognizer_is_named():
    result = verified([seen(names="ab")] * 20, [("a", THRESHOLD, False), ("b", THRESHOLD, True)])
    assert result.verdict == "Protected against a and b (held out)."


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
def test_one_bad_view_in_a_hundred_is_not_protected(view):
    assert verified([seen()] * 99 + [view]).status == "not_protected"


@pytest.mark.parametrize("view", [seen(before=None, after=None), seen(before=0.3)], ids=["no face", "unrecognisable"])
def test_views_that_are_not_judged_never_count_as_wins(view):
    result = verified([seen()] * 19 + [view] * 81)
    assert (result.status, result.tallies[0].judged) == ("no_verdict", 19)
    assert verified([view] * 100).status == "no_verdict"


def test_every_recognizer_must_judge_enough():
    views = [ViewScores({"a": 0.8, "b": 0.1}, {"a": 0.0, "b": 0.0}, False, None)] * 30
    result = verified(views, [("a", THRESHOLD, False), ("b", THRESHOLD, True)])
    assert result.status == "no_verdict"
    assert "b in only 0" in result.verdict


def test_a_recognizer_without_a_threshold_shows_similarities_and_gives_no_verdict():
    views = [seen(names="ab")] * 20
    alone = verified(views, [("b", None, True)])
    assert alone.status == "no_verdict"
    assert alone.tallies[0].similarity_after == pytest.approx(0.1)
    assert "against a only" in verified(views, [("a", THRESHOLD, False), ("b", None, True)]).verdict


def test_json_is_valid_when_nothing_changed():
    document = json.loads(json.dumps(verified([seen(after=0.8, psnr=math.inf)] * 20).to_json(), allow_nan=False))
    assert (document["protected"], document["psnr"], document["recognizers"][0]["matched"]) == (False, None, 20)
