"""The two ways to draw a patch while the shape changes, against the rasteriser and against each other."""

from dataclasses import replace
from itertools import islice

import gsplat
import numpy as np
import pytest
import torch
from gsplat.cuda._torch_impl import _fully_fused_projection

from aegis.core.settings import MaskSettings
from aegis.masking.gpu.device_proof import choose_device
from aegis.masking.perceptual.patches import PATCH_SIZE
from aegis.masking.shape.gsplat_patches import GsplatPatches
from aegis.masking.shape.reshaped_patches import PatchFlows, WarpedPatches, patch_to_frame
from aegis.masking.shape.shape_field import ShapeField
from aegis.recognition.detection.alignment import landmark_warp
from aegis.render.raster import Raster
from aegis.render.warp import Warp
from aegis.views.sampling import RandomStream


@pytest.fixture(scope="module")
def view(session):
    (view,) = islice(session.subject.views(RandomStream.CHECK.random(3)), 1)
    head = session.subject.head.posed(session.subject.avatar.gaussians, view.gaussians)
    return replace(view, camera=head.camera(view.yaw, view.pitch, pixels=192))


@pytest.fixture(scope="module")
def warp(session, view):
    landmarks = session.subject.head.posed(session.subject.avatar.gaussians, view.gaussians).landmarks
    return Warp(landmark_warp(view.camera.project(landmarks)).frame_to_crop + np.array([0, 0, 12]), PATCH_SIZE)


def field_on(session, device):
    inputs = replace(session.mask_inputs(MaskSettings(reshape=8, device="cpu")), device=choose_device(device))
    field = ShapeField(inputs)
    field.weights.data.copy_(0.8 * torch.randn(field.weights.shape, generator=torch.manual_seed(0)))
    return inputs, field


def patch_and_gradient(kind, inputs, field, view, warp):
    """The gradient is that of the distance from the original's patch."""
    renderer = kind(inputs, field, PATCH_SIZE)
    renderer.add_view(view.raster(), {"patch": warp})
    patch = renderer.crops(inputs.tensor(view.gaussians.dc), [0])["patch"][0].permute(1, 2, 0)
    loss = (patch - inputs.tensor(warp.apply(view.render()) / 255)).square().sum()
    return patch.detach().cpu().numpy(), torch.autograd.grad(loss, field.weights)[0].flatten().cpu()


def rasterised(inputs, field, view, warp):
    flows = PatchFlows(inputs, field, PATCH_SIZE)
    flows.add_view(view.gaussians, view.camera, warp)
    to_frame = patch_to_frame(warp)
    places = flows([0])[1][0].detach().cpu().numpy() @ to_frame[:, :2].T + to_frame[:, 2]
    grid = torch.tensor((2 * places + 1) / view.camera.width - 1)[None]
    frame = torch.tensor(view.reshaped(field.reshaping()).render() / 255).permute(2, 0, 1)[None]
    return torch.nn.functional.grid_sample(frame, grid, align_corners=False)[0].permute(1, 2, 0).numpy()


def gsplat_on_the_cpu(visible):
    """gsplat's own projection, and blending in torch of the pairs that `visible` gives for each pixel, front first."""

    def rasterization(*, means, covars, opacities, colors, viewmats, Ks, width, height, **_):
        _, centres, depths, conics, _ = _fully_fused_projection(means, covars, viewmats, Ks, width, height)
        pixel, row = (torch.tensor(each).long() for each in visible.nonzero())
        order = (pixel + depths[0, row].detach().double() / 100).argsort()
        pixel, row = pixel[order], row[order]
        dx, dy = (torch.stack([pixel % width, pixel // width], dim=1) + 0.5 - centres[0, row]).T
        xx, xy, yy = conics[0, row].T
        alphas = (opacities[row] * torch.exp(-0.5 * (xx * dx * dx + yy * dy * dy) - xy * dx * dy)).clamp(max=0.999)
        absorbed = torch.nn.functional.pad(torch.log1p(-alphas).double().cumsum(0), (1, 0))
        weights = alphas * (absorbed[:-1] - absorbed[torch.searchsorted(pixel, pixel)]).exp().float()
        values = torch.nn.functional.pad(colors, (0, 1), value=1)[row] * weights[:, None]
        image = torch.zeros(height * width, 4).index_add(0, pixel, values).view(1, height, width, 4)
        return image[..., :3], image[..., 3:], {}

    return rasterization


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_both_draw_the_reshaped_face_and_agree_on_its_gradient(session, view, warp, device, monkeypatch):
    inputs, field = field_on(session, device)
    if device == "cpu":
        raster = Raster(view.reshaped(field.reshaping()).gaussians, view.camera)
        monkeypatch.setattr(gsplat, "rasterization", gsplat_on_the_cpu(raster.matrix(np.ones((192, 192), bool))[0]))
    else:
        assert inputs.device.gsplat
    expected = rasterised(inputs, field, view, warp)
    warped, warped_gradient = patch_and_gradient(WarpedPatches, *field_on(session, "cpu"), view, warp)
    drawn, drawn_gradient = patch_and_gradient(GsplatPatches, inputs, field, view, warp)
    change = np.abs(expected - warp.apply(view.render()) / 255).mean()
    assert np.abs(drawn - expected).mean() < 0.002 < change / 4
    assert np.abs(warped - expected).mean() < 0.4 * change
    assert torch.cosine_similarity(warped_gradient, drawn_gradient, dim=0) > 0.9
    assert warped_gradient.norm() / drawn_gradient.norm() == pytest.approx(1, abs=0.25)
