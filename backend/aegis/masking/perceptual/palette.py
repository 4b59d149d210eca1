"""The colour that each place on a face should take when it gets lighter or darker.

A bruise is a colour that does not belong where it is. Tying chroma to luminance by the colours that are found nearby
turns a lightened brow into skin, and darkened skin into its own shadow.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn import functional

from aegis.core.types import Array

# Luminance, red against green, and yellow against blue.
RGB_TO_LUMINANCE_AND_CHROMA = np.array([[0.299, 0.587, 0.114], [1, -1, 0], [1, 1, -2]]) / np.sqrt([[1], [2], [6]])

_LEVELS, _LEVEL_WIDTH = 17, 0.04  # of luminance
_CELL = 4  # pixels
_NEAR, _FAR, _FAR_WEIGHT = 2.5, 6.25, 0.03  # in cells; 2.5 is a fifth of the distance between the eyes
_RARE = 2e-3  # a level that has less than this share nearby follows the surroundings' hue instead
_OWN_HUE_IN_SHADOW = 0.6  # the darker colours nearby are often hair, which would turn skin grey


class Palette:
    """Of one unmasked picture (3, size, size) in luminance and chroma. Only pixels where `skin` is 1 lend colours."""

    def __init__(self, clean: Tensor, skin: Array, coverage: Array, tensor: Callable[[Array], Tensor]) -> None:
        self._luminance, self._chroma, self._skin = clean[0], clean[1:], tensor(skin)
        self._table = tensor(_chroma_table(clean.cpu().numpy(), skin * coverage**8 + 1e-6))[None]
        steps = tensor(np.linspace(-1, 1, len(skin)))
        self._places = torch.meshgrid(steps, steps, indexing="xy")
        self._before = self._nearby(self._luminance)

    def chroma_change(self, luminance: Tensor) -> Tensor:  # (size, size) -> (2, size, size)
        """The change of chroma that goes with this new luminance. Eyes and lips keep their own hue."""
        own_hue = self._chroma * (chroma_range(luminance) / chroma_range(self._luminance) - 1)
        share = self._skin * (1 - _OWN_HUE_IN_SHADOW * (luminance < self._luminance))
        return torch.lerp(own_hue, self._nearby(luminance) - self._before, share)

    def _nearby(self, luminance: Tensor) -> Tensor:
        grid = torch.stack([*self._places, 2 * luminance - 1], dim=-1)[None, None]
        return functional.grid_sample(self._table, grid, padding_mode="border", align_corners=True)[0, :, 0]


def chroma_range(level: Tensor) -> Tensor:
    """How much room for colour there is at a level in 0..1: little near black and white."""
    return (level * (1 - level)).clamp(min=0) + 0.04


def _chroma_table(
    picture: Array, weights: Array
) -> Array:  # (3, size, size), (size, size) -> (2, levels, cells, cells)
    """The mean chroma of the nearby pixels at each level of luminance."""
    luminance, levels = picture[0], np.linspace(0, 1, _LEVELS, dtype=np.float32)[:, None, None]
    weighted = np.stack([*picture[1:], np.ones_like(luminance), luminance]) * weights.astype(np.float32)
    cells = len(luminance) // _CELL

    def in_cells(values: Array) -> Array:  # (C, size, size) -> (cells, cells, pixels, C)
        return (
            values.reshape(-1, cells, _CELL, cells, _CELL).transpose(1, 3, 2, 4, 0).reshape(cells, cells, _CELL**2, -1)
        )

    def spread(values: Array, sigma: float) -> Array:  # (..., cells, cells) twice
        blur = gaussian_filter(np.eye(cells, dtype=np.float32), sigma, axes=0)
        return blur @ np.ascontiguousarray(values) @ blur.T

    # The floor keeps the products from being subnormal numbers, which are slow.
    closeness = np.exp(np.maximum(-0.5 * ((luminance - levels) / _LEVEL_WIDTH) ** 2, -20))
    by_level = (in_cells(weighted[:3]).swapaxes(2, 3) @ in_cells(closeness)).transpose(2, 3, 0, 1) / _CELL**2
    sums = spread(by_level, _NEAR) + _FAR_WEIGHT * spread(by_level, _FAR)  # (3, levels, cells, cells)
    around = spread(in_cells(weighted).mean(axis=2).transpose(2, 0, 1), _NEAR)
    chroma, level = around[:2] / around[2], (around[3] / around[2]).clip(1e-3, 1 - 1e-3)
    shaded = chroma[:, None] * np.where(levels < level, (levels / level) ** 0.6, (1 - levels) / (1 - level))
    return gaussian_filter((sums[:2] + _RARE * shaded) / (sums[2] + _RARE), 0.7, mode="nearest", axes=1)
