"""The default method: Adam against the recognizers, paying for whatever people would see."""

import numpy as np
import torch

from aegis.avatar.gaussians import SH_C0
from aegis.common import Array
from aegis.masking.budget import Budget
from aegis.masking.identity_loss import IdentityLoss
from aegis.masking.presets import Preset
from aegis.masking.problem import Problem
from aegis.masking.settling import settle
from aegis.masking.visibility_loss import VisibilityLoss

_LEARNING_RATE = 0.05  # in DC units
_CHROMA_WEIGHT = 14.0
_UNSEEN_WEIGHT = 0.1  # keeps Gaussians calm that the fidelity views hardly show

# Adam moves each coordinate about equally fast, so these are brightness and two slower colour axes.
_AXES = [[1.0, 1.0, 1.0], [0.35, -0.18, 0.0], [0.0, -0.1, 0.5]]
# On each axis, the distances from the face, in head sizes, between which the mask fades out. Hair and clothes say
# little about identity, and a tint on them catches the eye.
_FADE_START, _FADE_END = np.array([0.6, 0.35, 0.35]), np.array([0.95, 0.6, 0.6])


def perceptual(problem: Problem, preset: Preset) -> Array:
    """The change (N, 3) of the DC coefficients."""
    identity, visibility, budget = IdentityLoss(problem), VisibilityLoss(problem), Budget(preset, problem.steps)
    original = problem.tensor(problem.subject.avatar.gaussians.dc)  # (N, 3)
    axes, (low, high) = original.new_tensor(_AXES), problem.bounds(-torch.inf, torch.inf)
    inverse_axes = torch.linalg.inv(axes)

    reach = problem.epsilon * problem.tensor(_reach(problem))  # (N, 3)

    coordinates = torch.zeros_like(original, requires_grad=True)  # (N, 3)
    optimiser = torch.optim.Adam([coordinates], _LEARNING_RATE, betas=(0.8, 0.99))
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(1, 0.05 + 2 * (1 - step / problem.steps)))
    for step in range(problem.steps):
        change = coordinates @ axes
        recognisable, seen = identity(original + change), visibility(original + change)
        prices = budget.prices(seen.in_face_box, identity.scores.max())
        tints = _CHROMA_WEIGHT * seen.chroma_error + _UNSEEN_WEIGHT * (SH_C0 * change).square().mean()
        ssim_price, error_price = prices / budget.limits
        cost = ssim_price * seen.dissimilarity + error_price * seen.squared_error
        optimiser.zero_grad()
        (recognisable + cost + prices.mean() / budget.limits[1] * tints).backward()
        optimiser.step()
        schedule.step()
        with torch.no_grad():
            change = (coordinates.clamp(-reach, reach) @ axes).clamp(low, high)
            coordinates.copy_(change @ inverse_axes)
        problem.report_step(step, change)
    return settle(problem, preset, change.cpu().numpy())


def _reach(problem: Problem) -> Array:  # (N, 3) in 0..1
    head, means = problem.subject.head, problem.subject.avatar.gaussians.means
    distances = np.linalg.norm(means - head.landmarks.mean(axis=0), axis=1, keepdims=True) / head.size
    return ((_FADE_END - distances) / (_FADE_END - _FADE_START)).clip(0, 1) ** 2
