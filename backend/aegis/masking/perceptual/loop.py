"""The default method: Adam on the identity loss, plus weighted losses for the change's size and for damage."""

import logging
from concurrent.futures import Executor
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from aegis.avatar.reshaping import Reshaping
from aegis.core.presets import Preset
from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.perceptual.colour_steps import ColourSteps
from aegis.masking.perceptual.fidelity_limit import apply_fidelity_limit
from aegis.masking.perceptual.identity_loss import IdentityLoss
from aegis.masking.perceptual.loss_weights import LossWeights
from aegis.masking.perceptual.patches import PATCH_SIZE, Patches, pool_size, varied_pool
from aegis.masking.perceptual.schedule import Schedule
from aegis.masking.perceptual.step_threads import step_threads
from aegis.masking.perceptual.visibility_loss import VisibilityLoss
from aegis.masking.shape.reshaped_patches import WarpedPatches
from aegis.masking.shape.shape_steps import ShapeSteps
from aegis.masking.view_pool import VIEWS_AT_ONCE, Pool, with_progress
from aegis.render.crops import CropRenderer

log = logging.getLogger(__name__)

# Added to the preset's. At the same margin, a new shape would buy an easy face only a fainter change of colour.
_RESHAPING_MARGIN = 0.6
_OVERSHOOT = 0.5  # dB beyond the fidelity limit, so that a hard face uses all of it once it is scaled down to that
_WARM_START_SHORTFALL = 4.5  # an earlier mask that misses the margin by more saves no steps
_STEPS_PER_MEASURE = 2
# A run of at least so many steps starts on a few views, and takes in the others from this step on.
_FEWEST_STEPS_TO_GROW, _FIRST_GROWING_STEP = 20, 5


def perceptual(inputs: MaskInputs) -> tuple[Array, Reshaping | None]:
    """Returns the change (N, 3) of the DC coefficients, and that of the shape."""
    with step_threads(inputs) as threads:
        change, reshaping = _Optimiser(inputs, threads).run()
    return apply_fidelity_limit(inputs, change, reshaping or inputs.kept_shape), reshaping


class _Optimiser:
    def __init__(self, inputs: MaskInputs, threads: Executor) -> None:
        self._inputs = inputs
        self._threads = threads
        self._shape = _shape_steps(inputs)
        self._visibility = VisibilityLoss(inputs, threads)
        self._pool = _sharing_standard_views(varied_pool(inputs), self._visibility)
        self._identity = self._new_identity_loss()
        self._colours = ColourSteps(inputs)
        self._kept = inputs.tensor(inputs.kept_change)  # (N, 3)
        self._base = inputs.tensor(inputs.subject.avatar.gaussians.dc) + self._kept  # (N, 3), which the change adds to
        self._preset = _target(inputs.settings.chosen_preset, is_reshaping=self._shape is not None)

        self._identity.measure(self._base + self._colours.change)
        is_warm_start = inputs.start is not None and self._identity.margin > self._preset.margin - _WARM_START_SHORTFALL
        has_fixed_steps = bool(inputs.settings.steps or self._shape)
        self._schedule = Schedule(inputs.steps, has_fixed_steps, is_warm_start)
        self._weights = LossWeights(self._preset, self._schedule.usual, is_warm_start)

    def run(self) -> tuple[Array, Reshaping | None]:
        schedule, shape = self._schedule, self._shape
        reshaping = None
        with self._identity.feature_momentum():
            while schedule.taken < schedule.planned:
                if schedule.taken >= _FIRST_GROWING_STEP:
                    self._identity.add_views(
                        islice(self._pool, VIEWS_AT_ONCE)
                    )  # the visibility loss gets its share too
                self._step_colours()
                if shape and not reshaping:
                    shape.step()
                    if shape.is_finished:
                        reshaping = shape.field.reshaping()
                        self._identity.reshape(reshaping)
                shifts = shape.field.gaussian_shifts if shape else None
                self._inputs.report_step(schedule.taken, schedule.planned, self._colours.change, shifts)
        return self._colours.change.cpu().numpy(), reshaping

    def _step_colours(self) -> None:
        identity, colours = self._identity, self._colours
        change = colours.change.detach().requires_grad_()
        visibility_gradient = self._threads.submit(self._visibility_gradient, change, identity.margin)
        identity_gradient = identity.gradient(self._base + colours.change)
        colours.step(identity_gradient + visibility_gradient.result(), self._schedule.step_scale)
        if self._schedule.taken % _STEPS_PER_MEASURE == 0:
            identity.measure(self._base + colours.change)
        self._schedule.advance(identity.margin - self._preset.margin)

    def _visibility_gradient(self, change: Tensor, margin: float) -> Tensor:  # (N, 3) -> (N, 3)
        seen = self._visibility(self._base + change)
        weights = self._weights.update(seen.error_in_box, margin)
        loss = weights.squared_error * seen.squared_error + weights.tints * seen.tints + weights.flaws * seen.flaws
        loss = loss + weights.damage * (seen.damage + self._colours.roughness(self._kept + change))
        return torch.autograd.grad(loss, change)[0]

    def _new_identity_loss(self) -> IdentityLoss:
        inputs = self._inputs
        # Views that are to be drawn again in another shape must all be there from the start.
        grows = not (self._shape or inputs.kept_shape) and inputs.steps >= _FEWEST_STEPS_TO_GROW
        first_views = with_progress(inputs, self._pool, VIEWS_AT_ONCE if grows else pool_size(inputs))
        loss = IdentityLoss(inputs, Patches(inputs, _new_renderer(inputs, self._shape)), self._threads, first_views)
        if inputs.kept_shape:
            loss.reshape(inputs.kept_shape)
        return loss


def _target(preset: Preset, is_reshaping: bool) -> Preset:
    """The margin and the PSNR that the loop aims for."""
    margin = preset.margin + _RESHAPING_MARGIN if is_reshaping else preset.margin
    return replace(preset, margin=margin, psnr=preset.psnr - _OVERSHOOT)


def _sharing_standard_views(pool: Pool, visibility: VisibilityLoss) -> Pool:
    """Passes on the pool's views, and gives those from the standard angles to the visibility loss too."""
    views = iter(pool)
    while batch := list(islice(views, VIEWS_AT_ONCE)):
        visibility.add_views([(view, portrait) for view, portrait in batch if view.is_standard])
        yield from batch


def _shape_steps(inputs: MaskInputs) -> ShapeSteps | None:
    if not inputs.settings.reshape:
        return None
    steps = ShapeSteps(inputs)
    if not len(steps.field.layout.moving_rows):
        log.warning("The chosen regions and painted area hold nothing that can be reshaped, so only colours change.")
        return None
    return steps


def _new_renderer(inputs: MaskInputs, shape: ShapeSteps | None) -> CropRenderer:
    if shape is None:
        return inputs.device.new_renderer()
    if not inputs.device.gsplat:
        return WarpedPatches(inputs, shape.field, PATCH_SIZE)
    from aegis.masking.shape.gsplat_patches import GsplatPatches

    return GsplatPatches(inputs, shape.field, PATCH_SIZE)
