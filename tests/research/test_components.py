from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_CODING
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.registry import open_avatar
from aegis.render.camera import facing_camera, orbit_axes, overview_camera
from aegis.render.raster import Raster, render_image
from aegis.render.torch_reference import render_reference, render_reference_at
from aegis.render.warp import Warp
from aegis.research.components import FIELDS, changed_avatar
from aegis.research.full_crops import ComponentCrops
from synthetic import random_gaussians, write_flame_avatar, write_flame_model

CPU = torch.device("cpu")
CLOUD = random_gaussians(40, degree=2)
CAMERAS = [facing_camera(np.zeros(3), orbit_axes(np.eye(3), yaw, 0.2), 3, 0.6, 32) for yaw in (-0.4, 0.5)]
WARP = Warp(np.array([[0.7, 0.1, -3], [-0.1, 0.7, -1]]), 14)


@pytest.fixture(scope="module")
def flame_avatar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flame")
    write_flame_model(folder / "flame.pkl")
    write_flame_avatar(folder / "avatar", folder / "flame.pkl", count=300)
    return open_avatar(folder / "avatar").read(FlameFiles(folder / "flame.pkl"))


def random_change(avatar, component, size=0.1):
    return np.random.default_rng(2).uniform(-size, size, getattr(avatar.gaussians, FIELDS[component]).shape)


def cloud_loss(component, device, gsplat, dtype):
    # Darker, so that no pixel sits on the clamp at white.
    avatar = Avatar(CLOUD.with_dc(0.3 * CLOUD.dc), CLOUD.dc, SH_CODING)
    renderer = ComponentCrops(avatar, component, device, gsplat, dtype)
    for camera in CAMERAS:
        renderer.add_view(Raster(avatar.gaussians, camera), {"crop": WARP})
    weights = torch.tensor(np.random.default_rng(1).normal(size=(2, 3, 14, 14)), dtype=dtype, device=device)
    change = torch.tensor(random_change(avatar, component), dtype=dtype, device=device, requires_grad=True)
    return lambda values: (renderer.crops(values, [1, 0], background=0.5)["crop"] * weights).sum(), change


def test_the_reference_for_whole_avatars_equals_the_plain_one_forward_and_backward():
    cloud, wanted = random_gaussians(150), np.random.default_rng(0).random((32, 32)) < 0.6
    cloud = replace(cloud, means=3 * cloud.means, opacity_logits=cloud.opacity_logits + 3)  # some behind the camera
    arrays = (cloud.means, cloud.quats, cloud.scales, cloud.opacities, cloud.dc)
    inputs = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    outcomes = []
    for image, transmittance in (
        render_reference(*inputs, CAMERAS[0]),
        render_reference_at(*inputs, CAMERAS[0], wanted),
    ):
        seen = torch.cat([image, transmittance[..., None]], dim=2)[wanted]
        outcomes.append([seen.detach(), *torch.autograd.grad(seen.sin().sum(), inputs)])
    for expected, actual in zip(*outcomes):
        assert expected.abs().max() > 0.1
        assert_allclose(actual, expected, atol=1e-3 * expected.abs().max())


@pytest.mark.parametrize("component", FIELDS)
def test_gradients_agree_with_finite_differences(component):
    loss, change = cloud_loss(component, CPU, gsplat=False, dtype=torch.float64)
    (gradient,) = torch.autograd.grad(loss(change), change)
    for seed in range(3):
        direction = 1e-7 * torch.tensor(np.random.default_rng(seed).normal(size=change.shape))
        with torch.no_grad():
            measured = (loss(change + direction) - loss(change - direction)) / 2
        assert abs(measured) > 1e-10
        assert float((gradient * direction).sum()) == pytest.approx(float(measured), rel=1e-4, abs=0)


@pytest.mark.cuda
@pytest.mark.parametrize("gsplat", [True, False], ids=["gsplat", "torch"])
@pytest.mark.parametrize("component", FIELDS)
def test_gradients_on_cuda_agree_with_the_cpu(component, gsplat):
    from aegis.masking.gpu.device_proof import choose_device

    if gsplat and not choose_device("cuda").gsplat:
        pytest.skip("gsplat does not compile here")
    outcomes = []
    for device, use_gsplat in ((CPU, False), (torch.device("cuda"), gsplat)):
        loss, change = cloud_loss(component, device, use_gsplat, torch.float32)
        outcomes.append(torch.autograd.grad(loss(change), change)[0].cpu())
    assert (outcomes[1] - outcomes[0]).norm() < 0.01 * outcomes[0].norm()


@pytest.mark.parametrize("component", FIELDS)
def test_what_is_optimised_is_what_is_scored(flame_avatar, component):
    change = random_change(flame_avatar, component, size=0.8).astype(np.float32)
    camera = overview_camera(flame_avatar.gaussians, orbit_axes(np.eye(3), 0.3, 0.1), 48)
    renderer = ComponentCrops(flame_avatar, component, CPU, gsplat=False)
    renderer.add_view(Raster(flame_avatar.gaussians, camera), {"frame": Warp(np.eye(2, 3), 48)})
    optimised = 255 * renderer.crops(torch.tensor(change), [0])["frame"][0].permute(1, 2, 0).numpy()

    changed = changed_avatar(flame_avatar, component, change)
    assert np.abs(optimised - render_image(flame_avatar.gaussians, camera)).max() > 4
    for gaussians in (changed.gaussians, changed.posed(changed.rigging.rig.rest_pose())):
        assert_allclose(render_image(gaussians, camera), optimised, atol=1.6)


def test_changes_are_in_the_units_that_the_file_stores(flame_avatar):
    local = flame_avatar.rigging.binding.local
    change = random_change(flame_avatar, "position").astype(np.float32)
    moved, grown = (changed_avatar(flame_avatar, it, change).rigging.binding.local for it in ("position", "scale"))
    assert_allclose(moved.means - local.means, change, atol=1e-5)
    assert_allclose(np.log(grown.scales / local.scales), change, atol=1e-5)
