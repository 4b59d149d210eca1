"""Crops from fixed sparse matrices. Only colours change, so each view is rasterised once."""

import threading
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aegis.avatar.gaussians import SH_C0
from aegis.core.memory import remembered
from aegis.core.parallel import WORKERS, Task
from aegis.core.types import Array
from aegis.render.blending import CROP_TILE
from aegis.render.crops import BLACK
from aegis.render.raster import WEIGHT_UNIT, WHITE, CropWeights, Raster, tiles_across
from aegis.render.sh import colour_offsets
from aegis.render.sparse_products import blend, blend_transposed
from aegis.render.view_transforms import RAW, ViewTransform
from aegis.render.warp import Warp

CPU = torch.device("cpu")


@dataclass(frozen=True)
class _View:
    rows: Tensor  # (M,) the Gaussians that show in its crops
    colour_offsets: Tensor  # (M, 3)
    transmittance: Tensor  # (tiles, 1, 16)


class SparseCrops:
    """Multiplies with compiled loops on the CPU."""

    def __init__(self, device: torch.device = CPU) -> None:
        self._device = device
        self._views: list[_View] = []
        self._matrices: list[Any] = []
        self._sizes: dict[Hashable, int] = {}
        self._coming: deque[Task[tuple[Array, Array, CropWeights]]] = deque()
        self._lock = threading.Lock()

    def add_view(self, raster: Raster, warps: Mapping[Hashable, Warp]) -> None:
        self._sizes = {name: warp.size for name, warp in warps.items()}
        self._coming.append(Task(partial(_rasterised, raster, list(warps.values()))))
        self._collect(leave=WORKERS)

    def _collect(self, leave: int = 0) -> None:
        """Waits for the views that are still being rasterised, but for the last few."""
        with self._lock:
            while len(self._coming) > leave:
                rows, offsets, matrix = self._coming.popleft().result()
                arrays = rows, offsets, matrix.transmittance[:, None]
                self._views.append(_View(*(torch.from_numpy(array).to(self._device) for array in arrays)))
                self._matrices.append(self._stored(matrix))

    def crops(
        self, dc: Tensor, views: Sequence[int], background: float = WHITE, transform: ViewTransform = RAW
    ) -> dict[Hashable, Tensor]:
        self._collect()
        chosen = [self._views[view] for view in views]
        base = dc.index_select(0, torch.cat([view.rows for view in chosen]))
        colours = torch.cat([view.colour_offsets for view in chosen]).add(base, alpha=SH_C0).clamp(min=BLACK)
        parts = transform.before_blending(colours).split([len(view.rows) for view in chosen])
        pixels = self._multiplied([self._matrices[view] for view in views], parts)  # (views, tiles, 3, 16)
        behind = float(transform.before_blending(torch.tensor(background)))
        pixels = transform.after_blending(pixels + behind * torch.stack([view.transmittance for view in chosen]))
        crops = pixels.split([tiles_across(size) ** 2 for size in self._sizes.values()], dim=1)
        return {name: _untiled(crop, size) for (name, size), crop in zip(self._sizes.items(), crops)}

    def _stored(self, matrix: CropWeights) -> Any:
        return matrix

    def _multiplied(self, matrices: Sequence[Any], colours: Sequence[Tensor]) -> Tensor:
        return _CompiledProduct.apply(matrices, *colours) / WEIGHT_UNIT


@remembered
def _rasterised(raster: Raster, warps: Sequence[Warp]) -> tuple[Array, Array, CropWeights]:
    """The rows (M,) that show, their colour offsets (M, 3), and the matrix from those rows to the crops."""
    matrix = CropWeights.joined([raster.crop_weights(warp) for warp in warps])
    shows = np.zeros(len(raster.gaussians), bool)
    shows[matrix.sources] = True
    rows, renumbered = np.flatnonzero(shows), (np.cumsum(shows, dtype=np.uint32) - 1)[matrix.sources]
    return rows, colour_offsets(raster.gaussians, raster.camera, rows), replace(matrix, sources=renumbered)


class TorchSparseCrops(SparseCrops):
    """Multiplies with torch's own operators, which need no compiler on a GPU."""

    def _stored(self, matrix: CropWeights) -> Any:
        arrays = matrix.tiles, matrix.sources.astype(np.int32), matrix.weights[:, None]
        tiles, sources, weights = (torch.from_numpy(array).to(self._device) for array in arrays)
        return len(matrix.transmittance), tiles, sources, (weights.float() / WEIGHT_UNIT).half()

    def _multiplied(self, matrices: Sequence[Any], colours: Sequence[Tensor]) -> Tensor:
        images = []
        for (count, tiles, sources, weights), rgb in zip(matrices, colours):
            blocks = rgb.index_select(0, sources)[..., None] * weights  # (B, 3, 16)
            images.append(blocks.new_zeros(count, *blocks.shape[1:]).index_add_(0, tiles, blocks))
        return torch.stack(images)


class _CompiledProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrices: Sequence[CropWeights], *colours: Tensor) -> Tensor:
        ctx.matrices, ctx.counts = matrices, [len(rgb) for rgb in colours]
        arrays = [rgb.detach().numpy() for rgb in colours]
        return torch.from_numpy(
            np.stack([blend(m.starts, m.sources, m.weights, rgb) for m, rgb in zip(matrices, arrays)])
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        parts = (
            blend_transposed(m.starts, m.sources, m.weights, pixels, count)
            for m, pixels, count in zip(ctx.matrices, gradient.contiguous().numpy(), ctx.counts)
        )
        return None, *map(torch.from_numpy, parts)


def _untiled(pixels: Tensor, size: int) -> Tensor:  # (views, tiles, 3, 16) -> (views, 3, size, size)
    across = tiles_across(size)
    image = pixels.reshape(-1, across, across, 3, CROP_TILE, CROP_TILE).permute(0, 3, 1, 4, 2, 5)
    return image.reshape(-1, 3, across * CROP_TILE, across * CROP_TILE)[..., :size, :size]
