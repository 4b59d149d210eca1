from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from aegis.avatar.gaussians import SH_C0
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.settings import MaskSettings
from aegis.core.sizes import Sizes
from aegis.masking.methods import find_mask
from aegis.verification import criteria
from aegis.verification.view_sets import ORBIT, ViewSet, rendered_pairs
from refusals import refused_input

pytestmark = pytest.mark.slow

METHODS = pytest.mark.parametrize("method", ["pgd", "perceptual"])
FEW_VIEWS = Sizes(pgd_views=2, fidelity_views=1)


@pytest.fixture
def masked(masked):
    return partial(masked, sizes=FEW_VIEWS)


def dc_change(session, mask):  # the avatar stores plain RGB
    return (mask.colours.astype(float) - session.subject.avatar.colours) / SH_C0


@METHODS
def test_epsilon_the_files_range_and_the_painted_area_are_hard_bounds(session, masked, method):
    sizes = replace(FEW_VIEWS, pgd_views=1)
    painted = session.subject.avatar.gaussians.means[:, 0] > 0
    mask = masked(painted, method=method, epsilon=0.03, steps=33 if method == "pgd" else 2, sizes=sizes)
    change = dc_change(session, mask)
    assert 0.029 < np.abs(change).max() <= 0.03
    assert not change[~painted].any()
    assert mask.colours.min() >= 0 and mask.colours.max() <= 1


def test_an_area_makes_up_for_a_kept_mask_within_its_limits(session):
    avatar, settings = session.subject.avatar, MaskSettings(epsilon=0.1, steps=2, sizes=FEW_VIEWS)
    x, y, _ = (avatar.gaussians.means - session.subject.head.landmarks.mean(axis=0)).T
    inputs = replace(session.mask_inputs(settings, x > 0), epsilon_shares=np.where(y > 0, 0.25, 1))
    kept = Mask.from_dc_change(avatar, np.full((len(x), 3), -0.08))
    alone, added = (find_mask(replace(inputs, kept=each)) for each in (None, kept))
    assert np.array_equal(added.colours[x <= 0], kept.colours[x <= 0])
    assert not np.array_equal(added.colours[x > 0], alone.colours[x > 0])
    change = np.abs(dc_change(session, added))
    assert change[(x > 0) & (y > 0)].max() < 0.0251 < 0.05 < change[(x > 0) & (y <= 0)].max()


@METHODS
def test_a_seed_repeats_a_mask(masked, method):
    first, again, other = (masked(method=method, steps=2, seed=seed).colours for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_pgd_steps_by_a_thirtieth_of_epsilon(session, masked):
    change = np.abs(dc_change(session, masked(method="pgd", epsilon=0.3, steps=1)))
    assert np.median(change[change > 0]) == pytest.approx(0.01, rel=1e-3)


def test_a_region_confines_the_mask(session, masked):
    change = dc_change(session, masked(method="pgd", steps=1, regions=["nose"]))
    changed = session.subject.avatar.gaussians.means[change.any(axis=1)]
    assert len(changed) > 20
    assert np.linalg.norm(changed - session.subject.head.landmarks[2], axis=1).max() < 0.06


def test_an_empty_selection_is_refused(session, masked):
    with refused_input(Code.NOTHING_TO_MASK):
        masked(np.zeros(len(session.subject.avatar.colours), bool))


def test_painting_the_face_out_is_not_protection(session, checked):
    avatar = session.subject.avatar
    check = checked(Mask.from_colours(avatar, np.ones_like(avatar.colours)), Sizes(check_views=3))
    assert (criteria.status(check), check.faces_lost) == ("not_protected", 3)


def test_momentum_goes_further_than_plain_steps_within_the_same_bound(session, masked):
    similarities = {}
    for method in ("pgd", "momentum"):
        mask = masked(method=method, epsilon=0.2, steps=6)
        assert np.abs(dc_change(session, mask)).max() <= 0.2
        frontal = ViewSet(ORBIT, rendered_pairs([session.subject.frontal()], mask), 1)
        similarities[method] = session.verifier.check(frontal).tallies[0].highest_after
    assert similarities["momentum"] < similarities["pgd"] - 0.1
