import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from aegis.avatar.gaussians import RGB_CODING, SH_C0, SH_CODING

STORED = np.random.default_rng(0).random((5000, 3), np.float32)


def test_codings_give_the_colour_that_they_store():
    assert_array_equal(SH_CODING.to_dc(STORED), STORED)
    assert_allclose(SH_C0 * RGB_CODING.to_dc(STORED) + 0.5, STORED, atol=1e-7)
    assert SH_CODING.dc_range() == (-np.inf, np.inf)
    assert RGB_CODING.dc_range() == pytest.approx((-0.5 / SH_C0, 0.5 / SH_C0))


@pytest.mark.parametrize("coding", [SH_CODING, RGB_CODING])
def test_rounding_never_moves_a_colour_beyond_epsilon(coding):
    stored = 0.25 + STORED / 2
    change = np.where(STORED[::-1] > 0.5, 0.1, -0.1)
    shifted = coding.shift(stored, change)
    moved = (shifted.astype(np.float64) - stored) * coding.gain / SH_C0
    assert shifted.dtype == np.float32
    assert np.abs(moved).max() <= 0.1
    assert_allclose(moved, change, atol=1e-6)
    assert coding.shift(stored, 0 * change).tobytes() == stored.tobytes()


def test_rgb_stays_in_range_and_what_was_outside_goes_no_further():
    stored, change = np.float32([0.99, 0.01, 1.5, -0.5]), np.array([1, -1, 1, -1])
    assert_array_equal(RGB_CODING.shift(stored, change), [1, 0, 1.5, -0.5])
