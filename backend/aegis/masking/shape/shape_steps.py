"""Adam's steps on the shape's field, against a loss for how much it strains the face."""

from math import ceil

import numpy as np
from torch import Tensor

from aegis.core.types import Array
from aegis.masking.adam import Adam, step_length
from aegis.masking.inputs import MaskInputs
from aegis.masking.shape.field_layout import FieldLayout, distance_from_middle
from aegis.masking.shape.shape_field import ShapeField
from aegis.views.sampling import RandomStream

# The other steps fit the colours to the finished shape, as the rasteriser really draws it.
_SHARE_OF_STEPS = 0.6
_SETTLING_SHARE = 0.5  # of the shape's own steps
_STEP_MM = 0.64
_MAX_STEP_SHARE = 0.16  # of the limit

_SAMPLES = 2000
_SAMPLE_CUBE_MM = 4.0
_STRAIN_WEIGHT = 3.0
_USUAL_LIMIT_MM = 8.0  # the strain's weight falls beyond this limit, or a wider one would change nothing
_LARGE_STRAIN = 0.2  # from here on, the loss grows with the fourth power
_OUTLINE_WEIGHT = 2.0  # added towards the face's outline, where a bulge looks like a swelling


class ShapeSteps:
    def __init__(self, inputs: MaskInputs) -> None:
        limit_mm = inputs.settings.reshape
        self.field = ShapeField(inputs)
        self._planned = ceil(_SHARE_OF_STEPS * inputs.steps)
        self._taken = 0
        self._adam = Adam(self.field.weights, min(_STEP_MM / limit_mm, _MAX_STEP_SHARE))

        layout = self.field.layout
        rows = _sample_rows(layout, RandomStream.SHAPE.random(inputs.seed))
        self._samples = self.field.around(rows)
        weights = 1 + _OUTLINE_WEIGHT * distance_from_middle(layout.points[rows]).clip(0, 1) ** 4
        weights *= min(1, _USUAL_LIMIT_MM / limit_mm)
        self._sample_weights = inputs.tensor(_STRAIN_WEIGHT * weights / _SAMPLES)  # (samples,)

    @property
    def is_finished(self) -> bool:
        return self._taken == self._planned

    def step(self) -> None:
        """Adds the strain's gradient to the one that the identity loss has left on the field, and follows both."""
        weights = self.field.weights
        self._strain().backward()
        assert weights.grad is not None
        share_left = 1 - self._taken / self._planned
        self._adam.step(weights, weights.grad, step_length(share_left / _SETTLING_SHARE))
        weights.grad = None
        self._taken += 1

    def _strain(self) -> Tensor:  # ()
        _, gradients = self.field.shifts_and_gradients(self._samples)
        squares = gradients.square().sum(dim=(1, 2))  # (samples,)
        return self._sample_weights @ (squares * (1 + squares / _LARGE_STRAIN**2))


def _sample_rows(layout: FieldLayout, random: np.random.Generator) -> Array:  # (samples,)
    """Picks at most one moving Gaussian in each small cube, so that the crowded eyes count no more than the cheeks."""
    cubes = layout.points[layout.moving_rows] // _SAMPLE_CUBE_MM
    _, first_in_cube = np.unique(cubes, axis=0, return_index=True)
    return random.permutation(layout.moving_rows[first_in_cube])[:_SAMPLES]
