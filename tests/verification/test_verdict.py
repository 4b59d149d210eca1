"""From scores to a status, its sentence and its JSON."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from aegis.avatar.extras import Extra
from aegis.verification import criteria
from aegis.verification.check import OtherAvatar
from aegis.verification.reporting import wording
from aegis.verification.scoring.picture_scoring import StrangerMatch
from aegis.verification.view_sets import CAMERAS
from verification.made_up import (
    BOTH,
    EMPTY,
    LEAK,
    LOST,
    THRESHOLD,
    UNPAIRED,
    UNRECOGNISABLE,
    WIN,
    check_of,
    seen,
    verdict,
)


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


@pytest.mark.parametrize(
    ("threshold", "after", "status"),
    [(None, 0.1, "protected"), (None, 0.3, "no_verdict"), (0.7, 0.1, "protected"), (0.7, 0.6, "no_verdict")],
)
def test_a_recognizer_without_a_usable_threshold_withholds_a_pass_while_one_view_stays_close(threshold, after, status):
    assert verdict([seen()] * 19 + [seen(b=(0.8, after))], {"a": THRESHOLD, "b": threshold}).status == status


@pytest.mark.parametrize(
    ("cited", "allowed", "status"), [(0.35, False, "protected"), (0.25, False, "no_verdict"), (0.25, True, "protected")]
)
def test_a_threshold_far_looser_than_the_cited_one_needs_the_users_word(cited, allowed, status):
    result = verdict([seen()] * 20, a={"cited": cited, "allow_higher": allowed})
    assert (result.status, "by the user's choice" in "".join(result.warnings)) == (status, allowed)


def test_the_mean_embedding_and_degraded_pictures_decide():
    assert "mean of all views" in verdict([seen()] * 20, mean_similarities={"a": THRESHOLD}).sentence
    blurred = replace(seen(), degraded={"JPEG 75": {"a": 0.1}, "1 px blur": {"a": THRESHOLD}})
    result = verdict([seen()] * 20 + [blurred])
    assert result.sentence.startswith("Not protected: recognised again by a after 1 px blur")
    assert result.to_json()["worst_view"]["leaks"]


def test_a_lone_match_is_a_possible_stranger_and_stops_a_single_recognizer():
    views = [seen(), replace(seen(), strangers=[StrangerMatch(None, ["a"], {})])]
    result = verdict(views, BOTH, CAMERAS)
    assert result.protected and "A possible stranger in frame 1" in result.warnings[0]
    assert verdict(views, scope=CAMERAS).status == "no_verdict"


def test_one_recognizers_match_of_the_unmasked_frames_does_not_show_that_they_are_of_the_owner():
    assert verdict([replace(WIN, is_known=False)] * 30, BOTH, CAMERAS).status == "no_verdict"
    assert verdict([replace(seen(), is_known=False)], BOTH, CAMERAS).protected


def test_without_an_avatar_every_photo_must_be_matched_by_most():
    def with_second_photo(a, b):
        view = replace(seen(), unmasked={"a": np.array([0.8, a]), "b": np.array([0.8, b])})
        return verdict([view], BOTH, CAMERAS, "photos").status

    assert (with_second_photo(0.5, 0.5), with_second_photo(0.5, 0.1)) == ("protected", "no_verdict")


@pytest.mark.parametrize(
    ("kind", "status"), [("unmasked", "not_protected"), ("unchecked", "no_verdict"), ("listed", "protected")]
)
def test_what_else_is_delivered_is_named(kind, status):
    result = verdict([seen()] * 20, extras=[Extra.nameless("the thing", kind)])
    assert result.status == status
    assert "the thing" in (result.warnings[0] if result.protected else result.sentence)
    assert ("--strip-extras" in result.sentence) != result.protected


def test_an_extra_with_advice_is_no_comment():
    result = verdict([seen()] * 20, extras=[Extra.nameless("a filter", "listed", advice="Apply it.")])
    assert list(result.warnings) == ["The file keeps a filter. Apply it."]


@pytest.mark.parametrize(
    ("other", "status"),
    [
        (OtherAvatar("Bo", False, ["frame 0"]), "not_protected"),
        (OtherAvatar("Bo", False, []), "protected"),
        (OtherAvatar("Bo", True, ["frame 0"], check_of([LEAK], scope=CAMERAS)), "not_protected"),
        (OtherAvatar("Bo", True, ["frame 0"], check_of([EMPTY], scope=CAMERAS)), "protected"),
        (OtherAvatar("Bo", True, ["frame 0"], check_of([UNPAIRED], scope=CAMERAS)), "no_verdict"),
        (OtherAvatar("Bo", True, ["frame 0"], problem="It is linked."), "no_verdict"),
    ],
    ids=["unmasked", "out of the shot", "leaking", "from behind", "discarded", "linked"],
)
def test_every_avatar_in_a_shot_counts(other, status):
    result = verdict([seen()], scope=CAMERAS, others=[other])
    assert (result.status, "Bo" in result.sentence) == (status, not result.protected)
    assert result.to_json()["view_results"][0]["leaks"] == (status == "not_protected")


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
        "This covers 3 camera views, of which a judged 1. 2 had no judged face."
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


def test_there_is_no_pass_without_a_recognizer_that_has_judged_the_avatar_before():
    result = verdict([seen()] * 20, missing_judges=["c"])
    assert result.status == "no_verdict" and "judged by c before" in result.sentence
