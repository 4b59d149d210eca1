"""The default method. It gives the face a stand-in, and from there takes Adam's steps on the identity loss, plus
weighted losses for the further change's size and for damage."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import cache
from itertools import islice
from math import ceil

import numpy as np
import torch
from torch import Tensor

from aegis.avatar.reshaping import Reshaping
from aegis.core.presets import for_stand_in
from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.perceptual.colour_steps import ColourSteps
from aegis.masking.perceptual.final_strength import at_final_strength
from aegis.masking.perceptual.identity_loss import IdentityLoss
from aegis.masking.perceptual.loss_weights import LossWeights
from aegis.masking.perceptual.patches import Patches, pool_size, varied_pool
from aegis.masking.perceptual.schedule import Schedule
from aegis.masking.perceptual.step_threads import step_threads
from aegis.masking.perceptual.visibility_loss import VisibilityLoss
from aegis.masking.shape.shape_field import ShapeField
from aegis.masking.shape.shape_loop import optimise_shape
from aegis.masking.stand_in.choice import StandIn, takes_stand_in
from aegis.masking.view_pool import VIEWS_AT_ONCE, Pool, with_progress

log = logging.getLogger(__name__)

_OVERSHOOT = 0.5  # dB beyond the fidelity limit, so that a hard face uses all of it once it is scaled down to that
_WARM_START_SHORTFALL = 4.5  # an earlier mask or a stand-in that misses the margin by more saves no steps
# A light run learns its margin too late to steer by it. So it aims further, and its push is then scaled back.
_AIM_BEYOND_MARGIN = 1.0
_STEPS_PER_MEASURE = 2
# A run of at least so many steps starts on a few views, and takes in the others from this step on.
_FEWEST_STEPS_TO_GROW, _FIRST_GROWING_STEP = 20, 5
_LIGHT_STEPS_PER_GROWTH = 20
_SHARE_OF_VIEWS_IF_RESHAPED = 0.5  # where there is a head start


def perceptual(inputs: MaskInputs) -> tuple[Array, Reshaping | None]:
    """Returns the change (N, 3) of the DC coefficients, and that of the shape."""
    stand_in = StandIn(inputs) if takes_stand_in(inputs) else None
    with step_threads(inputs) as threads:
        field = _shape_field(inputs, stand_in, threads)
        reshaping = field.reshaping() if field else None
        shape = reshaping or inputs.kept_shape
        look = _look(inputs, stand_in, shape)
        margins = inputs.settings.chosen_preset.margins
        margin = for_stand_in(inputs.stand_in, margins) if stand_in else margins[-1]
        shifts = cache(field.gaussian_shifts) if field else None
        change = _Optimiser(inputs, threads, look, shape, margin).run(shifts)
    return at_final_strength(inputs, look, change, shape, margin), reshaping


def _shape_field(inputs: MaskInputs, stand_in: StandIn | None, threads: Executor) -> ShapeField | None:
    if not inputs.settings.reshape:
        return None
    field = ShapeField(inputs)
    if not len(field.layout.moving_rows):
        log.warning("The chosen regions and painted area hold nothing that can be reshaped, so only colours change.")
        return None
    if stand_in:
        stand_in.shape_field(field)
    optimise_shape(inputs, field, threads)
    return field


def _look(inputs: MaskInputs, stand_in: StandIn | None, shape: Reshaping | None) -> Array:  # (N, 3)
    """The change of the DC coefficients that gives the face which the optimiser is to keep close to."""
    if stand_in is None:
        return np.zeros_like(inputs.subject.avatar.gaussians.dc)
    if inputs.settings.start_from and inputs.start:  # a file does not tell which stand-in it has
        return inputs.within_limits(inputs.first_change)
    return stand_in.change(shape) + inputs.kept_change


class _Optimiser:
    def __init__(
        self, inputs: MaskInputs, threads: Executor, look: Array, shape: Reshaping | None, margin: float
    ) -> None:
        self._margin = margin
        self._inputs = inputs
        self._threads = threads
        original = inputs.tensor(inputs.subject.avatar.gaussians.dc)  # (N, 3)
        self._base = original + inputs.tensor(inputs.kept_change)  # (N, 3), which the change adds to
        self._look = original + inputs.tensor(look)  # (N, 3)
        self._visibility = VisibilityLoss(inputs, threads, self._look)
        self._pool = _sharing_standard_views(varied_pool(inputs), self._visibility)
        has_head_start = inputs.start is not None or bool(look.any())
        self._identity = self._new_identity_loss(shape, has_head_start)
        self._colours = ColourSteps(inputs, inputs.first_change if inputs.start else look)

        self._identity.measure(self._base + self._colours.change)
        is_warm_start = has_head_start and self._identity.margin > margin - _WARM_START_SHORTFALL
        # A short way needs fewer views, and fewer of them in each step. But every one of the user's shots must be seen.
        self._is_light = is_warm_start and not inputs.shots
        self._schedule = Schedule(inputs.steps, bool(inputs.settings.steps), is_warm_start)
        preset = inputs.settings.chosen_preset
        aim = margin + _AIM_BEYOND_MARGIN if self._is_light and preset.stand_in else margin
        self._weights = LossWeights(
            replace(preset, psnr=preset.psnr - _OVERSHOOT), aim, self._schedule.usual, is_warm_start
        )

    def run(self, shifts: Callable[[], Array] | None) -> Array:  # (N, 3)
        """`shifts` gives the new shape, for previews."""
        schedule = self._schedule
        steps_per_growth = _LIGHT_STEPS_PER_GROWTH if self._is_light else 1
        with self._identity.feature_momentum():
            while schedule.taken < schedule.planned:
                since_first = schedule.taken - _FIRST_GROWING_STEP
                if since_first >= 0 and since_first % steps_per_growth == 0:
                    # The visibility loss gets its share of these too.
                    self._identity.add_views(islice(self._pool, VIEWS_AT_ONCE))
                self._step()
                self._inputs.report_step(schedule.taken, schedule.planned, self._colours.change, shifts)
        return self._colours.change.cpu().numpy()

    def _step(self) -> None:
        identity, colours = self._identity, self._colours
        change = colours.change.detach().requires_grad_()
        visibility_gradient = self._threads.submit(self._visibility_gradient, change, identity.margin)
        identity_gradient = identity.gradient(self._base + colours.change, deals_views=self._is_light)
        colours.step(identity_gradient + visibility_gradient.result(), self._schedule.step_scale)
        if self._schedule.taken % _STEPS_PER_MEASURE == 0:
            identity.measure(self._base + colours.change)
        self._schedule.advance(identity.margin - self._margin)

    def _visibility_gradient(self, change: Tensor, margin: float) -> Tensor:  # (N, 3) -> (N, 3)
        seen = self._visibility(self._base + change)
        weights = self._weights.update(seen.error_in_box, margin)
        loss = weights.squared_error * seen.squared_error + weights.tints * seen.tints + weights.flaws * seen.flaws
        loss = loss + weights.damage * (seen.damage + self._colours.roughness(self._base + change - self._look))
        return torch.autograd.grad(loss, change)[0]

    def _new_identity_loss(self, shape: Reshaping | None, has_head_start: bool) -> IdentityLoss:
        inputs = self._inputs
        count = pool_size(inputs)
        if shape and has_head_start:
            count = ceil(_SHARE_OF_VIEWS_IF_RESHAPED * count)
        elif shape is None and inputs.steps >= _FEWEST_STEPS_TO_GROW:
            count = VIEWS_AT_ONCE
        first_views = with_progress(inputs, self._pool, count)
        loss = IdentityLoss(inputs, Patches(inputs, inputs.device.new_renderer()), self._threads, first_views)
        if shape:
            loss.reshape(shape)
            self._pool = ()  # further views would be drawn in the old shape
        return loss


def _sharing_standard_views(pool: Pool, visibility: VisibilityLoss) -> Pool:
    """Passes on the pool's views, and gives those from the standard angles to the visibility loss too."""
    views = iter(pool)
    while batch := list(islice(views, VIEWS_AT_ONCE)):
        visibility.add_views([pool_view for pool_view in batch if pool_view.view.is_standard])
        yield from batch
