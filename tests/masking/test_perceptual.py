from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from skimage import data
from skimage.metrics import structural_similarity

from aegis import presets
from aegis.jobs.settings import MaskSettings
from aegis.masking import fidelity_limit, pgd
from aegis.masking.gain_jitter import GainJitter
from aegis.masking.loss_weights import LossWeights
from aegis.masking.visibility_loss import ssim_map
from aegis.recognition.adaface import IResNet
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.views.sampling import RandomStream

BALANCED = presets.PRESETS["balanced"]


def test_the_default_method_protects_within_its_limit_and_spares_the_back_of_the_head(bench, protected):
    avatar, head, colours = bench.subject.avatar, bench.subject.head, protected.colours
    result = bench.verify(protected)
    assert result.protected
    assert result.mean_fidelity("ssim") > BALANCED.ssim - 0.005
    assert result.mean_fidelity("psnr") > BALANCED.psnr - 0.5
    far = np.linalg.norm(avatar.gaussians.means - head.landmarks.mean(axis=0), axis=1) > 0.95 * head.size
    assert far.any()
    assert np.array_equal(colours[far], avatar.colours[far])


def test_a_limit_that_is_too_tight_holds_and_is_reported(bench, monkeypatch, caplog):
    monkeypatch.setitem(presets.PRESETS, "subtle", replace(presets.PRESETS["subtle"], psnr=46.0))
    colours = bench.mask(MaskSettings(preset="subtle", steps=3))
    result = bench.verify(bench.subject.avatar.with_colours(colours))
    assert 45 < result.mean_fidelity("psnr") < 48
    assert not result.protected
    assert "The subtle preset cannot reach its safety margin" in caplog.text


@pytest.mark.parametrize("method", ["pgd", "perceptual"])
def test_shots_join_the_pool_and_previews_arrive(bench, monkeypatch, method):
    monkeypatch.setattr(pgd, "POOL_SIZE", 1)  # for time
    monkeypatch.setattr(fidelity_limit, "_VIEWS", 1)
    settings, previews = MaskSettings(method=method, steps=1), []
    shots = list(islice(bench.subject.views(RandomStream.CHECK.random(9)), 3))
    colours = bench.mask(settings, shots=shots, preview=previews.append)
    np.testing.assert_allclose(previews[-1], colours, atol=1e-6)
    assert not np.array_equal(colours, bench.mask(settings))


@pytest.mark.parametrize(("strength", "spends"), [(0.5, 1.0), (2 * BALANCED.margin, 0.25)])
def test_the_budget_spends_what_the_margin_needs_and_no_more_than_the_limit(strength, spends):
    # A toy avatar: its score is -strength * x at a cost of x² limits, so the best x for a price is known.
    budget, x = LossWeights(BALANCED, 400), 0.0
    for _ in range(400):
        price = budget.prices(tuple(budget.limits * x**2), -strength * x).sum()
        x += 0.1 * (strength / (2 * price) - x)
    assert x**2 == pytest.approx(spends, rel=0.1)


def test_the_optimisers_ssim_is_scikit_images():
    first = data.astronaut()[:96, 180:260] / 255
    second = np.clip(first + np.random.default_rng(0).normal(0, 0.03, first.shape), 0, 1)
    ours = ssim_map(*(torch.tensor(image).permute(2, 0, 1)[None] for image in (first, second))).mean()
    assert float(ours) == pytest.approx(structural_similarity(first, second, channel_axis=2, data_range=1), abs=1e-9)


def face_crops():
    return torch.tensor(data.astronaut()[60:172, 170:282] / 255, dtype=torch.float32).permute(2, 0, 1)[None]


def test_a_ghost_resembles_its_recognizer_and_differs_from_pass_to_pass(bench):
    network, crops = DifferentiableRecognizer(bench.models.optimised[0], torch.device("cpu")), face_crops()
    ghost, exact = GainJitter(network, np.random.default_rng(0), crops), network(crops)
    assert torch.equal(ghost(crops, noisy=False)[0], exact)
    ghost.vary()
    first, features = ghost(crops)
    ghost.vary()
    second, _ = ghost(crops)
    assert 0.6 < float(first @ exact.T) < 0.999
    assert not torch.equal(first, second)
    assert features.shape == (1, 512 * 14 * 14)


def test_a_ghost_also_wraps_adaface():
    torch.manual_seed(0)
    network, crops = IResNet(50).eval().requires_grad_(False), face_crops()
    ghost = GainJitter(network, np.random.default_rng(0), crops)
    ghost.vary()
    embeddings, features = ghost(crops)
    assert features.shape == (1, 256 * 14 * 14)
    assert not torch.allclose(embeddings, network(crops))


def test_steadied_gradients_remember_earlier_passes(bench):
    def last_gradient(earlier_axis):
        network = DifferentiableRecognizer(bench.models.optimised[0], torch.device("cpu"))
        network.add_feature_momentum()
        for axis in (earlier_axis, 0):
            crops = face_crops().requires_grad_()
            (gradient,) = torch.autograd.grad(network(crops)[0, axis], crops)
        return gradient.flatten()

    assert 0.5 < torch.cosine_similarity(last_gradient(0), last_gradient(1), dim=0) < 0.99
