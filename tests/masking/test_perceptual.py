from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from skimage import data
from skimage.metrics import structural_similarity

from aegis import presets
from aegis.masking import fidelity_limit, pgd
from aegis.masking.gain_jitter import GainJitter
from aegis.masking.loss_weights import LossWeights
from aegis.masking.visibility_loss import ssim_map
from aegis.recognition.adaface import IResNet
from aegis.recognition.differentiable import DifferentiableRecognizer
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
    mask = masked(shots=shots, preview=previews.append, method=method, steps=1)
    np.testing.assert_allclose(previews[-1].colours, mask.colours, atol=1e-6)
    assert not np.array_equal(mask.colours, masked(method=method, steps=1).colours)


@pytest.mark.parametrize(("strength", "spends"), [(0.5, 1.0), (2 * BALANCED.margin, 0.25)])
def test_the_loss_weights_allow_the_change_that_the_margin_needs_and_no_more_than_the_limit(strength, spends):
    # A toy avatar: its score is -strength * x at a cost of x² limits, so the best x for a weight is known.
    controller, x = LossWeights(BALANCED, 400), 0.0
    for _ in range(400):
        weight = controller.update(tuple(controller.limits * x**2), -strength * x).sum()
        x += 0.1 * (strength / (2 * weight) - x)
    assert x**2 == pytest.approx(spends, rel=0.1)


def test_the_optimisers_ssim_is_scikit_images():
    first = data.astronaut()[:96, 180:260] / 255
    second = np.clip(first + np.random.default_rng(0).normal(0, 0.03, first.shape), 0, 1)
    ours = ssim_map(*(torch.tensor(image).permute(2, 0, 1)[None] for image in (first, second))).mean()
    assert float(ours) == pytest.approx(structural_similarity(first, second, channel_axis=2, data_range=1), abs=1e-9)


def face_crops():
    return torch.tensor(data.astronaut()[60:172, 170:282] / 255, dtype=torch.float32).permute(2, 0, 1)[None]


def test_jittered_gains_keep_a_recognizer_alike_and_differ_from_pass_to_pass(session):
    network, crops = DifferentiableRecognizer(session.models.optimised[0], torch.device("cpu")), face_crops()
    jittered, exact = GainJitter(network, np.random.default_rng(0), crops), network(crops)
    assert torch.equal(jittered(crops, jittered=False)[0], exact)
    jittered.resample()
    first, features = jittered(crops)
    jittered.resample()
    second, _ = jittered(crops)
    assert 0.6 < float(first @ exact.T) < 0.999
    assert not torch.equal(first, second)
    assert features.shape == (1, 512 * 14 * 14)


def test_gain_jitter_also_wraps_adaface():
    torch.manual_seed(0)
    network, crops = IResNet(50).eval().requires_grad_(False), face_crops()
    jittered = GainJitter(network, np.random.default_rng(0), crops)
    jittered.resample()
    embeddings, features = jittered(crops)
    assert features.shape == (1, 256 * 14 * 14)
    assert not torch.allclose(embeddings, network(crops))


def test_feature_momentum_remembers_earlier_passes(session):
    def last_gradient(earlier_axis):
        network = DifferentiableRecognizer(session.models.optimised[0], torch.device("cpu"))
        network.add_feature_momentum()
        for axis in (earlier_axis, 0):
            crops = face_crops().requires_grad_()
            (gradient,) = torch.autograd.grad(network(crops)[0, axis], crops)
        return gradient.flatten()

    assert 0.5 < torch.cosine_similarity(last_gradient(0), last_gradient(1), dim=0) < 0.99
