"""Splits a frontal face into its light and its texture, which stay, and its shading, which a stand-in replaces.

Lengths are in millimetres, and brightness is the logarithm of the luminance.
"""

from dataclasses import dataclass

import numpy as np

from aegis.core.types import Array
from aegis.masking.face import mesh
from aegis.masking.face.glasses import glasses_area
from aegis.masking.face.palette import RGB_TO_LUMINANCE_AND_CHROMA
from aegis.masking.face.picture import (
    MILLIMETRE,
    SIZE,
    blur,
    distance_from,
    pixel_grid,
    places_in,
    ramp,
    sample,
    weighted_blur,
)

BLACK_LEVEL = 0.04  # added before taking logarithms, so that noise in the dark counts for little

_LIGHT_WIDTH = 14.0
_TEXTURE_WIDTH = 2.0  # pores, wrinkles and stubble are finer
_TEXTURE_WIDTH_IN_FEATURES = 0.4
_DEEPEST_TEXTURE = 0.2  # the rest of a deeper furrow counts as shading
_EDGE = (-1.0, -10.0)  # from the face's outline, over which the face fades in
_OPENING_EDGE = (0.3, 2.0)  # likewise, from the eyes and the inside of the mouth

# How far the features' own shading reaches beyond their outlines.
_AROUND_BROWS, _AROUND_EYES, _AROUND_NOSE = 4.0, 7.0, 1.0

# A place stops being skin between these distances from the skin's brightness, and from its chromaticity.
_HAIR_DARKNESS = (0.45, 0.8)
_SHADOW_DARKNESS = 0.6
_HAIR_COLOUR = (0.1, 0.2)
_HIGHLIGHT = 0.2  # a place that is less than this darker than the skin may be a highlight, which has no colour


@dataclass(frozen=True)
class Shading:
    values: Array  # (SIZE, SIZE) the brightness, without the light and the texture
    skin: Array  # (SIZE, SIZE) 1 on the bare face, with its brows and lips; 0 on hair, beards, eyes and teeth
    glasses: Array  # (SIZE, SIZE) 1 from their top to their bottom
    bare: Array  # (SIZE, SIZE) 1 where neither those nor hair cover the face

    @classmethod
    def of(cls, picture: Array, shape: Array) -> "Shading":  # (SIZE, SIZE, 3) in 0..1, (points, 2)
        is_plain = _plain_skin(shape)
        openings = ramp(distance_from_openings(shape), *_OPENING_EDGE)
        values = brightness(picture)
        glasses = glasses_area(values, shape)
        bare = uncovered(picture, shape) * (1 - glasses)
        skin = bare * ramp(distance_from(shape, mesh.OUTLINE), *_EDGE) * openings
        values = values - weighted_blur(values, skin, _LIGHT_WIDTH)
        texture = values - weighted_blur(values, skin, _TEXTURE_WIDTH)
        on_plain_skin = values - _DEEPEST_TEXTURE * np.tanh(texture / _DEEPEST_TEXTURE)
        in_features = blur(values, _TEXTURE_WIDTH_IN_FEATURES)
        return cls(is_plain * on_plain_skin + (1 - is_plain) * in_features, skin, glasses, bare)

    def on_mean_face(self, shape: Array, mean_shape: Array) -> "Shading":  # (points, 2) twice
        """Warped to the mean face's shape, with both sides averaged."""
        places = places_in(shape, mean_shape)
        skin = sample(self.skin, places).clip(0, 1) + 1e-4
        weighted = sample(self.values, places) * skin
        both_sides = skin + skin[:, ::-1]
        glasses, bare = sample(self.glasses, places), sample(self.bare, places)
        return Shading((weighted + weighted[:, ::-1]) / both_sides, both_sides / 2, glasses, bare)


def brightness(picture: Array) -> Array:  # (..., 3) -> (...)
    return np.log(picture @ RGB_TO_LUMINANCE_AND_CHROMA[0].astype(np.float32) + BLACK_LEVEL)


def distance_from_openings(shape: Array) -> Array:  # -> (SIZE, SIZE)
    return np.minimum(distance_from(shape, mesh.EYE), distance_from(shape, mesh.INNER_LIPS))


def distance_from_features(shape: Array) -> Array:  # -> (SIZE, SIZE)
    """From the brows, the eyes with their lids, the end of the nose, and the lips."""
    brows = distance_from(shape, mesh.BROW) - _AROUND_BROWS
    eyes = distance_from(shape, mesh.EYE) - _AROUND_EYES
    nose = distance_from(shape, mesh.NOSE_WING) - _AROUND_NOSE
    return np.min([brows, eyes, nose, distance_from(shape, mesh.OUTER_LIPS)], axis=0)


def beard_area(shape: Array) -> Array:  # -> (SIZE, SIZE)
    """1 where a moustache or a beard would grow."""
    x, y = np.moveaxis(pixel_grid(), 2, 0)
    below_nose = (y - mesh.height_of(shape, mesh.BELOW_NOSE)) / MILLIMETRE
    from_middle = np.abs(x - (SIZE - 1) / 2) / MILLIMETRE
    on_cheeks = 12 * np.exp(-(((from_middle - 40) / 14) ** 2))  # a beard's upper edge dips there
    return ramp(below_nose - on_cheeks, -1, 5) * ramp(distance_from(shape, mesh.OUTER_LIPS), 0, 3)


def _plain_skin(shape: Array) -> Array:  # -> (SIZE, SIZE)
    return ramp(distance_from_features(shape), 0, 3)


def uncovered(picture: Array, shape: Array) -> Array:  # -> (SIZE, SIZE)
    """0 where hair or a beard covers the face: where it is far darker than its skin, or of another colour."""
    is_plain = _plain_skin(shape)
    to_outline = distance_from(shape, mesh.OUTLINE)
    heights = pixel_grid()[..., 1]
    is_above_nose_tip = heights < mesh.height_of(shape, mesh.NOSE_TIP)
    is_below_eyes = heights > mesh.height_of(shape, mesh.LOWER_LID)
    surely_skin = is_above_nose_tip & is_below_eyes & (is_plain == 1) & (to_outline < _EDGE[1])
    if not surely_skin.any():  # as on a cartoon, whose eyes fill its face
        return np.zeros_like(is_plain)

    smooth = blur(picture, 0.8)
    values = brightness(smooth)
    # Light from one side darkens the other, so the skin's brightness is found for each column.
    by_column = (np.sum(part, axis=0, keepdims=True) for part in (values * surely_skin, surely_skin))
    sums, counts = (blur(part, _LIGHT_WIDTH) for part in by_column)
    darkness = sums / np.maximum(counts, 1e-6) - values
    chromaticity = (smooth + BLACK_LEVEL) / (smooth + BLACK_LEVEL).sum(axis=2, keepdims=True)
    other_colour = np.linalg.norm(chromaticity - np.median(chromaticity[surely_skin], axis=0), axis=2)
    other_colour *= np.where(is_above_nose_tip, ramp(darkness, 0, _HIGHLIGHT), 1)
    # Between the brows and the end of the nose, a dark place is more likely a shadow than hair.
    is_below_brows = ramp(heights - mesh.height_of(shape, mesh.TOP_OF_BROW), -8, 0)
    darkness -= _SHADOW_DARKNESS * is_above_nose_tip * is_below_brows * ramp(to_outline, -10, -18)
    is_skin = (1 - ramp(darkness, *_HAIR_DARKNESS)) * (1 - ramp(other_colour, *_HAIR_COLOUR))

    # Brows and nostrils are dark by nature, so they count as covered if their surroundings are.
    surroundings = ramp(weighted_blur(is_skin, is_plain * (to_outline < -4), 6), 0.3, 0.6)
    in_features = np.maximum(surroundings, ramp(distance_from(shape, mesh.OUTER_LIPS), 0, -2))
    return blur(is_plain * is_skin + (1 - is_plain) * in_features, 1.0)
