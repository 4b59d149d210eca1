"""A smooth, mirror-symmetric and bounded field of shifts over the face, in the units and axes of field_layout.py.

Its basis functions depend only on where a point lies as seen from the front, so layers do not pass through each other.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from aegis.avatar.reshaping import Reshaping, private_random
from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.shape.field_layout import FieldLayout

_WIDTH = 12.0  # the standard deviation of each Gaussian basis function, and the distance between two
_COLUMNS, _ROWS = _WIDTH * np.arange(-9, 10), _WIDTH * np.arange(-12, 9)
_DERIVATIVE_STEP = 0.5
_CHUNK = 1 << 16
_SKIN_SPREAD = 1.5  # of the random weights by which a LAM skin moves
_RESERVE = 0.999  # of the limit, for float32's rounding


@dataclass(frozen=True)
class FieldPoints:
    """All that is fixed about the field at some points."""

    columns: Tensor  # (P, columns) the basis functions' factors across the face
    rows: Tensor  # (P, rows) and up it
    shares: Tensor  # (P, 4) as the layout gives them


class ShapeField:
    def __init__(self, inputs: MaskInputs) -> None:
        self._inputs, self._avatar = inputs, inputs.subject.avatar
        self.layout = FieldLayout(self._avatar, inputs.subject.head, inputs.allowed)
        self.weights = inputs.tensor(np.zeros((len(_COLUMNS), len(_ROWS), 3))).requires_grad_()
        self._part_centres = self.at(self.layout.part_centres)

    def at(self, points: Array, parts: Array | None = None) -> FieldPoints:  # (P, 3), (P,)
        def basis(values: Array, centres: Array) -> Tensor:  # which add up to 1
            exponents = -0.5 * self._inputs.tensor((values[:, None] - centres) / _WIDTH).square()
            return exponents.clamp(min=-30).exp() / np.sqrt(2 * np.pi)  # denormal numbers are slow

        shares = self._inputs.tensor(self.layout.shares(points, parts))
        return FieldPoints(basis(points[:, 0], _COLUMNS), basis(points[:, 1], _ROWS), shares)

    def around(self, rows: Array) -> FieldPoints:  # (M,)
        """These Gaussians' centres, and then their neighbours along each axis, for `shifts_and_gradients`."""
        points = np.vstack([np.zeros(3), _DERIVATIVE_STEP * np.eye(3)])[:, None] + self.layout.points[rows]
        return self.at(points.reshape(-1, 3), np.tile(self.layout.parts[rows], 4))

    def shifts(self, points: FieldPoints, weights: Tensor | None = None) -> Tensor:  # -> (P, 3)
        weights = self.weights if weights is None else weights
        mirrored = (weights + weights.flip(0) * weights.new_tensor([-1, 1, 1])) / 2

        def bounded(each: FieldPoints) -> Tensor:  # -> (P, 3) shorter than 1
            raw = (each.rows[..., None] * (each.columns @ mirrored.flatten(1)).unflatten(1, (-1, 3))).sum(dim=1)
            return raw * (1 + raw.square().sum(dim=1, keepdim=True).square()) ** -0.25

        blended = points.shares[:, :3] @ bounded(self._part_centres) + points.shares[:, 3:] * bounded(points)
        return _RESERVE * self._inputs.settings.reshape * blended

    def shifts_and_gradients(self, around: FieldPoints) -> tuple[Tensor, Tensor]:  # -> (M, 3), (M, 3, 3 axes)
        shifts = self.shifts(around).unflatten(0, (4, -1))
        return shifts[0], (shifts[1:] - shifts[0]).permute(1, 2, 0) / _DERIVATIVE_STEP

    @torch.no_grad()
    def gaussian_shifts(self) -> Array:  # (N, 3) in the file's axes
        layout, shifts = self.layout, np.zeros_like(self.layout.points)
        for rows in self._chunks():
            shifts[rows] = self.shifts(self.at(layout.points[rows], layout.parts[rows])).cpu().numpy()
        return shifts @ layout.to_file

    @torch.no_grad()
    def reshaping(self) -> Reshaping:
        gradients, axes = np.zeros((len(self.layout.points), 3, 3)), self._inputs.subject.head.axes
        for rows in self._chunks():
            gradients[rows] = self.shifts_and_gradients(self.around(rows))[1].cpu().numpy()
        gradients[np.abs(gradients) < 1e-5] = 0  # float32's noise, in a part that is rigid
        return Reshaping.of(self._avatar, self.gaussian_shifts(), np.eye(3) + axes @ gradients @ axes.T, self._skin())

    def _chunks(self) -> Iterator[Array]:
        rows = self.layout.moving_rows
        return (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))

    def _skin(self) -> Array | None:  # (V, 3) the shifts of the rig's vertices
        if self._avatar.rigging is None:
            return None
        weights, layout = self.weights, self.layout
        # A LAM skin may be the owner's, so it must move. It may also be one that others have, so if it moved with the
        # Gaussians, comparing two files would give the field away. Their offsets make up the difference.
        if not self._avatar.is_bound_to_flame:
            weights = self._inputs.tensor(private_random(self._avatar.gaussians).normal(0, _SKIN_SPREAD, weights.shape))
        vertices = self.at(layout.from_file(self._avatar.rigging.rig.vertices), layout.vertex_parts)
        return self.shifts(vertices, weights).cpu().numpy() @ layout.to_file
