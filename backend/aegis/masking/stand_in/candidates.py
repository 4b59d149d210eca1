"""The stand-ins that suit an avatar.

A stand-in is a vector of coefficients of the face model's modes: those of its shape, and then those of the shading of
its brows, its eyes, its nose and its mouth, so that each part is from another face. Those of its tones come last.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from torch import Tensor

from aegis.core.types import Array
from aegis.masking.face import mesh
from aegis.masking.face.model import face_model
from aegis.masking.face.picture import EYE_DISTANCE, MILLIMETRE, SIZE, distance_from, pixel_grid, ramp
from aegis.masking.stand_in.own_face import OwnFace
from aegis.masking.stand_in.proportions import as_tensor
from aegis.masking.stand_in.tones import TONE_COUNT

_PARTS = 4
_DRAW_SPREAD = 0.75  # of the random coefficients, in standard deviations; steering adds the rest of a usual face's

# How far a stand-in may stray, as standard deviations.
_TRAIT_TOLERANCE = 0.2
_BROW_SLOPE_TOLERANCE = 0.4  # mm from one end to the other; sloping brows look angry or worried
_BRIGHTNESS_TOLERANCE = 0.012  # of the brows, the lips and the rings around the eyes
_LID_WIDTH = 7.0  # mm
_UNDER_EYE_WIDTH = 14.0


@dataclass(frozen=True)
class Candidates:
    """A normal distribution of coefficients."""

    mean: Tensor  # (count,)
    axes: Tensor  # (count, count) each column is one standard deviation

    @classmethod
    def suiting(cls, own: OwnFace) -> "Candidates":
        """Coefficients of unit variance, given some linear equations that hold with unit noise."""
        shape_rows = _shape_conditions()
        shading_rows, shading_targets = _shading_conditions(own)
        rows = block_diag(shape_rows, shading_rows, np.empty((0, TONE_COUNT)))
        targets = np.concatenate([np.zeros(len(shape_rows)), shading_targets])
        precision = np.eye(rows.shape[1]) + rows.T @ rows
        values, vectors = np.linalg.eigh(precision)
        # The symmetric root keeps the parts apart, and does not depend on the signs that the library gives its vectors.
        return cls(
            as_tensor(np.linalg.solve(precision, rows.T @ targets)), as_tensor(vectors / values**0.5 @ vectors.T)
        )

    def draw(self, random: np.random.Generator) -> Tensor:  # (count,)
        return self.mean + self.axes @ as_tensor(random.normal(0, _DRAW_SPREAD, len(self.mean)))


def split(coefficients: Tensor) -> tuple[Tensor, ...]:
    """Those of the shape, of each part's shading, and of the tones."""
    model = face_model()
    return coefficients.split([len(model.shape.modes), *[len(model.shading.modes)] * _PARTS, TONE_COUNT])


def part_shares() -> Array:  # (parts, SIZE, SIZE) on the mean face, which add up to 1
    shape = face_model().mean_shape
    heights = pixel_grid()[..., 1]
    lower_lid = mesh.height_of(shape, mesh.LOWER_LID)
    borders = [(lower_lid - 16, 4), (lower_lid + 18, 10), (mesh.height_of(shape, mesh.BELOW_NOSE) + 3, 7)]  # px
    below = [np.ones_like(heights), *(ramp(heights, at - fade, at + fade) for at, fade in borders), 0 * heights]
    return -np.diff(below, axis=0).astype(np.float32)


def _shape_conditions() -> Array:  # (conditions, modes), which are to give 0
    variation = face_model().shape
    inner, outer = variation.modes[:, mesh.rows_of([mesh.INNER_BROW, mesh.OUTER_BROW]), 1].T
    slopes = (inner - outer) / (_BROW_SLOPE_TOLERANCE * MILLIMETRE)
    return np.vstack([_trait_conditions(variation.by_trait, variation.modes), slopes])


def _shading_conditions(own: OwnFace) -> tuple[Array, Array]:  # (conditions, parts * modes), (conditions,)
    model = face_model()
    variation, shape = model.shading, model.mean_shape
    parts = part_shares()
    by_trait = block_diag(*(_trait_conditions(part * variation.by_trait, variation.modes) for part in parts))

    to_eyes = distance_from(shape, mesh.EYE)
    is_under_eyes = pixel_grid()[..., 1] > mesh.height_of(shape, mesh.LOWER_LID)
    brows = distance_from(shape, mesh.BROW) < 0
    is_inner = np.abs(pixel_grid()[..., 0] - SIZE / 2) < EYE_DISTANCE / 2
    usual = own.contrast * variation.of_traits(own.traits)
    on_mean_face = own.shading.on_mean_face(own.frontal.shape, shape)
    own_shading = on_mean_face.values
    # Brows keep the colour of the hair, and lips and lids their make-up. No stand-in looks more tired than the avatar.
    wanted = [
        (brows & is_inner, own_shading),  # in halves, or one end may fade
        (brows & ~is_inner, own_shading),
        (distance_from(shape, mesh.OUTER_LIPS) < 0, own_shading),
        (~is_under_eyes & (to_eyes < _LID_WIDTH), own_shading),
        (is_under_eyes & (to_eyes < _UNDER_EYE_WIDTH), np.maximum(own_shading, usual)),
    ]
    rows, targets = [], []
    for area, shading in wanted:
        usually_bare = area & (model.skin > 0.5)
        bare = usually_bare & (on_mean_face.skin > 0.5)  # so a condition counts for less where hair covers its part
        rows.append(own.modes_contrast * (parts[:, bare] @ variation.modes[:, bare].T).ravel() / usually_bare.sum())
        targets.append((shading - usual)[bare].sum() / usually_bare.sum())
    all_rows = np.vstack([by_trait, np.array(rows) / _BRIGHTNESS_TOLERANCE])
    return all_rows, np.concatenate([np.zeros(len(by_trait)), np.array(targets) / _BRIGHTNESS_TOLERANCE])


def _trait_conditions(by_trait: Array, modes: Array) -> Array:  # (traits, ...), (modes, ...) -> (traits, modes)
    """How much of each trait a mode seems to add, in tolerances."""
    traits = by_trait.reshape(len(by_trait), -1)
    return traits @ modes.reshape(len(modes), -1).T / np.sum(traits**2, axis=1, keepdims=True) / _TRAIT_TOLERANCE
