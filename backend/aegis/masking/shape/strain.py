"""The loss for how much the shape's field strains the face."""

import numpy as np
from torch import Tensor

from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.shape.field_layout import FieldLayout, distance_from_middle
from aegis.masking.shape.shape_field import ShapeField
from aegis.views.sampling import RandomStream

_SAMPLES = 2000
_SAMPLE_CUBE_MM = 4.0
_USUAL_LIMIT_MM = 8.0  # the loss falls beyond this limit, or a wider one would change nothing
_LARGE_STRAIN = 0.2  # from here on, the loss grows with the fourth power
_OUTLINE_WEIGHT = 2.0  # added towards the face's outline, where a bulge looks like a swelling


class Strain:
    """It is measured from the field as it is when this is made."""

    def __init__(self, inputs: MaskInputs, field: ShapeField) -> None:
        self._field = field
        layout = field.layout
        rows = _sample_rows(layout, RandomStream.SHAPE.random(inputs.seed))
        self._samples = field.around(rows)
        weights = 1 + _OUTLINE_WEIGHT * distance_from_middle(layout.points[rows]).clip(0, 1) ** 4
        weights *= min(1, _USUAL_LIMIT_MM / inputs.settings.reshape)
        self._weights = inputs.tensor(weights / _SAMPLES)  # (samples,)
        self._first_gradients = field.shifts_and_gradients(self._samples)[1].detach()  # (samples, 3, 3)

    def __call__(self) -> Tensor:  # ()
        _, gradients = self._field.shifts_and_gradients(self._samples)
        added = (gradients - self._first_gradients).square().sum(dim=(1, 2))  # (samples,)
        whole = gradients.square().sum(dim=(1, 2))
        return self._weights @ (added * (1 + whole / _LARGE_STRAIN**2))


def _sample_rows(layout: FieldLayout, random: np.random.Generator) -> Array:  # (samples,)
    """Picks at most one moving Gaussian in each small cube, so that the crowded eyes count no more than the cheeks."""
    cubes = layout.points[layout.moving_rows] // _SAMPLE_CUBE_MM
    _, first_in_cube = np.unique(cubes, axis=0, return_index=True)
    return random.permutation(layout.moving_rows[first_in_cube])[:_SAMPLES]
