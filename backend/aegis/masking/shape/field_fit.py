"""Fits the shape's field to where a face's landmarks are to go."""

import numpy as np
import torch

from aegis.core.types import Array
from aegis.masking.adam import Adam, step_length
from aegis.masking.face.frontal import surface_points
from aegis.masking.face.picture import MILLIMETRE
from aegis.masking.inputs import MaskInputs
from aegis.masking.shape.shape_field import ShapeField
from aegis.masking.shape.strain import Strain

_STEPS = 60
_RATE = 0.1  # of the field's limit
_STRAIN_WEIGHT = 6.0  # against the mean squared miss in mm²


def fit_field(inputs: MaskInputs, field: ShapeField, shifts: Array) -> None:  # (points, 2) in the frontal picture
    points = surface_points(inputs.subject.avatar.gaussians, inputs.face, inputs.face.shape)
    landmarks = field.at(field.layout.from_file(points))
    wanted = inputs.tensor(shifts * np.array([1, -1]) / MILLIMETRE)  # in the field's axes
    strain = Strain(inputs, field)
    adam = Adam(field.weights, _RATE)
    for step in range(_STEPS):
        miss = (field.shifts(landmarks)[:, :2] - wanted).square().sum(dim=1).mean()
        (gradient,) = torch.autograd.grad(miss + _STRAIN_WEIGHT * strain(), field.weights)
        adam.step(field.weights, gradient, step_length(2 * (1 - step / _STEPS)))
