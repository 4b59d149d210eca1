"""The masking methods and their defaults. `--help` reads this, so it imports nothing heavy."""

from dataclasses import dataclass

DEFAULT_METHOD, DEFAULT_PRESET = "perceptual", "balanced"

# The paper's method and its quicker form have no presets.
PGD_EPSILON = 0.1
PGD_STEPS = {"pgd": 300, "momentum": 48}

# The default method is tuned for at least this many steps, and adapts its rates to fewer.
ENOUGH_STEPS = 80

METHODS = (DEFAULT_METHOD, *PGD_STEPS)


@dataclass(frozen=True)
class Preset:
    name: str
    margin: float  # how far the owner should score below a mean stranger, in strangers' standard deviations
    psnr: float  # the fidelity limit, as a mean over views in the face box
    damage_weight: float  # the least weight that the loss for damage may get
    epsilon: float
    steps: int  # at most


PRESETS = {
    preset.name: preset
    for preset in (
        Preset("subtle", margin=0.5, psnr=31.0, damage_weight=100, epsilon=0.8, steps=120),
        Preset("balanced", margin=2.8, psnr=27.5, damage_weight=50, epsilon=2.0, steps=130),
        Preset("strong", margin=3.5, psnr=25.0, damage_weight=20, epsilon=2.5, steps=160),
    )
}
