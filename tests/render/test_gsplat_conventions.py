"""Projection and SH against gsplat's own torch functions, which run without CUDA."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gsplat.cuda._torch_impl import _fully_fused_projection, _quat_scale_to_covar_preci, _spherical_harmonics
from numpy.testing import assert_allclose

from aegis.render import projection
from aegis.render.raster import project
from aegis.render.sh import view_colours
from synthetic import random_gaussians


def double(array):
    return torch.tensor(array, dtype=torch.float64)


def test_projection(camera):
    cloud = random_gaussians(2000)
    cloud = replace(cloud, means=4 * cloud.means, scales=2 * cloud.scales)
    covariances, _ = _quat_scale_to_covar_preci(double(cloud.quats), double(cloud.scales), compute_preci=False)
    matrices = double(camera.world_to_camera[None]), double(camera.intrinsics[None])
    outputs = _fully_fused_projection(double(cloud.means), covariances, *matrices, camera.width, camera.height)
    radii, centres, depths, conics = (output[0].numpy() for output in outputs[:4])

    splats = project(cloud, camera)
    seen = splats[:, projection.OPACITY] > 0
    assert_allclose(splats[seen][:, [projection.X, projection.Y]], centres[seen], rtol=1e-5)
    assert_allclose(splats[seen, projection.DEPTH], depths[seen], rtol=1e-5)
    across, skew, down = splats[seen][:, [projection.ACROSS, projection.SKEW, projection.DOWN]].T
    assert_allclose(
        np.column_stack([across, across * skew, across * skew**2 + down]), conics[seen], rtol=1e-4, atol=1e-6
    )

    in_frame = ((centres > 0) & (centres < [camera.width, camera.height])).all(axis=1) & (depths > camera.near)
    assert seen[in_frame & (cloud.opacities > projection.MIN_ALPHA)].all()
    assert radii[seen].all()
    assert (centres[seen, 0] < -0.15 * camera.width).any(), "no Gaussian tests the clamp beyond the frame"


@pytest.mark.parametrize("degree", range(5))
def test_spherical_harmonics(camera, degree):
    cloud = random_gaussians(500, degree)
    coefficients = np.concatenate([cloud.dc[:, None], cloud.sh_rest], axis=1)
    expected = _spherical_harmonics(degree, double(cloud.means - camera.position), double(coefficients))
    assert_allclose(view_colours(cloud, camera), (expected + 0.5).clamp(min=0), atol=1e-6)
