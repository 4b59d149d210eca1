"""A stand-in's tones: how dark its brows and lips are, and how much its cheeks fall into shade at the sides.

Strong recognizers hardly look at these, so steering would leave them as the owner's. Weaker ones go by them.
"""

import numpy as np

from aegis.core.types import Array
from aegis.masking.face import mesh
from aegis.masking.face.picture import MILLIMETRE, blur, distance_from, pixel_grid, ramp
from aegis.masking.face.shading import uncovered
from aegis.masking.stand_in.own_face import OwnFace

_LEAST_TONE = 0.7  # of the most
_BROWS = 0.25  # as a share of their darkness
_LIPS = 0.14  # in brightness
_SIDES = 0.16


def draw_tones(random: np.random.Generator) -> Array:  # (3,) from -1 to 1, and never near 0
    return random.choice([-1, 1], 3) * random.uniform(_LEAST_TONE, 1, 3)


def tone_change(own: OwnFace, usual_shading: Array, tones: Array) -> Array:  # (SIZE, SIZE), (3,) -> (SIZE, SIZE)
    """What the tones add to the brightness of a stand-in on this face."""
    shape = own.frontal.shape
    brows = ramp(distance_from(shape, mesh.BROW), 4, 0) * np.minimum(usual_shading, 0) * own.shading.skin
    lips = ramp(distance_from(shape, mesh.OUTER_LIPS), 1, -1.5) * own.shading.skin

    to_outline = distance_from(shape, mesh.OUTLINE)
    below_brows = (pixel_grid()[..., 1] - mesh.height_of(shape, mesh.TOP_OF_BROW)) / MILLIMETRE
    is_bare = blur(uncovered(own.frontal.picture, shape), 2)
    sides = ramp(to_outline, -28, -2) * ramp(to_outline, 8, 0) * ramp(below_brows, -10, 25) * is_bare
    return np.tensordot(tones, [_BROWS * brows, _LIPS * lips, _SIDES * sides], 1)
