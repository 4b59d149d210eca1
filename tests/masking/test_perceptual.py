from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from aegis import presets
from aegis.masking import fidelity_limit, margin, pgd
from aegis.masking.loss_weights import LossWeights
from aegis.masking.margin import Margins
from aegis.masking.visibility_loss import VisibilityLoss
from aegis.settings import MaskSettings
from aegis.verification import view_sets
from aegis.views.sampling import RandomStream

BALANCED = presets.PRESETS["balanced"]


def test_a_limit_that_is_too_tight_holds_and_is_reported(masked, checked, monkeypatch, caplog):
    monkeypatch.setitem(presets.PRESETS, "subtle", replace(presets.PRESETS["subtle"], psnr=46.0))
    monkeypatch.setattr(fidelity_limit, "_VIEWS", 6)  # for time
    monkeypatch.setattr(view_sets, "MAX_VIEWS", 6)
    check = checked(masked(preset="subtle", steps=3))
    assert 45 < check.mean_fidelity("psnr") < 48
    assert check.tallies[0].matched
    assert "The subtle preset cannot reach its safety margin" in caplog.text


@pytest.mark.parametrize("method", ["pgd", "perceptual"])
def test_shots_join_the_pool_and_previews_arrive(session, masked, monkeypatch, method):
    monkeypatch.setattr(pgd, "POOL_SIZE", 1)  # for time
    monkeypatch.setattr(fidelity_limit, "_VIEWS", 1)
    previews, shots = [], list(islice(session.subject.views(RandomStream.CHECK.random(9)), 3))
    mask = masked(shots=shots, preview=lambda so_far, _: previews.append(so_far), method=method, steps=1)
    np.testing.assert_allclose(previews[-1].colours, mask.colours, atol=1e-6)
    assert not np.array_equal(mask.colours, masked(method=method, steps=1).colours)


def settled(strength):
    """A toy avatar: its margin is strength * x at a cost of x² limits, and the best x for a weight is known."""
    controller, x = LossWeights(BALANCED, 400), 0.0
    for _ in range(400):
        weights = controller.update(10 ** (-BALANCED.psnr / 10) * x**2, strength * x)
        x += 0.1 * (10 * strength / weights.squared_error - x)
    return x**2, weights


def test_an_easy_face_gets_the_change_that_the_margin_needs():
    spent, weights = settled(2 * BALANCED.margin)
    assert spent == pytest.approx(0.25, rel=0.1)
    assert weights.tints == weights.damage == pytest.approx(weights.squared_error)
    assert weights.flaws > 0


@pytest.mark.parametrize(("share_of_margin", "discounts"), [(0.8, (1, 1)), (0.2, (0.3, 0.08))])
def test_a_hard_face_stops_at_the_limit_and_damage_keeps_a_price(share_of_margin, discounts):
    spent, weights = settled(share_of_margin * BALANCED.margin)
    assert spent == pytest.approx(1, rel=0.1)
    assert (weights.tints, weights.damage) == pytest.approx(np.multiply(discounts, BALANCED.damage_weight))
    assert weights.flaws == 0


def test_margins_count_strangers_deviations_and_one_recognizer_cannot_make_up_for_another(monkeypatch):
    monkeypatch.setattr(margin, "strangers_scores", lambda recognizer: recognizer.strangers)
    margins = Margins([SimpleNamespace(strangers=(0.1, 0.1)), SimpleNamespace(strangers=(0.4, 0.05))])
    np.testing.assert_allclose(margins.of_each(np.array([-0.1, 0.45])), [2, -1])
    assert margins.joint(np.array([-0.1, 0.32])) == pytest.approx(1.8)
    assert margins.joint(np.array([-0.9, 0.4])) == pytest.approx(0.5)


def test_the_look_is_measured_in_both_blendings_and_the_limit_in_srgb_values(session):
    inputs = session.mask_inputs(MaskSettings(steps=1), None)
    loss, dc = VisibilityLoss(inputs), inputs.tensor(session.subject.avatar.gaussians.dc)
    assert [float(loss(dc).squared_error) for _ in range(6)] == [0] * 6
    speckled = dc + torch.randn(len(dc), 1, generator=torch.manual_seed(0)).sign()
    raw, linear, frontal = (loss(speckled) for _ in range(3))  # a mask of one step has one posed view
    assert linear.squared_error > 1.05 * raw.squared_error
    assert raw.error_in_box > 0
    assert linear.error_in_box is frontal.error_in_box is None
