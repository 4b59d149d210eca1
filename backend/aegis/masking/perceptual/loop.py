"""The default method: Adam on the identity loss, plus weighted losses for the change's size and for damage."""

import logging
from concurrent.futures import Executor
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from aegis.avatar.reshaping import Reshaping
from aegis.core.types import Array
from aegis.masking.inputs import STEPS_PER_PREVIEW, MaskInputs
from aegis.masking.perceptual.colour_steps import ColourSteps
from aegis.masking.perceptual.fidelity_limit import apply_fidelity_limit
from aegis.masking.perceptual.identity_loss import PATCH_SIZE, IdentityLoss, pool_size, varied_pool
from aegis.masking.perceptual.loss_weights import LossWeights
from aegis.masking.perceptual.schedule import Schedule
from aegis.masking.perceptual.step_threads import step_threads
from aegis.masking.perceptual.visibility_loss import VisibilityLoss
from aegis.masking.shape.reshaped_patches import WarpedPatches
from aegis.masking.shape.shape_field import ShapeField
from aegis.masking.shape.shape_steps import ShapeSteps
from aegis.masking.view_pool import VIEWS_AT_ONCE, Pool, with_progress
from aegis.render.crops import CropRenderer

log = logging.getLogger(__name__)

# Added to the preset's. At the same margin, a new shape would buy an easy face only a fainter change of colour.
_RESHAPING_MARGIN = 0.6
_OVERSHOOT = 0.5  # dB beyond the fidelity limit, so that a hard face uses all of it once it is scaled down to that
_MOST_SHORTFALL_OF_A_START = 4.5  # of the margin; an earlier mask that is weaker saves no steps
_STEPS_PER_MEASURE = 2
_FEWEST_STEPS_TO_GROW = 20


def perceptual(inputs: MaskInputs) -> tuple[Array, Reshaping | None]:
    """Returns the change (N, 3) of the DC coefficients, and that of the shape."""
    with step_threads(inputs) as threads:
        change, reshaping = _optimise(inputs, threads)
    kept_shape = inputs.kept.reshaping if inputs.kept else None
    return apply_fidelity_limit(inputs, change, reshaping or kept_shape), reshaping


def _optimise(inputs: MaskInputs, threads: Executor) -> tuple[Array, Reshaping | None]:
    shape, reshaping, kept_shape = _shape_steps(inputs), None, inputs.kept.reshaping if inputs.kept else None
    visibility = VisibilityLoss(inputs, threads)
    pool = _shared(varied_pool(inputs), visibility, len(inputs.shots))
    renderer = _reshaping_renderer(inputs, shape.field) if shape else inputs.device.new_renderer()
    # The other views join after the first preview, unless all are to be drawn again in another shape.
    first = pool_size(inputs) if shape or kept_shape or inputs.steps < _FEWEST_STEPS_TO_GROW else VIEWS_AT_ONCE
    identity = IdentityLoss(inputs, renderer, threads, with_progress(inputs, pool, first))
    if kept_shape:
        identity.render_again(kept_shape)
    steps, preset = ColourSteps(inputs), inputs.settings.chosen_preset
    preset = replace(preset, margin=preset.margin + _RESHAPING_MARGIN * bool(shape), psnr=preset.psnr - _OVERSHOOT)
    kept = inputs.tensor(inputs.kept_change)  # (N, 3)
    base = inputs.tensor(inputs.subject.avatar.gaussians.dc) + kept
    identity.measure(base + steps.change)
    has_start = inputs.start is not None and identity.margin > preset.margin - _MOST_SHORTFALL_OF_A_START
    schedule = Schedule(inputs.steps, bool(inputs.settings.steps or shape), has_start)
    controller = LossWeights(preset, schedule.usual, has_start)

    def visibility_gradient(change: Tensor, margin: float) -> Tensor:  # (N, 3) -> (N, 3)
        seen = visibility(base + change)
        weights = controller.update(seen.error_in_box, margin)
        cost = weights.squared_error * seen.squared_error + weights.tints * seen.tints + weights.flaws * seen.flaws
        cost = cost + weights.damage * (seen.damage + steps.roughness(kept + change))
        return torch.autograd.grad(cost, change)[0]

    while schedule.taken < schedule.planned:
        if schedule.taken >= STEPS_PER_PREVIEW:
            identity.add_views(islice(pool, VIEWS_AT_ONCE))
        cost = threads.submit(visibility_gradient, steps.change.detach().requires_grad_(), identity.margin)
        steps.take(identity.gradient(base + steps.change) + cost.result(), schedule.length)
        if schedule.taken % _STEPS_PER_MEASURE == 0:
            identity.measure(base + steps.change)
        schedule.advance(identity.margin - preset.margin)
        if shape and not reshaping:
            shape.take()
            if shape.is_finished:
                identity.render_again(reshaping := shape.field.reshaping())
        shifts = shape.field.gaussian_shifts if shape else None
        inputs.report_step(schedule.taken, schedule.planned, steps.change, shifts)
    return steps.change.cpu().numpy(), reshaping


def _shared(pool: Pool, visibility: VisibilityLoss, shots: int) -> Pool:
    """Passes on the views of `varied_pool`, and gives those within the standard angles to the visibility loss too."""
    views = enumerate(pool, -shots)
    while batch := list(islice(views, VIEWS_AT_ONCE)):
        visibility.add_views([each for number, each in batch if number >= 0 and number % 2 == 0])
        yield from (each for _, each in batch)


def _shape_steps(inputs: MaskInputs) -> ShapeSteps | None:
    steps = ShapeSteps(inputs) if inputs.settings.reshape else None
    if steps and not len(steps.field.layout.moving_rows):
        log.warning("The chosen regions and painted area hold nothing that can be reshaped, so only colours change.")
        return None
    return steps


def _reshaping_renderer(inputs: MaskInputs, field: ShapeField) -> CropRenderer:
    if not inputs.device.gsplat:
        return WarpedPatches(inputs, field, PATCH_SIZE)
    from aegis.masking.shape.gsplat_patches import GsplatPatches

    return GsplatPatches(inputs, field, PATCH_SIZE)
