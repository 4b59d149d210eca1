"""Renderers for the paper's loop that optimise another component than the base colours, or a picture's pixels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from aegis.avatar.avatar import Avatar
from aegis.avatar.gaussians import SH_C0
from aegis.core.types import Array
from aegis.render.camera import Camera
from aegis.render.raster import WHITE, Raster
from aegis.render.sh import sh_basis
from aegis.render.torch_reference import render_reference_at
from aegis.render.view_transforms import RAW, ViewTransform
from aegis.render.warp import Warp
from aegis.research.components import apply_change, rest_basis


class FrameCrops:
    """Cuts each view's crops from one and the same picture (H, W, 3) in 0..1."""

    def __init__(self, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self._device, self._dtype = device, dtype
        self._grids: list[dict[Hashable, Tensor]] = []  # (size, size, 2) in -1..1

    def _tensor(self, array: Array) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), dtype=self._dtype, device=self._device)

    def add_view(self, raster: Raster, warps: Mapping[Hashable, Warp]) -> None:
        frame = np.array([raster.camera.width, raster.camera.height])
        self._grids.append(
            {name: self._tensor((2 * warp.sample_points() + 1) / frame - 1) for name, warp in warps.items()}
        )

    def crops(
        self, values: Tensor, views: Sequence[int], background: float = WHITE, transform: ViewTransform = RAW
    ) -> dict[Hashable, Tensor]:
        if transform is not RAW:
            raise NotImplementedError("The paper's loop blends sRGB values.")
        frames = self._frames(values, views, background).permute(0, 3, 1, 2)
        grids = {name: torch.stack([self._grids[view][name] for view in views]) for name in self._grids[0]}
        sample = torch.nn.functional.grid_sample
        return {name: sample(frames, grid, align_corners=False).clamp(max=1) for name, grid in grids.items()}

    def _frames(self, values: Tensor, views: Sequence[int], background: float) -> Tensor:  # (views, H, W, 3)
        return values.expand(len(views), -1, -1, -1)


@dataclass(frozen=True)
class _View:
    camera: Camera
    world_to_camera: Tensor  # (4, 4)
    intrinsics: Tensor  # (3, 3)
    sh_basis: Tensor  # (N, K) for the unchanged positions: a change turns a ray by far less than a degree
    wanted: Array  # (H, W) bool, the pixels under its crops


class ComponentCrops(FrameCrops):
    """Crops of the avatar at rest from a change (N, ...) of one component, through gsplat or the torch reference."""

    def __init__(
        self, avatar: Avatar, component: str, device: torch.device, gsplat: bool, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__(device, dtype)
        rest, basis = avatar.gaussians, rest_basis(avatar, component)
        self._component, self._rasterise = component, self._with_gsplat if gsplat else self._with_torch
        self._rest = {field.name: self._tensor(getattr(rest, field.name)) for field in fields(rest)}
        self._basis = None if basis is None else self._tensor(basis)
        self._views: list[_View] = []

    def add_view(self, raster: Raster, warps: Mapping[Hashable, Warp]) -> None:
        super().add_view(raster, warps)
        gaussians, camera = raster.gaussians, raster.camera
        wanted = np.zeros((camera.height, camera.width), bool)
        points = np.concatenate([warp.sample_points().reshape(-1, 2) for warp in warps.values()])
        for corner in ((0, 0), (0, 1), (1, 0), (1, 1)):
            columns, rows = (np.floor(points).astype(int) + corner).clip(0, (camera.width - 1, camera.height - 1)).T
            wanted[rows, columns] = True
        basis = sh_basis(camera.rays(gaussians.means))[:, : gaussians.sh_rest.shape[1]]
        pose, lens = self._tensor(camera.world_to_camera), self._tensor(camera.intrinsics)
        self._views.append(_View(camera, pose, lens, self._tensor(basis), wanted))

    def _frames(self, values: Tensor, views: Sequence[int], background: float) -> Tensor:
        parts, chosen = (
            apply_change(self._rest, self._component, values, self._basis),
            [self._views[view] for view in views],
        )
        bases = torch.stack([view.sh_basis for view in chosen])  # (views, N, K)
        colours = (SH_C0 * parts["dc"] + 0.5 + (bases[..., None] * parts["sh_rest"]).sum(dim=2)).clamp(min=0)
        geometry = parts["means"], parts["quats"], parts["scales"], parts["opacity_logits"].sigmoid()
        images, transmittance = self._rasterise(geometry, colours, chosen)
        return images + background * transmittance[..., None]

    @staticmethod
    def _with_torch(
        geometry: tuple[Tensor, Tensor, Tensor, Tensor], colours: Tensor, views: Sequence[_View]
    ) -> tuple[Tensor, Tensor]:  # colours (views, N, 3) -> (views, H, W, 3), (views, H, W)
        frames = [render_reference_at(*geometry, rgb, view.camera, view.wanted) for rgb, view in zip(colours, views)]
        return torch.stack([frame[0] for frame in frames]), torch.stack([frame[1] for frame in frames])

    @staticmethod
    def _with_gsplat(
        geometry: tuple[Tensor, Tensor, Tensor, Tensor], colours: Tensor, views: Sequence[_View]
    ) -> tuple[Tensor, Tensor]:
        import gsplat

        camera = views[0].camera  # a pool's cameras differ only in where they stand
        images, alphas, _ = gsplat.rasterization(
            *geometry,
            colours,
            torch.stack([view.world_to_camera for view in views]),
            torch.stack([view.intrinsics for view in views]),
            camera.width,
            camera.height,
            near_plane=camera.near,
            packed=False,
        )
        return images, 1 - alphas[..., 0]
