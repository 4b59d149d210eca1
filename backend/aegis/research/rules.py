"""The optimisers of the paper's Table 5, as steps of its loop. None of them synchronises with the GPU."""

import math

import torch
from torch import Tensor

from aegis.masking.pgd import Rule, Step

# The paper names none of these. They are foolbox's defaults, as is the L-infinity step that it does name.
_L2_STEP_IN_EPSILONS = 0.025
_DDN_FIRST_NORM = 1.0
_DDN_GROWTH = 0.05
_DDN_FIRST_STEP, _DDN_LAST_STEP = 1.0, 0.01


def _unit(tensor: Tensor) -> Tensor:
    return tensor / tensor.norm().clamp(min=1e-30)


def fgsm(epsilon: float) -> Rule:
    return lambda step: epsilon * step.gradient.sign()


def l2_fgsm(epsilon: float) -> Rule:
    return lambda step: epsilon * _unit(step.gradient)


def l2_pgd(epsilon: float) -> Rule:
    def rule(step: Step) -> Tensor:
        change = step.change + _L2_STEP_IN_EPSILONS * epsilon * _unit(step.gradient)
        return _unit(change) * change.norm().clamp(max=epsilon)

    return rule


class Ddn:
    """Decoupled direction and norm: the norm shrinks while the change succeeds, and grows while it fails.

    To succeed is to flip the paper's two logits, which happens at a similarity of 0. The last step gives the
    shortest change that did.
    """

    def __init__(self) -> None:
        self._norm: Tensor | float = _DDN_FIRST_NORM
        self._best: Tensor | float = 0.0
        self._best_norm: Tensor | float = math.inf

    def __call__(self, step: Step) -> Tensor:
        succeeds, norm = step.similarities.mean() < 0, step.change.norm()
        better = succeeds & (norm < self._best_norm)
        self._best = torch.where(better, step.change, self._best)
        self._best_norm = best_norm = torch.where(better, norm, self._best_norm)
        self._norm = self._norm * torch.where(succeeds, 1 - _DDN_GROWTH, 1 + _DDN_GROWTH)
        annealing = (1 + math.cos(math.pi * step.number / step.count)) / 2
        length = _DDN_LAST_STEP + (_DDN_FIRST_STEP - _DDN_LAST_STEP) * annealing
        change = self._norm * _unit(step.change + length * _unit(step.gradient))
        return torch.where(best_norm.isfinite(), self._best, change) if step.number == step.count - 1 else change
