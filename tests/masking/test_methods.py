from dataclasses import replace

import numpy as np
import pytest

from aegis.avatar.gaussians import SH_C0
from aegis.errors import InputError
from aegis.jobs.settings import CheckSettings, MaskSettings
from aegis.jobs.workbench import AvatarSession
from aegis.masking import fidelity_limit, pgd
from aegis.verification.verification import render_pair
from aegis.verification.verifier import tally_all

METHODS = pytest.mark.parametrize("method", ["pgd", "perceptual"])


def dc_change(bench, colours):  # the avatar stores plain RGB
    return (colours.astype(float) - bench.subject.avatar.colours) / SH_C0


@METHODS
def test_epsilon_the_files_range_and_the_painted_area_are_hard_bounds(bench, method, monkeypatch):
    monkeypatch.setattr(pgd, "POOL_SIZE", 1)  # for time
    painted = bench.subject.avatar.gaussians.means[:, 0] > 0
    steps = 33 if method == "pgd" else 4
    colours = bench.mask(MaskSettings(method=method, epsilon=0.03, steps=steps), allowed=painted)
    change = dc_change(bench, colours)
    assert 0.029 < np.abs(change).max() <= 0.03
    assert not change[~painted].any()
    assert colours.min() >= 0 and colours.max() <= 1


@METHODS
def test_a_seed_repeats_a_mask(bench, test_models, method, monkeypatch):
    monkeypatch.setattr(fidelity_limit, "_VIEWS", 1)  # for time
    settings = MaskSettings(method=method, steps=2)
    reseeded = AvatarSession(bench.subject.avatar, CheckSettings(models=test_models, seed=1))
    first = bench.mask(settings)
    assert np.array_equal(first, bench.mask(settings))
    assert not np.array_equal(first, reseeded.mask(settings))


def test_pgd_steps_by_a_thirtieth_of_epsilon(bench):
    change = np.abs(dc_change(bench, bench.mask(MaskSettings(method="pgd", epsilon=0.3, steps=1))))
    assert np.median(change[change > 0]) == pytest.approx(0.01, rel=1e-3)


def test_a_region_confines_the_mask(bench):
    change = dc_change(bench, bench.mask(MaskSettings(method="pgd", steps=1, regions=("nose",))))
    changed = bench.subject.avatar.gaussians.means[change.any(axis=1)]
    assert len(changed) > 20
    assert np.linalg.norm(changed - bench.subject.head.landmarks[2], axis=1).max() < 0.06


def test_an_empty_selection_is_refused(bench):
    with pytest.raises(InputError, match="nothing to mask"):
        bench.mask(MaskSettings(), allowed=np.zeros(len(bench.subject.avatar.colours), bool))


def test_painting_the_face_out_is_not_protection(bench):
    avatar = bench.subject.avatar
    result = bench.verify(avatar.with_colours(np.ones_like(avatar.colours)))
    assert result.status == "not_protected"
    assert result.faces_lost >= 20


def test_a_mask_taken_for_the_original_gets_no_verdict(protected, bench, test_models, caplog):
    # Undoing the mask moves far from this "original", and straight back to the owner.
    again = AvatarSession(protected, CheckSettings(models=test_models))
    result = again.verify(bench.subject.avatar)
    assert not result.protected
    assert "itself a mask" in caplog.text
    harmless = [replace(each, after={"sface": 0.0}) for each in result.sightings]
    tallies = tally_all(again.judge, (), harmless)
    assert replace(result, sightings=harmless, tallies=tallies).status == "no_verdict"
    assert replace(result, sightings=harmless, tallies=tallies, doubt="").protected


def test_momentum_goes_further_than_plain_steps_within_the_same_bound(bench, monkeypatch):
    monkeypatch.setattr(pgd, "POOL_SIZE", 2)  # for time
    avatar, frontal, similarities = bench.subject.avatar, bench.subject.frontal(), {}
    for method in ("pgd", "momentum"):
        colours = bench.mask(MaskSettings(method=method, epsilon=0.2, steps=6))
        assert np.abs(dc_change(bench, colours)).max() <= 0.2
        sighting = bench.judge.compare(*render_pair(frontal, avatar.with_colours(colours).gaussians.dc))
        similarities[method] = sighting.after["sface"]
    assert similarities["momentum"] < similarities["pgd"] - 0.1
