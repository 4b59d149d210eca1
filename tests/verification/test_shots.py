"""Checks of the user's own views, which may be few."""

from dataclasses import replace

import numpy as np
import pytest

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING
from aegis.render.camera import turned
from aegis.verification.scoring import ViewScores
from aegis.verification.shots import camera_view, orbit
from aegis.verification.verdict import Verification, tally
from aegis.verification.view_sets import CAMERAS, ViewLabel
from aegis.views.head import Head
from aegis.views.sampling import Subject
from synthetic import random_gaussians

WIN = ViewScores({"a": 0.8, "b": 0.1}, {"a": 0.1, "b": 0.1}, False, None)
LEAK = replace(WIN, after={"a": 0.5, "b": 0.1})
LOST = replace(WIN, after={}, face_lost=True)
EMPTY = replace(WIN, before={}, after={})
UNRECOGNISABLE = replace(WIN, before={"a": 0.2, "b": 0.1})
UNPAIRED = replace(WIN, before={}, has_original=False)


def checked(*sightings, optimised=False):
    tallies = [tally(name, 0.4, name == "b", sightings) for name in "ab"]
    places = [ViewLabel(f"frame {frame}", frame, optimised=optimised) for frame in range(len(sightings))]
    return Verification(sightings, tallies, "the reference", scope=CAMERAS, places=places)


def test_each_view_gets_its_outcome_and_the_worst_is_named():
    result = checked(WIN, LOST, LEAK, EMPTY, UNRECOGNISABLE, UNPAIRED).to_json()
    outcomes = ["not_matched", "no_face", "matched", "no_face", "not_recognisable", "not_judged"]
    assert [view["outcome"] for view in result["view_results"]] == outcomes
    assert [view["frame"] for view in result["view_results"] if view["leaks"]] == [1, 2]
    assert (result["status"], result["worst_view"]["frame"]) == ("not_protected", 2)


def test_a_pass_says_how_much_was_judged_and_names_no_recognizer_that_judged_nothing():
    assert checked(WIN, EMPTY, UNRECOGNISABLE).verdict == (
        "Protected against a only: no held-out recognizer gave a verdict. "
        "This covers 3 camera views, of which a judged 1."
    )


@pytest.mark.parametrize("sighting", [EMPTY, UNRECOGNISABLE, UNPAIRED])
def test_without_a_judged_view_there_is_no_verdict(sighting):
    assert checked(*[sighting] * 30).status == "no_verdict"


def test_views_that_the_mask_was_made_on_are_not_called_new():
    assert "made on 2 of these views" in checked(WIN, WIN, optimised=True).verdict


def test_a_cameras_angles_are_relative_to_the_head():
    cloud = random_gaussians(100)
    subject = Subject(Avatar(cloud, cloud.dc, SH_CODING), Head(cloud.means[:5], turned(np.eye(3), 2.0, 0.4), 1.0))
    shots = list(orbit(subject, cloud))
    assert (len(shots), shots[0].place.yaw, shots[-1].place.pitch) == (25, -0.8, 0.8)
    for shot in shots:
        view = camera_view(subject, cloud, replace(shot.view.camera, orthographic=True))
        assert (view.yaw, view.pitch) == pytest.approx((shot.place.yaw, shot.place.pitch), abs=1e-4)
