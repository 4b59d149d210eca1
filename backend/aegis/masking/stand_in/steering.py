"""Turns a stand-in that is drawn at random away from the owner, within what is usual for a face.

It has about 150 coefficients, all of which change how a face looks to anyone. So what turns it away for the recognizers
at hand does so for others too, unlike a change of single Gaussians.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from aegis.core import parallel
from aegis.core.types import Progress
from aegis.masking.face.frontal import FrontalFace
from aegis.masking.perceptual.margin import EVEN_PREFERENCE, Margins
from aegis.masking.stand_in.candidates import split
from aegis.masking.stand_in.proportions import as_tensor, sample_tensor
from aegis.recognition.detection.alignment import face_warp
from aegis.recognition.differentiable import differentiable
from aegis.recognition.ensemble import Embeddings
from aegis.recognition.recognizers import Recognizer

Draw = Callable[[Tensor], Tensor]  # from coefficients to a frontal picture (3, SIZE, SIZE)

_STEPS = 10
_RATES = (0.6, 0.2)  # the share of the way that the first step goes, and the last
_LEAST_SLOPE_RATE = 0.4  # of the slope's running mean


class FrontalMargin:
    """A frontal picture's margin, with its gradient. The recognizer that lags counts most."""

    def __init__(
        self, recognizers: Sequence[Recognizer], owner: Embeddings, face: FrontalFace, allow_bf16: bool
    ) -> None:
        self._margins = Margins(recognizers)
        self._networks = [differentiable(recognizer, torch.device("cpu"), allow_bf16) for recognizer in recognizers]
        self._owners = [as_tensor(owner[recognizer.name][0]) for recognizer in recognizers]
        self._crops = [as_tensor(face_warp(face.detected, *it.crop).sample_points()) for it in recognizers]

    def __call__(self, picture: Tensor, mirrored: bool) -> tuple[float, Tensor]:  # (3, SIZE, SIZE) twice
        def margin_and_gradient(number: int) -> tuple[float, Tensor]:
            own = picture.detach().requires_grad_()
            crop = sample_tensor(own, self._crops[number])[None]
            similarity = self._networks[number](crop.flip(3) if mirrored else crop)[0] @ self._owners[number]
            margin = self._margins.of_one(number, similarity)
            return float(margin.detach()), torch.autograd.grad(margin, own)[0]

        margins, gradients = zip(*parallel.each(margin_and_gradient, range(len(self._networks))))
        weights = softmax(-EVEN_PREFERENCE * np.array(margins))
        return float(weights @ margins), torch.tensordot(as_tensor(weights), torch.stack(gradients), 1)


def steer(
    draw: Draw, margin_of: FrontalMargin, start: Tensor, axes: Tensor, goal: float, reach: float, progress: Progress
) -> Tensor:
    """The coefficients nearest to `start` whose picture has the margin `goal`.

    The shape and each part's shading go at most `reach` along the `axes`, so that none becomes a caricature.
    """
    offset = torch.zeros(axes.shape[1])
    slope = torch.zeros_like(offset)
    for step in range(_STEPS):
        picture = draw(start + axes @ offset.requires_grad_())
        margin, gradient = margin_of(picture, mirrored=step % 2 == 1)
        (new_slope,) = torch.autograd.grad((picture * gradient).sum(), offset)
        offset = offset.detach()
        slope = torch.lerp(slope, new_slope, max(1 / (step + 1), _LEAST_SLOPE_RATE))
        if_linear = _nearest_with_gain(slope, goal - margin + float(slope @ offset), reach)
        offset = torch.lerp(offset, if_linear, float(np.interp(step, (0, _STEPS - 1), _RATES)))
        progress("Making a stand-in", step + 1, _STEPS)
    return start + axes @ offset


def _nearest_with_gain(slope: Tensor, gain: float, reach: float) -> Tensor:
    """The shortest offset whose product with the slope is `gain`, or as near to that as the reach allows."""
    parts = split(slope)
    steepness = np.array([float(part.norm()) for part in parts]) + 1e-9
    # The gain grows with the multiple of the slope, and bends wherever a part comes to the reach.
    multiples = np.sort([0, *(reach / steepness)])
    gains = np.minimum(multiples[:, None] * steepness, reach) @ steepness
    multiple = np.interp(abs(gain), gains, multiples)
    return float(np.sign(gain)) * torch.cat([part * min(multiple, reach / it) for part, it in zip(parts, steepness)])
