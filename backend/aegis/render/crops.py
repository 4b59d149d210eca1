"""The interface through which optimisers render: from colours to face crops, with gradients."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Protocol

from torch import Tensor

from aegis.render.raster import WHITE, Raster
from aegis.render.view_transforms import RAW, ViewTransform
from aegis.render.warp import Warp

# Black comes out a hair below 0 in float32, where a clamp at 0 would keep it black for good.
BLACK = -1e-6


class CropRenderer(Protocol):
    def add_view(self, raster: Raster, warps: Mapping[Hashable, Warp]) -> None:
        """Adds the next view, with the crops to cut from it. Every view names the same crops."""

    def crops(
        self, dc: Tensor, views: Sequence[int], background: float = WHITE, transform: ViewTransform = RAW
    ) -> dict[Hashable, Tensor]:
        """Renders DC coefficients (N, 3) over a grey level. Gives each crop as (views, 3, size, size) in 0..1."""
