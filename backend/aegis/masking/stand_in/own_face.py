"""What a stand-in has to suit: the avatar's traits, the contrast of its light, and its expression at rest."""

from dataclasses import dataclass

import numpy as np

from aegis.core.memory import remembered
from aegis.core.types import Array
from aegis.masking.face import mesh
from aegis.masking.face.frontal import FrontalFace
from aegis.masking.face.model import TRAITS, Variation, face_model
from aegis.masking.face.picture import MILLIMETRE, pixel_grid, ramp, symmetric_shape
from aegis.masking.face.shading import Shading

# What is assumed of the traits before a face is seen, as means and standard deviations.
_USUAL_TRAITS = np.array([0.5, 0.2, 0.2, 0.2, 0])
_TRAIT_SPREADS = np.array([0.5, 0.4, 0.4, 0.4, 0.4])
# The variance of what the model misses, in that of its last mode.
_SHAPE_NOISE, _SHADING_NOISE = 3.0, 1.5
# An estimate leans towards the usual traits, and so does a face that the optimiser pushes. These factors undo that.
_CERTAINTY = np.array([1.9, 1.25, 1.25, 1.25, 1.25])
_TRAIT_RANGE = ([-0.25, 0, 0, 0, -0.4], [1.25, 1, 1, 1, 1])

_LEAST_BARE_SHARE = 0.15  # of a usual face's skin
_LEAST_LIKENESS = 0.4  # the correlation of its shading with the mean face's; real faces have 0.7 and more

_CONTRAST_POWER = 0.8  # a face's contrast is partly its own, and not its light's
_CONTRAST_RANGE = (0.5, 1.8)

# In millimetres, between which a mouth stops being neutral.
_RAISED_CORNERS = (2.0, 6.0)
_PARTED_LIPS = (2.0, 8.0)


@dataclass(frozen=True)
class OwnFace:
    frontal: FrontalFace
    shading: Shading
    is_lifelike: bool  # enough so to take a stand-in
    contrast: float  # as a multiple of the donors'
    expression: float  # 0 for a neutral mouth, and 1 for a smiling or an open one
    traits: Array  # (traits,)

    @property
    def modes_contrast(self) -> float:
        """That of what sets a stand-in apart from the usual face. A soft light lessens it only in part."""
        return max(self.contrast, self.contrast**0.4)


@remembered
def read_face(frontal: FrontalFace) -> OwnFace:
    model = face_model()
    shading = Shading.of(frontal.picture, frontal.shape)
    own = shading.on_mean_face(frontal.shape, model.mean_shape)
    expression = _expression(frontal.shape)

    def weights_at(places: Array) -> Array:  # (..., 2) on the mean face -> (...)
        """An expression changes the lower face, which then says little about the person."""
        return 1 - expression * (places[..., 1] > mesh.height_of(model.mean_shape, mesh.LOWER_LID) + 10 * MILLIMETRE)

    weights = own.skin * weights_at(pixel_grid())
    shared = np.sum(weights * own.values * model.mean_shading)
    own_power = np.sum(weights * own.values**2) + 1e-6
    mean_power = np.sum(weights * model.mean_shading**2) + 1e-6
    contrast = float(np.clip(shared / mean_power, *_CONTRAST_RANGE)) ** _CONTRAST_POWER
    by_shape = _evidence(
        model.shape, symmetric_shape(frontal.shape), weights_at(model.mean_shape)[:, None], _SHAPE_NOISE
    )
    by_shading = _evidence(model.shading, own.values / contrast, weights, _SHADING_NOISE)
    is_lifelike = (
        frontal.has_landmarks
        and own.skin.sum() >= _LEAST_BARE_SHARE * model.skin.sum()
        and shared / np.sqrt(own_power * mean_power) >= _LEAST_LIKENESS
    )
    return OwnFace(frontal, shading, bool(is_lifelike), contrast, expression, _traits([by_shape, by_shading]))


def _expression(shape: Array) -> float:
    upper_lip, lower_lip = (mesh.height_of(shape, point) for point in (mesh.INNER_LIPS[0], mesh.INNER_LIPS[-1]))
    raised = (upper_lip + lower_lip) / 2 - mesh.height_of(shape, mesh.MOUTH_CORNER)
    raised_mm, parted_mm = np.array([[raised], [lower_lip - upper_lip]]) / MILLIMETRE
    return float(np.maximum(ramp(raised_mm, *_RAISED_CORNERS), ramp(parted_mm, *_PARTED_LIPS)).item())


def _evidence(variation: Variation, seen: Array, weights: Array, noise: float) -> tuple[Array, Array]:
    """What a shape or a shading says of the traits, whatever its modes: a precision matrix, and that times a mean."""
    count = len(TRAITS)
    rows = np.concatenate([variation.by_trait, variation.modes, (seen - variation.mean)[None]]) * np.sqrt(weights)
    rows = rows.reshape(len(rows), -1).astype(np.float32)
    products = (rows @ rows.T).astype(float) / (noise * np.sum(variation.modes[-1] ** 2))
    modes = slice(count, -1)
    explained = products[:, modes] @ np.linalg.solve(
        products[modes, modes] + np.eye(len(variation.modes)), products[modes]
    )
    unexplained = products - explained
    return unexplained[:count, :count], unexplained[:count, -1]


def _traits(evidence: list[tuple[Array, Array]]) -> Array:
    precision = np.diag(_TRAIT_SPREADS**-2.0) + np.sum([matrix for matrix, _ in evidence], axis=0)
    weighted_mean = _USUAL_TRAITS / _TRAIT_SPREADS**2 + np.sum([vector for _, vector in evidence], axis=0)
    estimate = np.linalg.solve(precision, weighted_mean)
    return np.clip(_USUAL_TRAITS + _CERTAINTY * (estimate - _USUAL_TRAITS), *_TRAIT_RANGE)
