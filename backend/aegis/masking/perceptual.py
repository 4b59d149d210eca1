"""The default method: Adam on the identity loss plus a weighted loss for visible change."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from aegis.avatar.gaussians import SH_C0
from aegis.common import Array
from aegis.masking.fidelity_limit import apply_fidelity_limit
from aegis.masking.identity_loss import IdentityLoss
from aegis.masking.inputs import MaskInputs
from aegis.masking.loss_weights import LossWeights
from aegis.masking.visibility_loss import VisibilityLoss

_LEARNING_RATE = 0.05  # in DC units
_ADAM: dict[str, Any] = {
    "beta1": 0.8,
    "beta2": 0.99,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}
_CHROMA_WEIGHT = 14.0
_UNSEEN_WEIGHT = 0.1  # penalises change in Gaussians that the fidelity views hardly show

# Adam moves each coordinate about equally fast, so these are brightness and two slower colour axes.
_AXES = [[1.0, 1.0, 1.0], [0.35, -0.18, 0.0], [0.0, -0.1, 0.5]]
# On each axis, the distances from the face, in head sizes, between which the mask fades out. Hair and clothes say
# little about identity, and a tint on them catches the eye.
_FADE_START, _FADE_END = np.array([0.6, 0.35, 0.35]), np.array([0.95, 0.6, 0.6])


def perceptual(inputs: MaskInputs) -> Array:
    """Returns the change (N, 3) of the DC coefficients."""
    identity, visibility = IdentityLoss(inputs), VisibilityLoss(inputs)
    controller = LossWeights(inputs.settings.chosen_preset, inputs.steps)
    original = inputs.tensor(inputs.subject.avatar.gaussians.dc)  # (N, 3)
    axes, (low, high) = original.new_tensor(_AXES), inputs.bounds(-torch.inf, torch.inf)
    inverse_axes = torch.linalg.inv(axes)

    reach = inputs.epsilon * inputs.tensor(_falloff(inputs))  # (N, 3)

    def visibility_gradient(change: Tensor, worst_margin: float) -> Tensor:  # (N, 3) -> (N, 3)
        seen = visibility(original + change)
        weights = controller.update(seen.in_face_box, worst_margin)
        tints = _CHROMA_WEIGHT * seen.chroma_error + _UNSEEN_WEIGHT * (SH_C0 * change).square().mean()
        ssim_weight, error_weight = weights / controller.limits
        cost = ssim_weight * seen.dissimilarity + error_weight * seen.squared_error
        return torch.autograd.grad(cost + weights.mean() / controller.limits[1] * tints, change)[0]

    coordinates, change = torch.zeros_like(original), torch.zeros_like(original)  # (N, 3) each
    # Adam's class would import torch's compiler, which takes seconds.
    moments, taken = [[torch.zeros_like(original)] for _ in range(2)], [original.new_zeros(())]
    # Small networks leave cores idle, so the visibility loss is computed at the same time.
    with ThreadPoolExecutor(1, thread_name_prefix="aegis-cost") as background:
        for step in range(inputs.steps):
            cost = background.submit(visibility_gradient, change.detach().requires_grad_(), identity.margins.max())
            gradient = (identity.gradient(original + change) + cost.result()) @ axes.T
            rate = _LEARNING_RATE * min(1, 0.05 + 2 * (1 - step / inputs.steps))
            adam([coordinates], [gradient], moments[0], moments[1], [], taken, fused=True, lr=rate, **_ADAM)
            change = (coordinates.clamp(-reach, reach) @ axes).clamp(low, high)
            coordinates = change @ inverse_axes
            inputs.report_step(step, change)
    return apply_fidelity_limit(inputs, change.cpu().numpy())


def _falloff(inputs: MaskInputs) -> Array:  # (N, 3)
    """The share of epsilon that each Gaussian may use on each colour axis: 1 on the face, and 0 far from it."""
    head, means = inputs.subject.head, inputs.subject.avatar.gaussians.means
    distances = np.linalg.norm(means - head.landmarks.mean(axis=0), axis=1, keepdims=True) / head.size
    return ((_FADE_END - distances) / (_FADE_END - _FADE_START)).clip(0, 1) ** 2
