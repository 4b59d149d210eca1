"""A reference rasteriser in plain torch: slow, readable, and differentiable in every input."""

import numpy as np
import torch
from torch import Tensor

from aegis.avatar.gaussians import Gaussians
from aegis.core.types import Array
from aegis.render.camera import Camera
from aegis.render.projection import DILATION, MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE
from aegis.render.raster import Raster


def render_reference(
    means: Tensor,  # (N, 3)
    quats: Tensor,  # (N, 4) wxyz
    scales: Tensor,  # (N, 3)
    opacities: Tensor,  # (N,)
    colours: Tensor,  # (N, C)
    camera: Camera,
) -> tuple[Tensor, Tensor]:
    """The premultiplied image (H, W, C) and the transmittance (H, W).

    It tries every Gaussian at every pixel, so it shares no code with raster.py and needs H * W * N numbers.
    """
    order, centres, conics = _project(means, quats, scales, camera)
    grid = torch.meshgrid(torch.arange(camera.width), torch.arange(camera.height), indexing="xy")
    offsets = torch.stack(grid, dim=2).to(means)[:, :, None] + 0.5 - centres  # (H, W, M, 2)
    alphas = opacities[order] * torch.exp(-0.5 * torch.einsum("hwma,mab,hwmb->hwm", offsets, conics, offsets))
    alphas = alphas.clamp(max=MAX_ALPHA) * (alphas >= MIN_ALPHA)
    alphas = alphas * (torch.cumprod(1 - alphas, dim=2) > MIN_TRANSMITTANCE)
    weights = alphas * torch.cumprod(1 - alphas, dim=2) / (1 - alphas)  # (H, W, M)
    return weights @ colours[order], 1 - weights.sum(dim=2)


def render_reference_at(
    means: Tensor, quats: Tensor, scales: Tensor, opacities: Tensor, colours: Tensor, camera: Camera, wanted: Array
) -> tuple[Tensor, Tensor]:
    """`render_reference` for a whole avatar, at the pixels that `wanted` (H, W) marks. The others stay empty.

    The rasteriser says which Gaussians reach which pixel, and only those weights are computed again.
    """
    order, centres, conics = _project(means, quats, scales, camera)
    parts = {"means": means, "quats": quats, "scales": scales, "opacity_logits": opacities.logit()}
    geometry = {name: part.detach()[order].float().cpu().numpy() for name, part in parts.items()}
    colourless = Gaussians(**geometry, dc=np.empty((len(order), 3)), sh_rest=np.empty((len(order), 0, 3)))
    pairs = Raster(colourless, camera).matrix(wanted)[0].sorted_indices()  # front to back
    splat, starts = (torch.as_tensor(part, device=means.device).long() for part in (pairs.indices, pairs.indptr))
    pixel = torch.repeat_interleave(starts.diff())  # (P,) like `splat`

    columns = (*centres.T, conics[:, 0, 0], conics[:, 0, 1], conics[:, 1, 1], opacities[order])
    x, y, xx, xy, yy, opacity = (column.contiguous().index_select(0, splat) for column in columns)
    dx, dy = pixel % camera.width + 0.5 - x, pixel // camera.width + 0.5 - y
    alphas = (opacity * torch.exp(-0.5 * (xx * dx * dx + yy * dy * dy) - xy * dx * dy)).clamp(max=MAX_ALPHA)
    # One running sum serves all pixels, since each takes differences of it. Those need float64.
    absorbed = torch.nn.functional.pad(torch.log1p(-alphas).double().cumsum(0), (1, 0))  # (P + 1,)
    at_starts = absorbed.index_select(0, starts)  # (H * W + 1,)
    weights = alphas * (absorbed[:-1] - at_starts.index_select(0, pixel)).to(alphas).exp()  # (P,)
    channels = [
        weights.new_zeros(wanted.size).index_add(0, pixel, weights * channel.contiguous().index_select(0, splat))
        for channel in colours[order].T
    ]
    image = torch.stack(channels, dim=1).reshape(*wanted.shape, -1)
    return image, at_starts.diff().exp().to(alphas).reshape(wanted.shape)


def _project(means: Tensor, quats: Tensor, scales: Tensor, camera: Camera) -> tuple[Tensor, Tensor, Tensor]:
    """The Gaussians (M,) in front of the camera from front to back, their centres (M, 2) and conics (M, 2, 2)."""
    view, intrinsics = means.new_tensor(camera.world_to_camera), means.new_tensor(camera.intrinsics)
    focal, centre, size = intrinsics.diagonal()[:2], intrinsics[:2, 2], means.new_tensor([camera.width, camera.height])
    points = means @ view[:3, :3].T + view[:3, 3]  # (N, 3)
    order = points[:, 2].argsort(stable=True)
    order = order[points[order, 2] > camera.near]  # (M,)
    points = points[order]
    depths = torch.ones_like(points[:, 2:]) if camera.orthographic else points[:, 2:]

    centres = focal * points[:, :2] / depths + centre  # (M, 2)
    slopes = (centres.clamp(-0.15 * size, 1.15 * size) - centre) / focal * (not camera.orthographic)
    identity = torch.eye(2).to(means)
    jacobians = torch.cat([identity.expand(len(order), 2, 2), -slopes[..., None]], dim=2) * (focal / depths)[..., None]
    axes = jacobians @ view[:3, :3] @ (_rotations(quats[order]) * scales[order, None])  # (M, 2, 3)
    return order, centres, torch.linalg.inv(axes @ axes.mT + DILATION * identity)


def _rotations(quats: Tensor) -> Tensor:  # (M, 4) -> (M, 3, 3)
    w, x, y, z = torch.nn.functional.normalize(quats, dim=1).unbind(1)
    zero = torch.zeros_like(w)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=1).reshape(-1, 3, 3)
    return torch.eye(3).to(quats) + 2 * w[:, None, None] * cross + 2 * cross @ cross
