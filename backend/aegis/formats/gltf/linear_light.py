"""Converts base colours between sRGB values, which AEGIS works in, and linear light. Neither way clips."""

from dataclasses import dataclass

import numpy as np

from aegis.avatar.gaussians import SH_C0
from aegis.core.types import Array

_KNEE = 0.0404482362771082  # where the curve's two pieces meet exactly, so that it has an inverse


def to_linear(rgb: Array) -> Array:
    return np.where(rgb < _KNEE, rgb / 12.92, ((np.maximum(rgb, _KNEE) + 0.055) / 1.055) ** 2.4)


def to_srgb(light: Array) -> Array:
    return np.where(12.92 * light < _KNEE, 12.92 * light, 1.055 * np.abs(light) ** (1 / 2.4) - 0.055)


def colours_of(dc: Array) -> Array:
    return SH_C0 * dc.astype(np.float64) + 0.5


def dc_of(colours: Array) -> Array:
    return ((colours - 0.5) / SH_C0).astype("<f4")


def linear_dc(dc: Array) -> Array:
    return dc_of(to_linear(colours_of(dc)))


def srgb_dc(dc: Array) -> Array:
    return dc_of(to_srgb(colours_of(dc)))


@dataclass(frozen=True)
class LinearRounding:
    """Rounds as storing in linear light does, since the list of masks identifies a file by the bits read back."""

    spans: tuple[slice, ...]  # of the rows that are stored so

    def __call__(self, dc: Array) -> Array:  # (N, 3) twice
        rounded = dc.copy()
        for rows in self.spans:
            rounded[rows] = srgb_dc(linear_dc(dc[rows]))
        return rounded
