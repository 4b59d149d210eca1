"""A smooth, mirror-symmetric and bounded field of shifts over the face, in the units and axes of field_layout.py.

Its basis functions depend only on where a point lies as seen from the front, so layers do not pass through each other.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from aegis.avatar.reshaping import Reshaping, private_random
from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.masking.shape.field_layout import FieldLayout

_WIDTH = 12.0  # the standard deviation of each Gaussian basis function, and the distance between two
_COLUMNS = _WIDTH * np.arange(-9, 10)  # the basis functions' centres across the face
_ROWS = _WIDTH * np.arange(-12, 9)  # and up it
_LOWEST_EXPONENT = -30  # denormal numbers are slow
_DERIVATIVE_STEP = 0.5
_GRADIENT_NOISE = 1e-5  # float32's, in a part that is rigid
_CHUNK_ROWS = 1 << 16
_SKIN_SPREAD = 1.5  # of the random weights by which a LAM skin moves
_FLAME_SPREAD = 0.6  # of those by which FLAME's mesh departs from the face
_SIDEWAYS_SHARE = 0.15  # of the limit, by which its eyes and its mouth do
_FLAME_SMOOTHING = 1.5  # in basis functions
_USED_SHARE_OF_LIMIT = 0.999  # leaves room for float32's rounding


@dataclass(frozen=True)
class FieldPoints:
    """All that is fixed about the field at some points."""

    columns: Tensor  # (P, columns) the basis functions' factors across the face
    rows: Tensor  # (P, rows) and up it
    shares: Tensor  # (P, 4) as the layout gives them


class ShapeField:
    def __init__(self, inputs: MaskInputs) -> None:
        self._inputs = inputs
        self._avatar = inputs.subject.avatar
        self.layout = FieldLayout(self._avatar, inputs.subject.head, inputs.allowed)
        self.weights = inputs.tensor(np.zeros((len(_COLUMNS), len(_ROWS), 3))).requires_grad_()
        self._part_centres = self.at(self.layout.part_centres)

    def at(self, points: Array, parts: Array | None = None) -> FieldPoints:  # (P, 3), (P,)
        """Prepares points for `shifts`. `parts` gives the rigid part that each is bound to."""

        def basis(values: Array, centres: Array) -> Tensor:  # (P,), (K,) -> (P, K), whose rows add up to 1
            exponents = -0.5 * self._inputs.tensor((values[:, None] - centres) / _WIDTH).square()
            return exponents.clamp(min=_LOWEST_EXPONENT).exp() / np.sqrt(2 * np.pi)

        shares = self._inputs.tensor(self.layout.shares(points, parts))
        return FieldPoints(basis(points[:, 0], _COLUMNS), basis(points[:, 1], _ROWS), shares)

    def around(self, rows: Array) -> FieldPoints:  # (M,)
        """Prepares these Gaussians' centres, and a small step from them along each axis, for `shifts_and_gradients`."""
        offsets = np.vstack([np.zeros(3), _DERIVATIVE_STEP * np.eye(3)])  # (4, 3)
        points = offsets[:, None] + self.layout.points[rows]  # (4, M, 3)
        return self.at(points.reshape(-1, 3), np.tile(self.layout.parts[rows], len(offsets)))

    def shifts(self, points: FieldPoints, weights: Tensor | None = None) -> Tensor:  # -> (P, 3)
        """How far the points move, under the field's own weights or the given ones."""
        if weights is None:
            weights = self.weights
        symmetric = (weights + weights.flip(0) * weights.new_tensor([-1, 1, 1])) / 2
        with_parts = points.shares[:, :3] @ _bounded_shifts(self._part_centres, symmetric)
        with_field = points.shares[:, 3:] * _bounded_shifts(points, symmetric)
        return _USED_SHARE_OF_LIMIT * self._inputs.settings.reshape * (with_parts + with_field)

    def shifts_and_gradients(self, around: FieldPoints) -> tuple[Tensor, Tensor]:  # -> (M, 3), (M, 3, 3 axes)
        """The shifts, and their spatial derivatives by finite differences."""
        shifts = self.shifts(around).unflatten(0, (4, -1))
        return shifts[0], (shifts[1:] - shifts[0]).permute(1, 2, 0) / _DERIVATIVE_STEP

    @torch.no_grad()
    def gaussian_shifts(self) -> Array:  # (N, 3) in the file's axes
        layout = self.layout
        shifts = np.zeros_like(layout.points)
        for rows in self._moving_chunks():
            points = self.at(layout.points[rows], layout.parts[rows])
            shifts[rows] = self.shifts(points).cpu().numpy()
        return shifts @ layout.to_file

    @torch.no_grad()
    def reshaping(self) -> Reshaping:
        """Applies the field to the avatar's Gaussians and to its rig."""
        gradients = np.zeros((len(self.layout.points), 3, 3))
        for rows in self._moving_chunks():
            _, chunk_gradients = self.shifts_and_gradients(self.around(rows))
            gradients[rows] = chunk_gradients.cpu().numpy()
        gradients[np.abs(gradients) < _GRADIENT_NOISE] = 0
        axes = self._inputs.subject.head.axes
        jacobians = np.eye(3) + axes @ gradients @ axes.T  # (N, 3, 3) in the file's axes
        return Reshaping.of(self._avatar, self.gaussian_shifts(), jacobians, self._skin_shifts())

    def _moving_chunks(self) -> Iterator[Array]:
        rows = self.layout.moving_rows
        return (rows[start : start + _CHUNK_ROWS] for start in range(0, len(rows), _CHUNK_ROWS))

    def _skin_shifts(self) -> Array | None:  # (V, 3) of the rig's vertices
        if self._avatar.rigging is None:
            return None
        # The mesh may be the owner's, so it must move. If it only moved with the Gaussians, putting the old mesh back
        # would undo the field. Their offsets make up the difference.
        layout = self.layout
        points = layout.from_file(self._avatar.rigging.rig.vertices)
        vertices = self.at(points, layout.vertex_parts)
        random = private_random(self._avatar.gaussians)
        noise = random.normal(size=self.weights.shape)
        if not self._avatar.is_bound_to_flame:
            return self.shifts(vertices, self._inputs.tensor(_SKIN_SPREAD * noise)).cpu().numpy() @ layout.to_file
        # An offset turns and grows with its triangle, so it must be smooth. Lids, lips and jaw turn about the axis
        # across the face, so theirs lies along that axis.
        noise = gaussian_filter(noise, (_FLAME_SMOOTHING, _FLAME_SMOOTHING, 0))
        departure = self.shifts(vertices, self._inputs.tensor(_FLAME_SPREAD * noise / noise.std())).cpu().numpy()
        shares = layout.shares_of_eyes_and_mouth(points, layout.vertex_parts)  # (V, 3 parts)
        departure *= 1 - shares.sum(axis=1, keepdims=True)
        eyes, mouth = random.choice([-1, 1], 2) * _SIDEWAYS_SHARE * self._inputs.settings.reshape
        departure[:, 0] += shares @ ([-eyes, eyes, mouth] * layout.part_reach)
        return (self.shifts(vertices).cpu().numpy() + departure) @ layout.to_file


def _bounded_shifts(points: FieldPoints, weights: Tensor) -> Tensor:  # (columns, rows, 3) -> (P, 3)
    """The weighted sum of the basis functions, squashed smoothly to be shorter than 1."""
    by_row = (points.columns @ weights.flatten(1)).unflatten(1, (-1, 3))  # (P, rows, 3)
    raw = (points.rows[..., None] * by_row).sum(dim=1)
    squared_length = raw.square().sum(dim=1, keepdim=True)
    return raw * (1 + squared_length.square()) ** -0.25
