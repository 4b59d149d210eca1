"""Crops through gsplat's CUDA rasteriser and its autograd."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gsplat
import numpy as np
import torch
from torch import Tensor

from aegis.avatar.gaussians import SH_C0
from aegis.core.types import Array
from aegis.render.crops import BLACK
from aegis.render.raster import WHITE, Raster
from aegis.render.sh import colour_offsets
from aegis.render.view_transforms import RAW, ViewTransform
from aegis.render.warp import Warp

_PROJECTED = ("means2d", "conics", "opacities", "tile_size", "isect_offsets", "flatten_ids")


@dataclass(frozen=True)
class _View:
    splats: dict[str, Any]  # projected and sorted once, as the arguments of rasterize_to_pixels
    rows: Tensor  # (M,) their Gaussians
    colour_offsets: Tensor  # (M, 3)
    grids: dict[Hashable, Tensor]  # (1, size, size, 2) in -1..1


class GsplatCrops:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._views: list[_View] = []

    def _tensor(self, array: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=self._device)

    def add_view(self, raster: Raster, warps: Mapping[Hashable, Warp]) -> None:
        gaussians, camera = raster.gaussians, raster.camera
        cloud = gaussians.means, gaussians.quats, gaussians.scales, gaussians.opacities, gaussians.dc
        _, _, projected = gsplat.rasterization(
            *map(self._tensor, (*cloud, camera.world_to_camera[None], camera.intrinsics[None])),
            camera.width,
            camera.height,
            near_plane=camera.near,
            camera_model="ortho" if camera.orthographic else "pinhole",
            packed=True,
        )
        rows, frame = projected["gaussian_ids"], np.array([camera.width, camera.height])
        self._views.append(
            _View(
                {name: projected[name] for name in _PROJECTED}
                | {"image_width": camera.width, "image_height": camera.height},
                rows,
                self._tensor(colour_offsets(gaussians, camera, rows.cpu().numpy())),
                {name: self._tensor((2 * warp.sample_points()[None] + 1) / frame - 1) for name, warp in warps.items()},
            )
        )

    def crops(
        self, dc: Tensor, views: Sequence[int], background: float = WHITE, transform: ViewTransform = RAW
    ) -> dict[Hashable, Tensor]:
        behind = float(transform.before_blending(torch.tensor(background)))
        per_view = [self._crops_of(self._views[view], dc, behind, transform) for view in views]
        return {name: transform.after_blending(torch.cat([crops[name] for crops in per_view])) for name in per_view[0]}

    def _crops_of(self, view: _View, dc: Tensor, background: float, transform: ViewTransform) -> dict[Hashable, Tensor]:
        colours = view.colour_offsets.add(dc.index_select(0, view.rows), alpha=SH_C0).clamp(min=BLACK)
        # gsplat's own `backgrounds` trips an assertion in packed mode.
        image, alphas = gsplat.rasterize_to_pixels(
            **view.splats, colors=transform.before_blending(colours), packed=True
        )
        frame = (image + background * (1 - alphas.detach())).permute(0, 3, 1, 2)  # (1, 3, H, W)
        sample = torch.nn.functional.grid_sample
        return {name: sample(frame, grid, align_corners=False) for name, grid in view.grids.items()}
