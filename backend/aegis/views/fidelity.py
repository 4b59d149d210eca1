"""How visible a mask is, by the paper's protocol: scikit-image's defaults on RGB, in the unmasked face's box."""

from dataclasses import dataclass

import numpy as np
from skimage.color import rgb2lab
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from aegis.common import Array

SSIM_WINDOW = 7  # px; a smaller box cannot be measured


@dataclass(frozen=True)
class Fidelity:
    ssim: float
    psnr: float  # dB; infinite where nothing changed
    chroma_shift: float  # mean distance in CIELAB's a*b* plane


def measure_fidelity(original: Array, masked: Array, box: Array) -> Fidelity:  # (H, W, 3) uint8 twice, (4,)
    left, top, right, bottom = np.rint(box).astype(int).clip(min=0)
    original, masked = original[top:bottom, left:right], masked[top:bottom, left:right]
    with np.errstate(divide="ignore"):
        psnr = peak_signal_noise_ratio(original, masked)
    chroma_shift = np.linalg.norm((rgb2lab(masked) - rgb2lab(original))[..., 1:], axis=2).mean()
    return Fidelity(float(structural_similarity(original, masked, channel_axis=2)), float(psnr), float(chroma_shift))
