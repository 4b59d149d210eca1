"""Adam's steps on the shape's field. The face keeps its own colours meanwhile, so that the shape protects by itself."""

from concurrent.futures import Executor
from math import ceil

import torch

from aegis.masking.adam import Adam, step_length
from aegis.masking.inputs import MaskInputs
from aegis.masking.perceptual.identity_loss import IdentityLoss
from aegis.masking.perceptual.patches import PATCH_SIZE, Patches, pool_size, varied_pool
from aegis.masking.shape.reshaped_patches import WarpedPatches
from aegis.masking.shape.shape_field import ShapeField
from aegis.masking.shape.strain import Strain
from aegis.masking.view_pool import with_progress
from aegis.render.crops import CropRenderer

_SHARE_OF_STEPS = 0.3  # of those for the colours
_SHARE_OF_VIEWS = 0.35
_SETTLING_SHARE = 0.5  # of the shape's own steps
_STEP_MM = 0.64
_MAX_STEP_SHARE = 0.16  # of the limit
_STRAIN_WEIGHT = 8.0


def optimise_shape(inputs: MaskInputs, field: ShapeField, threads: Executor) -> None:
    """Goes on from the field as it is, and changes it in place."""
    views = with_progress(inputs, varied_pool(inputs), ceil(_SHARE_OF_VIEWS * pool_size(inputs)))
    identity = IdentityLoss(inputs, Patches(inputs, _new_renderer(inputs, field)), threads, views)
    strain = Strain(inputs, field)
    adam = Adam(field.weights, min(_STEP_MM / inputs.settings.reshape, _MAX_STEP_SHARE))
    dc = inputs.tensor(inputs.subject.avatar.gaussians.dc)
    steps = ceil(_SHARE_OF_STEPS * inputs.steps)
    identity.measure(dc)
    with identity.feature_momentum():
        for taken in range(steps):
            identity.gradient(dc)  # which leaves the field's own on its weights
            (_STRAIN_WEIGHT * strain()).backward()
            assert field.weights.grad is not None
            adam.step(field.weights, field.weights.grad, step_length((1 - taken / steps) / _SETTLING_SHARE))
            field.weights.grad = None
            inputs.report_step(taken + 1, steps, torch.zeros_like(dc), field.gaussian_shifts, "Reshaping")


def _new_renderer(inputs: MaskInputs, field: ShapeField) -> CropRenderer:
    if not inputs.device.gsplat:
        return WarpedPatches(inputs, field, PATCH_SIZE)
    from aegis.masking.shape.gsplat_patches import GsplatPatches

    return GsplatPatches(inputs, field, PATCH_SIZE)
