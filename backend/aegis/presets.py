"""The methods' defaults. This imports nothing heavy, because `--help` reads it."""

from dataclasses import dataclass

METHODS = ("perceptual", "pgd", "momentum")

PGD_EPSILON = 0.1
PGD_STEPS = 300
STEPS = {"pgd": PGD_STEPS, "momentum": 48}  # of the methods that have no presets


@dataclass(frozen=True)
class Preset:
    name: str
    margin: float  # how far below its threshold a recognizer should be, in units of (1 - threshold)
    ssim: float  # the fidelity limit, as means over views in the face box
    psnr: float
    epsilon: float
    steps: int


PRESETS = {
    preset.name: preset
    for preset in (
        Preset("subtle", margin=0.45, ssim=0.96, psnr=33.0, epsilon=0.8, steps=150),
        Preset("balanced", margin=0.7, ssim=0.941, psnr=30.0, epsilon=2.0, steps=250),
        Preset("strong", margin=1.0, ssim=0.9, psnr=27.0, epsilon=2.5, steps=250),
    )
}
