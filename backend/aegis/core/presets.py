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
class StandInStrength:
    share: float  # of its shading that the face takes
    margin: float  # that it is steered towards, from the front
    reach: float  # how far it may be steered, in standard deviations of real faces
    tones: tuple[float, ...]  # their strength in the first stand-in, and in those after it


@dataclass(frozen=True)
class Preset:
    name: str
    stand_in: StandInStrength | None
    # How far the owner should score below a mean stranger, in strangers' standard deviations. Each stand-in is pushed
    # further than the one that failed before it. The last margin also serves a mask without a stand-in.
    margins: tuple[float, ...]
    psnr: float  # the optimiser's fidelity limit: from the stand-in, as a mean over views in the face box
    damage_weight: float  # the least weight that the loss for damage may get
    epsilon: float
    steps: int  # at most


_BALANCED_STAND_IN = StandInStrength(share=0.95, margin=0, reach=5, tones=(0.75, 1.25, 1.6))
_STRONG_STAND_IN = StandInStrength(share=1, margin=0.5, reach=5.5, tones=(1.1, 1.4, 1.6))

PRESETS = {
    preset.name: preset
    for preset in (
        Preset("subtle", None, margins=(2.8,), psnr=27.5, damage_weight=50, epsilon=2.0, steps=130),
        Preset("balanced", _BALANCED_STAND_IN, (0.5, 1.3, 2.0), psnr=29, damage_weight=50, epsilon=2.0, steps=130),
        Preset("strong", _STRONG_STAND_IN, (0.5, 1.5, 2.3), psnr=27, damage_weight=20, epsilon=2.5, steps=160),
    )
}


def for_stand_in(number: int, values: tuple[float, ...]) -> float:
    """Stand-ins count from 1, and the last value serves all later ones."""
    return values[min(number, len(values)) - 1]
