"""PReLU for frozen networks. torch's own always computes the slopes' gradient too, in a loop that is not vectorised."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from aegis.core.types import Array
from aegis.recognition.networks.batch_norm import per_channel

_BFLOAT16_SHIFT = 16  # a bfloat16 is the upper half of a float32
_BFLOAT16_ROUNDING = 0x8000  # half of its last bit


class _FrozenPrelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(x, slopes)
        return _scale_where_negative(x, x, slopes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _scale_where_negative(gradient, *ctx.saved_tensors), None


def frozen_prelu(x: Tensor, slopes: Tensor) -> Tensor:  # (B, C, ...), (C,) or (1,)
    """PReLU with a gradient for `x` alone."""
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
        return torch.where(signs > 0, values, values * per_channel(slopes, like=values))
    kernel, kernel_dtype = _KERNELS[values.dtype]
    batch, channels, height, width = values.shape

    def pixel_rows(tensor: Tensor) -> Array:  # (B, H, W, C) -> (pixels, C)
        return tensor.detach().contiguous().view(kernel_dtype).view(-1, channels).numpy()

    result = values.new_empty(batch, height, width, channels)
    kernel(
        slopes.detach().float().expand(channels).contiguous().numpy(),
        pixel_rows(values.permute(0, 2, 3, 1)),
        pixel_rows(signs.permute(0, 2, 3, 1)),
        pixel_rows(result),
    )
    # A custom function's result must not be a view, or it could not be changed in place.
    return result.permute(0, 3, 1, 2).detach()


@njit(cache=True, nogil=True)
def _scale_float32(slopes: Array, values: Array, signs: Array, result: Array) -> None:  # (C,), then (pixels, C)
    for pixel in range(len(values)):
        for channel in range(len(slopes)):
            value = values[pixel, channel]
            slope = slopes[channel]
            result[pixel, channel] = value * (np.float32(1) if signs[pixel, channel] > 0 else slope)


@njit(cache=True, nogil=True)
def _scale_bfloat16(slopes: Array, values: Array, signs: Array, result: Array) -> None:
    """The same on the numbers' bits as int16, since NumPy has no bfloat16."""
    for pixel in range(len(values)):
        for channel in range(len(slopes)):
            value = np.int32(values[pixel, channel] << _BFLOAT16_SHIFT).view(np.float32)
            slope = slopes[channel]
            product = np.float32(value * (np.float32(1) if signs[pixel, channel] > 0 else slope))
            result[pixel, channel] = np.int32(product.view(np.int32) + _BFLOAT16_ROUNDING) >> _BFLOAT16_SHIFT


_KERNELS = {torch.float32: (_scale_float32, torch.float32), torch.bfloat16: (_scale_bfloat16, torch.int16)}
