from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from aegis.render.raster import Raster, render_image
from synthetic import random_gaussians


@pytest.fixture
def flat(camera):
    return replace(camera, intrinsics=camera.intrinsics * [0.4, 0.4, 1], orthographic=True)


def test_the_image_agrees_with_the_reference(flat, reference_render):
    cloud, colours = random_gaussians(200), np.random.default_rng(1).random((200, 3))
    image, transmittance = Raster(cloud, flat).blend(colours)
    assert transmittance.min() < 0.1
    assert_allclose(image, reference_render(cloud, colours, flat)[0], atol=2e-4)


def test_it_is_the_limit_of_a_long_lens_from_far_away(flat):
    cloud, distance = random_gaussians(200, degree=3), 3000
    far = flat.world_to_camera.copy()
    far[2, 3] = distance
    lens = replace(flat, world_to_camera=far, intrinsics=flat.intrinsics * [distance, distance, 1], orthographic=False)
    assert np.abs(render_image(cloud, flat).astype(int) - render_image(cloud, lens)).mean() < 0.2
