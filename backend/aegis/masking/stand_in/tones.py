"""A stand-in's tones: how dark whole parts of its face are, such as the forehead, the lids and the lips.

The face model has little of these, since it takes all wide shading for the light's. Weak recognizers go by them.
"""

import numpy as np
import torch
from torch import Tensor

from aegis.core.types import Array
from aegis.masking.face import mesh
from aegis.masking.face.model import TRAITS
from aegis.masking.face.picture import MILLIMETRE, SIZE, blur, distance_from, pixel_grid, ramp
from aegis.masking.face.shading import beard_area
from aegis.masking.stand_in.own_face import OwnFace
from aegis.masking.stand_in.proportions import as_tensor

# The darkest and the lightest change of brightness, for a woman and for a man. Darker ones would look like stubble on
# her, like make-up on him, or like a lack of sleep.
_RANGES = {
    "brows": [(-0.35, 0.12), (-0.35, 0.08)],  # as a share of their darkness
    "lips": [(-0.16, 0.14), (-0.14, 0.14)],
    "lids": [(-0.2, 0.16), (-0.12, 0.16)],
    "lashes": [(-0.3, 0.2), (-0.15, 0.25)],
    "under the eyes": [(0, 0.1), (-0.02, 0.1)],
    "forehead": [(-0.08, 0.08), (-0.08, 0.08)],
    "nose": [(-0.06, 0.08), (-0.06, 0.08)],
    "cheekbones": [(-0.05, 0.07), (-0.05, 0.07)],
    "sides": [(-0.16, -0.03), (-0.16, -0.03)],
    "above the lips": [(-0.02, 0.08), (-0.08, 0.1)],
    "chin": [(-0.04, 0.08), (-0.08, 0.1)],
}
TONE_COUNT = len(_RANGES)
_FADE = 3.0  # mm, of the wide areas


class Tones:
    def __init__(self, own: OwnFace, strength: float) -> None:
        """`strength` widens all ranges but that of the brows, which would fade."""
        areas = _areas(own)
        self._areas = as_tensor(np.array([areas[name] for name in _RANGES]))  # (tones, SIZE, SIZE)
        self._areas[1:] *= strength
        women, men = np.transpose(list(_RANGES.values()), (1, 2, 0))  # (2, tones) each
        male = np.clip(own.traits[TRAITS.index("male")], 0, 1)
        self._darkest, self._lightest = as_tensor(women + male * (men - women))

    def change(self, coefficients: Tensor, shading: Tensor) -> Tensor:  # (tones,), (SIZE, SIZE) -> (SIZE, SIZE)
        """What they add to the brightness of a stand-in with this shading."""
        tones = torch.lerp(self._darkest, self._lightest, torch.sigmoid(2 * coefficients))
        brows = tones[0] * self._areas[0] * (-shading).clamp(min=0)
        return brows + torch.tensordot(tones[1:], self._areas[1:], 1)


def _areas(own: OwnFace) -> dict[str, Array]:  # (SIZE, SIZE) each, from 0 to 1
    """Lengths are in millimetres."""
    shape, skin = own.frontal.shape, own.shading.skin
    x, y = np.moveaxis(pixel_grid(), 2, 0)
    from_middle = np.abs(x - (SIZE - 1) / 2) / MILLIMETRE

    def below(point: int) -> Array:
        return (y - mesh.height_of(shape, point)) / MILLIMETRE

    to_eyes, to_outline = distance_from(shape, mesh.EYE), distance_from(shape, mesh.OUTLINE)
    lips = ramp(distance_from(shape, mesh.OUTER_LIPS), 1, -1.5) * skin
    below_mouth, below_eyes = below(mesh.INNER_LIPS[0]), below(mesh.LOWER_LID)
    is_upper_lid = ramp(below_eyes, -2, -7)
    beard = blur(beard_area(shape) * skin, _FADE / 2) * (1 - lips)
    nose = ramp(from_middle, 20, 4) * ramp(below_eyes, -14, 6) * ramp(below(mesh.BELOW_NOSE), 1, -5)
    cheekbones = ramp(np.hypot(from_middle - 40, below_eyes - 22), 24, 4)
    sides = ramp(to_outline, -28, -2) * ramp(to_outline, 8, 0) * ramp(below(mesh.TOP_OF_BROW), -10, 25)
    return {
        "brows": ramp(distance_from(shape, mesh.BROW), 6, 2) * skin,
        "lips": lips,
        "lids": ramp(to_eyes, 8, 1) * is_upper_lid * skin,
        "lashes": ramp(to_eyes, 2.5, 0.5) * ramp(to_eyes, -1.5, 0) * ramp(below_eyes, 1, -5) * own.shading.bare,
        "under the eyes": ramp(to_eyes, 13, 3) * (1 - is_upper_lid) * skin,
        "forehead": ramp(below(mesh.TOP_OF_BROW), 4, -18) * blur(skin, _FADE),
        "nose": nose * skin,
        "cheekbones": cheekbones * skin,
        "sides": sides * blur(own.shading.bare, 2),
        "above the lips": beard * ramp(below_mouth, 6, -4) * ramp(from_middle, 38, 20),
        "chin": beard * ramp(below_mouth, -4, 14),
    }
