"""The next step after a failure."""

from dataclasses import replace

import numpy as np
import pytest

from aegis.core.settings import MaskSettings
from aegis.verification.check import RecognizerInfo
from aegis.verification.origin import Origin, Tried, Tries
from aegis.verification.reporting.document import make_verdict
from aegis.verification.scoring.picture_scoring import ViewScores
from aegis.verification.view_sets import CAMERAS
from verification.made_up import BOTH, LOST, THRESHOLD, check_of, seen, verdict

MATCHED = {"views": [seen(after=0.5)] * 20}
MATCHED_BY_HELD_OUT = {"views": [seen(b=(0.8, 0.5))] * 20}
LEAST_ALIKE = {"views": [seen(after=-0.2)] * 20, "a": {"least_alike": -0.1}}


def failing(failure, origin, **more):
    return make_verdict(check_of(**failure, thresholds=BOTH, origin=origin, **more))


def follow(failure, **options):
    """Takes each step that is advised, for a mask that keeps failing. Returns the steps and the last sentence."""
    settings = MaskSettings(**options)
    steps = []
    while True:
        result = failing(failure, Origin.of_new_mask(settings))
        step = result.to_json()["next_step"]
        if step is None or step["name"] == "recognizers":
            return [*steps, *filter(None, [step])], result.sentence
        assert step not in steps
        steps.append(step)
        settings = replace(settings, **step["options"])


def names(steps):
    return [step["name"] for step in steps]


def test_a_match_leads_to_strong_then_reshaping_then_a_seed_and_then_to_an_end():
    steps, last = follow(MATCHED)
    assert [step["options"] for step in steps] == [{"preset": "strong"}, {"reshape": 12}, {"seed": 1}]
    assert last.endswith("Everything that is known to help has been tried.")


@pytest.mark.parametrize(
    ("options", "first"),
    [
        ({"regions": ["nose"]}, ["whole_head", "strong"]),
        ({"epsilon": 0.1}, ["epsilon", "strong"]),
        ({"steps": 5}, ["steps", "strong"]),
        ({"method": "pgd", "epsilon": 0.2, "steps": 5}, ["default_method", "strong"]),
        ({"preset": "subtle"}, ["balanced", "strong"]),
        ({"stand_in": 2}, ["other_faces", "strong"]),
        ({"epsilon": 9, "steps": 999}, ["strong", "reshape"]),
        ({"preset": "strong", "reshape": 8}, ["reshape", "seed"]),
        ({"reshape": 16}, ["strong", "seed"]),
    ],
)
def test_restrictions_are_lifted_first(options, first):
    assert names(follow(MATCHED, **options)[0])[:2] == first


@pytest.mark.parametrize(
    ("tried", "name"), [(Tried(is_painted=True), "whole_head"), (Tried(is_retouched=True), "retouch")]
)
def test_blenders_restrictions_are_lifted_too(tried, name):
    assert failing(MATCHED, Origin(tried=tried)).to_json()["next_step"]["name"] == name


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"preset": "strong"}, ["strong"]),
        ({"preset": "strong", "reshape": 12}, ["strong", "reshape"]),
        ({"preset": "strong", "reshape": 12, "seed": 4}, ["strong", "reshape", "seed"]),
    ],
)
@pytest.mark.parametrize("failure", [MATCHED, MATCHED_BY_HELD_OUT, LEAST_ALIKE])
def test_the_words_never_name_what_was_tried(failure, options, words):
    sentence = failing(failure, Origin.of_new_mask(MaskSettings(**options))).sentence
    assert [word for word in words if word in sentence] == []


def test_a_recognizer_is_added_last_and_to_those_that_the_mask_was_made_on():
    steps, last = follow(MATCHED_BY_HELD_OUT, held_out=["b", "c"])
    assert names(steps) == ["strong", "reshape", "seed", "recognizers"]
    assert steps[-1]["options"] == {"recognizers": ["a", "b"], "held_out": ["c"]}
    assert "--recognizer a --recognizer b, and without --held-out b. No independent judge is then left" in last


@pytest.mark.parametrize(
    ("judges", "matching", "name"), [("bcd", "b", "recognizers"), ("bc", "b", "strong"), ("bcde", "bc", "strong")]
)
def test_a_lone_match_is_added_first_if_two_judges_remain(judges, matching, name):
    names = f"a{judges}"
    after = {it: np.array([0.5 if it in matching else 0.1]) for it in names}
    view = ViewScores(dict.fromkeys(names, np.array([0.8])), after, shows_avatar=True)
    recognizers = [RecognizerInfo(it, it in judges, THRESHOLD) for it in names]
    check = replace(check_of([view] * 20, origin=Origin.of_new_mask(MaskSettings())), recognizers=recognizers)
    assert make_verdict(check).to_json()["next_step"]["name"] == name


def test_recognizers_that_were_set_aside_come_back_first():
    result = failing(MATCHED, Origin.of_new_mask(MaskSettings()), set_aside=["b"])
    assert result.to_json()["next_step"]["options"] == {"recognizers": ["a", "b"]}


def test_the_least_alike_is_never_pushed_harder_and_the_waiver_comes_last():
    steps, last = follow(LEAST_ALIKE)
    assert [step["options"] for step in steps] == [{"seed": 1}, {"reshape": 12}, {"allow_least_alike": True}]
    assert last.startswith("Protected")


@pytest.mark.parametrize(("most", "stand_in", "name"), [(1, 1, "tries"), (1, None, "strong"), (3, 2, "strong")])
def test_more_tries_are_advised_only_where_there_were_few_and_the_face_takes_a_stand_in(most, stand_in, name):
    result = failing(MATCHED, Origin.of_new_mask(MaskSettings(tries=most)), tries=Tries(most, stand_in))
    assert result.to_json()["next_step"]["name"] == name


def test_a_lost_face_gets_another_seed():
    assert names(follow({"views": [seen()] * 20 + [LOST]})[0]) == ["seed"]


@pytest.mark.parametrize("failure", [MATCHED, LEAST_ALIKE])
def test_without_the_masks_settings_no_step_is_made_up(failure):
    result = failing(failure, Origin())
    assert result.to_json()["next_step"] is None and "not known here" in result.sentence


def test_only_a_mark_shows_that_a_recognizer_was_not_tried():
    assert failing(MATCHED_BY_HELD_OUT, Origin()).to_json()["next_step"]["name"] == "recognizers"
    assert failing(MATCHED_BY_HELD_OUT, Origin(), roles_known=False).to_json()["next_step"] is None


@pytest.mark.parametrize(
    ("failure", "optimised", "name"),
    [(MATCHED, False, "shots"), (MATCHED, True, "strong"), (MATCHED_BY_HELD_OUT, False, "strong")],
)
def test_shots_are_masked_for_once_and_only_where_that_can_help(failure, optimised, name):
    check = check_of(**failure, thresholds=BOTH, scope=CAMERAS, origin=Origin.of_new_mask(MaskSettings()))
    labels = [replace(label, camera="Camera", optimised=optimised) for label in check.labels]
    assert make_verdict(replace(check, labels=labels)).to_json()["next_step"]["name"] == name


def test_a_face_that_masking_did_not_change_gets_no_step():
    result = verdict([replace(seen(after=0.8), is_unmasked=True)], origin=Origin.of_new_mask(MaskSettings()))
    assert result.to_json()["next_step"] is None and "has not changed a face in frame 0" in result.sentence
