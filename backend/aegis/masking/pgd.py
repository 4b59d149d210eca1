"""The paper's method: projected gradient ascent over random cameras, with an exchangeable update rule."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import chain, islice, repeat

import torch
from torch import Tensor
from torch.nn.functional import softplus

from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.view_pool import Pool, add_views, training_pool, with_progress
from aegis.recognition.detection.alignment import face_warp
from aegis.recognition.differentiable import DifferentiableEnsemble
from aegis.recognition.ensemble import Portrait
from aegis.render.crops import CropRenderer
from aegis.render.warp import Warp
from aegis.views.sampling import RandomStream

VIEWS_PER_STEP = 5
STEP_IN_EPSILONS = 1 / 30
LOGIT_SCALE = 10  # the paper's lambda

_MEAN_DECAY, _SQUARE_DECAY = 0.5, 0.9
_FIRST_MOMENTUM_STEP = 0.85  # in epsilons


@dataclass(frozen=True)
class Step:
    """What an update rule is given."""

    number: int
    count: int
    change: Tensor  # (N, ...) so far
    gradient: Tensor  # (N, ...) away from the owner; 0 where nothing may change
    similarities: Tensor  # (recognizers,) to the owner, as means over this step's views


# Gives the next change, which the loop then keeps within its bounds.
Rule = Callable[[Step], Tensor]


def sign_rule(epsilon: float) -> Rule:
    return lambda step: step.change + STEP_IN_EPSILONS * epsilon * step.gradient.sign()


class Momentum:
    """Adam, with a step size that falls linearly to 0."""

    def __init__(self, epsilon: float) -> None:
        self._first_step = _FIRST_MOMENTUM_STEP * epsilon
        self._mean: Tensor | float = 0.0
        self._square: Tensor | float = 0.0

    def __call__(self, step: Step) -> Tensor:
        # The paper's loss flattens as it succeeds, so only the gradient's direction counts.
        unit = step.gradient / step.gradient.norm().clamp(min=1e-30)
        taken = step.number + 1
        self._mean = mean = _MEAN_DECAY * self._mean + (1 - _MEAN_DECAY) * unit
        self._square = square = _SQUARE_DECAY * self._square + (1 - _SQUARE_DECAY) * unit.square()
        direction = mean / (1 - _MEAN_DECAY**taken) / ((square / (1 - _SQUARE_DECAY**taken)).sqrt() + 1e-12)
        return step.change + self._first_step * (1 - step.number / step.count) * direction


def pgd(
    inputs: MaskInputs, rule: Rule | None = None, pool: Pool | None = None, without_replacement: bool = False
) -> Array:
    """Returns the change (N, 3) of the DC coefficients."""
    original = inputs.tensor(inputs.subject.avatar.gaussians.dc)  # (N, 3)
    bounds = inputs.bounds(float(original.min()), float(original.max()))
    start = original + inputs.tensor(inputs.kept_change)
    if pool is None:
        pool = rest_pose_pool(inputs)
    if rule is None:
        rule = sign_rule(inputs.epsilon)
    return ascend(inputs, inputs.device.new_renderer(), pool, start, bounds, rule, without_replacement)


def momentum(inputs: MaskInputs) -> Array:
    return pgd(inputs, Momentum(inputs.epsilon), without_replacement=True)


def pool_size(inputs: MaskInputs) -> int:
    return min(inputs.settings.sizes.pgd_views, VIEWS_PER_STEP * inputs.steps)


def rest_pose_pool(inputs: MaskInputs) -> Pool:
    views = inputs.subject.views(RandomStream.POOL.random(inputs.seed), posed=False)
    return with_progress(inputs, training_pool(inputs, views, pool_size(inputs)), pool_size(inputs))


def ascend(
    inputs: MaskInputs,
    renderer: CropRenderer,
    pool: Pool,
    original: Tensor,
    bounds: tuple[Tensor, Tensor],
    rule: Rule,
    without_replacement: bool = False,
) -> Array:
    """The paper's loop. Returns the change of `original` (N, ...), the values that the renderer makes crops from.

    `without_replacement` uses every view before it repeats one, so that a short run weights them evenly.
    """
    ensemble = inputs.recognizers

    def warps(portrait: Portrait) -> dict[Hashable, Warp]:
        return {crop: face_warp(portrait.face, *crop) for crop in ensemble.crops}

    count = len(add_views(renderer, pool, warps))
    batch = min(VIEWS_PER_STEP, count)
    networks = DifferentiableEnsemble(ensemble, inputs.device.recognizer_device, inputs.allow_bf16)
    references = {name: inputs.tensor(rows) for name, rows in ensemble.embed(inputs.references).items()}  # (R, D) each

    low, high = bounds
    movable = low < high
    change = torch.zeros_like(original)
    random = RandomStream.OPTIMISER.random(inputs.seed)
    shuffled = chain.from_iterable(random.permutation(count).tolist() for _ in repeat(None))
    for number in range(inputs.steps):
        if without_replacement:
            views = list(islice(shuffled, batch))
        else:
            views = random.choice(count, batch, replace=False).tolist()
        embeddings = networks.embed(renderer.crops(original + change.requires_grad_(), views))
        similarities = torch.stack([(embeddings[name] @ owner.T).mean() for name, owner in references.items()])
        (gradient,) = torch.autograd.grad(softplus(-2 * LOGIT_SCALE * similarities.mean()), change)
        step = Step(number, inputs.steps, change.detach(), gradient * movable, similarities.detach())
        change = rule(step).clamp(low, high)
        inputs.report_step(number + 1, inputs.steps, change)
    return change.cpu().numpy()
