"""PReLU for frozen networks. torch's own always computes the slopes' gradient too, in a loop that is not vectorised."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from aegis.core.types import Array


class _FrozenPrelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(x, slopes)
        return _scale_where_negative(x, x, slopes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _scale_where_negative(gradient, *ctx.saved_tensors), None


def frozen_prelu(x: Tensor, slopes: Tensor) -> Tensor:  # (B, C, ...), (C,) or (1,)
    """No gradient reaches the slopes."""
    return _FrozenPrelu.apply(x, slopes)


class FrozenPrelu(torch.nn.Module):
    def __init__(self, slopes: Tensor) -> None:  # (C,)
        super().__init__()
        self.slopes = torch.nn.Parameter(slopes, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        return frozen_prelu(x, self.slopes)


def _scale_where_negative(values: Tensor, signs: Tensor, slopes: Tensor) -> Tensor:
    """The values, times their channel's slope wherever `signs` is not positive."""
    if not values.is_cpu or values.ndim != 4 or values.dtype not in _KERNELS:
        return torch.where(signs > 0, values, values * slopes.to(values.dtype).reshape(-1, *[1] * (values.ndim - 2)))
    kernel, bits = _KERNELS[values.dtype]
    batch, channels, height, width = values.shape
    result = values.new_empty(batch, height, width, channels)
    pixels = (each.detach().permute(0, 2, 3, 1).contiguous() for each in (values, signs))
    arrays = (each.view(bits).view(-1, channels).numpy() for each in (*pixels, result))
    kernel(slopes.detach().float().expand(channels).contiguous().numpy(), *arrays)
    # A custom function's result must not be a view, or it could not be changed in place.
    return result.permute(0, 3, 1, 2).detach()


@njit(cache=True, nogil=True)
def _scale_float32(slopes: Array, values: Array, signs: Array, result: Array) -> None:  # (C,), then (pixels, C)
    for pixel in range(len(values)):
        for channel in range(len(slopes)):
            value, slope = values[pixel, channel], slopes[channel]
            result[pixel, channel] = value * (np.float32(1) if signs[pixel, channel] > 0 else slope)


@njit(cache=True, nogil=True)
def _scale_bfloat16(slopes: Array, values: Array, signs: Array, result: Array) -> None:
    """On the numbers' bits as int16, which are the upper half of a float32's."""
    for pixel in range(len(values)):
        for channel in range(len(slopes)):
            value, slope = np.int32(values[pixel, channel] << 16).view(np.float32), slopes[channel]
            product = np.float32(value * (np.float32(1) if signs[pixel, channel] > 0 else slope))
            result[pixel, channel] = np.int32(product.view(np.int32) + 0x8000) >> 16


_KERNELS = {torch.float32: (_scale_float32, torch.float32), torch.bfloat16: (_scale_bfloat16, torch.int16)}
