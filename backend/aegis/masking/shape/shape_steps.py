"""Adam's steps on the shape's field, against a loss for how much it strains the face."""

from math import ceil

import numpy as np
from torch import Tensor

from aegis.masking.adam import Adam
from aegis.masking.inputs import MaskInputs
from aegis.masking.perceptual.schedule import step_length
from aegis.masking.shape.field_layout import from_middle
from aegis.masking.shape.shape_field import ShapeField
from aegis.views.sampling import RandomStream

# The other steps fit the colours to the finished shape, as the rasteriser really draws it.
_SHARE_OF_STEPS = 0.6
_STEP_LENGTH, _MOST_OF_LIMIT = 0.64, 0.16  # in millimetres, and as a share of the limit

_SAMPLES, _SAMPLE_CUBE = 2000, 4.0
_STRAIN_WEIGHT, _USUAL_LIMIT = 3.0, 8.0  # the weight falls beyond that limit, or a wider one would change nothing
_LARGE_STRAIN = 0.2  # from here on, the loss grows with the fourth power
_OUTLINE_WEIGHT = 2.0  # added towards the face's outline, where a bulge looks like a swelling


class ShapeSteps:
    def __init__(self, inputs: MaskInputs) -> None:
        self.field = field = ShapeField(inputs)
        self._count, self._number = ceil(_SHARE_OF_STEPS * inputs.steps), 0
        self._adam = Adam(field.weights, min(_STEP_LENGTH / inputs.settings.reshape, _MOST_OF_LIMIT))
        # One Gaussian of each small cube, so that the crowded eyes count no more than the cheeks.
        points, random = field.layout.points, RandomStream.SHAPE.random(inputs.seed)
        rows = field.layout.moving_rows
        rows = random.permutation(rows[np.unique(points[rows] // _SAMPLE_CUBE, axis=0, return_index=True)[1]])
        self._samples = field.around(rows := rows[:_SAMPLES])
        weights = 1 + _OUTLINE_WEIGHT * from_middle(points[rows]).clip(0, 1) ** 4
        weights *= min(1, _USUAL_LIMIT / inputs.settings.reshape)
        self._sample_weights = inputs.tensor(_STRAIN_WEIGHT * weights / _SAMPLES)  # (samples,)

    @property
    def is_finished(self) -> bool:
        return self._number == self._count

    def take(self) -> None:
        """Adds the strain's gradient to the one that the identity loss has left on the field, and follows both."""
        weights = self.field.weights
        self._strain().backward()
        assert weights.grad is not None
        self._adam.step(weights, weights.grad, step_length(2 * (1 - self._number / self._count)))
        weights.grad, self._number = None, self._number + 1

    def _strain(self) -> Tensor:  # ()
        squares = self.field.shifts_and_gradients(self._samples)[1].square().sum(dim=(1, 2))
        return self._sample_weights @ (squares * (1 + squares / _LARGE_STRAIN**2))
