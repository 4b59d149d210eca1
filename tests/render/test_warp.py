import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from aegis.render.raster import Raster
from aegis.render.sh import view_colours
from aegis.render.sparse_crops import SparseCrops
from aegis.render.warp import Warp
from synthetic import random_gaussians

CLOUD = random_gaussians(100)


@pytest.mark.parametrize(
    ("crop_to_frame", "tolerance"),
    [
        ([[1, 0, 0], [0, 1, 0]], 1e-4),
        ([[1.25, 0.375, -6.5], [-0.375, 1.25, 8.125]], 1e-4),
        # OpenCV 4 rounds its sample points to 1/32 px, which those above already are.
        ([[0.93, -0.41, 17.3], [0.41, 0.93, -2.7]], 1 / 32),
    ],
)
def test_crops_are_warped_as_opencv_does_inside_and_outside_the_frame(camera, crop_to_frame, tolerance):
    warp = Warp(cv2.invertAffineTransform(np.array(crop_to_frame, float)), 44)
    image, transmittance = Raster(CLOUD, camera).blend(view_colours(CLOUD, camera))
    renderer = SparseCrops()
    renderer.add_view(Raster(CLOUD, camera), {"crop": warp})
    crop = renderer.crops(torch.tensor(CLOUD.dc), [0])["crop"][0].permute(1, 2, 0).numpy()
    assert 0 < np.mean(crop == 0) < 0.5
    assert_allclose(crop, warp.apply(image + transmittance[..., None]).clip(max=1), atol=tolerance)
