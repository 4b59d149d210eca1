import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from aegis.render.warp import Warp

IMAGE = np.random.default_rng(0).random((30, 40, 3), np.float32)


@pytest.mark.parametrize(
    ("crop_to_frame", "tolerance"),
    [
        ([[1, 0, 0], [0, 1, 0]], 1e-6),
        ([[1.25, 0.375, -6.5], [-0.375, 1.25, 8.125]], 1e-6),
        # OpenCV 4 rounds its sample points to 1/32 px, which those above already are.
        ([[0.93, -0.41, 17.3], [0.41, 0.93, -2.7]], 1 / 32),
    ],
)
def test_the_matrix_warps_as_opencv_does_inside_and_outside_the_frame(crop_to_frame, tolerance):
    warp = Warp(cv2.invertAffineTransform(np.array(crop_to_frame, float)), 32)
    crop = (warp.matrix(40, 30) @ IMAGE.reshape(-1, 3)).reshape(32, 32, 3)
    assert 0 < np.mean(crop == 0) < 0.5
    assert_allclose(crop, warp.apply(IMAGE), atol=tolerance)
