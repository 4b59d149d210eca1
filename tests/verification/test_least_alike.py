"""The criterion that the owner is not the least alike, its waiver, and how close a failure was."""

from dataclasses import replace

import numpy as np
import pytest

from aegis.avatar.mark import Mark
from aegis.core.settings import MaskSettings
from aegis.pipeline.recipe import Recipe, describe
from aegis.verification.check import OtherAvatar
from aegis.verification.least_alike import Likeness
from aegis.verification.origin import Origin
from aegis.verification.reporting.document import make_verdict
from aegis.verification.scoring.ranking import Ranks
from aegis.verification.view_sets import CAMERAS, FRAMES, ORBIT, STANDARD
from verification.made_up import BOTH, LOST, THRESHOLD, check_of, seen, verdict

MEASURED = {"least_alike": -0.1}
BELOW = [seen(after=-0.12)] * 20
AMONG_STRANGERS = [seen(after=0.0)] * 20
WAIVED = Origin(allows_least_alike=True)
STANDARD_BELOW = [Likeness("a", limit=-0.1, mean=-0.2, views=20, views_below=18)]
WARNING = "less like the owner than strangers"


def ranks(last):
    return {"a": Ranks(people=100, views=20, first=0, last=last, median=50, of_mean=50)}


def test_the_mean_decides_and_not_single_views():
    assert verdict([seen(after=-0.3)] * 5 + [seen(after=0.0)] * 15, a=MEASURED).protected
    failed = verdict([seen(after=-0.5)] * 5 + [seen(after=0.0)] * 15, a=MEASURED).to_json()
    assert (failed["status"], failed["criteria"]["not_least_alike"]) == ("not_protected", False)
    assert failed["misses"] == [
        {"kind": "least_alike", "recognizer": "a", "by": pytest.approx(0.025), "views": 5, "of_views": 20}
    ]


def test_a_guessed_limit_and_a_gallery_only_warn():
    for result in (verdict([seen(after=-0.3)] * 20), verdict(AMONG_STRANGERS, a=MEASURED, ranks=ranks(last=20))):
        assert result.protected and WARNING in result.warnings[0]
        assert result.to_json()["headline"] == "Protected"
    assert not verdict([seen(after=-0.2)] * 20).warnings


def test_a_gallery_does_not_switch_it_off():
    assert verdict(BELOW, a=MEASURED, ranks=ranks(last=0)).status == "not_protected"


def test_searched_views_do_not_raise_the_mean():
    check = check_of(BELOW + [seen(after=0.39)] * 4, a=MEASURED)
    assert make_verdict(check).protected
    labels = [replace(label, searched=number >= 20) for number, label in enumerate(check.labels)]
    assert make_verdict(replace(check, labels=labels)).status == "not_protected"


def test_a_further_photo_does_not_raise_the_mean():
    view = replace(seen(), masked={"a": np.array([-0.12, 0.05])})
    assert verdict([view] * 20, a=MEASURED, reference="render_and_photos").status == "not_protected"


def test_it_holds_for_a_recognizer_without_a_threshold():
    assert verdict(BELOW, {"a": None, "b": THRESHOLD}, a=MEASURED).status == "not_protected"


@pytest.mark.parametrize(("scope", "passes"), [(STANDARD, False), (ORBIT, False), (CAMERAS, True), (FRAMES, True)])
def test_footage_and_a_cameras_own_views_only_warn(scope, passes):
    result = verdict(BELOW, scope=scope, a=MEASURED)
    assert result.protected == passes and WARNING in result.warnings[0]


@pytest.mark.parametrize("scope", [STANDARD, ORBIT, CAMERAS])
def test_other_views_do_not_pass_an_avatar_whose_standard_views_fail(scope):
    result = verdict(AMONG_STRANGERS, scope=scope, a=MEASURED, standard_likenesses=STANDARD_BELOW)
    assert (result.status, result.shortfall) == ("not_protected", pytest.approx(0.1))


def test_the_waiver_passes_it_and_the_headline_says_what_is_left_open():
    result = verdict(BELOW, BOTH, a=MEASURED, origin=WAIVED)
    assert result.sentence.startswith("Protected against a and b (held out), but a search can find the owner")
    assert result.to_json()["headline"] == "Protected, but a search can find the owner"
    assert result.to_json()["least_alike"] == {"found": True, "allowed": True, "decides": True}
    assert result.shortfall <= 0


def test_a_waiver_that_is_not_needed_changes_no_words():
    assert verdict(AMONG_STRANGERS, BOTH, a=MEASURED, origin=WAIVED).sentence == "Protected against a and b (held out)."


def test_the_waiver_passes_no_match():
    result = verdict([*BELOW, seen(after=-0.12, b=(0.8, 0.5))], BOTH, a=MEASURED, origin=WAIVED).to_json()
    assert (result["headline"], result["least_alike"]["decides"]) == ("Not protected", False)


def test_another_avatar_in_the_shot_needs_its_own_waiver():
    def shot_with(origin):
        own = check_of([seen()], scope=CAMERAS, standard_likenesses=STANDARD_BELOW, origin=origin)
        return verdict([seen()], scope=CAMERAS, others=[OtherAvatar("Bo", True, ["frame 0"], own)], origin=WAIVED)

    failed, passed = shot_with(Origin()), shot_with(WAIVED)
    assert (failed.status, failed.to_json()["next_step"]) == ("not_protected", None)
    assert passed.protected and "a search can find the owner: for a, Bo is less like" in passed.sentence


def test_renders_warn_of_another_avatar_too():
    other = OtherAvatar("Bo", True, ["frame 0"], check_of(BELOW, scope=FRAMES, a=MEASURED))
    result = verdict(AMONG_STRANGERS, scope=FRAMES, others=[other])
    assert result.protected and result.warnings[0].startswith("Bo: For a, the masked face is less like")


def test_failures_are_ordered_from_the_nearest_to_a_pass():
    checks = [
        check_of(AMONG_STRANGERS, a=MEASURED),
        check_of([*AMONG_STRANGERS, seen(after=THRESHOLD)]),
        check_of(AMONG_STRANGERS, mean_similarities={"a": THRESHOLD + 0.01}),
        check_of(BELOW, a=MEASURED),
        check_of([*AMONG_STRANGERS, replace(seen(), degraded={"1 px blur": {"a": THRESHOLD + 0.05}})]),
        check_of([*AMONG_STRANGERS, LOST]),
        check_of([seen(after=0.7)] * 20),
    ]
    shortfalls = [check.shortfall for check in checks]
    assert shortfalls == sorted(set(shortfalls)) and shortfalls[0] < 0 < shortfalls[1]
    grades = [make_verdict(check).to_json()["closeness"] for check in checks]
    assert grades == [None, "near", "near", "near", "clear", None, "far"]


def test_the_sentence_says_how_close_it_was():
    matched = verdict([seen()] * 18 + [seen(after=0.41), seen(after=0.42)])
    assert "It is a near miss: a is over its threshold in 2 of 20 views, by 0.02 at most." in matched.sentence
    below = verdict([seen(after=-0.3)] * 20, a=MEASURED)
    assert "far from a pass: a is 0.20 under the least alike stranger on average" in below.sentence


@pytest.mark.parametrize(
    ("options", "is_waived"),
    [
        ({}, False),
        ({"preset": "strong"}, False),
        ({"allow_least_alike": True}, True),
        ({"preset": "subtle"}, True),
        ({"method": "pgd"}, True),
        ({"method": "momentum"}, True),
    ],
)
def test_the_waiver_goes_from_the_settings_into_the_recipe_and_the_mark(options, is_waived):
    settings = MaskSettings(**options)
    mark = Mark.decode(Recipe(describe(settings, is_painted=False), ["a"]).mark.encode())
    assert (Origin.of_new_mask(settings).allows_least_alike, mark.allows_least_alike) == (is_waived, is_waived)
    assert (mark.names, mark.is_of_older_release) == (["a"], False)


def test_a_mark_takes_version_2_only_for_the_waiver():
    mark = Mark((("sface", "0b"),), "0.4.0")
    assert mark.encode() == "aegis-mask 1 0.4.0 sface:0b"
    assert replace(mark, allows_least_alike=True).encode() == "aegis-mask 2 0.4.0 allow-least-alike sface:0b"
    assert Mark.decode("aegis-mask 3 0.9.0 allow-least-alike sface:0b") == Mark(aegis="unknown")


def test_a_mask_of_0_3_0_stays_an_older_one_when_it_is_exported_or_added_to():
    older = Recipe({"method": "perceptual", "preset": "balanced"}, ["a"], hashes={"a": "0b"})
    added = Recipe(describe(MaskSettings(), is_painted=True), ["a"]).added_to(older)
    assert older.mark.is_of_older_release and added.mark.is_of_older_release
