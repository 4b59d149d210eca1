"""The default method: Adam on the identity loss, plus weighted losses for the change's size and for damage."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from aegis.common import Array
from aegis.masking.colour_steps import ColourSteps
from aegis.masking.fidelity_limit import apply_fidelity_limit
from aegis.masking.identity_loss import IdentityLoss
from aegis.masking.inputs import MaskInputs
from aegis.masking.loss_weights import LossWeights
from aegis.masking.visibility_loss import VisibilityLoss


def perceptual(inputs: MaskInputs) -> Array:
    """Returns the change (N, 3) of the DC coefficients."""
    identity, visibility, steps = IdentityLoss(inputs), VisibilityLoss(inputs), ColourSteps(inputs)
    controller = LossWeights(inputs.settings.chosen_preset, inputs.steps)
    original = inputs.tensor(inputs.subject.avatar.gaussians.dc)  # (N, 3)

    def visibility_gradient(change: Tensor, margin: float) -> Tensor:  # (N, 3) -> (N, 3)
        seen = visibility(original + change)
        weights = controller.update(seen.error_in_box, margin)
        cost = weights.squared_error * seen.squared_error + weights.tints * seen.tints + weights.flaws * seen.flaws
        cost = cost + weights.damage * (seen.damage + steps.roughness(change))
        return torch.autograd.grad(cost, change)[0]

    # Small networks leave cores idle, so the visibility loss is computed at the same time.
    with ThreadPoolExecutor(1, thread_name_prefix="aegis-cost") as background:
        for step in range(inputs.steps):
            cost = background.submit(visibility_gradient, steps.change.detach().requires_grad_(), identity.margin)
            steps.take(identity.gradient(original + steps.change) + cost.result(), 1 - step / inputs.steps)
            inputs.report_step(step, steps.change)
    return apply_fidelity_limit(inputs, steps.change.cpu().numpy())
