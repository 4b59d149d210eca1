"""The rasteriser once more in plain torch: slow, readable, and differentiable in every input."""

import torch
from torch import Tensor

from aegis.render.camera import Camera
from aegis.render.kernels import DILATION, MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE


def render_twin(
    means: Tensor,  # (N, 3)
    quats: Tensor,  # (N, 4) wxyz
    scales: Tensor,  # (N, 3)
    opacities: Tensor,  # (N,)
    colours: Tensor,  # (N, C)
    camera: Camera,
) -> tuple[Tensor, Tensor]:
    """The image over nothing (H, W, C) and the transmittance (H, W). Needs memory for H * W * N numbers."""
    view, intrinsics = means.new_tensor(camera.world_to_camera), means.new_tensor(camera.intrinsics)
    focal, centre, size = intrinsics.diagonal()[:2], intrinsics[:2, 2], means.new_tensor([camera.width, camera.height])
    points = means @ view[:3, :3].T + view[:3, 3]  # (N, 3)
    order = points[:, 2].argsort(stable=True)
    order = order[points[order, 2] > camera.near]  # (M,)
    points = points[order]
    depths = torch.ones_like(points[:, 2:]) if camera.orthographic else points[:, 2:]

    pixels = focal * points[:, :2] / depths + centre  # (M, 2)
    slopes = (pixels.clamp(-0.15 * size, 1.15 * size) - centre) / focal * (not camera.orthographic)
    identity = torch.eye(2).to(means)
    jacobians = torch.cat([identity.expand(len(order), 2, 2), -slopes[..., None]], dim=2) * (focal / depths)[..., None]
    axes = jacobians @ view[:3, :3] @ (_rotations(quats[order]) * scales[order, None])  # (M, 2, 3)
    conics = torch.linalg.inv(axes @ axes.mT + DILATION * identity)  # (M, 2, 2)

    grid = torch.meshgrid(torch.arange(camera.width), torch.arange(camera.height), indexing="xy")
    offsets = torch.stack(grid, dim=2).to(means)[:, :, None] + 0.5 - pixels  # (H, W, M, 2)
    alphas = opacities[order] * torch.exp(-0.5 * torch.einsum("hwma,mab,hwmb->hwm", offsets, conics, offsets))
    alphas = alphas.clamp(max=MAX_ALPHA) * (alphas >= MIN_ALPHA)
    alphas = alphas * (torch.cumprod(1 - alphas, dim=2) > MIN_TRANSMITTANCE)
    weights = alphas * torch.cumprod(1 - alphas, dim=2) / (1 - alphas)  # (H, W, M)
    return weights @ colours[order], 1 - weights.sum(dim=2)


def _rotations(quats: Tensor) -> Tensor:  # (M, 4) -> (M, 3, 3)
    w, x, y, z = torch.nn.functional.normalize(quats, dim=1).unbind(1)
    zero = torch.zeros_like(w)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=1).reshape(-1, 3, 3)
    return torch.eye(3).to(quats) + 2 * w[:, None, None] * cross + 2 * cross @ cross
