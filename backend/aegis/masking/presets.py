"""The methods' defaults. This imports nothing heavy, because `--help` reads it."""

from dataclasses import dataclass

METHODS = ("perceptual", "pgd")

PGD_EPSILON = 0.1
PGD_STEPS = 300


@dataclass(frozen=True)
class Preset:
    margin: float  # how far below its threshold a recognizer should be, in units of (1 - threshold)
    ssim: float  # the fidelity limit, as means over views in the face box
    psnr: float
    epsilon: float
    steps: int


PRESETS = {
    "subtle": Preset(margin=0.5, ssim=0.97, psnr=34.0, epsilon=0.6, steps=150),
    "balanced": Preset(margin=1.0, ssim=0.952, psnr=31.2, epsilon=1.0, steps=250),
    "strong": Preset(margin=1.4, ssim=0.92, psnr=28.0, epsilon=1.4, steps=300),
}
