"""How a weakened mask is taken off the line through the full one and the original. The optimiser is scripted."""

from dataclasses import dataclass, field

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
from aegis.pipeline.scene.masking import MaskOrder, NewMask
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
    mark: None = None


def masked(change):
    return Mask.from_dc_change(ORIGINAL, change)


def left(change):
    return finishing.share_left(GAUSSIANS.dc, masked(FULL).dc, masked(change).dc, GAUSSIANS.opacities)


@pytest.fixture
def finish(monkeypatch):
    """Returns the change of a mask that is finished at an Amount, given that of the other mask."""

    def run(amount, other):
        weakened = Weakened(masked(amount * FULL))
        made = NewMask(weakened, masked(other), Recipe(), [], None, False, None)
        monkeypatch.setattr(finishing, "mask_edited", lambda *_: made)
        monkeypatch.setattr(finishing, "verify_edited", lambda avatar, *_: avatar.mask)
        new = finishing.finish_mask(weakened, MaskSettings(), MaskOrder(), masked(FULL).colours, no_progress)
        assert new.verdicts[0] is new.mask  # it is the mixture that is verified
        return new.mask.dc - GAUSSIANS.dc

    return run


def test_two_amounts_leave_nothing_of_the_mask_and_two_unrelated_masks_most():
    assert left(0.5 * FULL) < 1e-4 and left(OTHER) > 0.6


@pytest.mark.parametrize("amount", [0.98, 0.6, 0.02])
def test_at_every_amount_it_lies_on_the_line_to_the_other_mask(finish, amount):
    np.testing.assert_allclose(finish(amount, OTHER), amount * FULL + (1 - amount) * OTHER, atol=1e-5)


def test_a_mask_that_stays_on_the_line_to_the_original_is_refused(finish):
    with refused_input(Code.UNSUPPORTED):
        finish(0.5, 0.5 * FULL)
