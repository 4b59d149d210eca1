"""How visible a mask is, by the paper's protocol: scikit-image's defaults on RGB, in the unmasked face's box."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from skimage.color import rgb2lab
from skimage.metrics import structural_similarity

from aegis.core.types import Array

SSIM_WINDOW = 7  # px; a smaller box cannot be measured

_INNER_FACE = np.array([1 / 8, 1 / 4, -1 / 8, -1 / 10])  # how far each side of the box moves, in its sizes
_FOREIGN_DISTANCE = 2.0  # in CIELAB units


@dataclass(frozen=True)
class Fidelity:
    ssim: float
    psnr: float  # dB; infinite where nothing changed
    chroma_shift: float  # mean distance in CIELAB's a*b* plane


def measure_fidelity(original: Array, masked: Array, box: Array) -> Fidelity:  # (H, W, 3) uint8 twice, (4,)
    psnr, original, masked = psnr_in_box(original, masked, box), _inside(original, box), _inside(masked, box)
    original, masked = (image / np.float32(255) for image in (original, masked))  # twice as fast as in float64
    chroma_shift = np.linalg.norm((rgb2lab(masked) - rgb2lab(original))[..., 1:], axis=2).mean()
    ssim = structural_similarity(original, masked, channel_axis=2, data_range=1)
    return Fidelity(float(ssim), psnr, float(chroma_shift))


def psnr_in_box(original: Array, masked: Array, box: Array) -> float:
    """For 8-bit pictures. scikit-image's gives the same, but its module takes half a second to load."""
    squared_error = np.mean((_inside(original, box).astype(float) - _inside(masked, box)) ** 2)
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(255**2 / squared_error))


def foreign_colours(original: Array, masked: Array, box: Array) -> float:
    """The share of the inner face's pixels whose colour the unmasked inner face does not have. Bruises raise it."""
    inner = box + _INNER_FACE * np.tile(box[2:] - box[:2], 2)
    (before, _), (after, counts) = (_colours(_inside(image, inner)) for image in (original, masked))
    distances, _ = KDTree(before).query(after, distance_upper_bound=2 * _FOREIGN_DISTANCE)
    return float(np.average(distances > _FOREIGN_DISTANCE, weights=counts))


def _colours(image: Array) -> tuple[Array, Array]:  # (H, W, 3) uint8 -> (C, 3) in CIELAB, (C,)
    """The distinct colours, and how many pixels have each."""
    pixels = image.reshape(-1, 3)
    _, first, counts = np.unique(pixels @ [1 << 16, 1 << 8, 1], return_index=True, return_counts=True)
    return rgb2lab(pixels[first]), counts


def _inside(image: Array, box: Array) -> Array:
    left, top, right, bottom = np.rint(box).astype(int).clip(min=0)
    return image[top:bottom, left:right]
