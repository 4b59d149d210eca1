"""How a weakened mask is taken off the line through the full one and the original. The optimiser is scripted."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING
from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.settings import MaskSettings
from aegis.core.types import no_progress
from aegis.pipeline.recipe import Recipe
from aegis.pipeline.scene import finishing
from aegis.pipeline.scene.masking import MaskOrder
from refusals import refused_input
from synthetic import random_gaussians

GAUSSIANS = random_gaussians(500, 0)
ORIGINAL = Avatar(GAUSSIANS, GAUSSIANS.dc, SH_CODING)
FULL, OTHER = np.random.default_rng(1).normal(0, 0.1, (2, 500, 3))


@dataclass
class Weakened:
    mask: Mask
    original: Avatar = ORIGINAL
    recipe: Recipe = field(default_factory=Recipe)


def masked(change):
    return Mask.from_dc_change(ORIGINAL, change)


def left(change):
    return finishing.share_left(GAUSSIANS.dc, masked(FULL).dc, masked(change).dc, GAUSSIANS.opacities)


@pytest.fixture
def finish(monkeypatch):
    """Returns the finished change of a mask at 0.9, given the optimiser's push and the change of a fresh mask."""

    def run(push, fresh):
        def mask_edited(avatar, settings, order, progress):
            return SimpleNamespace(mask=masked(avatar.mask.dc - GAUSSIANS.dc + push if order.keeps_look else fresh))

        monkeypatch.setattr(finishing, "mask_edited", mask_edited)
        weakened = Weakened(masked(0.9 * FULL))
        new = finishing.finish_mask(weakened, MaskSettings(), MaskOrder(), masked(FULL).colours, no_progress)
        return new.mask.dc - GAUSSIANS.dc

    return run


def test_two_amounts_leave_nothing_of_the_mask_and_two_unrelated_masks_most():
    assert left(0.5 * FULL) < 1e-4 and left(OTHER) > 0.6


def test_a_push_is_enough(finish):
    np.testing.assert_allclose(finish(0.2 * OTHER, None), 0.9 * FULL + 0.2 * OTHER, atol=1e-5)


def test_without_a_push_some_of_another_mask_is_mixed_in_and_the_look_stays(finish):
    change = finish(0, OTHER)
    assert left(change) > 0.5
    assert np.linalg.norm(change - 0.9 * FULL) < 0.1 * np.linalg.norm(FULL)


def test_a_mask_that_stays_on_the_line_is_refused(finish):
    with refused_input(Code.UNSUPPORTED):
        finish(0, FULL)
