"""Batch norm for frozen networks, as a scale and a shift.

Before 2.14, torch's own operator fails or gives wrong gradients for channels-last tensors on Apple's GPU (pytorch
issue 175189), so no gradient may pass through it.
"""

import torch
from torch import Tensor, nn


def fold_statistics(
    gain: Tensor, offset: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> tuple[Tensor, Tensor]:  # (C,) each
    """The scale and the shift that a batch norm comes to."""
    scale = gain / torch.sqrt(variance + epsilon)
    return scale, offset - mean * scale


def scale_and_shift(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:  # (B, C, ...), (C,), (C,)
    # In the input's type, or a pass in bfloat16 would go on in float32.
    scale, shift = (each.to(x.dtype).reshape(-1, *[1] * (x.ndim - 2)) for each in (scale, shift))
    return torch.addcmul(shift, x, scale)


class FrozenBatchNorm(nn.Module):
    def __init__(self, norm: nn.BatchNorm1d | nn.BatchNorm2d) -> None:
        super().__init__()
        mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        gain, offset = (norm.weight, norm.bias) if norm.affine else (torch.ones_like(mean), torch.zeros_like(mean))
        self.scale, self.shift = (
            nn.Parameter(each, requires_grad=False) for each in fold_statistics(gain, offset, mean, variance, norm.eps)
        )

    def forward(self, x: Tensor) -> Tensor:
        return scale_and_shift(x, self.scale, self.shift)
