"""The paper's method: L-infinity projected gradient ascent on the DC coefficients, over random cameras."""

import torch
from torch.nn.functional import softplus

from aegis.common import Array
from aegis.faces.alignment import face_warp
from aegis.faces.differentiable import DifferentiableRecognizer
from aegis.masking.problem import Problem
from aegis.masking.reference import embed_portraits
from aegis.masking.views import Stream

POOL_SIZE = 60
VIEWS_PER_STEP = 5
STEP_IN_EPSILONS = 1 / 30
LOGIT_SCALE = 10  # the paper's lambda


def pgd(problem: Problem) -> Array:
    """The change (N, 3) of the DC coefficients."""
    renderer, crops = problem.device.new_renderer(), dict.fromkeys(each.crop for each in problem.recognizers)
    cameras = problem.subject.views(Stream.POOL.random(problem.seed), posed=False)
    pool = problem.fill_pool(
        renderer,
        *problem.with_shots(cameras, min(POOL_SIZE, VIEWS_PER_STEP * problem.steps)),
        lambda portrait: {crop: face_warp(portrait.face, *crop) for crop in crops},
    )
    networks = [DifferentiableRecognizer(each, problem.device.torch_device) for each in problem.recognizers]
    owner = problem.photos or [problem.frontal]
    references = [problem.tensor(embed_portraits(each, owner)) for each in problem.recognizers]  # (R, D) each

    original = problem.tensor(problem.subject.avatar.gaussians.dc)  # (N, 3)
    low, high = problem.bounds(float(original.min()), float(original.max()))
    change, random = torch.zeros_like(original), Stream.OPTIMISER.random(problem.seed)
    for step in range(problem.steps):
        views = random.choice(len(pool), min(VIEWS_PER_STEP, len(pool)), replace=False).tolist()
        seen = renderer.crops(original + change.requires_grad_(), views)
        similarities = [(net(seen[net.crop]) @ reference.T).mean() for net, reference in zip(networks, references)]
        loss = softplus(-2 * LOGIT_SCALE * torch.stack(similarities).mean())
        (gradient,) = torch.autograd.grad(loss, change)
        change = (change.detach() + STEP_IN_EPSILONS * problem.epsilon * gradient.sign()).clamp(low, high)
        problem.report_step(step, change)
    return change.cpu().numpy()
