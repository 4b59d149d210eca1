"""Crops through gsplat's CUDA rasteriser and its autograd. Nothing else imports gsplat."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import gsplat
import numpy as np
import torch
from torch import Tensor

from aegis.avatar.gaussians import SH_C0, Gaussians
from aegis.common import Array
from aegis.render.camera import Camera
from aegis.render.raster import WHITE
from aegis.render.sh import colour_offsets
from aegis.render.warp import Warp


@dataclass(frozen=True)
class _View:
    geometry: dict[str, Tensor]  # gsplat's arguments of the same names
    camera: Camera
    colour_offsets: Tensor  # (N, 3) or (1, 3)
    grids: dict[Hashable, Tensor]  # (1, size, size, 2) in -1..1


class GsplatCrops:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._views: list[_View] = []

    def _tensor(self, array: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=self._device)

    def add_view(self, gaussians: Gaussians, camera: Camera, warps: Mapping[Hashable, Warp]) -> None:
        geometry = {
            "means": gaussians.means,
            "quats": gaussians.quats,
            "scales": gaussians.scales,
            "opacities": gaussians.opacities,
            "viewmats": camera.world_to_camera[None],
            "Ks": camera.intrinsics[None],
        }
        frame = np.array([camera.width, camera.height])
        self._views.append(
            _View(
                {name: self._tensor(array) for name, array in geometry.items()},
                camera,
                self._tensor(colour_offsets(gaussians, camera)),
                {name: self._tensor((2 * warp.sample_points()[None] + 1) / frame - 1) for name, warp in warps.items()},
            )
        )

    def crops(self, dc: Tensor, views: Sequence[int], background: float = WHITE) -> dict[Hashable, Tensor]:
        per_view = [self._crops_of(self._views[view], dc, background) for view in views]
        return {name: torch.cat([crops[name] for crops in per_view]).clamp(max=1) for name in per_view[0]}

    def _crops_of(self, view: _View, dc: Tensor, background: float) -> dict[Hashable, Tensor]:
        colours, alphas, _ = gsplat.rasterization(
            **view.geometry,
            colors=(SH_C0 * dc + view.colour_offsets).clamp(min=0),
            width=view.camera.width,
            height=view.camera.height,
            near_plane=view.camera.near,
            camera_model="ortho" if view.camera.orthographic else "pinhole",
        )
        # gsplat's own `backgrounds` trips an assertion in its default packed mode.
        frame = (colours + background * (1 - alphas)).permute(0, 3, 1, 2)  # (1, 3, H, W)
        sample = torch.nn.functional.grid_sample
        return {name: sample(frame, grid, align_corners=False) for name, grid in view.grids.items()}
