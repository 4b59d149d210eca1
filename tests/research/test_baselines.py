import numpy as np
import pytest
from numpy.testing import assert_allclose

from aegis.recognition.detection.alignment import TEMPLATE
from aegis.recognition.detection.detectors import Face
from aegis.research.baselines import metric_svd, pixel_dp, track_cloak

GREY = np.full((120, 120, 3), 128, np.uint8)


@pytest.mark.parametrize(("cell", "protected"), [(1, 1), (2, 6)])
def test_pixel_dp_adds_laplace_noise_of_the_cited_scale(cell, protected):
    noise = pixel_dp(GREY, 20, np.random.default_rng(0), cell, protected) - GREY.astype(float)
    scale = 255 * protected / (cell**2 * 20)
    assert np.abs(noise).mean() == pytest.approx(scale, rel=0.04)
    assert noise.std() == pytest.approx(2**0.5 * scale, rel=0.04)


def test_pixel_dp_averages_cells_and_keeps_an_uneven_edge():
    image = np.arange(0, 250, 50, dtype=np.uint8)[None, :, None].repeat(3, 0).repeat(3, 2)
    assert pixel_dp(image, 1e9, np.random.default_rng(0), cell=2)[2, :, 0].tolist() == [25, 25, 125, 125, 200]


def test_metric_svd_keeps_the_largest_values_and_moves_them_by_k_over_epsilon():
    random = np.random.default_rng(0)
    image = random.integers(100, 156, GREY.shape).astype(np.uint8)
    smooth = metric_svd(image, 1e9, random, kept=4) / 255
    before, after = (np.linalg.svd(each[..., 1], compute_uv=False) for each in (image / 255, smooth))
    assert_allclose(after[:4], before[:4], rtol=0.01)
    assert after[4] < 0.05 * before[4]
    shifts = [np.linalg.norm(metric_svd(image, 2, random, kept=4) / 255 - smooth, axis=(0, 1)) for _ in range(20)]
    assert np.mean(shifts) == pytest.approx(4 / 2, rel=0.2)


def test_a_tracked_cloak_follows_the_landmarks():
    cloak = np.zeros((120, 120, 3), np.float32)
    cloak[52, 38] = 1
    source, target = (Face(np.zeros(4), landmarks, 1) for landmarks in (TEMPLATE, 0.5 * TEMPLATE + [30, 10]))
    assert np.argwhere(track_cloak(cloak, source, target)[..., 0] > 0.9).tolist() == [[36, 49]]
