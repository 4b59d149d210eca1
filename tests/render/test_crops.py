from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from aegis.avatar.gaussians import SH_C0
from aegis.render import raster
from aegis.render.devices import ON_CUDA_SPARSE, ON_GSPLAT
from aegis.render.gsplat_build import load_gsplat
from aegis.render.sh import colour_offsets
from aegis.render.sparse_crops import SparseCrops, TorchSparseCrops
from aegis.render.view_transforms import AGX, RAW, STANDARD
from aegis.render.warp import Warp
from synthetic import random_gaussians

CLOUD = random_gaussians(150, degree=2)
WARPS = {
    "turned": Warp(np.array([[0.7, 0.2, -9.3], [-0.2, 0.7, 1.1]]), 20),
    "past the edge": Warp(np.array([[0.3, 0, 2.2], [0, 0.3, -1.4]]), 13),
    "enlarged": Warp(np.array([[2.6, -1.1, -30], [1.1, 2.6, -60]]), 24),
}
VIEWS = [1, 0, 1]
GREYS = [0, 0.125, 0.25, 0.5, 0.75, 1]


@pytest.fixture
def scenes(camera):
    return [(CLOUD, camera), (replace(CLOUD, means=-CLOUD.means), replace(camera, width=44))]


def crops_and_gradient(render, device="cpu"):
    """The crops, flattened, and the gradient of a random weighting of them. Some colours clamp at either end."""
    dc = torch.tensor(2 * CLOUD.dc, device=device, requires_grad=True)
    crops = render(dc)
    assert [crop.shape for crop in crops.values()] == [(len(VIEWS), 3, w.size, w.size) for w in WARPS.values()]
    pixels = torch.cat([crops[name].flatten() for name in WARPS]).cpu()
    (gradient,) = torch.autograd.grad(pixels @ torch.randn(len(pixels), generator=torch.manual_seed(0)), dc)
    return pixels.detach(), gradient.cpu()


def through(renderer, scenes, transform=RAW):
    for gaussians, camera in scenes:
        renderer.add_view(raster.Raster(gaussians, camera), WARPS)
    return lambda dc: renderer.crops(dc, VIEWS, transform=transform)


@pytest.mark.parametrize(
    ("renderer", "transform", "tolerance"),
    [(SparseCrops, RAW, 1e-4), (TorchSparseCrops, RAW, 1e-3), (SparseCrops, STANDARD, 1e-3)],
)
def test_sparse_crops_agree_with_the_reference_forward_and_backward(
    scenes, reference_render, renderer, transform, tolerance
):
    def crop(dc, warp, gaussians, camera):
        colours = (SH_C0 * dc + torch.tensor(colour_offsets(gaussians, camera))).clamp(min=0)
        image, transmittance = reference_render(gaussians, transform.before_blending(colours), camera)
        frame = (image + transmittance[..., None]).permute(2, 0, 1)[None]
        grid = torch.tensor(2 * warp.sample_points()[None] / [camera.width - 1, camera.height - 1] - 1)
        sampled = torch.nn.functional.grid_sample(frame, grid, align_corners=True)
        return transform.after_blending(sampled).clamp(max=1).float()

    def render(dc):
        return {name: torch.cat([crop(dc, warp, *scenes[view]) for view in VIEWS]) for name, warp in WARPS.items()}

    pixels, gradient = crops_and_gradient(through(renderer(), scenes, transform))
    expected_pixels, expected_gradient = crops_and_gradient(render)
    assert expected_gradient.abs().max() > 0.5
    assert_allclose(pixels, expected_pixels, atol=tolerance)
    assert_allclose(gradient, expected_gradient, atol=5 * tolerance)


def test_leaving_out_hidden_gaussians_costs_half_a_level_at_most(camera):
    dense = random_gaussians(5000)
    view, warp = raster.Raster(dense, camera), WARPS["enlarged"]
    kept, exact = view.crop_weights(warp), view.crop_weights(warp, exact=True)
    assert len(kept.sources) < 0.8 * len(exact.sources)
    assert 0 < np.abs(kept.transmittance - exact.transmittance).max() <= 0.5 / 255


@pytest.mark.parametrize(
    ("transform", "shown", "tolerance"),
    [(RAW, GREYS, 1e-6), (STANDARD, GREYS, 1e-6), (AGX, np.divide([0, 25, 59, 127, 172, 197], 255), 3 / 255)],
    ids=["raw", "standard", "agx"],
)
def test_a_view_of_nothing_is_the_background_as_blender_shows_it(camera, transform, shown, tolerance):
    renderer = SparseCrops()
    renderer.add_view(raster.Raster(replace(CLOUD, means=CLOUD.means + 100), camera), WARPS)
    for grey, expected in zip(GREYS, shown):
        crop = renderer.crops(torch.tensor(CLOUD.dc), [0], grey, transform)["enlarged"]
        assert_allclose(crop, expected, atol=tolerance)


@pytest.mark.parametrize("transform", [RAW, STANDARD, AGX], ids=["raw", "standard", "agx"])
def test_black_can_still_be_brightened(camera, transform):
    renderer, dc = SparseCrops(), torch.full((150, 3), -0.5 / SH_C0 - 2e-7, requires_grad=True)
    renderer.add_view(raster.Raster(random_gaussians(150), camera), WARPS)
    (gradient,) = torch.autograd.grad(renderer.crops(dc, [0], transform=transform)["turned"].sum(), dc)
    assert gradient.isfinite().all()
    assert gradient.sum() > 1


@pytest.mark.cuda
@pytest.mark.parametrize(("orthographic", "transform"), [(False, RAW), (True, RAW), (False, STANDARD)])
@pytest.mark.parametrize("device", [ON_GSPLAT, ON_CUDA_SPARSE], ids=["gsplat", "sparse"])
def test_cuda_agrees_with_the_cpu(scenes, device, orthographic, transform):
    if device.gsplat:
        load_gsplat()
    scenes = [(gaussians, replace(camera, orthographic=orthographic)) for gaussians, camera in scenes]
    pixels, gradient = crops_and_gradient(through(device.new_renderer(), scenes, transform), "cuda")
    expected_pixels, expected_gradient = crops_and_gradient(through(SparseCrops(), scenes, transform))
    assert_allclose(pixels, expected_pixels, atol=5e-3)
    assert (gradient - expected_gradient).norm() < 0.02 * expected_gradient.norm()
