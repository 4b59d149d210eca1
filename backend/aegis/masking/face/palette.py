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

from aegis.core.memory import remembered
from aegis.core.types import Array

# Luminance, red against green, and yellow against blue.
RGB_TO_LUMINANCE_AND_CHROMA = np.array([[0.299, 0.587, 0.114], [1, -1, 0], [1, 1, -2]]) / np.sqrt([[1], [2], [6]])

_LEVELS = 17  # of luminance
_LEVEL_WIDTH = 0.04
_LEVEL_BLUR = 0.7  # levels
_LOWEST_EXPONENT = -20  # keeps products from being subnormal numbers, which are slow
_CELL = 4  # pixels
_NEAR_SIGMA = 2.5  # cells; a fifth of the distance between the eyes
_FAR_SIGMA = 6.25
_FAR_WEIGHT = 0.03
_COVERAGE_POWER = 8  # so that a pixel through which the background shows counts for little
_SHADOW_CHROMA_POWER = 0.6  # chroma falls more slowly than luminance
_LEAST_CHROMA_RANGE = 0.04
_RARE = 2e-3  # a level that has less than this share nearby follows the surroundings' hue instead
_OWN_HUE_IN_SHADOW = 0.6  # the darker colours nearby are often hair, which would turn skin grey


class Palette:
    """The colours of one unmasked picture (3, size, size), which is given as luminance and chroma.

    Only pixels where `skin` is 1 lend colours.
    """

    def __init__(self, clean: Tensor, skin: Array, coverage: Array, tensor: Callable[[Array], Tensor]) -> None:
        self._luminance = clean[0]
        self._chroma = clean[1:]
        self._skin = tensor(skin)
        weights = skin * coverage**_COVERAGE_POWER + 1e-6
        self._table = tensor(_chroma_table(clean.cpu().numpy(), weights))[None]  # (1, 2, levels, cells, cells)
        steps = tensor(np.linspace(-1, 1, len(skin)))
        self._places = torch.meshgrid(steps, steps, indexing="xy")
        self._nearby_before = self._nearby_chroma(self._luminance)

    def chroma_change(self, luminance: Tensor) -> Tensor:  # (size, size) -> (2, size, size)
        """The change of chroma that goes with this new luminance. Eyes and lips keep their own hue."""
        own_hue = self._chroma * (chroma_range(luminance) / chroma_range(self._luminance) - 1)
        nearby_share = self._skin * (1 - _OWN_HUE_IN_SHADOW * (luminance < self._luminance))
        return torch.lerp(own_hue, self._nearby_chroma(luminance) - self._nearby_before, nearby_share)

    def _nearby_chroma(self, luminance: Tensor) -> Tensor:  # (size, size) -> (2, size, size)
        grid = torch.stack([*self._places, 2 * luminance - 1], dim=-1)[None, None]
        return functional.grid_sample(self._table, grid, padding_mode="border", align_corners=True)[0, :, 0]


def chroma_range(level: Tensor) -> Tensor:
    """How much room for colour there is at a level in 0..1: little near black and white."""
    return (level * (1 - level)).clamp(min=0) + _LEAST_CHROMA_RANGE


@remembered
def _chroma_table(picture: Array, weights: Array) -> Array:  # (3, size, size), (size, size)
    """The mean chroma (2, levels, cells, cells) of the nearby pixels at each level of luminance."""
    luminance = picture[0]
    levels = np.linspace(0, 1, _LEVELS, dtype=np.float32)[:, None, None]
    # (4, size, size): the two of chroma, the weight itself, and luminance
    weighted = np.stack([*picture[1:], np.ones_like(luminance), luminance]) * weights.astype(np.float32)

    exponents = -0.5 * ((luminance - levels) / _LEVEL_WIDTH) ** 2
    closeness = np.exp(np.maximum(exponents, _LOWEST_EXPONENT))  # (levels, size, size)
    by_cell = _in_cells(weighted[:3]).swapaxes(2, 3) @ _in_cells(closeness)  # (cells, cells, 3, levels)
    by_level = by_cell.transpose(2, 3, 0, 1) / _CELL**2  # (3, levels, cells, cells)
    sums = _blur(by_level, _NEAR_SIGMA) + _FAR_WEIGHT * _blur(by_level, _FAR_SIGMA)

    table = (sums[:2] + _RARE * _shaded_chroma(weighted, levels)) / (sums[2] + _RARE)
    return gaussian_filter(table, _LEVEL_BLUR, mode="nearest", axes=1)


def _shaded_chroma(weighted: Array, levels: Array) -> Array:  # (4, size, size), (levels, 1, 1)
    """The surroundings' mean chroma (2, levels, cells, cells), fading towards black and towards white."""
    sums = _blur(_in_cells(weighted).mean(axis=2).transpose(2, 0, 1), _NEAR_SIGMA)  # (4, cells, cells)
    chroma = sums[:2] / sums[2]
    luminance = (sums[3] / sums[2]).clip(1e-3, 1 - 1e-3)
    darker = (levels / luminance) ** _SHADOW_CHROMA_POWER
    lighter = (1 - levels) / (1 - luminance)
    return chroma[:, None] * np.where(levels < luminance, darker, lighter)


def _in_cells(values: Array) -> Array:  # (C, size, size) -> (cells, cells, pixels, C)
    cells = values.shape[1] // _CELL
    blocks = values.reshape(-1, cells, _CELL, cells, _CELL)
    return blocks.transpose(1, 3, 2, 4, 0).reshape(cells, cells, _CELL**2, -1)


def _blur(values: Array, sigma: float) -> Array:  # (..., cells, cells) twice
    blur = gaussian_filter(np.eye(values.shape[-1], dtype=np.float32), sigma, axes=0)
    return blur @ np.ascontiguousarray(values) @ blur.T
