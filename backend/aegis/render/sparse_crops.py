"""Crops from fixed sparse matrices. Only colours change, so each view is rasterised once."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor

from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.common import Array
from aegis.render.camera import Camera
from aegis.render.products import blend, blend_transposed
from aegis.render.raster import THREADS, WHITE, Raster
from aegis.render.sh import colour_offsets
from aegis.render.warp import Warp


@dataclass(frozen=True)
class _View:
    weights: csr_array  # (P, N), the pixels of all its crops
    transmittance: Array  # (P, 1)
    colour_offsets: Array  # (N, 3) or (1, 3)


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dc: Tensor, views: Sequence[_View], background: float) -> Tensor:  # (N, 3) -> (views, P, 3)
        base = SH_C0 * dc.detach().cpu().numpy()
        ctx.views, ctx.colours = views, [np.maximum(base + view.colour_offsets, 0) for view in views]
        pixels = THREADS.map(
            lambda view, rgb: blend(view.weights, rgb) + background * view.transmittance, views, ctx.colours
        )
        return torch.from_numpy(np.stack(list(pixels))).to(dc.device)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        parts = THREADS.map(
            lambda view, rgb, pixels: blend_transposed(view.weights, pixels) * (rgb > 0),
            ctx.views,
            ctx.colours,
            gradient.contiguous().cpu().numpy(),
        )
        return SH_C0 * torch.from_numpy(sum(parts)).to(gradient.device), None, None


class SparseCrops:
    def __init__(self) -> None:
        self._views: list[_View] = []
        self._sizes: dict[Hashable, int] = {}

    def add_view(self, gaussians: Gaussians, camera: Camera, warps: Mapping[Hashable, Warp]) -> None:
        self._sizes = {name: warp.size for name, warp in warps.items()}
        sampling = vstack([warp.matrix(camera.width, camera.height) for warp in warps.values()], format="csr")
        sampling.eliminate_zeros()
        wanted = np.zeros((camera.height, camera.width), bool)
        wanted.flat[sampling.indices] = True
        weights, transmittance = Raster(gaussians, camera).matrix(wanted)
        self._views.append(
            _View(sampling @ weights, sampling @ transmittance.reshape(-1, 1), colour_offsets(gaussians, camera))
        )

    def crops(self, dc: Tensor, views: Sequence[int], background: float = WHITE) -> dict[Hashable, Tensor]:
        pixels = _Blend.apply(dc, [self._views[view] for view in views], background).clamp(max=1)  # (views, P, 3)
        parts = pixels.split([size * size for size in self._sizes.values()], dim=1)
        return {
            name: part.reshape(len(views), size, size, 3).permute(0, 3, 1, 2)
            for (name, size), part in zip(self._sizes.items(), parts)
        }
