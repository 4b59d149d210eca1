"""The loss for how visible a change of colours is, at the resolution at which masks are judged."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from aegis.masking.inputs import MaskInputs
from aegis.masking.view_pool import add_views, views_with_faces
from aegis.recognition.ensemble import Portrait
from aegis.render.warp import Warp
from aegis.views.fidelity import SSIM_WINDOW
from aegis.views.sampling import RandomStream

POOL_SIZE = 14

_WINDOW_SIZE = 288  # pixels around the face; hair and ears count as much as the face box does

# Red against green, and yellow against blue.
_OPPONENT_AXES = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])
# As in CIE94, a shift shows less on a colour that is saturated already, and least if it keeps the hue.
_SATURATION_TOLERANCE, _HUE_TOLERANCE = 12.0, 5.0


@dataclass(frozen=True)
class Visibility:
    """Sums over the window, divided by the face box's area."""

    dissimilarity: Tensor  # 1 - SSIM
    squared_error: Tensor
    chroma_error: Tensor
    in_face_box: tuple[float, float]  # the first two, within the box alone


class VisibilityLoss:
    def __init__(self, inputs: MaskInputs) -> None:
        self._renderer, self._steps = inputs.device.new_renderer(), count()
        views = inputs.subject.views(RandomStream.FIDELITY.random(inputs.seed))
        pool = views_with_faces(inputs, views, min(POOL_SIZE, inputs.steps), "Preparing fidelity views")
        portraits = add_views(self._renderer, pool, lambda portrait: {"window": _window(portrait)})
        self._boxes = [each.face.box + np.tile(_window(each).frame_to_crop[:, 2], 2) for each in portraits]
        original = inputs.tensor(inputs.subject.avatar.gaussians.dc)
        self._clean = [self._renderer.crops(original, [view])["window"] for view in range(len(portraits))]
        self._opponent_axes = inputs.tensor(_OPPONENT_AXES)

    def __call__(self, dc: Tensor) -> Visibility:  # (N, 3)
        view = next(self._steps) % len(self._clean)
        clean, masked = self._clean[view], self._renderer.crops(dc, [view])["window"]  # (1, 3, size, size)
        left, top, right, bottom = np.rint(self._boxes[view]).astype(int).clip(0, _WINDOW_SIZE)
        samples = 3 * int((right - left) * (bottom - top))
        dissimilarity, error = 1 - ssim_map(clean, masked), (masked - clean).square()
        rim = SSIM_WINDOW - 1
        return Visibility(
            dissimilarity.sum() / samples,
            error.sum() / samples,
            self._chroma_error(clean, masked).sum() / samples,
            (
                float(dissimilarity.detach()[..., top : bottom - rim, left : right - rim].mean()),
                float(error.detach()[..., top:bottom, left:right].mean()),
            ),
        )

    def _chroma_error(self, clean: Tensor, masked: Tensor) -> Tensor:  # (size * size,)
        chroma, shift = (self._opponent_axes @ image[0].flatten(1) for image in (clean, masked - clean))  # (2, P)
        saturation = torch.hypot(*chroma)
        along = ((shift * chroma).sum(0) / (saturation + 1e-4)).square()
        across = shift.square().sum(0) - along
        return along / (1 + _SATURATION_TOLERANCE * saturation) ** 2 + across / (1 + _HUE_TOLERANCE * saturation) ** 2


def ssim_map(first: Tensor, second: Tensor) -> Tensor:  # (1, 3, H, W) in 0..1 twice -> (1, 3, H - 6, W - 6)
    """scikit-image's SSIM, with gradients."""
    moments = torch.cat([first, second, first * first + second * second, first * second], dim=1)
    moments = moments.contiguous(memory_format=torch.channels_last)
    count = SSIM_WINDOW**2
    window = moments.new_full((12, 1, SSIM_WINDOW, SSIM_WINDOW), 1 / count)
    # TF32, the default on a GPU, would drown the small variances.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        means = functional.conv2d(moments, window, groups=12)
    mean_first, mean_second, squares, product = means.contiguous().chunk(4, dim=1)
    mean_product, mean_squares = mean_first * mean_second, mean_first.square() + mean_second.square()
    unbiased = count / (count - 1)
    luminance = (2 * mean_product + 0.01**2) / (mean_squares + 0.01**2)
    return (
        luminance
        * (2 * unbiased * (product - mean_product) + 0.03**2)
        / (unbiased * (squares - mean_squares) + 0.03**2)
    )


def _window(portrait: Portrait) -> Warp:
    corner = np.rint(portrait.face.box.reshape(2, 2).mean(axis=0)) - _WINDOW_SIZE // 2
    return Warp(np.column_stack([np.eye(2), -corner]), _WINDOW_SIZE)
