"""The masking methods and their defaults. `--help` reads this, so it imports nothing heavy."""

from dataclasses import dataclass

DEFAULT_METHOD, DEFAULT_PRESET = "perceptual", "balanced"

# The paper's method and its quicker form have no presets.
PGD_EPSILON = 0.1
PGD_STEPS = {"pgd": 300, "momentum": 48}

METHODS = (DEFAULT_METHOD, *PGD_STEPS)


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
