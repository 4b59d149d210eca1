"""How colours are blended and shown: as in splat viewers, or as under Blender's view transforms."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class ViewTransform:
    before_blending: Callable[[Tensor], Tensor]  # of sRGB values
    after_blending: Callable[[Tensor], Tensor]  # to sRGB values in 0..1


def _to_linear(colours: Tensor) -> Tensor:
    power = (2.4 * ((colours + 0.055) / 1.055).log()).exp()  # several times as fast as `**`
    return torch.where(colours < 0.04045, colours / 12.92, power)


def _to_srgb(light: Tensor) -> Tensor:
    return torch.where(light < 0.0031308, 12.92 * light, 1.055 * light.clamp(0.0031308, 1) ** (1 / 2.4) - 0.055)


def _agx(light: Tensor) -> Tensor:
    """A fit to Blender's AgX on greys and skin. It flattens the highlights."""
    power = light.clamp(min=1e-4) ** 0.86
    return power / (1.04 * power + 0.256)


RAW = ViewTransform(lambda colours: colours, lambda pictures: pictures.clamp(max=1))
# Blending in linear light favours the brighter Gaussians, so the same colours give another face.
STANDARD = ViewTransform(_to_linear, _to_srgb)
AGX = ViewTransform(_to_linear, _agx)
