from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from aegis.core import presets
from aegis.core.settings import MaskSettings
from aegis.core.sizes import Sizes
from aegis.masking.perceptual import margin
from aegis.masking.perceptual.loss_weights import LossWeights
from aegis.masking.perceptual.margin import Margins
from aegis.masking.perceptual.patches import varied_pool
from aegis.masking.perceptual.schedule import Schedule
from aegis.masking.perceptual.step_threads import step_threads
from aegis.masking.perceptual.visibility_loss import VisibilityLoss
from aegis.masking.stand_in.choice import stand_in_masks
from aegis.views.sampling import RandomStream

BALANCED = presets.PRESETS["balanced"]
MARGIN = 2.8  # the toy avatars'


def test_a_limit_that_is_too_tight_holds_and_is_reported(masked, checked, monkeypatch, caplog):
    monkeypatch.setitem(presets.PRESETS, "subtle", replace(presets.PRESETS["subtle"], psnr=46.0))
    sizes = Sizes(fidelity_views=6, check_views=6)
    check = checked(masked(preset="subtle", steps=3, sizes=sizes), sizes)
    assert 45 < check.mean_fidelity("psnr") < 48
    assert check.tallies[0].matched
    assert "The subtle preset cannot reach its safety margin" in caplog.text


@pytest.mark.parametrize("choice", [{"method": "pgd"}, {"preset": "subtle"}], ids=["pgd", "subtle"])
def test_shots_join_the_pool_and_previews_arrive(session, masked, choice):
    settings = choice | {"steps": 1, "sizes": Sizes(pgd_views=1, fidelity_views=1)}
    previews, shots = [], list(islice(session.subject.views(RandomStream.CHECK.random(9)), 3))
    mask = masked(shots=shots, preview=lambda so_far, _: previews.append(so_far), **settings)
    np.testing.assert_allclose(previews[-1].colours, mask.colours, atol=1e-6)
    assert not np.array_equal(mask.colours, masked(**settings).colours)


def test_a_preview_has_the_stand_in_and_differs_from_the_mask_only_by_a_share_of_the_push(session, masked):
    previews, sizes = [], Sizes(pool_views=2, fidelity_views=1)
    mask = masked(steps=1, sizes=sizes, preview=lambda so_far, _: previews.append(so_far))
    (stand_in,) = stand_in_masks(session.mask_inputs(MaskSettings()), [1])
    shown, final = ((each.dc - stand_in.dc).ravel() for each in (previews[-1], mask))
    share = shown @ final / (shown @ shown)
    assert 0 <= share <= 1 + 1e-4
    np.testing.assert_allclose(final, share * shown, atol=1e-4)
    look = (stand_in.dc - session.subject.avatar.gaussians.dc).ravel()
    assert (look + shown) @ look / (look @ look) > 0.8


def settled(strength):
    """A toy avatar: its margin is strength * x at a cost of x² limits, and the best x for a weight is known."""
    controller, x = LossWeights(BALANCED, MARGIN, 400), 0.0
    for _ in range(400):
        weights = controller.update(10 ** (-BALANCED.psnr / 10) * x**2, strength * x)
        x += 0.1 * (10 * strength / weights.squared_error - x)
    return x**2, weights


def test_an_easy_face_gets_the_change_that_the_margin_needs():
    spent, weights = settled(2 * MARGIN)
    assert spent == pytest.approx(0.25, rel=0.1)
    assert weights.tints == weights.damage == pytest.approx(weights.squared_error)
    assert weights.flaws > 0


@pytest.mark.parametrize(("share_of_margin", "discounts"), [(0.8, (1, 1)), (0.2, (0.3, 0.08))])
def test_a_hard_face_stops_at_the_limit_and_damage_keeps_a_price(share_of_margin, discounts):
    spent, weights = settled(share_of_margin * MARGIN)
    assert spent == pytest.approx(1, rel=0.1)
    assert (weights.tints, weights.damage) == pytest.approx(np.multiply(discounts, BALANCED.damage_weight))
    assert weights.flaws == 0


def test_an_earlier_mask_that_has_the_margin_is_not_taken_for_too_large():
    controller, error = LossWeights(BALANCED, MARGIN, 44, is_warm_start=True), 0.8 * 10 ** (-BALANCED.psnr / 10)
    weights = [controller.update(error, MARGIN).squared_error for _ in range(10)]
    assert weights == pytest.approx([BALANCED.damage_weight] * 10, rel=0.25)


@pytest.mark.parametrize(
    ("reserve", "keywords", "count"),
    [
        (lambda step: 0.1, {}, 60),
        (lambda step: -1, {}, 80),
        (lambda step: -2 if step < 60 else -1, {}, 96),
        (lambda step: -2, {}, 130),
        (lambda step: 0.1, {"is_warm_start": True}, 24),
        (lambda step: -1, {"is_warm_start": True}, 32),
        (lambda step: -2, {"is_warm_start": True}, 130),
        (lambda step: 0.1, {"is_fixed": True}, 130),
        (lambda step: -2, {"most": 7}, 7),
    ],
)
def test_steps_end_once_the_margin_holds_and_always_settle(reserve, keywords, count):
    schedule, lengths, shares = Schedule(**{"most": 130, "is_fixed": False} | keywords), [], []
    while schedule.taken < schedule.planned:
        lengths.append(schedule.step_scale)
        schedule.advance(reserve(schedule.taken))
        shares.append(schedule.taken / schedule.planned)
    assert len(lengths) == count
    assert lengths[4:] == sorted(lengths[4:], reverse=True) and lengths[-1] < 0.35
    assert max(lengths) == (0.75 if keywords.get("is_warm_start") else 1)
    assert shares == sorted(shares)  # a progress bar never goes back


def test_torch_gets_its_threads_back(session):
    inputs, before = session.mask_inputs(MaskSettings()), torch.get_num_threads()
    torch.set_num_threads(4)
    with step_threads(replace(inputs, recognizers=2 * inputs.recognizers)) as threads:
        inside = threads.submit(torch.get_num_threads).result()
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert (inside, after) == (2, 4)


def test_margins_count_strangers_deviations_and_one_recognizer_cannot_make_up_for_another(monkeypatch):
    monkeypatch.setattr(margin, "strangers_scores", lambda recognizer: recognizer.strangers)
    monkeypatch.setattr(margin, "measured_least_alike", lambda recognizer: None)
    margins = Margins([SimpleNamespace(strangers=(0.1, 0.1)), SimpleNamespace(strangers=(0.4, 0.05))])
    np.testing.assert_allclose(margins.of_each(np.array([-0.1, 0.45])), [2, -1])
    assert margins.joint(np.array([-0.1, 0.32])) == pytest.approx(1.8)
    assert margins.joint(np.array([-0.9, 0.4])) == pytest.approx(0.5)


def test_the_look_is_measured_in_both_blendings_and_the_limit_in_srgb_values(session):
    inputs = session.mask_inputs(MaskSettings(steps=1), None)
    with step_threads(inputs) as threads:
        dc = inputs.tensor(0.9 * session.subject.avatar.gaussians.dc)  # a look that is not the original's
        loss = VisibilityLoss(inputs, threads, dc)
        loss.add_views(list(varied_pool(inputs))[:1])
    assert [float(loss(dc).squared_error) for _ in range(6)] == [0] * 6
    speckled = dc + torch.randn(len(dc), 1, generator=torch.manual_seed(0)).sign()
    raw, linear, frontal = (loss(speckled) for _ in range(3))
    assert linear.squared_error > 1.05 * raw.squared_error
    assert raw.error_in_box > 0
    assert linear.error_in_box is frontal.error_in_box is None
