"""The paper's method: projected gradient ascent over random cameras, with its step as a piece to exchange."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, islice, repeat

import torch
from torch import Tensor
from torch.nn.functional import softplus

from aegis.common import Array
from aegis.masking.inputs import MaskInputs
from aegis.recognition.alignment import face_warp
from aegis.recognition.cuda_graphs import as_cuda_graph
from aegis.render.crops import CropRenderer
from aegis.views.references import embed_portraits
from aegis.views.sampling import RandomStream

POOL_SIZE = 60
VIEWS_PER_STEP = 5
STEP_IN_EPSILONS = 1 / 30
LOGIT_SCALE = 10  # the paper's lambda

_MEAN_DECAY, _SQUARE_DECAY = 0.5, 0.9
_FIRST_MOMENTUM_STEP = 0.85  # in epsilons


@dataclass(frozen=True)
class Step:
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
    """Adam's steps, long at first and then shorter."""

    def __init__(self, epsilon: float) -> None:
        self._first_step = _FIRST_MOMENTUM_STEP * epsilon
        self._mean: Tensor | float = 0.0
        self._square: Tensor | float = 0.0

    def __call__(self, step: Step) -> Tensor:
        # The paper's loss flattens as it succeeds, so only the gradient's direction counts.
        unit, taken = step.gradient / step.gradient.norm().clamp(min=1e-30), step.number + 1
        self._mean = mean = _MEAN_DECAY * self._mean + (1 - _MEAN_DECAY) * unit
        self._square = square = _SQUARE_DECAY * self._square + (1 - _SQUARE_DECAY) * unit.square()
        direction = mean / (1 - _MEAN_DECAY**taken) / ((square / (1 - _SQUARE_DECAY**taken)).sqrt() + 1e-12)
        return step.change + self._first_step * (1 - step.number / step.count) * direction


def pgd(inputs: MaskInputs, rule: Rule | None = None, in_turn: bool = False) -> Array:
    """The change (N, 3) of the DC coefficients."""
    original = inputs.tensor(inputs.subject.avatar.gaussians.dc)  # (N, 3)
    bounds = inputs.bounds(float(original.min()), float(original.max()))
    return ascend(inputs, inputs.device.new_renderer(), original, bounds, rule or sign_rule(inputs.epsilon), in_turn)


def ascend(
    inputs: MaskInputs,
    renderer: CropRenderer,
    original: Tensor,
    bounds: tuple[Tensor, Tensor],
    rule: Rule,
    in_turn: bool = False,
) -> Array:
    """The change of `original` (N, ...), which is whatever the renderer makes its crops from.

    With `in_turn`, no view comes again before all have come, which a short run needs to weigh them evenly.
    """
    crops = dict.fromkeys(each.crop for each in inputs.recognizers)
    cameras = inputs.subject.views(RandomStream.POOL.random(inputs.seed), posed=False)
    pool = inputs.fill_pool(
        renderer,
        *inputs.with_shots(cameras, min(POOL_SIZE, VIEWS_PER_STEP * inputs.steps)),
        lambda portrait: {crop: face_warp(portrait.face, *crop) for crop in crops},
    )
    batch = min(VIEWS_PER_STEP, len(pool))
    examples = renderer.crops(original, list(range(batch)))
    networks = [(each.crop, as_cuda_graph(inputs.network(each), examples[each.crop])) for each in inputs.recognizers]
    owner = inputs.photos or [inputs.frontal]
    references = [inputs.tensor(embed_portraits(each, owner)) for each in inputs.recognizers]  # (R, D) each

    low, high = bounds
    change, movable, random = torch.zeros_like(original), low < high, RandomStream.OPTIMISER.random(inputs.seed)
    turns = chain.from_iterable(random.permutation(len(pool)).tolist() for _ in repeat(None))
    for number in range(inputs.steps):
        views = list(islice(turns, batch)) if in_turn else random.choice(len(pool), batch, replace=False).tolist()
        seen = renderer.crops(original + change.requires_grad_(), views)
        similarities = torch.stack(
            [(net(seen[crop]) @ known.T).mean() for (crop, net), known in zip(networks, references)]
        )
        (gradient,) = torch.autograd.grad(softplus(-2 * LOGIT_SCALE * similarities.mean()), change)
        step = Step(number, inputs.steps, change.detach(), gradient * movable, similarities.detach())
        change = rule(step).clamp(low, high)
        inputs.report_step(number, change)
    return change.cpu().numpy()
