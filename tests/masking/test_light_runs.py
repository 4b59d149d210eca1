"""What keeps the default mask quick. These count work, and leave the time to the benchmark."""

from dataclasses import replace
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from scipy.stats import qmc
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from aegis.avatar.mask import Mask
from aegis.core.memory import remembering
from aegis.core.settings import MaskSettings
from aegis.core.sizes import Sizes
from aegis.masking.perceptual.identity_loss import IdentityLoss, RecognizerLoss
from aegis.masking.perceptual.patches import Patches, varied_pool
from aegis.masking.perceptual.step_threads import step_threads
from aegis.masking.perceptual.visibility_loss import VisibilityLoss
from aegis.recognition.ensemble import Ensemble
from aegis.render import raster
from aegis.verification.scoring.picture_scoring import ViewScorer
from aegis.verification.view_sets import views_to_check
from aegis.views.fidelity import measure_fidelity
from aegis.views.sampling import halton_points


@pytest.fixture(scope="module")
def inputs(session):
    return session.mask_inputs(MaskSettings(device="cpu", sizes=Sizes(pool_views=2)))


def test_a_view_is_projected_once_for_its_picture_its_patch_and_the_look(inputs):
    dc = inputs.tensor(inputs.subject.avatar.gaussians.dc)
    with step_threads(inputs) as threads:
        visibility = VisibilityLoss(inputs, threads, dc)
        with patch.object(raster, "project", wraps=raster.project) as project:
            pool = list(varied_pool(inputs))
            patches = Patches(inputs, inputs.device.new_renderer())
            patches.add(pool)
            patches.render(dc, [0, 1])
            visibility.add_views(pool)
    assert project.call_count == len(pool) == 2


@pytest.mark.parametrize(
    ("recognizer_count", "deals_views", "expected"),
    [(2, True, [[0], [1]]), (2, False, [[0, 1], [0, 1]]), (1, True, [[0, 1]])],
)
def test_every_view_of_a_step_is_seen_by_some_recognizer(inputs, recognizer_count, deals_views, expected):
    inputs = replace(inputs, recognizers=Ensemble(recognizer_count * inputs.recognizers[:1]))
    dc = inputs.tensor(inputs.subject.avatar.gaussians.dc)
    with step_threads(inputs) as threads:
        loss = IdentityLoss(inputs, Patches(inputs, inputs.device.new_renderer()), threads, varied_pool(inputs))
        loss.measure(dc)
        with patch.object(RecognizerLoss, "__call__", autospec=True, side_effect=RecognizerLoss.__call__) as score:
            gradient = loss.gradient(dc, deals_views)
    assert sorted(sorted(call.args[2].tolist()) for call in score.call_args_list) == expected
    assert gradient.isfinite().all() and gradient.any()


def test_a_check_finds_the_unmasked_views_that_were_prepared_and_scores_the_masked_ones_anew(session):
    avatar = session.subject.avatar
    views = session.views_of_mask(avatar, Mask.from_dc_change(avatar, np.full_like(avatar.gaussians.dc, 0.1)))
    with remembering():
        for view in islice(views_to_check(session.subject, session.settings), 2):
            session.verifier.prepare(view)
        with patch.object(ViewScorer, "_embedded", autospec=True, side_effect=ViewScorer._embedded) as embed:
            check = session.verifier.check(replace(views, pairs=islice(views.pairs, 2), neighbours=None))
    assert embed.call_count == len(check.views) == 2


def test_the_angles_are_scipys_halton_points_and_leave_the_generator_as_it_would():
    own, scipys = (np.random.default_rng([3, 5]) for _ in range(2))
    np.testing.assert_allclose(list(islice(halton_points(own), 100)), qmc.Halton(2, seed=scipys).random(100))
    assert own.random() == scipys.random()


def test_fidelity_is_scikit_images():
    random = np.random.default_rng(0)
    original = random.integers(20, 235, (40, 30, 3), np.uint8)
    masked = (original + random.integers(-20, 20, original.shape)).astype(np.uint8)
    fidelity = measure_fidelity(original, masked, np.array([0, 0, 30, 40]))
    assert fidelity.psnr == pytest.approx(peak_signal_noise_ratio(original, masked))
    assert fidelity.ssim == pytest.approx(structural_similarity(original, masked, channel_axis=2), abs=1e-5)
    assert measure_fidelity(original, original, np.array([0, 0, 30, 40])).psnr == np.inf
