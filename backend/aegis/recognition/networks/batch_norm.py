"""Batch norm for frozen networks, as a scale and a shift.

Before 2.14, torch's own operator fails or gives wrong gradients for channels-last tensors on Apple's GPU (pytorch
issue 175189), so no gradient may pass through it.
"""

import torch
from torch import Tensor, nn


def fold_statistics(
    gain: Tensor, offset: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> tuple[Tensor, Tensor]:  # (C,) each
    """The scale and the shift that are equivalent to a batch norm."""
    scale = gain / torch.sqrt(variance + epsilon)
    return scale, offset - mean * scale


def scale_and_shift(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:  # (B, C, ...), (C,), (C,)
    return torch.addcmul(per_channel(shift, like=x), x, per_channel(scale, like=x))


def per_channel(values: Tensor, like: Tensor) -> Tensor:  # (C,), (B, C, ...) -> (C, 1, ...)
    """Shapes values to broadcast over `like`. They take its type, or a pass in bfloat16 would go on in float32."""
    spatial_axes = [1] * (like.ndim - 2)
    return values.to(like.dtype).reshape(-1, *spatial_axes)


class FrozenBatchNorm(nn.Module):
    def __init__(self, norm: nn.BatchNorm1d | nn.BatchNorm2d) -> None:
        super().__init__()
        mean = norm.get_buffer("running_mean")
        variance = norm.get_buffer("running_var")
        gain = norm.weight if norm.affine else torch.ones_like(mean)
        offset = norm.bias if norm.affine else torch.zeros_like(mean)
        scale, shift = fold_statistics(gain, offset, mean, variance, norm.eps)
        self.scale = nn.Parameter(scale, requires_grad=False)
        self.shift = nn.Parameter(shift, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        return scale_and_shift(x, self.scale, self.shift)
