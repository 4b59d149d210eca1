"""Paints stand-ins onto an avatar's frontal picture."""

import numpy as np
import torch
from torch import Tensor

from aegis.core.types import Array
from aegis.masking.face import mesh
from aegis.masking.face.model import TRAITS, face_model
from aegis.masking.face.palette import RGB_TO_LUMINANCE_AND_CHROMA, Palette
from aegis.masking.face.picture import (
    MILLIMETRE,
    blur,
    distance_from,
    pixel_grid,
    places_in,
    ramp,
    sample,
    weighted_blur,
)
from aegis.masking.face.shading import (
    BLACK_LEVEL,
    beard_area,
    brightness,
    distance_from_features,
    distance_from_openings,
)
from aegis.masking.stand_in.candidates import part_shares, split
from aegis.masking.stand_in.own_face import OwnFace
from aegis.masking.stand_in.proportions import Proportions, as_tensor, sample_tensor
from aegis.masking.stand_in.tones import Tones

_MOST_DEVIATIONS = 3.0  # of real faces' shading at each place, which no stand-in exceeds
_SHARPENING = 0.45

# Lengths are in millimetres.
_SHARPENING_WIDTH = 1.6
_SIDE_LIGHT_WIDTH = 3.0  # any wider difference between the two sides is the light's
_STILL_EDGE = (0.0, 3.0)  # around the eyes and the mouth's opening, within which paint moves nothing
_KEPT_IN_BEARD_AREA = (0.3, 0.9)  # the share of a woman's own shading there, and of a man's
_KEPT_OF_LIPS = 0.5
_HIGHLIGHT_PERCENTILE = 99.5  # nothing gets lighter than this of the skin is
_HIGHLIGHT_KNEE = 0.04


class Painter:
    def __init__(self, own: OwnFace, shading_share: float, proportions_share: float, tone_strength: float) -> None:
        """The face takes these shares of a stand-in."""
        model = face_model()
        shape = own.frontal.shape
        self._own = own
        self._proportions_share = proportions_share
        self._proportions = Proportions(own)
        self._picture = as_tensor(own.frontal.picture).permute(2, 0, 1)  # (3, SIZE, SIZE)
        self._brightness = as_tensor(brightness(own.frontal.picture))
        self._on_mean_face = places_in(model.mean_shape, shape)  # (SIZE, SIZE, 2)
        self._own_shading = _without_side_light(own, self._on_mean_face)
        self._usual = own.contrast * _sharpened(model.shading.of_traits(own.traits))
        self._tones = Tones(own, tone_strength)
        self._modes = as_tensor(own.modes_contrast * np.array([_sharpened(mode) for mode in model.shading.modes]))
        self._most = _MOST_DEVIATIONS * self._modes.square().sum(dim=0).sqrt() + 1e-6
        self._parts = as_tensor(part_shares())
        self._weights = as_tensor(shading_share * own.shading.skin * _replaced_share(own))
        is_mobile = (1 - own.shading.glasses) * ramp(distance_from_openings(shape), *_STILL_EDGE)
        self._mobility = as_tensor(is_mobile)[..., None]
        skin_brightness = self._brightness.numpy()[own.shading.skin > 0.5]
        self._lightest = self._brightness.clamp(min=float(np.percentile(skin_brightness, _HIGHLIGHT_PERCENTILE)))

    def sketch(self, coefficients: Tensor) -> Tensor:  # (count,) -> (3, SIZE, SIZE)
        """With gradients, and with rough colours."""
        gain = (self._new_brightness(coefficients) - self._brightness).exp()
        shaded = (self._picture + BLACK_LEVEL) * gain - BLACK_LEVEL
        return sample_tensor(shaded, self._sources(coefficients)).clamp(0, 1)

    def paint(self, coefficients: Tensor) -> Tensor:  # (count,) -> (3, SIZE, SIZE)
        """Gives each new brightness the colour that this face has at that brightness."""
        shape = self._own.frontal.shape
        axes = as_tensor(RGB_TO_LUMINANCE_AND_CHROMA)
        colours = torch.tensordot(axes, self._picture, 1)
        lends_colour = ramp(np.minimum(distance_from(shape, mesh.EYE), distance_from(shape, mesh.OUTER_LIPS)), 0, 2)
        is_face = ramp(distance_from(shape, mesh.OUTLINE), 0, -4)
        palette = Palette(colours, lends_colour, is_face, as_tensor)
        luminance = (self._new_brightness(coefficients).exp() - BLACK_LEVEL).clamp(0, 1)
        colours = torch.cat([luminance[None], colours[1:] + palette.chroma_change(luminance)])
        shaded = torch.tensordot(axes.inverse(), colours, 1)
        return sample_tensor(shaded, self._sources(coefficients), "bicubic").clamp(0, 1)

    def _new_brightness(self, coefficients: Tensor) -> Tensor:  # -> (SIZE, SIZE)
        _, *of_parts, tones = split(coefficients)
        by_part = torch.tensordot(torch.stack(of_parts), self._modes, 1)
        shading = as_tensor(self._usual) + self._most * torch.tanh((self._parts * by_part).sum(dim=0) / self._most)
        change = self._weights * (sample_tensor(shading[None], as_tensor(self._on_mean_face))[0] - self._own_shading)
        change = change + self._tones.change(tones, self._own_shading + change)
        room = self._lightest - self._brightness + _HIGHLIGHT_KNEE
        return self._brightness + torch.where(change > 0, room * torch.tanh(change / room), change)

    def _sources(self, coefficients: Tensor) -> Tensor:  # -> (SIZE, SIZE, 2)
        proportions = self._proportions
        shifts = self._proportions_share * proportions.painted(proportions.shifts(split(coefficients)[0]))
        return torch.lerp(as_tensor(pixel_grid()), proportions.sources(shifts), self._mobility)


def _sharpened(shading: Array) -> Array:  # (SIZE, SIZE) twice
    """The model is made of means, which are softer than any one face."""
    return shading + _SHARPENING * (shading - blur(shading, _SHARPENING_WIDTH))


def _without_side_light(own: OwnFace, on_mean_face: Array) -> Tensor:  # -> (SIZE, SIZE)
    coarse = weighted_blur(own.shading.values, own.shading.skin, _SIDE_LIGHT_WIDTH)
    mirrored = sample(coarse, places_in(own.frontal.shape, face_model().mean_shape))[:, ::-1]
    return as_tensor(own.shading.values - (coarse - sample(np.ascontiguousarray(mirrored), on_mean_face)) / 2)


def _replaced_share(own: OwnFace) -> Array:  # (SIZE, SIZE)
    """Stubble stays, and so do the folds and cheeks of a smile. Lips stay in part, or they would lose their edges."""
    shape = own.frontal.shape
    kept_of_beard = np.interp(own.traits[TRAITS.index("male")], (0, 1), _KEPT_IN_BEARD_AREA)
    below_eyes = (pixel_grid()[..., 1] - mesh.height_of(shape, mesh.LOWER_LID)) / MILLIMETRE
    cheeks = ramp(below_eyes, 8, 20) * ramp(distance_from_features(shape), -1, 2)
    lips = ramp(distance_from(shape, mesh.OUTER_LIPS), 5, 2)
    return (1 - kept_of_beard * beard_area(shape)) * (1 - own.expression * cheeks) * (1 - _KEPT_OF_LIPS * lips)
